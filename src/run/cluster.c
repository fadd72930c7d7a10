#include "run/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

vxm_status vxm_send(const vxm_link *link, int to, vxm_topic topic, const void *data, int64_t bytes,
                    vxm_error *error)
{
    for (int64_t at = 0; at < bytes; at += VXM_LARGEST_MESSAGE) {
        vxm_message message = {to, NULL, vxm_min(VXM_LARGEST_MESSAGE, bytes - at)};
        message.data = malloc((size_t)message.bytes);
        if (!message.data)
            return VXM_FAIL_MEMORY(error);
        memcpy(message.data, (const char *)data + at, (size_t)message.bytes);
        VXM_TRY(link->cluster->send(link->cluster, topic, message, link->stop, error));
    }
    return VXM_OK;
}

vxm_status vxm_receive(const vxm_link *link, int from, vxm_topic topic, void *data, int64_t bytes,
                       vxm_error *error)
{
    for (int64_t at = 0; at < bytes; at += VXM_LARGEST_MESSAGE) {
        vxm_message message = {.rank = from};
        VXM_TRY(link->cluster->receive(link->cluster, topic, &message, link->stop, error));
        const bool fits = message.bytes == vxm_min(VXM_LARGEST_MESSAGE, bytes - at);
        if (fits)
            memcpy((char *)data + at, message.data, (size_t)message.bytes);
        free(message.data);
        if (!fits)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "rank %d is out of step: start the same program on every node", from);
    }
    return VXM_OK;
}

vxm_status vxm_broadcast(const vxm_link *link, void *data, int64_t bytes, vxm_error *error)
{
    if (vxm_rank(link))
        return vxm_receive(link, 0, VXM_IN_STEP, data, bytes, error);
    for (int rank = 1; rank < vxm_rank_count(link); rank++)
        VXM_TRY(vxm_send(link, rank, VXM_IN_STEP, data, bytes, error));
    return VXM_OK;
}

static vxm_status merge_at_leader(const vxm_link *link, void *data, int64_t bytes,
                                  vxm_merge_fn *merge, const void *user, vxm_error *error)
{
    void *other = calloc(1, (size_t)bytes);
    vxm_status status = other ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (int rank = 1; rank < vxm_rank_count(link) && status == VXM_OK; rank++) {
        status = vxm_receive(link, rank, VXM_IN_STEP, other, bytes, error);
        if (status == VXM_OK)
            merge(user, data, other);
    }
    free(other);
    return status;
}

vxm_status vxm_merge_over_ranks(const vxm_link *link, void *data, int64_t bytes,
                                vxm_merge_fn *merge, const void *user, vxm_error *error)
{
    if (!link->cluster || !bytes)
        return VXM_OK;
    VXM_TRY(vxm_rank(link) ? vxm_send(link, 0, VXM_IN_STEP, data, bytes, error)
                           : merge_at_leader(link, data, bytes, merge, user, error));
    return vxm_broadcast(link, data, bytes, error);
}

static void keep_least(const void *count, void *data, const void *other)
{
    int64_t *ours = data;
    for (int i = 0; i < *(const int *)count; i++)
        ours[i] = vxm_min(ours[i], ((const int64_t *)other)[i]);
}

vxm_status vxm_least_over_ranks(const vxm_link *link, int64_t *values, int count, vxm_error *error)
{
    return vxm_merge_over_ranks(link, values, count * (int64_t)sizeof *values, keep_least, &count,
                                error);
}
