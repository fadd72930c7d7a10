#include "io/formats/tiff/stack.h"

#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/makers.h"
#include "io/formats/tiff/page_axes.h"

/* Some writers pad a file to a multiple of this. */
enum { LARGEST_ALIGNMENT = 16 };

typedef struct opening {
    vxm_tiff_handle handle;
    vxm_tiff_tags tags; /* of the first page */
    vxm_tiff_metadata metadata;
    const vxm_tiff_maker *maker; /* may be NULL */
    vxm_tiff_promise promise;
} opening;

static void parse_descriptions(const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                               vxm_tiff_metadata *metadata)
{
    *metadata = (vxm_tiff_metadata){0};
    for (int i = 0; i < 2 && tags->descriptions[i] && !metadata->source; i++) {
        /* Micro-Manager adds an ImageJ description that need not match the order of the pages. */
        if (i == 0)
            vxm_imagej_parse(tags->descriptions[i], tags, page, metadata);
        vxm_shaped_parse(tags->descriptions[i], tags, page, metadata);
    }
    if (!metadata->source)
        vxm_tiff_calibrate(NULL, 0, tags, metadata);
}

/* libtiff would return wrong voxels for these without a word. */
static vxm_status check_readable(const vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                 const vxm_tiff_page *page, vxm_error *error)
{
    if (tags->lsm.count && handle->file->size > UINT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: LSM files over 4 GiB are not supported: save it as TIFF from Fiji",
                        handle->file->name);
    return vxm_tiff_check_decodable(handle, page, error);
}

/* Takes the handle's directory for the first page. */
static vxm_status list_pages(opening *self, vxm_tiff_pages *pages, vxm_error *error)
{
    const vxm_tiff_tags *tags = &self->tags;
    vxm_tiff_page page;
    vxm_tiff_clear_tags(&self->tags);
    VXM_TRY(vxm_tiff_read_tags(&self->handle, &self->tags, error));
    VXM_TRY(vxm_tiff_describe_page(&self->handle, 0, &page, error));
    VXM_TRY(check_readable(&self->handle, tags, &page, error));
    parse_descriptions(tags, &page, &self->metadata);
    self->maker = vxm_tiff_find_maker(tags);
    /* MetaMorph keeps the description of an image that it imports, but counts the planes itself. */
    const int64_t planes = tags->stk_planes.count;
    self->promise =
        (vxm_tiff_promise){.pages = planes > 1 ? planes : self->metadata.promised_pages,
                           .may_share_directory = planes > 1 || self->metadata.may_share_directory,
                           .room_end = tags->after_voxels,
                           .ends_at_other_page = self->maker && self->maker->adds_pictures};
    return vxm_tiff_list_pages(&self->handle, &self->promise, pages, error);
}

/* Whether bytes that no directory accounts for end the file. The handle is at the last directory.
 */
static vxm_status find_partial_frame(const opening *self, bool *found, vxm_error *error)
{
    TIFF *tiff = self->handle.tiff;
    const int64_t size = self->handle.file->size;
    vxm_tiff_tags last;
    const vxm_status status = vxm_tiff_read_tags(&self->handle, &last, error);
    int64_t end = vxm_max(self->tags.end, last.end);
    vxm_tiff_clear_tags(&last);
    const uint32_t chunks = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    for (uint32_t c = 0; c < chunks && c < size; c++) {
        const uint64_t chunk_end = TIFFGetStrileOffset(tiff, c) + TIFFGetStrileByteCount(tiff, c);
        end = vxm_max(end, chunk_end < (uint64_t)size ? (int64_t)chunk_end : size);
    }
    *found = size > vxm_round_up(end, LARGEST_ALIGNMENT);
    return status;
}

/* Programs that split a stack copy its description, so a count that is too high need not mean that
 * the file was cut short. */
static vxm_status check_count(const opening *self, const vxm_tiff_pages *pages, vxm_error *error)
{
    const long long promised = self->promise.pages, missing = promised - pages->count;
    if (missing <= 0 || promised <= 1)
        return VXM_OK;
    bool is_cut = pages->truncated || (pages->share_directory && pages->count > 1) ||
                  self->metadata.must_share_directory || self->tags.stk_planes.count > 1;
    if (!is_cut)
        VXM_TRY(find_partial_frame(self, &is_cut, error));
    if (!is_cut)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: the file is truncated: %lld of its %lld frames %s missing: copy or "
                    "export it again",
                    self->handle.file->name, missing, promised, missing == 1 ? "is" : "are");
}

static vxm_status check_complete(const opening *self, bool heeds_count, const vxm_tiff_pages *pages,
                                 vxm_error *error)
{
    const char *name = self->handle.file->name;
    if (self->metadata.must_share_directory && pages->count > 1 && !pages->share_directory)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds several stacks of one directory each: save them as separate "
                        "files",
                        name);
    if (heeds_count)
        VXM_TRY(check_count(self, pages, error));
    return pages->truncated ? VXM_FAIL_TRUNCATED(error, name) : VXM_OK;
}

/* A description that names the axes and fits was written after the maker's header, by a program
 * that may have rearranged the pages. */
