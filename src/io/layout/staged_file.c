#include "io/layout/staged_file.h"

#include <stdlib.h>

vxm_status vxm_staged_file_finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    if (self->content)
        VXM_TRY(self->content->ops->commit(self->content, threads, error));
    VXM_TRY(vxm_check_cancel(vxm_cancel_of(threads), error));
    vxm_leave_set_marker(self->partial.path, self->request->name, &self->request->resumption, 0);
    return vxm_partial_file_sync(&self->partial, error);
}

vxm_status vxm_staged_file_prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    const vxm_file_request *request = ((vxm_staged_file *)naming->owner)->request;
    return vxm_check_target(request->name, request->overwrite, error);
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    return vxm_partial_file_publish(&self->partial, self->request->overwrite, error);
}

static bool withdraw(vxm_naming *naming)
{
    return vxm_partial_file_withdraw(&((vxm_staged_file *)naming->owner)->partial);
}

static const vxm_naming_ops plain_ops = {vxm_staged_file_finish, vxm_staged_file_prepare, publish,
                                         withdraw};

vxm_status vxm_staged_file_create(vxm_staged_file *staged, const vxm_file_request *request,
                                  const vxm_naming_ops *ops, vxm_file *file, vxm_error *error)
{
    staged->naming = (vxm_naming){ops ? ops : &plain_ops, staged, .name = request->name};
    staged->request = request;
    char *folder = vxm_folder_of(request->name);
    if (!folder)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = vxm_partial_file_create(
        &staged->partial, folder, request->name, request->part, &staged->made_folders, file, error);
    free(folder);
    return status;
}

void vxm_staged_file_release(vxm_staged_file *staged)
{
    if (staged->partial.is_published)
        vxm_strings_clear(&staged->made_folders);
    vxm_partial_file_close(&staged->companion);
    vxm_partial_file_close(&staged->partial);
    vxm_file_close(&staged->locked);
}

void vxm_staged_file_close(vxm_staged_file *staged)
{
    if (staged->content)
        staged->content->ops->close(staged->content);
    vxm_staged_file_release(staged);
    vxm_remove_folders(&staged->made_folders);
    free(staged->naming.shared_file);
}
