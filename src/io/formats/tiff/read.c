/* Reading boxes: straight from the file where the pages allow, or else through decoders. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/chain.h"
#include "io/formats/tiff/decoder.h"
#include "io/formats/tiff/ome.h"
#include "io/formats/tiff/tiff.h"
#include "io/layout/raw.h"
#include "io/meta/labels_json.h"

typedef struct tiff_reader {
    vxm_reader reader;
    /* Only one of these is kept. The files of a set are open only while a thread works on them. */
    vxm_file file;
    vxm_tiff_set set;
    vxm_tiff_stack stack;
    vxm_raw_layout layout; /* if the pages are direct */
    pthread_mutex_t lock;
    vxm_tiff_decoder *idle;
} tiff_reader;

/* Best is one that stands just above the part in its strip, then one on its page or in its file. */
static int64_t suitability(const vxm_tiff_decoder *decoder, size_t member,
                           const vxm_tiff_part *part)
{
    if (decoder->member != member)
        return -1;
    if (decoder->page_index != part->page)
        return 0;
    return decoder->strip >= 0 && decoder->next_row <= part->rows.start ? 2 + decoder->next_row : 1;
}

static vxm_status decode_part(tiff_reader *from, const vxm_tiff_part *part,
                              const atomic_bool *cancel, vxm_error *error)
{
    const size_t member = from->set.frames ? from->set.frames[part->page].member : 0;
    pthread_mutex_lock(&from->lock);
    vxm_tiff_decoder **best = &from->idle;
    for (vxm_tiff_decoder **link = best; *link; link = &(*link)->next)
        if (suitability(*link, member, part) > suitability(*best, member, part))
            best = link;
    vxm_tiff_decoder *decoder = *best;
    if (decoder)
        *best = decoder->next;
    pthread_mutex_unlock(&from->lock);
    if (decoder && decoder->member != member) {
        vxm_tiff_decoder_free(decoder);
        decoder = NULL;
    }
    if (!decoder)
        VXM_TRY(from->set.frames ? vxm_tiff_decoder_create_in(&from->set, member, &decoder, error)
                                 : vxm_tiff_decoder_create(&from->file, &decoder, error));
    const vxm_status status = vxm_tiff_decode(decoder, &from->stack.pages, part, cancel, error);
    if (status != VXM_OK) {
        vxm_tiff_decoder_free(decoder);
        return status;
    }
    pthread_mutex_lock(&from->lock);
    decoder->next = from->idle;
    from->idle = decoder;
    pthread_mutex_unlock(&from->lock);
    return VXM_OK;
}

/* Pages are cut into cells of whole chunks, and each cell that the box touches is a task. */
typedef struct decode_job {
    tiff_reader *from;
    const vxm_box *box;
    const int64_t *strides;
    const atomic_bool *cancel;
    vxm_tiff_part all; /* on the box's first page */
    int64_t cell_height, cell_width;
    int64_t down, across, planes;
} decode_job;

static vxm_selection within_cell(vxm_selection all, int64_t size, int64_t cell, char **data)
{
    const int64_t low = (all.start / size + cell) * size;
    return vxm_selection_within(all, low, low + size, data);
}

static vxm_status decode_cell(void *user, int64_t task, int thread, vxm_error *error)
{
    const decode_job *job = user;
    const vxm_tiff_stack *stack = &job->from->stack;
    vxm_tiff_part part = job->all;
    part.columns = within_cell(part.columns, job->cell_width, task % job->across, &part.data);
    task /= job->across;
    part.rows = within_cell(part.rows, job->cell_height, task % job->down, &part.data);
    task /= job->down;
    if (!part.rows.count || !part.columns.count)
        return VXM_OK;
    if (stack->pages.first.planar) {
        const int64_t plane = part.samples.start + task % job->planes * part.samples.step;
        part.samples = vxm_selection_within(part.samples, plane, plane + 1, &part.data);
    }
    task /= job->planes;
    for (int a = stack->info.ndim - 1; a >= 0; a--) {
        if (stack->roles[a] != VXM_TIFF_PAGES)
            continue;
        const int64_t index = task % job->box->count[a];
        task /= job->box->count[a];
        part.page += (job->box->start[a] + index * job->box->step[a]) * stack->page_strides[a];
        part.data += index * job->strides[a];
    }
    return decode_part(job->from, &part, job->cancel, error);
}

