/* The timing of an MRI scan as BIDS and ORMIR-MIDS state it: a JSON object, kept as text. */
#ifndef VXM_IO_META_SIDECAR_H
#define VXM_IO_META_SIDECAR_H

#include "io/meta/metadata.h"

/* NULL if memory is short. */
struct json_t *vxm_sidecar_parse(const char *sidecar);
/* `count` is 0 unless the key has a number or a list of them. The caller frees them. */
vxm_status vxm_sidecar_numbers(const char *sidecar, const char *key, double **numbers,
                               int64_t *count, vxm_error *error);

/* Cuts the lists that have an entry for each volume or slice as the grids say, and leaves out what
 * no longer holds. */
vxm_status vxm_sidecar_regrid(const char *sidecar, const vxm_image_info *stored,
                              const vxm_grid *grids, char **result, vxm_error *error);
/* Makes the keys that name an axis follow the `letters` that a job gave to the stored axes. */
vxm_status vxm_sidecar_rename(char **sidecar, const vxm_image_info *stored, const char *letters,
                              vxm_error *error);
/* Corrects the keys that state the distance between slices. `sizes` are along x, y and z, 0 where
 * unchanged, and `millimetres` is their unit. */
vxm_status vxm_sidecar_set_spacing(char **sidecar, const double *sizes, double millimetres,
                                   vxm_error *error);
/* Corrects the keys that state the time between volumes, to that of `info`. */
vxm_status vxm_sidecar_set_interval(char **sidecar, const vxm_image_info *info, vxm_error *error);
/* Adds the next file of a series to the sidecar of those before it. The lengths are along `join`.
 * `next` may be NULL. */
vxm_status vxm_sidecar_join(char **sidecar, char join, int64_t length_before, const char *next,
                            int64_t length, vxm_error *error);

#endif
