/* What a file says of an image beyond its axes and voxel size, and how that follows a crop. */
#ifndef VXM_IO_META_METADATA_H
#define VXM_IO_META_METADATA_H

#include "base/image.h"
#include "io/meta/labels.h"

/* Where voxels lie in the world, in the image's unit. */
typedef struct vxm_form {
    int code;             /* NIfTI's; 0 if there is no such form */
    double columns[3][3]; /* the step of one voxel along x, y and z */
    double origin[3];
} vxm_form;

/* What an MRC header says of the kind of its data. All 0 for a plain volume. */
typedef struct vxm_cell {
    bool is_stack;   /* of images that are no slices of a volume */
    bool has_bytes;  /* of mode 0 or 101, so that uint8 may be written as mode 0 again */
    bool inverts_y;  /* IMOD shows its first row at the top, as Thermo Fisher's programs mean it */
    bool is_crystal; /* the rest is set */
    bool by_start;   /* it is placed by `start`, not by an origin */
    bool resampled;  /* the space group no longer holds */
    bool turned;     /* nor do the angles */
    int32_t space_group, intervals[3], start[3];
    float angles[3];
} vxm_cell;

/* What a file says of its last channel. Programs mark a TIFF's fourth sample as alpha unasked. */
typedef enum vxm_alpha { VXM_NO_ALPHA, VXM_CLAIMED_ALPHA, VXM_ALPHA } vxm_alpha;

/* How a viewer is to show the voxels, which stay as stored. All 0 if the file does not say. */
typedef struct vxm_display {
    bool min_is_white;
    vxm_alpha alpha;
    int orientation;          /* TIFF's, 1 to 8 */
    int palette_size;         /* up to 256 */
    uint16_t palette[3][256]; /* red, green and blue for each value, from 0 to 65535 */
} vxm_display;

/* What NIfTI says of its fourth axis, t here, beyond the time interval. */
typedef struct vxm_fourth_axis {
    int spectral_unit;    /* NIfTI's code for Hz, ppm or rad/s; 0 if the axis is time */
    double spectral_step; /* in that unit, and of either sign */
    double offset;        /* of the first volume, in that unit or in seconds */
} vxm_fourth_axis;

/* What a tomography file says of its beam. Each is 0 if unknown. */
typedef struct vxm_beam {
    double energy;   /* in keV */
    double distance; /* from the sample to the detector, in metres */
    /* The image's pixel size is that at the sample, and the detector's is another or unknown. */
    bool pixel_is_at_sample;
} vxm_beam;

/* Whether the voxels are the labels of objects, and within what those are numbered. */
typedef enum vxm_objects {
    VXM_NO_OBJECTS,
    VXM_OBJECTS_IN_VOLUMES,
    VXM_OBJECTS_IN_FRAMES,
    VXM_OBJECTS_IN_TIME
} vxm_objects;

/* As files name them under voxmill_labels; NULL-terminated. */
extern const char *const vxm_objects_names[];
/* `name` may be NULL. */
vxm_objects vxm_objects_named(const char *name);

/* Start from {0}. */
typedef struct vxm_metadata {
    vxm_form qform, sform;
    bool was_nifti2;
    bool has_origin;
    double origin[3]; /* of the first voxel along x, y and z, where there are no forms */
    /* The source had no origin and was taken to start at 0, which says nothing of its orientation.
     */
    bool origin_is_assumed;
    /* The source's voxels for each of the result's along x, y and z; 0 counts as 1. A format that
     * needs a scale uses it where the voxel size is unknown, as `origin` does. */
    double steps[3];
    /* The file does not state its spacing along z, but its format has a default. */
    bool z_spacing_is_implied;
    /* After --spacing, the source's voxel size along x, y and z as the job names them; else 0. */
    double corrected_spacing[3];
    double corrected_micrometres; /* in its unit */
    /* After --spacing, the file's own form, by which operands are still matched; else of code 0. */
    vxm_form uncorrected;
    vxm_fourth_axis fourth_axis;
    double *angles; /* in degrees, one for each frame of the stack axis; may be NULL */
    int64_t angle_count;
    double *monitor; /* the beam's intensity during each frame of the stack axis; may be NULL */
    int64_t monitor_count;
    vxm_beam beam;
    /* For the axes p, t, c, z, y and x. An axis that the image lacks may have one label: so the
     * result of `crop c=DAPI` still knows its channel. */
    vxm_labels labels[VXM_MAX_AXES];
    char *sidecar; /* the JSON beside a NIfTI file; may be NULL */
    vxm_objects objects;
    vxm_cell cell;
    vxm_display display;
} vxm_metadata;

void vxm_metadata_clear(vxm_metadata *metadata);
/* The number or numbers that the sidecar has under that key, which the caller frees. It leaves
 * `numbers` and `count` alone if there is no sidecar. */
vxm_status vxm_metadata_numbers(const vxm_metadata *metadata, const char *key, double **numbers,
                                int64_t *count, vxm_error *error);

/* The place of an axis letter in `labels`. */
int vxm_labels_slot(char letter);
/* The labels of that axis of the image; none unless there is one for each index. */
const vxm_labels *vxm_labels_along(const vxm_metadata *metadata, const vxm_image_info *info,
                                   char letter);

/* Appends a position, if the stage is known. */
vxm_status vxm_add_stage(vxm_metadata *metadata, vxm_stage_position stage, vxm_error *error);
/* Coordinate 0, 1 or 2 of the stage in the image's unit, if it has one position, and that and the
 * voxel size place every voxel along the axis. Otherwise NaN. */
double vxm_stage_as_origin(const vxm_metadata *metadata, const vxm_image_info *info,
                           int coordinate);
/* For a format with one origin for both: the stage's position where that is known, and otherwise
 * `origin`. False if there is neither. */
bool vxm_stored_origin(const vxm_metadata *metadata, const vxm_image_info *info, double *xyz);

/* The metadata of a result. `stored` is the source as its file has it, and `letters` are the names
 * that the job gave those axes, with a grid for each. Clear `to` after a failure too. */
vxm_status vxm_metadata_regrid(const vxm_metadata *from, const vxm_image_info *stored,
                               const char *letters, const vxm_grid *grids, vxm_metadata *to,
                               vxm_error *error);

/* For x, y and z among `letters`, which of the three they are in the file. Those that the file has
 * under another letter, or not at all, get the ones that are left. */
void vxm_trace_renaming(const vxm_image_info *stored, const char *letters, int *was);

/* Gives the axes letters by names such as "time" or "y". Those without a known name, which may be
 * NULL, get the letters that are left; if the last two have none, they are y and x whatever the
 * others are called. If none is known, or one is twice, they stay unnamed. */
void vxm_name_axes(vxm_image_info *info, const char *const *names);

/* The position of the stack axis, or -1. */
int vxm_stack_position(const vxm_image_info *info);
/* 0, 1 or 2 for x, y and z, or -1. */
int vxm_spatial_number(char letter);

/* A form as the three upper rows of its affine matrix. */
enum { VXM_AFFINE_NUMBERS = 12 };
void vxm_form_to_affine(const vxm_form *form, double *affine);
vxm_form vxm_form_of_affine(int code, const double *affine);

#endif