static vxm_status consult_maker(opening *self, const vxm_tiff_pages *pages, vxm_error *error)
{
    vxm_tiff_metadata *metadata = &self->metadata;
    if (!self->maker || (!strchr(metadata->letters, 'Q') && vxm_tiff_metadata_fit(metadata, pages)))
        return VXM_OK;
    vxm_tiff_clear_dimensions(metadata);
    metadata->source = self->maker->name;
    return self->maker->read ? self->maker->read(&self->handle, &self->tags, pages, metadata, error)
                             : VXM_OK;
}

static vxm_status name_axes(opening *self, const char *page_axes, vxm_strings *warnings,
                            vxm_tiff_stack *stack, vxm_error *error)
{
    const char *name = self->handle.file->name;
    const vxm_tiff_pages *pages = &stack->pages;
    vxm_tiff_metadata *metadata = &self->metadata;
    /* Frames that were appended one by one each describe only themselves. */
    const bool describes_stack = metadata->promised_pages > 1;
    const bool is_refitted = !*page_axes && !vxm_tiff_metadata_fit(metadata, pages);
    if (*page_axes)
        VXM_TRY(vxm_tiff_parse_page_axes(name, page_axes, pages, metadata, error));
    if (is_refitted)
        VXM_TRY(vxm_tiff_refit_page_axes(name, pages, metadata, error));
    VXM_TRY(vxm_tiff_stack_describe(name, metadata, warnings, stack, error));
    stack->z_spacing_is_implied = metadata->z_spacing_is_implied;
    const vxm_string shape = vxm_shape_string(&stack->info);
    if (is_refitted && describes_stack && pages->count > 1)
        return vxm_strings_add(warnings, error,
                               "%s: its %s description does not fit its %lld pages, which are read "
                               "as %s",
                               name, metadata->source, (long long)pages->count, shape.text);
    if (metadata->is_cut_off)
        return vxm_strings_add(warnings, error,
                               "%s: the acquisition stopped part-way through a time point or "
                               "slice, so %lld of its %lld pages are left out, and %s is read",
                               name, (long long)metadata->spare_pages, (long long)pages->count,
                               shape.text);
    return VXM_OK;
}

/* Gel scanners store the signal, or its square root, times a factor. */
static vxm_tiff_curve curve_of(const opening *self)
{
    enum { SQUARE_ROOT = 2, LINEAR = 128 };
    const vxm_tiff_tags *tags = &self->tags;
    if (self->metadata.curve.is_given || !(tags->gel_divisor > 0) ||
        (tags->gel_encoding != SQUARE_ROOT && tags->gel_encoding != LINEAR))
        return self->metadata.curve;
    const bool is_root = tags->gel_encoding == SQUARE_ROOT;
    vxm_tiff_curve curve = {.is_given = true,
                            .function = is_root ? VXM_TIFF_CURVE_PARABOLA : VXM_TIFF_CURVE_LINE,
                            .count = 2 + is_root};
    curve.coefficients[1 + is_root] = 1 / tags->gel_divisor;
    return curve;
}

static vxm_status examine(opening *self, const char *page_axes, vxm_strings *warnings,
                          vxm_tiff_stack *stack, vxm_error *error)
{
    const char *name = self->handle.file->name;
    vxm_tiff_pages *pages = &stack->pages;
    VXM_TRY(vxm_tiff_find_first_page(&self->handle, error));
    VXM_TRY(list_pages(self, pages, error));
    if (pages->has_preview && !pages->count)
        VXM_TRY(list_pages(self, pages, error));
    VXM_TRY(check_complete(self, !*page_axes, pages, error));
    VXM_TRY(consult_maker(self, pages, error));
    const bool is_described = !*page_axes && vxm_tiff_metadata_fit(&self->metadata, pages);
    VXM_TRY(name_axes(self, page_axes, warnings, stack, error));
    if (pages->has_preview)
        VXM_TRY(vxm_strings_add(warnings, error, "%s: an 8-bit preview page is left out", name));
    const vxm_tiff_curve curve = curve_of(self);
    VXM_TRY(vxm_tiff_plan_values(name, &curve, pages, &stack->values, &stack->info.type, error));
    if (!is_described || !self->tags.descriptions[0])
        return VXM_OK;
    VXM_TRY(
        vxm_shaped_read_labels(self->tags.descriptions[0], &stack->info, &stack->metadata, error));
    return vxm_imagej_read_labels(&self->handle, &self->tags, &stack->info,
                                  stack->info.type != VXM_FLOAT64 && pages->first.samples == 1,
                                  &stack->metadata, error);
}

vxm_status vxm_tiff_stack_open(const vxm_file *file, const char *page_axes, vxm_strings *warnings,
                               vxm_tiff_stack *stack, vxm_error *error)
{
    opening self = {.maker = NULL};
    vxm_status status = vxm_tiff_handle_read(&self.handle, file, error);
    if (status == VXM_OK)
        status = examine(&self, page_axes, warnings, stack, error);
    vxm_tiff_clear_tags(&self.tags);
    vxm_tiff_handle_close(&self.handle);
    return status;
}

void vxm_tiff_stack_clear(vxm_tiff_stack *stack)
{
    vxm_tiff_clear_pages(&stack->pages);
    free(stack->values.table);
    vxm_metadata_clear(&stack->metadata);
    *stack = (vxm_tiff_stack){0};
}
