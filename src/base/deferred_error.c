#include "base/deferred_error.h"

#include <errno.h>

static _Thread_local vxm_watch *current;

vxm_watch *vxm_begin_watch(vxm_watch *room)
{
    if (current)
        return NULL;
    room->status = VXM_OK;
    return current = room;
}

void vxm_end_watch(vxm_watch *const *begun)
{
    if (*begun)
        current = NULL;
}

void vxm_defer_error(vxm_status status, const vxm_error *error)
{
    if (current && current->status == VXM_OK)
        *current = (vxm_watch){status, *error};
}

bool vxm_is_deferrable(int code)
{
    return code == EIO || code == ENOMEM || code == EMFILE || code == ENFILE || code == ESTALE ||
           code == ETIMEDOUT || code == ENOTCONN || code == EHOSTDOWN;
}

vxm_status vxm_deferred_error_or(vxm_status status, vxm_error *error)
{
    if (!current || current->status == VXM_OK || status == VXM_CANCELLED)
        return status;
    if (error)
        *error = current->error;
    return current->status;
}

static _Thread_local vxm_watch remote_failure;

void vxm_note_remote_failure(vxm_status status, const vxm_error *error)
{
    remote_failure = (vxm_watch){status, *error};
    vxm_defer_error(status, error);
}

vxm_status vxm_remote_failure(vxm_error *error)
{
    if (error)
        *error = remote_failure.error;
    return remote_failure.status == VXM_OK ? VXM_ERROR_IO : remote_failure.status;
}
