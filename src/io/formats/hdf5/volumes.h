/* An image whose positions, time points and channels are each a dataset of z, y and x, as Imaris
 * and BigDataViewer store them. */
#ifndef VXM_IO_FORMATS_HDF5_VOLUMES_H
#define VXM_IO_FORMATS_HDF5_VOLUMES_H

#include "io/formats/hdf5/reading.h"

enum { VXM_MAX_VOLUMES = 1 << 20 };

typedef struct vxm_volumes {
    int64_t positions, times, channels;
    vxm_hdf5_text (*path_of)(const void *user, int64_t p, int64_t t, int64_t c);
    const void *user;
    bool are_sparse; /* their writers leave out chunks of zeros */
    bool are_padded; /* so the datasets' own extents may differ */
} vxm_volumes;

/* The axes are ptczyx, without those of p, t, c and z that have length 1. The voxel size is the
 * first volume's. Time points that are incomplete at the end are left out. Called within a turn;
 * free the reader after a failure too. */
vxm_status vxm_hdf5_open_volumes(const vxm_hdf5_input *input, const vxm_volumes *volumes,
                                 vxm_reader **reader, vxm_error *error);

#endif
