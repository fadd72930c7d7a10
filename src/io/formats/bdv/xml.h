/* The part of BigDataViewer's XML that says which volumes there are, and what they show. */
#ifndef VXM_IO_FORMATS_BDV_XML_H
#define VXM_IO_FORMATS_BDV_XML_H

#include <limits.h>

#include "io/meta/units.h"
#include "io/storage/file.h"

enum { VXM_BDV_VIEW_ATTRIBUTES = 6, VXM_BDV_MAX_SETUPS = 1 << 16, VXM_BDV_MAX_TIMES = 1 << 20 };

/* One channel of one view, through all time points. */
typedef struct vxm_bdv_setup {
    int32_t id, channel; /* the channel is -1 if the file gives none */
    /* The ids of its other attributes, such as the tile, angle and illumination. */
    int32_t view[VXM_BDV_VIEW_ATTRIBUTES];
    double size[3], spacing[3]; /* along x, y and z; 0 where unknown */
    char unit[VXM_UNIT_BYTES];
} vxm_bdv_setup;

/* Start from {0}. */
typedef struct vxm_bdv {
    vxm_string loader;
    char base[PATH_MAX], file[PATH_MAX]; /* the base folder, and from there the HDF5 file */
    vxm_bdv_setup *setups;
    int32_t *times;
    size_t setup_count, time_count;
    vxm_strings channels; /* each is an id, a space and a name */
} vxm_bdv;

/* The caller clears it, also after a failure. */
vxm_status vxm_bdv_read(const vxm_file *file, vxm_bdv *bdv, vxm_error *error);
void vxm_bdv_clear(vxm_bdv *bdv);

#endif
