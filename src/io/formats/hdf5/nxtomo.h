/* The /entry that makes an output of projections NXtomo. The frames and their angles lie where they
 * do in any other output, and the entry links to them. All are called within a turn. */
#ifndef VXM_IO_FORMATS_HDF5_NXTOMO_H
#define VXM_IO_FORMATS_HDF5_NXTOMO_H

#include "io/formats/hdf5/library.h"

/* The path of the frames. */
#define VXM_NXTOMO_DATA "/" VXM_DEFAULT_PART

/* For a request with image keys. The file has the frames and the angles already. */
bool vxm_nxtomo_write(hid_t file, const vxm_file_request *request);
/* Adds the entry's groups and links to a file that has its datasets. */
bool vxm_nxtomo_link(hid_t file);
/* Whether the file has such an entry. */
bool vxm_nxtomo_is_ours(hid_t file);
/* Whether the path, with or without its first slash, is one that such an entry may have. */
bool vxm_nxtomo_has_member(const char *path);
/* Removes what describes the frames, and leaves an entry that only shows them. */
bool vxm_nxtomo_remove(hid_t file);
/* Whether the file has an /entry that another program made, or one for something else. */
bool vxm_nxtomo_entry_is_taken(hid_t file);

#endif
