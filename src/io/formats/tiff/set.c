#include "io/formats/tiff/set.h"

#include <string.h>

#include "base/arrays.h"

void vxm_tiff_set_clear(vxm_tiff_set *set)
{
    for (size_t m = 0; m < set->member_count; m++)
        vxm_file_close(&set->members[m]);
    free(set->members);
    free(set->frames);
    vxm_strings_clear(&set->others);
    vxm_labels_clear(&set->channels);
    vxm_labels_clear(&set->times);
    vxm_labels_clear(&set->positions);
    free(set->own_labels);
    *set = (vxm_tiff_set){0};
}

vxm_status vxm_tiff_set_add_member(vxm_tiff_set *set, const vxm_file *file, vxm_error *error)
{
    vxm_file *members = VXM_GROWN(set->members, set->member_count);
    if (!members)
        return VXM_FAIL_MEMORY(error);
    set->members = members;
    vxm_file *added = &members[set->member_count++];
    return vxm_file_copy_suspended(file, added, error);
}

vxm_status vxm_tiff_set_add_frame(vxm_tiff_set *set, vxm_tiff_frame frame, vxm_error *error)
{
    vxm_tiff_frame *frames = VXM_GROWN(set->frames, set->frame_count);
    if (!frames)
        return VXM_FAIL_MEMORY(error);
    set->frames = frames;
    frame.rank = set->frame_count;
    frames[set->frame_count++] = frame;
    return VXM_OK;
}

vxm_status vxm_tiff_set_open_member(const vxm_tiff_set *set, size_t member, vxm_file *file,
                                    vxm_error *error)
{
    *file = set->members[member];
    file->name = strdup(file->name);
    return file->name ? vxm_file_resume(file, error) : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_tiff_set_check_shape(const vxm_tiff_set *set, vxm_error *error)
{
    if (vxm_product(set->shape, VXM_TIFF_SET_AXES) <= INT32_MAX)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: its header claims more than 2^31 frames, so it is damaged: copy or export "
                    "the file again",
                    set->members[0].name);
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_storage(const void *left, const void *right)
{
    const vxm_tiff_frame *a = left, *b = right;
    return a->member != b->member ? compare_numbers((int64_t)a->member, (int64_t)b->member)
                                  : compare_numbers(a->directory, b->directory);
}

static int compare_places(const void *left, const void *right)
{
    const vxm_tiff_frame *a = left, *b = right;
    for (int axis = 0; axis < VXM_TIFF_SET_AXES; axis++)
        if (a->at[axis] != b->at[axis])
            return compare_numbers(a->at[axis], b->at[axis]);
    return compare_numbers(a->rank, b->rank);
}

typedef struct survey {
    vxm_tiff_set *set;
    vxm_tiff_pages *pages;
    const char *first_name; /* of the file that pages->first is from; NULL before that */
    int64_t next, kept;     /* frames */
} survey;

/* Turns from a page of the full resolution to the same page in the set's level. */
static vxm_status go_to_level(const vxm_tiff_set *set, vxm_tiff_handle *handle, int64_t number,
                              vxm_tiff_frame *frame, vxm_error *error)
{
    uint16_t count = 0;
    const uint64_t *offsets = NULL;
    if (!TIFFGetField(handle->tiff, TIFFTAG_SUBIFD, &count, &offsets) || set->level > count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: has no level %d, but only levels 0 to %d",
                        set->members[frame->member].name, set->level, count);
    frame->directory = (int64_t)offsets[set->level - 1];
    return frame->directory > 0 && vxm_tiff_go_to(handle, frame->directory)
               ? VXM_OK
               : VXM_FAIL_TIFF(error, handle, number);
}

static vxm_status inspect_frame(survey *self, vxm_tiff_handle *handle, int64_t number,
                                vxm_tiff_frame frame, vxm_error *error)
{
    vxm_tiff_pages *pages = self->pages;
    const char *name = self->set->members[frame.member].name;
    vxm_tiff_page page;
    *handle->complaint.text = '\0';
    if (!vxm_tiff_go_to(handle, frame.directory)) {
        self->set->cut_short = name;
        return handle->hit_end && !handle->system_error ? VXM_OK
                                                        : VXM_FAIL_TIFF(error, handle, number);
    }
    if (self->set->level)
        VXM_TRY(go_to_level(self->set, handle, number, &frame, error));
    VXM_TRY(vxm_tiff_describe_page(handle, number, &page, error));
    VXM_TRY(vxm_tiff_check_decodable(handle, &page, error));
    vxm_tiff_note_display(handle->tiff, &page, !self->first_name, &pages->display);
    if (!self->first_name) {
        self->first_name = name;
        pages->first = page;
        pages->swapped = TIFFIsByteSwapped(handle->tiff);
    }
    if (!vxm_tiff_pages_match(&page, &pages->first))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds a frame of %s, but the same image has %s in %s: restore the "
                        "original files",
                        name, vxm_tiff_page_string(&page).text,
                        vxm_tiff_page_string(&pages->first).text, self->first_name);
    pages->direct &= pages->swapped == (bool)TIFFIsByteSwapped(handle->tiff);
    VXM_TRY(vxm_tiff_inspect_chunks(handle, number, &page, pages, error));
    frame.voxels = (int64_t)TIFFGetStrileOffset(handle->tiff, 0);
    if (pages->truncated)
        self->set->cut_short = name;
    else
        self->set->frames[self->kept++] = frame;
    pages->truncated = false;
    return VXM_OK;
}

