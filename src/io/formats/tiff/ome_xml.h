/* The part of OME-XML that says where an image's frames lie, how large its voxels are, and what
 * its channels, time points and stage position are. */
#ifndef VXM_IO_FORMATS_TIFF_OME_XML_H
#define VXM_IO_FORMATS_TIFF_OME_XML_H

#include "io/formats/tiff/metadata.h"

/* Either may be empty. If both are, it is the file that holds the XML. */
typedef struct vxm_ome_file {
    char *name, *uuid;
} vxm_ome_file;

/* A TiffData element: consecutive pages of one file that are consecutive frames. */
typedef struct vxm_ome_run {
    size_t file;
    int64_t page, count; /* the count is -1 for all of the file's */
    int64_t first[3];    /* in the image's `order` */
} vxm_ome_run;

typedef struct vxm_ome_image {
    char *name;
    bool malformed;
    char order[4];    /* T, C and Z, slowest first */
    int64_t shape[3]; /* in that order; a channel counts once however many samples it has */
    int64_t height, width, samples;
    int type;                      /* a vxm_type, or -1 for one that we do not know */
    vxm_tiff_metadata calibration; /* only its spacings and unit are set */
    vxm_labels channels, times;
    vxm_stage_position stage;
    size_t first_run, run_count; /* an image without planes has no runs */
    bool has_tiff_data;
} vxm_ome_image;

/* Start from {0}. Images without TiffData are left out. */
typedef struct vxm_ome {
    char *uuid;          /* of the file itself; may be NULL */
    char *metadata_file; /* where the full XML is, or NULL */
    char *own_labels;    /* our annotation VXM_LABELS_KEY, or NULL */
    vxm_ome_image *images;
    vxm_ome_run *runs;
    vxm_ome_file *files; /* each once */
    size_t image_count, run_count, file_count;
    vxm_ome_image unlisted; /* the last that was left out, without its name and labels */
    size_t unlisted_count;
    int64_t folded[3]; /* the length of a Modulo axis within T, C and Z, or 0 */
} vxm_ome;

/* Reads a TIFF file's description, or a file of XML. Whatever is not well-formed OME-XML leaves
 * `ome` empty. The caller clears it, also after a failure. */
vxm_status vxm_ome_read(const vxm_file *file, vxm_ome *ome, vxm_error *error);
/* The same, but stops at the file's UUID. */
vxm_status vxm_ome_read_uuid(const vxm_file *file, vxm_ome *ome, vxm_error *error);
void vxm_ome_clear(vxm_ome *ome);

const char *vxm_ome_type_name(vxm_type type);

#endif
