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
