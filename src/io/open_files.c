#include "io/open_files.h"

#include <stdlib.h>

enum { SLOTS = 32 };

typedef struct slot {
    vxm_opened_file file; /* no reader while the slot is empty */
    size_t index;
    int users;
    int64_t last_use;
} slot;

struct vxm_open_files {
    const vxm_strings *paths;
    pthread_mutex_t lock;
    int64_t clock;
    slot slots[SLOTS];
};

vxm_open_files *vxm_open_files_create(const vxm_strings *paths)
{
    vxm_open_files *files = calloc(1, sizeof *files);
    if (files) {
        files->paths = paths;
        pthread_mutex_init(&files->lock, NULL);
    }
    return files;
}

static void close_reader(vxm_reader *reader)
{
    if (reader)
        reader->ops->close(reader);
}

void vxm_open_files_free(vxm_open_files *files)
{
    if (!files)
        return;
    for (int s = 0; s < SLOTS; s++)
        close_reader(files->slots[s].file.reader);
    pthread_mutex_destroy(&files->lock);
    free(files);
}

/* The other idle readers drop their buffers, so that a series holds no more than one file would. */
static vxm_reader *find(vxm_open_files *files, size_t index)
{
    vxm_reader *found = NULL;
    pthread_mutex_lock(&files->lock);
    for (slot *at = files->slots; at < files->slots + SLOTS; at++) {
        if (at->file.reader && at->index == index && !found) {
            found = at->file.reader;
            at->users++;
            at->last_use = ++files->clock;
        } else if (at->file.reader && !at->users) {
            at->file.format->ops->rest(at->file.reader);
        }
    }
    pthread_mutex_unlock(&files->lock);
    return found;
}

/* With every slot in use the file stays outside, and is closed when it comes back. */
static void keep(vxm_open_files *files, size_t index, const vxm_opened_file *file)
{
    slot *oldest = NULL;
    pthread_mutex_lock(&files->lock);
    for (slot *at = files->slots; at < files->slots + SLOTS; at++)
        if (!at->users && (!oldest || at->last_use < oldest->last_use))
            oldest = at;
    vxm_reader *evicted = oldest ? oldest->file.reader : NULL;
    if (oldest)
        *oldest = (slot){*file, index, 1, ++files->clock};
    pthread_mutex_unlock(&files->lock);
    close_reader(evicted);
}

vxm_status vxm_open_files_borrow(vxm_open_files *files, size_t index, vxm_reader **reader,
                                 vxm_error *error)
{
    *reader = find(files, index);
    if (*reader)
        return VXM_OK;
    vxm_opened_file file;
    VXM_TRY(vxm_format_open(files->paths->items[index], NULL, &file, error));
    keep(files, index, &file);
    *reader = file.reader;
    return VXM_OK;
}

void vxm_open_files_give_back(vxm_open_files *files, vxm_reader *reader)
{
    pthread_mutex_lock(&files->lock);
    for (slot *at = files->slots; at < files->slots + SLOTS && reader; at++) {
        if (at->file.reader == reader) {
            at->users--;
            reader = NULL;
        }
    }
    pthread_mutex_unlock(&files->lock);
    close_reader(reader);
}
