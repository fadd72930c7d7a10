/* Reading remote files through one small cache of blocks, which runs ahead of a reader that goes
 * through a file in order. */
#ifndef VXM_IO_STORAGE_BLOCK_CACHE_H
#define VXM_IO_STORAGE_BLOCK_CACHE_H

#include "io/storage/file.h"
#include "io/storage/http.h"

void vxm_cache_first_block(const vxm_file *file, vxm_request *request);
/* As vxm_file_read_some. A failure sets errno to VXM_REMOTE_FAILURE. */
int64_t vxm_cached_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset);
void vxm_drop_blocks(const vxm_file *file);

#endif
