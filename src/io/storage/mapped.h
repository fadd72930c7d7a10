/* Writing a file that lives in memory, as in /dev/shm, with several threads. The system takes
 * writes to one file in turn, but page faults side by side. On disks those cost more than they
 * gain. */
#ifndef VXM_IO_STORAGE_MAPPED_H
#define VXM_IO_STORAGE_MAPPED_H

#include "io/storage/file.h"

bool vxm_suits_mapping(const vxm_file *file, int64_t bytes, const vxm_threads *threads);
/* As vxm_file_write. */
vxm_status vxm_write_mapped(const vxm_file *file, const char *data, int64_t bytes, int64_t offset,
                            const vxm_threads *threads, vxm_error *error);

#endif
