/* Keeping the outputs of one job from getting in each other's way. */
#ifndef VXM_IO_OUTPUT_DISTINCT_H
#define VXM_IO_OUTPUT_DISTINCT_H

#include "io/layout/writer.h"

typedef struct vxm_output_place {
    const char *path; /* as in vxm_output_request; NULL for an output that is no file */
    bool is_table;
} vxm_output_place;

/* Fails if two outputs may come to have one path, however it is spelled, or if one lies inside
 * another. Different datasets of one HDF5 file are distinct. */
vxm_status vxm_check_distinct(const vxm_output_place *places, size_t count, vxm_error *error);

#endif
