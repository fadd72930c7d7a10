/* A large intermediate image as a folder of files. Each file holds one box of a regular grid,
 * uncompressed and in C order. A journal lists the finished files, so the store resumes and is
 * shared between ranks as a Zarr output is. */
#ifndef VXM_IO_LAYOUT_CHUNK_STORE_H
#define VXM_IO_LAYOUT_CHUNK_STORE_H

#include "io/layout/writer.h"

typedef struct vxm_chunk_store_request {
    const char *folder;          /* of this one store; made with its parents, private to the user */
    vxm_image_info info;         /* always six axes, ptczyx */
    int64_t chunk[VXM_MAX_AXES]; /* wanted extents of one file; a resumed store keeps its own */
    vxm_resumption resumption;   /* its identity is 0 if the job cannot resume */
} vxm_chunk_store_request;

/* Rank 0 opens first. It discards what another job, release or revision left in the folder, and
 * fails if a running job holds the folder. The reader gives back what the writers of all ranks were
 * given, with no commit. Closing removes nothing, and the folder is held until both are closed. */
vxm_status vxm_chunk_store_open(const vxm_chunk_store_request *request, vxm_writer **writer,
                                vxm_reader **reader, vxm_error *error);
/* Whether an earlier run of this job finished every file, and their checksums hold. It reads the
 * whole store to find out, and changes nothing. */
bool vxm_chunk_store_is_whole(const vxm_chunk_store_request *request);
/* Removes the files that a store makes, and then the folder if it is empty. It does not ask who
 * holds the folder, so do not call it for a store that vxm_chunk_store_open refused. */
void vxm_chunk_store_remove(const char *folder);

#endif