static int64_t cells_touched(const vxm_selection *selection, int64_t size)
{
    return vxm_selection_last(selection) / size - selection->start / size + 1;
}

static vxm_status decode_box(tiff_reader *from, const vxm_box *box, void *data,
                             const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const vxm_tiff_stack *stack = &from->stack;
    const vxm_tiff_page *page = &stack->pages.first;
    vxm_selection along[] = {{0, 1, 1, 0}, {0, 1, 1, 0}, {0, 1, 1, 0}, {0, 1, 1, 0}};
    int64_t pages = 1;
    for (int a = 0; a < stack->info.ndim; a++) {
        along[stack->roles[a]] =
            (vxm_selection){box->start[a], box->count[a], box->step[a], strides[a]};
        if (stack->roles[a] == VXM_TIFF_PAGES)
            pages *= box->count[a];
    }
    decode_job job = {
        .from = from,
        .box = box,
        .strides = strides,
        .cancel = vxm_cancel_of(threads),
        .all = {0, along[VXM_TIFF_ROWS], along[VXM_TIFF_COLUMNS], along[VXM_TIFF_SAMPLES], data},
        .cell_width = page->chunk_width};
    const int64_t unit = stack->pages.tallest_chunk;
    job.cell_height = unit * vxm_max(1, VXM_TIFF_BAND_BYTES / (unit * page->row_bytes));
    job.down = cells_touched(&job.all.rows, job.cell_height);
    job.across = cells_touched(&job.all.columns, job.cell_width);
    job.planes = page->planar ? job.all.samples.count : 1;
    return vxm_parallel(threads, pages * job.planes * job.down * job.across, decode_cell, &job,
                        error);
}

/* Direct pages that lie in several files are read a frame at a time. */
typedef struct gather_job {
    const tiff_reader *from;
    const vxm_box *box;
    char *data;
    const int64_t *strides;
    const vxm_threads *threads; /* for each frame's own read */
} gather_job;

static vxm_status gather_frame(void *user, int64_t task, int thread, vxm_error *error)
{
    const gather_job *job = user;
    const tiff_reader *from = job->from;
    vxm_box box = *job->box;
    char *data = job->data;
    int64_t page = 0;
    for (int a = from->stack.info.ndim - 1; a >= 0; a--) {
        if (from->stack.roles[a] != VXM_TIFF_PAGES)
            continue;
        const int64_t index = task % box.count[a];
        task /= box.count[a];
        box.start[a] += index * box.step[a];
        box.count[a] = 1;
        page += box.start[a] * from->stack.page_strides[a];
        data += index * job->strides[a];
    }
    vxm_file file = {0};
    vxm_status status =
        vxm_tiff_set_open_member(&from->set, from->set.frames[page].member, &file, error);
    if (status == VXM_OK)
        status = vxm_raw_read(&file, &from->layout, &box, data, job->strides, job->threads, error);
    vxm_file_close(&file);
    return status;
}

static vxm_status gather_box(const tiff_reader *from, const vxm_box *box, void *data,
                             const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    int64_t frames = 1;
    for (int a = 0; a < from->stack.info.ndim; a++)
        if (from->stack.roles[a] == VXM_TIFF_PAGES)
            frames *= box->count[a];
    const vxm_threads alone = {.count = 1, .cancel = vxm_cancel_of(threads)};
    const bool by_frame = threads && frames >= threads->count;
    gather_job job = {from, box, data, strides, by_frame ? &alone : threads};
    return vxm_parallel(by_frame ? threads : &alone, frames, gather_frame, &job, error);
}

static vxm_status read_stored(tiff_reader *from, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    if (from->stack.pages.direct && from->set.frames)
        return gather_box(from, box, data, strides, threads, error);
    if (from->stack.pages.direct)
        return vxm_raw_read(&from->file, &from->layout, box, data, strides, threads, error);
    return decode_box(from, box, data, strides, threads, error);
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    tiff_reader *from = (tiff_reader *)reader;
    const vxm_tiff_stack *stack = &from->stack;
    VXM_TRY(read_stored(from, box, data, strides, threads, error));
    return vxm_tiff_convert_values(from->set.frames ? from->set.members->name : from->file.name,
                                   &stack->values, &stack->pages.first, stack->info.ndim,
                                   box->count, data, strides, threads, error);
}

