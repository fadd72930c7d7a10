/* From OME-XML to the frames of one image. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/ome.h"

/* Runs may overlap, but not so much that a small file lists a huge number of frames. */
enum { MAX_USES_OF_A_PAGE = 4 };

typedef struct source {
    bool listed;
    size_t member;
    vxm_tiff_chain chain; /* for member 0, see `own_chain` */
} source;

typedef struct opening {
    vxm_ome_files files;
    source *sources; /* one for each of the XML's files */
    vxm_tiff_chain own_chain;
    int64_t own_pages_used; /* up to the last that a run takes */
    int64_t pages_seen;
    vxm_ome_choice choice;
    vxm_tiff_set *set;
} opening;

static bool page_fits(const vxm_tiff_page *page, const vxm_ome_image *image)
{
    return page->height == image->height && page->width == image->width &&
           page->samples == image->samples && (image->type < 0 || (int)page->type == image->type);
}

/* Whether the page in that directory of the named file could be a frame of one of the images. */
static bool could_be_frame(const opening *self, int64_t directory)
{
    const vxm_ome *ome = &self->files.ome;
    vxm_tiff_handle handle = {0};
    vxm_tiff_page page;
    bool could = false;
    if (vxm_tiff_handle_read(&handle, self->files.own, NULL) == VXM_OK &&
        vxm_tiff_go_to(&handle, directory) && !vxm_tiff_is_thumbnail_or_mask(handle.tiff) &&
        vxm_tiff_describe_page(&handle, 0, &page, NULL) == VXM_OK)
        for (size_t i = 0; i < ome->image_count; i++)
            could |= page_fits(&page, &ome->images[i]);
    vxm_tiff_handle_close(&handle);
    return could;
}

/* A file that was saved anew may still carry the description of the set that it came from. */
static bool describes_own_file(const opening *self)
{
    const vxm_ome *ome = &self->files.ome;
    for (const vxm_ome_run *run = ome->runs; run < ome->runs + ome->run_count; run++)
        if (vxm_ome_file_is_own(&self->files, run->file))
            return ome->file_count == 1 || run->page >= self->own_chain.count ||
                   could_be_frame(self, self->own_chain.offsets[run->page]);
    return false;
}

bool vxm_ome_is_consistent(const vxm_ome *ome, const vxm_ome_image *image)
{
    for (size_t r = image->first_run; r < image->first_run + image->run_count; r++)
        for (int a = 0; a < 3; a++)
            if (ome->runs[r].first[a] >= image->shape[a])
                return false;
    return !image->malformed;
}

static const vxm_ome_image *image_at(const opening *self, size_t position)
{
    return &self->files.ome.images[self->choice.numbers[position]];
}

static vxm_status list_source(opening *self, size_t index, vxm_error *error)
{
    source *from = &self->sources[index];
    from->listed = true;
    if (vxm_ome_file_is_own(&self->files, index))
        return VXM_OK;
    from->member = self->set->member_count;
    vxm_file file = {0};
    vxm_status status = vxm_ome_file_open(&self->files, index, &file, error);
    if (status == VXM_OK)
        status = vxm_tiff_follow_chain(&file, &from->chain, error);
    if (status == VXM_OK)
        status = vxm_tiff_set_add_member(self->set, &file, error);
    vxm_file_close(&file);
    self->pages_seen += from->chain.count;
    return status;
}

