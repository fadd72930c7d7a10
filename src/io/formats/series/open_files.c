#include "io/formats/series/open_files.h"

#include <stdlib.h>

#include "io/formats/registry.h"

enum { SLOTS = 32, MAX_PARKED = 4096 };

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
    /* Stacks that lost their slot keep what was parsed, since that takes as long as they are deep.
     * So do the images of plug-ins, which another process would have to describe again. */
    vxm_opened_file parked[MAX_PARKED];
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

void vxm_open_files_free(vxm_open_files *files)
{
    if (!files)
        return;
    for (int s = 0; s < SLOTS; s++)
        vxm_reader_free(files->slots[s].file.reader);
    for (int i = 0; i < MAX_PARKED; i++)
        vxm_reader_free(files->parked[i].reader);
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
            vxm_reader_rest(at->file.reader);
        }
    }
    pthread_mutex_unlock(&files->lock);
    return found;
}

/* Returns the reader if it is to be closed instead. */
static vxm_reader *park(vxm_open_files *files, const slot *idle)
{
    vxm_reader *reader = idle->file.reader;
    if (!reader || !(idle->file.holds_no_file || (idle->file.file && reader->info.ndim >= 3)) ||
        idle->index >= MAX_PARKED || files->parked[idle->index].reader)
        return reader;
    vxm_reader_rest(reader);
    if (idle->file.file)
        vxm_file_suspend(idle->file.file);
    else
        vxm_metadata_clear(&reader->metadata);
    files->parked[idle->index] = idle->file;
    return NULL;
}

void vxm_open_files_adopt(vxm_open_files *files, size_t index, const vxm_opened_file *file)
{
    vxm_reader_free(file->holds_no_file ? park(files, &(slot){*file, index, .users = 0})
                                        : file->reader);
}

static vxm_status open_file(vxm_open_files *files, size_t index, vxm_opened_file *file,
                            vxm_error *error)
{
    file->reader = NULL;
    if (index < MAX_PARKED) {
        pthread_mutex_lock(&files->lock);
        *file = files->parked[index];
        files->parked[index].reader = NULL;
        pthread_mutex_unlock(&files->lock);
    }
    if (!file->reader)
        return vxm_format_open(files->paths->items[index], NULL, file, error);
    const vxm_status status = file->file
                                  ? vxm_file_resume(file->file, error)
                                  : vxm_input_stamps_check(&file->reader->input_stamps, error);
    if (status != VXM_OK)
        vxm_reader_free(file->reader);
    return status;
}

/* With every slot in use the file stays outside, and is closed when it comes back. */
static void keep(vxm_open_files *files, size_t index, const vxm_opened_file *file)
{
    slot *oldest = NULL;
    pthread_mutex_lock(&files->lock);
    for (slot *at = files->slots; at < files->slots + SLOTS; at++)
        if (!at->users && (!oldest || at->last_use < oldest->last_use))
            oldest = at;
    vxm_reader *evicted = oldest ? park(files, oldest) : NULL;
    if (oldest)
        *oldest = (slot){*file, index, 1, ++files->clock};
    pthread_mutex_unlock(&files->lock);
    vxm_reader_free(evicted);
}

vxm_status vxm_open_files_borrow(vxm_open_files *files, size_t index, vxm_reader **reader,
                                 vxm_error *error)
{
    *reader = find(files, index);
    if (*reader)
        return VXM_OK;
    vxm_opened_file file;
    VXM_TRY(open_file(files, index, &file, error));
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
    vxm_reader_free(reader);
}