static vxm_status inspect_member(survey *self, vxm_error *error)
{
    const vxm_tiff_set *set = self->set;
    const size_t member = set->frames[self->next].member;
    vxm_file file = {0};
    vxm_tiff_handle handle = {0};
    vxm_status status = vxm_tiff_set_open_member(set, member, &file, error);
    if (status == VXM_OK)
        status = vxm_tiff_handle_read(&handle, &file, error);
    for (int64_t number = 0; status == VXM_OK && self->next < set->frame_count &&
                             set->frames[self->next].member == member;
         number++)
        status = inspect_frame(self, &handle, number, set->frames[self->next++], error);
    vxm_tiff_handle_close(&handle);
    vxm_file_close(&file);
    return status;
}

vxm_status vxm_tiff_set_inspect(vxm_tiff_set *set, vxm_tiff_pages *pages, vxm_error *error)
{
    if (!set->frame_count)
        return VXM_OK;
    qsort(set->frames, (size_t)set->frame_count, sizeof *set->frames, compare_storage);
    pages->direct = true;
    survey self = {.set = set, .pages = pages};
    while (self.next < set->frame_count)
        VXM_TRY(inspect_member(&self, error));
    set->frame_count = self.kept;
    qsort(set->frames, (size_t)set->frame_count, sizeof *set->frames, compare_places);
    return VXM_OK;
}

static void drop_superseded(vxm_tiff_set *set)
{
    int64_t kept = 0;
    for (int64_t f = 0; f < set->frame_count; f++) {
        kept -=
            kept && !memcmp(set->frames[kept - 1].at, set->frames[f].at, sizeof set->frames->at);
        set->frames[kept++] = set->frames[f];
    }
    set->frame_count = kept;
}

/* Shortens the axis if the frames look like a run that stopped along it: whole steps, and then at
 * most one that lacks its last frame. If even the first step is not whole, it stays to be cut along
 * another axis. */
static bool cut_along(vxm_tiff_set *set, int axis)
{
    int64_t last = 0, in_last = 0, corner[VXM_TIFF_SET_AXES];
    for (int64_t f = 0; f < set->frame_count; f++)
        last = vxm_max(last, set->frames[f].at[axis]);
    for (int a = 0; a < VXM_TIFF_SET_AXES; a++)
        corner[a] = a == axis ? last : set->shape[a] - 1;
    for (int64_t f = 0; f < set->frame_count; f++)
        in_last += set->frames[f].at[axis] == last;
    const int64_t step = vxm_product(set->shape, VXM_TIFF_SET_AXES) / set->shape[axis];
    const bool ended = !memcmp(set->frames[set->frame_count - 1].at, corner, sizeof corner);
    if (set->shape[axis] == 1 || set->frame_count - in_last != last * step ||
        (ended && in_last < step))
        return false;
    set->shape[axis] = vxm_max(1, last + ended);
    int64_t kept = 0;
    for (int64_t f = 0; f < set->frame_count; f++)
        if (set->frames[f].at[axis] < set->shape[axis])
            set->frames[kept++] = set->frames[f];
    set->frame_count = kept;
    return true;
}

