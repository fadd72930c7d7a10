/* The table of `measure`. It keeps the reductions' states, and makes its cells of them on demand.
 */
#ifndef VXM_STEPS_OBJECT_TABLE_H
#define VXM_STEPS_OBJECT_TABLE_H

#include "base/measurements.h"
#include "steps/regions/intensities.h"

enum { VXM_MAX_MEASURED = 16 };

/* A table has rows for each index of p, t, c and z, which are its first four axes. */
enum { VXM_TABLE_AXES = 4 };
#define VXM_TABLE_LETTERS "ptcz"

typedef struct vxm_measured_image {
    vxm_intensity_layout layout;
    int64_t copy_stride[VXM_TABLE_AXES], channel_stride, channels;
} vxm_measured_image;

/* All that is known before the run. It holds no pointers, since the table outlives the graph. */
typedef struct vxm_table_plan {
    int64_t lengths[VXM_TABLE_AXES], volume_stride[VXM_TABLE_AXES];
    bool has_column[VXM_TABLE_AXES];
    vxm_volume_axes volume;
    int64_t shape[VXM_AXES];
    double spacing[VXM_AXES], origin[VXM_AXES];
    bool with_shape;
    int image_count;
    vxm_measured_image images[VXM_MAX_MEASURED];
} vxm_table_plan;

/* Adds the columns up to the first image's. `unit` is empty for voxels. */
vxm_status vxm_add_geometry_columns(const vxm_table_plan *plan, const char *letters,
                                    const char *unit, vxm_row_source *table, vxm_error *error);
/* Adds those of one channel. `prefix` is empty, or ends in _. */
vxm_status vxm_add_intensity_columns(const char *prefix, const vxm_argument *percents,
                                     vxm_row_source *table, vxm_error *error);

/* Takes over the data of `geometry` and of the images' parts. Clear `found` after a failure too. */
vxm_status vxm_make_object_table(const vxm_table_plan *plan, const vxm_row_source *columns,
                                 const vxm_region_index *index, vxm_value *geometry,
                                 const vxm_intensities *images, vxm_measurements *found,
                                 vxm_error *error);

#endif
