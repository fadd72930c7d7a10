#include "io/layout/commit.h"

#include <string.h>

#include "base/deferred_error.h"

static bool comes_before(const vxm_naming *one, const vxm_naming *other)
{
    return one->shared_file &&
           (!other->shared_file || strcmp(one->shared_file, other->shared_file) < 0);
}

static void insert(vxm_naming **list, vxm_naming *added)
{
    while (*list && !comes_before(added, *list))
        list = &(*list)->next;
    added->next = *list;
    *list = added;
}

/* The recursion withdraws in the reverse order of publishing. */
static vxm_status publish_from(vxm_naming *naming, vxm_error *error)
{
    if (!naming)
        return VXM_OK;
    VXM_TRY(naming->ops->publish(naming, error));
    const vxm_status status = publish_from(naming->next, error);
    if (status != VXM_OK && !naming->ops->withdraw(naming) && error) {
        const vxm_error cause = *error;
        vxm_set_message(error, "%s; %s could not be taken back", cause.message, naming->name);
    }
    return status;
}

static vxm_status check_stage(vxm_status status, const vxm_threads *threads, vxm_error *error)
{
    VXM_TRY(vxm_deferred_error_or(status, error));
    return vxm_check_cancel(vxm_cancel_of(threads), error);
}

vxm_status vxm_commit_together(vxm_writer *const *writers, size_t count, const vxm_threads *threads,
                               vxm_error *error)
{
    VXM_WATCH;
    vxm_naming *list = NULL;
    for (size_t i = 0; i < count; i++) {
        vxm_writer *writer = writers[i];
        if (!writer || writer->is_finished)
            continue;
        vxm_naming *naming = writer->naming;
        if (naming) {
            VXM_TRY(check_stage(naming->ops->finish(naming, threads, error), threads, error));
            insert(&list, naming);
        } else if (writer->ops->commit) {
            VXM_TRY(writer->ops->commit(writer, threads, error));
        }
    }
    for (vxm_naming *naming = list; naming; naming = naming->next)
        VXM_TRY(check_stage(naming->ops->prepare(naming, threads, error), threads, error));
    return publish_from(list, error);
}
