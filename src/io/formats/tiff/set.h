/* An image whose frames are listed one by one, in any order and in any number of files. */
#ifndef VXM_IO_FORMATS_TIFF_SET_H
#define VXM_IO_FORMATS_TIFF_SET_H

#include "io/formats/tiff/metadata.h"
#include "io/formats/tiff/stack.h"

enum { VXM_TIFF_SET_AXES = 4 };

typedef struct vxm_tiff_frame {
    int64_t at[VXM_TIFF_SET_AXES];
    size_t member;
    int64_t directory, voxels; /* offsets in that file */
    int64_t rank;              /* of two frames in one place, the one listed later counts */
} vxm_tiff_frame;

/* Start from {0}. */
typedef struct vxm_tiff_set {
    char letters[VXM_TIFF_SET_AXES + 1]; /* P, T, C and Z, slowest first */
    int64_t shape[VXM_TIFF_SET_AXES];    /* as promised */
    int64_t folded[VXM_TIFF_SET_AXES];   /* the length of a faster axis within each, or 0 */
    int level; /* of a pyramid, whose pages are SubIFDs of those listed; 0 for those themselves */
    vxm_file *members; /* suspended; the first is the file that was named */
    size_t member_count;
    vxm_tiff_frame *frames; /* once it is stacked, one for each of the stack's pages */
    int64_t frame_count;
    const char *cut_short; /* the name of a member that lacks pages, or NULL */
    vxm_labels channels, times,
        positions;           /* as the description has them, whether they fit or not */
    char *own_labels;        /* the JSON of those that OME has no place for; may be NULL */
    vxm_strings others;      /* files that belong to it, but hold none of these frames */
    bool skips_first_series; /* although none was asked for */
} vxm_tiff_set;

void vxm_tiff_set_clear(vxm_tiff_set *set);

vxm_status vxm_tiff_set_add_member(vxm_tiff_set *set, const vxm_file *file, vxm_error *error);
vxm_status vxm_tiff_set_add_frame(vxm_tiff_set *set, vxm_tiff_frame frame, vxm_error *error);
/* Opens a member anew, for one thread. The caller closes it, also after a failure. */
vxm_status vxm_tiff_set_open_member(const vxm_tiff_set *set, size_t member, vxm_file *file,
                                    vxm_error *error);

/* Refuses a shape of more frames than any set has. */
vxm_status vxm_tiff_set_check_shape(const vxm_tiff_set *set, vxm_error *error);
/* Looks at every frame's page, and drops those that the file does not hold whole. Leaves the frames
 * in the image's order, and in `pages` all but the list of them. */
vxm_status vxm_tiff_set_inspect(vxm_tiff_set *set, vxm_tiff_pages *pages, vxm_error *error);
/* Makes a stack of the surveyed frames, or of the part that a run completed before it stopped. */
vxm_status vxm_tiff_set_stack(vxm_tiff_set *set, const vxm_tiff_metadata *calibration,
                              vxm_strings *warnings, vxm_tiff_stack *stack, vxm_error *error);

#endif