static vxm_status add_run(opening *self, const vxm_ome_run *run, size_t position, vxm_error *error)
{
    const vxm_ome_image *image = image_at(self, position);
    vxm_tiff_set *set = self->set;
    const source *from = &self->sources[run->file];
    if (!from->listed)
        VXM_TRY(list_source(self, run->file, error));
    const vxm_tiff_chain *chain = from->member ? &from->chain : &self->own_chain;
    const int64_t end = run->count > 0 ? run->page + run->count : chain->count;
    if (end > chain->count || !chain->count)
        set->cut_short = set->members[from->member].name;
    vxm_tiff_frame frame = {.at = {(int64_t)position}, .member = from->member};
    int64_t at[] = {run->first[0], run->first[1], run->first[2]};
    for (int64_t page = run->page; page < vxm_min(end, chain->count); page++) {
        if (set->frame_count >
            MAX_USES_OF_A_PAGE * self->pages_seen + (int64_t)self->files.ome.run_count)
            return VXM_FAIL_DAMAGED(error, set->members[0].name, "its OME-XML's list of pages");
        for (int a = 0; a < 3; a++)
            frame.at[strchr(set->letters, image->order[a]) - set->letters] = at[a];
        frame.directory = chain->offsets[page];
        VXM_TRY(vxm_tiff_set_add_frame(set, frame, error));
        if (!from->member)
            self->own_pages_used = vxm_max(self->own_pages_used, page + 1);
        if (!vxm_next_index(3, image->shape, at))
            break;
    }
    return VXM_OK;
}

static vxm_status list_frames(opening *self, vxm_error *error)
{
    const vxm_ome *ome = &self->files.ome;
    const vxm_ome_image *first = image_at(self, 0);
    vxm_tiff_set *set = self->set;
    set->letters[0] = 'P';
    set->shape[0] = (int64_t)self->choice.count;
    memcpy(set->letters + 1, first->order, sizeof first->order);
    memcpy(set->shape + 1, first->shape, sizeof first->shape);
    for (int a = 0; a < 3; a++)
        set->folded[strchr(set->letters, "TCZ"[a]) - set->letters] = ome->folded[a];
    VXM_TRY(vxm_tiff_set_add_member(set, self->files.own, error));
    VXM_TRY(vxm_tiff_set_check_shape(set, error));
    for (size_t p = 0; p < self->choice.count; p++)
        for (size_t r = 0; r < image_at(self, p)->run_count; r++)
            VXM_TRY(add_run(self, &ome->runs[image_at(self, p)->first_run + r], p, error));
    return VXM_OK;
}

static vxm_status note_other_files(opening *self, vxm_error *error)
{
    if (self->files.holder)
        VXM_TRY(vxm_strings_add(&self->set->others, error, "%s", self->files.holder));
    for (size_t i = 0; i < self->files.ome.file_count; i++) {
        if (self->sources[i].listed || vxm_ome_file_is_own(&self->files, i))
            continue;
        char *path;
        bool found;
        vxm_status status = vxm_ome_file_locate(&self->files, i, &path, &found, error);
        if (status == VXM_OK && found)
            status = vxm_strings_add(&self->set->others, error, "%s", path);
        free(path);
        VXM_TRY(status);
    }
    return VXM_OK;
}

/* Frames after the last that it knows of show that a description is out of date. */
static bool has_later_frames(const opening *self)
{
    const vxm_ome *ome = &self->files.ome;
    return ome->file_count == 1 && ome->image_count == self->choice.count &&
           self->own_pages_used < self->own_chain.count &&
           could_be_frame(self, self->own_chain.offsets[self->own_pages_used]);
}

/* Positions share the labels on which they all agree. */
static vxm_status take_labels(opening *self, vxm_error *error)
{
    vxm_ome_image *first = &self->files.ome.images[self->choice.numbers[0]];
    for (size_t p = 1; p < self->choice.count; p++) {
        vxm_labels_intersect(&first->channels, &image_at(self, p)->channels);
        vxm_labels_intersect(&first->times, &image_at(self, p)->times);
    }
    self->set->channels = first->channels;
    self->set->times = first->times;
    first->channels = first->times = (vxm_labels){0};
    self->set->own_labels = self->files.ome.own_labels;
    self->files.ome.own_labels = NULL;
    for (size_t p = 0; p < self->choice.count; p++)
        VXM_TRY(vxm_labels_add(&self->set->positions,
                               (vxm_index_label){.stage = image_at(self, p)->stage}, error));
    return VXM_OK;
}

