/* Reading a gzip file by offset. A step backwards inflates from the start again, so the planner is
 * told that the image is one chunk, and stores it if a job would do that often. */
#ifndef VXM_IO_STORAGE_GUNZIP_H
#define VXM_IO_STORAGE_GUNZIP_H

#include "io/storage/file.h"

typedef struct vxm_gunzip vxm_gunzip;

/* If the file is gzip, makes its reads decompress. */
vxm_status vxm_gunzip_attach(vxm_file *file, vxm_error *error);
/* As vxm_file_read_some. */
int64_t vxm_gunzip_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset);
/* Takes NULL too. */
void vxm_gunzip_free(vxm_gunzip *gunzip);

#endif
