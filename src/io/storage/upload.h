/* Putting the files of a local folder under an S3 prefix, many at a time. A file that has arrived
 * is left empty, so that the folder takes little room however large the output is. */
#ifndef VXM_IO_STORAGE_UPLOAD_H
#define VXM_IO_STORAGE_UPLOAD_H

#include "io/storage/storage.h"

typedef struct vxm_upload vxm_upload;

/* `prefix` is an admitted name. Both names outlive the upload. */
vxm_status vxm_upload_create(const char *folder, const char *prefix, vxm_upload **upload,
                             vxm_error *error);
/* Abandons what is under way. Takes NULL too. */
void vxm_upload_free(vxm_upload *upload);
/* The remote name of a path in the folder. */
vxm_path vxm_upload_name(const vxm_upload *upload, const char *path);

/* These only start a request, and may give the failure of an earlier one. `marker` may be NULL. */
vxm_status vxm_upload_file(vxm_upload *upload, const char *path, const char *marker,
                           vxm_error *error);
vxm_status vxm_upload_text(vxm_upload *upload, const char *name, const char *text,
                           vxm_error *error);
vxm_status vxm_upload_removal(vxm_upload *upload, const char *name, vxm_error *error);
vxm_status vxm_upload_wait(vxm_upload *upload, vxm_error *error);

/* From now on vxm_upload_offer puts a finished file. Until then it leaves it where it is. */
void vxm_upload_allow(vxm_upload *upload);
vxm_status vxm_upload_offer(vxm_upload *upload, const char *path, vxm_error *error);

#endif