static void rest(vxm_reader *reader)
{
    tiff_reader *from = (tiff_reader *)reader;
    while (from->idle) {
        vxm_tiff_decoder *decoder = from->idle;
        from->idle = decoder->next;
        vxm_tiff_decoder_free(decoder);
    }
}

static void close_reader(vxm_reader *reader)
{
    tiff_reader *from = (tiff_reader *)reader;
    rest(reader);
    vxm_tiff_stack_clear(&from->stack);
    vxm_tiff_set_clear(&from->set);
    vxm_file_close(&from->file);
    pthread_mutex_destroy(&from->lock);
    free(from);
}

static const vxm_reader_ops reader_ops = {read_box, close_reader, rest};

static vxm_raw_layout direct_layout(const vxm_tiff_stack *stack)
{
    const vxm_tiff_pages *pages = &stack->pages;
    const vxm_tiff_page *page = &pages->first;
    const int64_t item = (int64_t)vxm_type_size(page->type);
    const int64_t strides[] = {[VXM_TIFF_ROWS] = page->row_bytes,
                               [VXM_TIFF_COLUMNS] = page->planar ? item : page->samples * item,
                               [VXM_TIFF_SAMPLES] =
                                   page->planar ? page->height * page->row_bytes : item};
    vxm_raw_layout layout = {.ndim = stack->info.ndim,
                             .item = item,
                             .swapped = pages->swapped,
                             .offset = pages->start,
                             .page_offsets = pages->voxels};
    for (int a = 0; a < layout.ndim; a++) {
        layout.strides[a] = strides[stack->roles[a]] + stack->page_strides[a] * pages->pitch;
        layout.page_strides[a] = pages->voxels ? stack->page_strides[a] : 0;
    }
    return layout;
}

static void report_chunk(const vxm_tiff_stack *stack, int64_t *chunk)
{
    const vxm_tiff_page *page = &stack->pages.first;
    const int64_t extents[] = {[VXM_TIFF_PAGES] = 1,
                               [VXM_TIFF_ROWS] = stack->pages.tallest_chunk,
                               [VXM_TIFF_COLUMNS] = vxm_min(page->chunk_width, page->width),
                               [VXM_TIFF_SAMPLES] = page->planar ? 1 : page->samples};
    for (int a = 0; a < VXM_MAX_AXES; a++)
        chunk[a] = stack->pages.direct ? 1 : extents[stack->roles[a]];
}

static void start_again(tiff_reader *made)
{
    vxm_tiff_set_clear(&made->set);
    vxm_tiff_stack_clear(&made->stack);
}

static vxm_status find_image(tiff_reader *made, const char *part, const char *page_axes,
                             vxm_strings *warnings, vxm_error *error)
{
    const vxm_file *file = &made->file;
    if (*page_axes && *part)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: --pages describes all the pages of a file, not one series: leave out "
                        "::%s, or rename that series' axes with --axes",
                        file->name, part);
    if (*page_axes)
        return vxm_tiff_stack_open(file, page_axes, warnings, &made->stack, error);
    VXM_TRY(vxm_micromanager_open(file, part, warnings, &made->set, &made->stack, error));
    if (made->stack.pages.count)
        return VXM_OK;
    start_again(made);
    VXM_TRY(vxm_ome_open(file, part, warnings, &made->set, &made->stack, error));
    if (made->stack.pages.count)
        return VXM_OK;
    start_again(made);
    if (*part)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: has no OME description that fits it, and so no series to choose from: "
                        "leave out ::%s",
                        file->name, part);
    return vxm_tiff_stack_open(file, "", warnings, &made->stack, error);
}

/* Each of our three kinds of description has the key near its end, and a word after it. */
static vxm_status find_objects(const tiff_reader *made, vxm_objects *objects, vxm_error *error)
{
    static const char key[] = "voxmill_labels";
    char end[256] = "", word[16] = "";
    vxm_tiff_span description;
    VXM_TRY(vxm_tiff_find_description(&made->file, &description, error));
    const int64_t bytes = vxm_min(description.bytes, sizeof end - 1);
    VXM_TRY(
        vxm_file_read(&made->file, end, bytes, description.at + description.bytes - bytes, error));
    const char *at = strstr(end, key);
    if (at && sscanf(at + strlen(key), "%*[\"=>: ]%15[a-z]", word) == 1)
        *objects = vxm_objects_named(word);
    return VXM_OK;
}

