/* HDF5's filters, and our codecs for them. All are called within a turn. */
#ifndef VXM_IO_FORMATS_HDF5_FILTERS_H
#define VXM_IO_FORMATS_HDF5_FILTERS_H

#include "io/codec/codec.h"
#include "io/formats/hdf5/library.h"

/* The codecs of a dataset with these creation settings, whose `item` is set already. False unless
 * we can decode them all. */
bool vxm_hdf5_find_codecs(hid_t settings, vxm_codecs *codecs);
H5Z_filter_t vxm_filter_of_codec(vxm_codec codec);
/* For a dataset that libhdf5 is to read: fails if it lacks one of the filters. If that is
 * bitshuffle or LZ4, it gets our decoder instead. */
vxm_status vxm_hdf5_provide_filters(hid_t settings, int64_t chunk_bytes, const char *name,
                                    vxm_error *error);

#endif