/* OME does not state a level's scale. Writers divide by a whole number, and round either way. */
static double reduction_of(int64_t full, int64_t reduced, int level)
{
    const double ratio = (double)full / (double)reduced;
    const double factors[] = {exp2(level), exp2(round(log2(ratio))), round(ratio)};
    for (size_t f = 0; f < VXM_COUNT_OF(factors); f++)
        if (fabs((double)full / factors[f] - (double)reduced) < 1)
            return factors[f];
    return ratio;
}

static vxm_status open_images(opening *self, vxm_strings *warnings, vxm_tiff_stack *stack,
                              vxm_error *error)
{
    vxm_tiff_set *set = self->set;
    const vxm_ome_image *first = image_at(self, 0);
    vxm_tiff_metadata calibration = first->calibration;
    for (size_t p = 0; p < self->choice.count; p++) {
        if (!vxm_ome_is_consistent(&self->files.ome, image_at(self, p)))
            return VXM_OK;
        const double interval = image_at(self, p)->calibration.t_spacing;
        if (fabs(interval - calibration.t_spacing) > 0.01 * interval)
            calibration.t_spacing = 0;
    }
    VXM_TRY(list_frames(self, error));
    VXM_TRY(vxm_tiff_set_inspect(set, &stack->pages, error));
    if (set->frame_count && set->level) {
        calibration.y_spacing *= reduction_of(first->height, stack->pages.first.height, set->level);
        calibration.x_spacing *= reduction_of(first->width, stack->pages.first.width, set->level);
    } else if (set->frame_count && !page_fits(&stack->pages.first, first))
        return set->member_count == 1
                   ? VXM_OK
                   : VXM_FAIL(error, VXM_ERROR_IO,
                              "%s: its frames are %s, unlike what the set's OME-XML says: restore "
                              "the original files",
                              set->members[set->frames->member].name,
                              vxm_tiff_page_string(&stack->pages.first).text);
    if (has_later_frames(self))
        return VXM_OK;
    VXM_TRY(note_other_files(self, error));
    VXM_TRY(take_labels(self, error));
    return vxm_tiff_set_stack(set, &calibration, warnings, stack, error);
}

/* Takes "level=N" off the end of the part, which leaves the series. The caller frees that. */
static char *take_level(const char *part, int *level)
{
    const char *last = part;
    while (strstr(last, "::"))
        last = strstr(last, "::") + 2;
    char digits[4], after;
    if (sscanf(last, "level=%3[0-9]%c", digits, &after) != 1)
        return strdup(part);
    *level = (int)strtol(digits, NULL, 10);
    return strndup(part, last == part ? 0 : (size_t)(last - part) - 2);
}

static vxm_status open_described(opening *self, const char *part, vxm_strings *warnings,
                                 vxm_tiff_stack *stack, vxm_error *error)
{
    const vxm_ome *ome = &self->files.ome;
    self->sources = calloc(ome->file_count, sizeof *self->sources);
    if (!self->sources)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(vxm_tiff_follow_chain(self->files.own, &self->own_chain, error));
    self->pages_seen = self->own_chain.count;
    if (!describes_own_file(self))
        return VXM_OK;
    VXM_TRY(vxm_ome_choose_images(&self->files, &self->own_chain, part, &self->choice, error));
    self->set->skips_first_series = !*part && self->choice.numbers[0] > 0;
    return open_images(self, warnings, stack, error);
}

vxm_status vxm_ome_open(const vxm_file *file, const char *part, vxm_strings *warnings,
                        vxm_tiff_set *set, vxm_tiff_stack *stack, vxm_error *error)
{
    opening self = {.set = set};
    char *series = take_level(part, &set->level);
    vxm_status status =
        series ? vxm_ome_files_read(file, true, &self.files, error) : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK && self.files.ome.run_count)
        status = open_described(&self, series, warnings, stack, error);
    free(series);
    for (size_t i = 0; self.sources && i < self.files.ome.file_count; i++)
        free(self.sources[i].chain.offsets);
    free(self.sources);
    free(self.choice.numbers);
    free(self.own_chain.offsets);
    vxm_ome_files_clear(&self.files);
    return status;
}