/* Whatever the order of the axes, a run goes on in time, and usually visits all positions at each
 * time point. */
static bool cut_to_complete_part(vxm_tiff_set *set)
{
    const int t = (int)strcspn(set->letters, "T"), p = (int)strcspn(set->letters, "P");
    while (set->frame_count < vxm_product(set->shape, VXM_TIFF_SET_AXES)) {
        int slowest = 0;
        while (slowest + 1 < VXM_TIFF_SET_AXES && set->shape[slowest] == 1)
            slowest++;
        if (!set->frame_count ||
            !((slowest != p && cut_along(set, slowest)) || cut_along(set, t) || cut_along(set, p)))
            return false;
    }
    return true;
}

/* The one that is known to lack pages, or else the one that holds the frame before the first hole.
 */
static const char *suspected_file(const vxm_tiff_set *set)
{
    int64_t at[VXM_TIFF_SET_AXES] = {0};
    size_t member = 0;
    for (int64_t f = 0; f < set->frame_count && !memcmp(set->frames[f].at, at, sizeof at); f++) {
        member = set->frames[f].member;
        vxm_next_index(VXM_TIFF_SET_AXES, set->shape, at);
    }
    return set->cut_short ? set->cut_short : set->members[member].name;
}

static vxm_status list_pages(const vxm_tiff_set *set, vxm_tiff_pages *pages, vxm_error *error)
{
    pages->count = set->frame_count;
    pages->directories = calloc((size_t)pages->count, sizeof *pages->directories);
    pages->voxels = calloc((size_t)pages->count, sizeof *pages->voxels);
    if (!pages->directories || !pages->voxels)
        return VXM_FAIL_MEMORY(error);
    for (int64_t f = 0; f < pages->count; f++) {
        pages->directories[f] = set->frames[f].directory;
        pages->voxels[f] = set->frames[f].voxels;
    }
    vxm_tiff_end_list(pages);
    return VXM_OK;
}

static void add_dimensions(const vxm_tiff_set *set, const vxm_tiff_page *page,
                           vxm_tiff_metadata *metadata)
{
    for (int a = 0; a < VXM_TIFF_SET_AXES; a++) {
        const int64_t inner = set->folded[a];
        const bool unfolds = inner > 1 && inner < set->shape[a] && set->shape[a] % inner == 0;
        vxm_tiff_add_dimension(metadata, set->letters[a], set->shape[a] / (unfolds ? inner : 1));
        if (unfolds)
            vxm_tiff_add_dimension(metadata, 'M', inner);
    }
    vxm_tiff_end_dimensions(metadata, page);
}

vxm_status vxm_tiff_set_stack(vxm_tiff_set *set, const vxm_tiff_metadata *calibration,
                              vxm_strings *warnings, vxm_tiff_stack *stack, vxm_error *error)
{
    drop_superseded(set);
    const char *name = set->members[0].name;
    const long long promised = vxm_product(set->shape, VXM_TIFF_SET_AXES);
    const long long missing = promised - set->frame_count;
    const char *verb = missing == 1 ? "is" : "are";
    if (!cut_to_complete_part(set))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: %lld of the image's %lld frames %s missing, and not only at its end: "
                        "copy or export all of its files again",
                        suspected_file(set), missing, promised, verb);
    vxm_tiff_metadata metadata = *calibration;
    add_dimensions(set, &stack->pages.first, &metadata);
    VXM_TRY(list_pages(set, &stack->pages, error));
    VXM_TRY(vxm_tiff_stack_describe(name, &metadata, warnings, stack, error));
    if (!missing)
        return VXM_OK;
    return vxm_strings_add(
        warnings, error,
        "%s: %lld of its %lld frames %s missing, so only the complete part is "
        "read, %s: if the run was not stopped early, copy all of its files again",
        name, missing, promised, verb, vxm_shape_string(&stack->info).text);
}
