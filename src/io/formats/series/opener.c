#include "io/formats/series/opener.h"

#include <stdlib.h>

#include "io/formats/registry.h"

enum { FILES_A_ROUND = 32 };

typedef struct attempt {
    vxm_opened_file file;
    vxm_strings warnings;
    vxm_status status;
    vxm_error error;
} attempt;

typedef struct round_of_files {
    char *const *paths;
    attempt *attempts;
} round_of_files;

static vxm_status open_one(void *user, int64_t task, int thread, vxm_error *error)
{
    const round_of_files *round = user;
    attempt *own = &round->attempts[task];
    own->status = vxm_format_open(round->paths[task], &own->warnings, &own->file, &own->error);
    if (own->status == VXM_OK)
        return VXM_OK;
    own->file.reader = NULL;
    *error = own->error;
    return own->status;
}

/* A failure is reported in its file's turn, so that the message does not depend on the threads. */
static vxm_status take_attempt(attempt *own, size_t index, vxm_take_file_fn *take, void *user,
                               vxm_error *error)
{
    if (own->status != VXM_OK) {
        if (error)
            *error = own->error;
        return own->status;
    }
    const vxm_opened_file file = own->file;
    own->file.reader = NULL;
    return take(user, index, &file, &own->warnings, error);
}

vxm_status vxm_open_each(const vxm_strings *paths, vxm_take_file_fn *take, void *user,
                         vxm_error *error)
{
    attempt *attempts = calloc(FILES_A_ROUND, sizeof *attempts);
    vxm_threads threads = {.count = 1};
    vxm_status status = attempts ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (size_t first = 0, count; first < paths->count && status == VXM_OK; first += count) {
        count = threads.pool ? (size_t)vxm_min(FILES_A_ROUND, (int64_t)(paths->count - first)) : 1;
        (void)vxm_parallel(&threads, (int64_t)count, open_one,
                           &(round_of_files){paths->items + first, attempts}, NULL);
        if (!first && attempts->status == VXM_OK && attempts->file.format->ops->opens_at_once)
            threads.count = attempts->file.format->ops->opens_at_once();
        for (size_t i = 0; i < count; i++) {
            if (status == VXM_OK)
                status = take_attempt(&attempts[i], first + i, take, user, error);
            vxm_reader_free(attempts[i].file.reader);
            vxm_strings_clear(&attempts[i].warnings);
            attempts[i].file.reader = NULL;
        }
        if (status == VXM_OK && threads.count > 1 && !threads.pool)
            status = vxm_pool_create(threads.count, &threads.pool, error);
    }
    vxm_pool_free(threads.pool);
    free(attempts);
    return status;
}