/* libtiff reads and copies a file's description for each decoder, and OME's can be long. */
static vxm_status budget_description(tiff_reader *made, vxm_error *error)
{
    if (!made->set.frames || made->stack.pages.direct)
        return VXM_OK;
    vxm_tiff_span description;
    VXM_TRY(vxm_tiff_find_description(&made->file, &description, error));
    made->stack.pages.thread_bytes += 2 * description.bytes;
    return VXM_OK;
}

/* A run that stopped early has fewer steps than labels. An axis into which another is folded has no
 * label for each index. */
static void take_labels(tiff_reader *made, char letter, vxm_labels *labels)
{
    const vxm_tiff_set *set = &made->set;
    const int64_t length = vxm_length_along(&made->reader.info, letter);
    const size_t a = strcspn(set->letters, letter == 'c' ? "C" : letter == 't' ? "T" : "P");
    if (labels->count < length || set->shape[a] != length)
        return;
    vxm_labels_truncate(labels, length);
    made->reader.metadata.labels[vxm_labels_slot(letter)] = *labels;
    *labels = (vxm_labels){0};
}

/* A set of one file is read like any other file. */
static vxm_status keep_files(tiff_reader *made, vxm_error *error)
{
    vxm_tiff_set *set = &made->set;
    made->reader.joins_files = set->member_count + set->others.count > 1;
    if (!made->reader.joins_files) {
        vxm_tiff_set_clear(set);
        return VXM_OK;
    }
    vxm_file_close(&made->file);
    for (size_t m = 1; m < set->member_count; m++)
        VXM_TRY(vxm_reader_note_path(&made->reader, set->members[m].name, error));
    for (size_t i = 0; i < set->others.count; i++)
        VXM_TRY(vxm_reader_note_path(&made->reader, set->others.items[i], error));
    return VXM_OK;
}

vxm_status vxm_tiff_open(vxm_file *file, const char *part, vxm_strings *warnings,
                         vxm_opened_file *opened, vxm_error *error)
{
    tiff_reader *made = calloc(1, sizeof *made);
    if (!made) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    made->file = *file;
    pthread_mutex_init(&made->lock, NULL);
    vxm_status status = find_image(made, part, opened->reading.pages, warnings, error);
    if (status == VXM_OK)
        status = budget_description(made, error);
    vxm_objects objects = VXM_NO_OBJECTS;
    if (status == VXM_OK)
        status = find_objects(made, &objects, error);
    if (status != VXM_OK) {
        close_reader(&made->reader);
        return status;
    }
    made->reader = (vxm_reader){.ops = &reader_ops,
                                .format = made->set.frames ? "ome-tiff" : "tiff",
                                .info = made->stack.info,
                                .compressed = made->stack.pages.compressed,
                                .resumes = made->stack.pages.first.by_scanline,
                                .z_spacing = made->stack.z_spacing,
                                .t_spacing = made->stack.t_spacing,
                                .thread_bytes = made->stack.pages.thread_bytes};
    made->reader.metadata = made->stack.metadata;
    made->stack.metadata = (vxm_metadata){.angles = NULL};
    made->reader.metadata.objects = objects;
    made->reader.metadata.display = made->stack.pages.display;
    if (vxm_length_along(&made->stack.info, 'c') != made->stack.pages.first.samples)
        made->reader.metadata.display.alpha = VXM_NO_ALPHA;
    made->reader.metadata.z_spacing_is_implied = made->stack.z_spacing_is_implied;
    if (made->stack.pages.first.samples == 1)
        take_labels(made, 'c', &made->set.channels);
    take_labels(made, 't', &made->set.times);
    take_labels(made, 'p', &made->set.positions);
    made->reader.is_bare = made->stack.may_end_in_colours;
    /* Release 0.1.0 read the first series here, so its chunks must not be resumed. */
    if (made->set.skips_first_series)
        made->reader.fingerprint = vxm_hash_text(0, "series of the named file");
    report_chunk(&made->stack, made->reader.chunk);
    made->layout = direct_layout(&made->stack);
    status = vxm_labels_from_text(made->set.own_labels, &made->reader.info, &made->reader.metadata,
                                  error);
    if (status == VXM_OK)
        status = keep_files(made, error);
    if (status != VXM_OK) {
        vxm_reader_free(&made->reader);
        return status;
    }
    opened->reader = &made->reader;
    opened->file = made->reader.joins_files ? NULL : &made->file;
    return VXM_OK;
}
