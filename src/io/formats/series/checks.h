/* Whether the files of a series agree in what their headers say: voxel size, affine and display. */
#ifndef VXM_IO_FORMATS_SERIES_CHECKS_H
#define VXM_IO_FORMATS_SERIES_CHECKS_H

#include "io/layout/reader.h"

/* Start with the first three set. */
typedef struct vxm_series_checks {
    vxm_reader *joined; /* which has the first file's voxel size and metadata */
    const vxm_strings *paths;
    bool join_given; /* the user has said that the files belong together */
    /* The first file that differs in each way, or 0. */
    size_t other_voxel_size, other_place, other_display, other_names;
    bool spacing_differs[VXM_MAX_AXES]; /* by so much that the series has none */
    bool palette_differs;
} vxm_series_checks;

/* Compares a later file, which begins at `start` along the axis `join`, with the first. */
vxm_status vxm_series_check_file(vxm_series_checks *checks, size_t index, const vxm_reader *file,
                                 char join, int64_t start, vxm_error *error);
/* Takes from the joined image what does not hold for all of its files, and warns of it. */
vxm_status vxm_series_checks_finish(const vxm_series_checks *checks, vxm_strings *warnings,
                                    vxm_error *error);

#endif
