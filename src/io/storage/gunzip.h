/* Reading a gzip file at any offset, by going on from the nearest place that was passed before. */
#ifndef VXM_IO_STORAGE_GUNZIP_H
#define VXM_IO_STORAGE_GUNZIP_H

#include "io/storage/file.h"

/* The most that the remembered places take. */
#define VXM_GUNZIP_BYTES (8 * VXM_MIB)

typedef struct vxm_gunzip vxm_gunzip;

/* If the file is gzip, makes its reads decompress. */
vxm_status vxm_gunzip_attach(vxm_file *file, vxm_error *error);
/* As vxm_file_read_some. */
int64_t vxm_gunzip_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset);
/* How far a read may have to start before its offset, in a file that decompresses to `bytes`. */
int64_t vxm_gunzip_spacing(int64_t bytes);
/* Both take NULL too. */
void vxm_gunzip_forget(vxm_gunzip *gunzip);
void vxm_gunzip_free(vxm_gunzip *gunzip);

#endif
