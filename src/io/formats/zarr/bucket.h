/* A store that is written to S3. It grows in a local folder like any other, from which each file
 * goes to its key once it is finished. S3 cannot rename, so the order makes it safe:
 *
 * - The descriptions are put last, and an older store's are removed first.
 * - While there are none, a claim under VXM_JOB_FILE says which job the keys are of.
 * - An older store is left alone until the whole of the new one is in the local folder. */
#ifndef VXM_IO_FORMATS_ZARR_BUCKET_H
#define VXM_IO_FORMATS_ZARR_BUCKET_H

#include "io/formats/zarr/zarr.h"

/* These stand in for their namesakes in zarr.h. */
vxm_status vxm_bucket_check_target(const vxm_file_request *request,
                                   const vxm_output_request *output, vxm_error *error);
vxm_status vxm_bucket_is_finished(const vxm_file_request *request, bool *finished,
                                  vxm_error *error);
vxm_status vxm_bucket_publish(vxm_partial_store *store, bool overwrite, vxm_error *error);
bool vxm_bucket_withdraw(vxm_partial_store *store);

/* Sets the store's `prefix`, `path` and `upload`. */
vxm_status vxm_bucket_prepare(vxm_partial_store *store, const char *name, vxm_error *error);
/* Once the local folder has its journal. */
vxm_status vxm_bucket_begin(vxm_partial_store *store, vxm_error *error);
/* Puts all that a folder of the store holds, descriptions last. */
vxm_status vxm_bucket_put_folder(vxm_partial_store *store, const char *folder, vxm_error *error);

#endif
