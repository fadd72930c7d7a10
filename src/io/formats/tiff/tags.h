/* What libtiff does not tell about a directory: it rounds resolutions to floats, drops the second
 * description that tifffile may write, and knows no microscope maker's tags. */
#ifndef VXM_IO_FORMATS_TIFF_TAGS_H
#define VXM_IO_FORMATS_TIFF_TAGS_H

#include "io/formats/tiff/handle.h"

enum { VXM_TIFF_TAG_IMAGEJ_COUNTS = 50838, VXM_TIFF_TAG_IMAGEJ_ENTRIES = 50839 };

/* A maker's tag, whose value is a record of the maker's own layout. All 0 if there is none. */
typedef struct vxm_tiff_record {
    int64_t at, count;
} vxm_tiff_record;

typedef struct vxm_tiff_tags {
    char *descriptions[2];   /* NULL where there is none; long ones are cut */
    char *software;          /* the same */
    double y_pixel, x_pixel; /* the inverse of the resolution; 0 where there is none */
    int resolution_unit;     /* 0 where there is none */
    int predictor;           /* 0 where there is none */
    int64_t value_bytes;     /* of the values that lie outside the directory */
    int64_t end;             /* of the directory and its values */
    int64_t after_voxels;    /* the first of those that follows the voxels, or the file's size */
    bool is_micromanager;
    vxm_tiff_record lsm, fluoview;
    vxm_tiff_record imagej_counts, imagej_entries, colour_map;
    vxm_tiff_record stk_settings, stk_planes, stk_wavelengths;
    int gel_encoding; /* of Molecular Dynamics' gel scanners; 0 where there is none */
    double gel_divisor;
} vxm_tiff_tags;

/* Reads those of the handle's directory. The caller clears them, also after a failure. */
vxm_status vxm_tiff_read_tags(const vxm_tiff_handle *handle, vxm_tiff_tags *tags, vxm_error *error);
void vxm_tiff_clear_tags(vxm_tiff_tags *tags);

/* The makers' records are little-endian. */
int32_t vxm_tiff_int32_at(const unsigned char *bytes);
double vxm_tiff_double_at(const unsigned char *bytes);

#endif
