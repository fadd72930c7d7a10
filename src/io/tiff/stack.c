#include "io/tiff/stack.h"

#include <string.h>

#include "io/tiff/metadata.h"

typedef struct dimension {
    int64_t length;
    char letter; /* the source's */
    char name;   /* ours; 0 until it has one */
    vxm_tiff_role role;
} dimension;

typedef struct dimensions {
    dimension all[VXM_TIFF_MOST_DIMENSIONS];
    int count;
    bool guessed;
} dimensions;

/* The last dimensions must be those of a page, apart from any of length 1. */
static bool assign_roles(const vxm_tiff_page *page, dimensions *found)
{
    const dimension samples = {.length = page->samples, .role = VXM_TIFF_SAMPLES};
    const dimension rows = {.length = page->height, .role = VXM_TIFF_ROWS};
    const dimension columns = {.length = page->width, .role = VXM_TIFF_COLUMNS};
    const dimension fastest_first[] = {page->planar ? columns : samples,
                                       page->planar ? rows : columns,
                                       page->planar ? samples : rows};
    int d = found->count - 1;
    for (const dimension *stored = fastest_first; stored < fastest_first + 3; stored++) {
        if (stored->role == VXM_TIFF_SAMPLES && stored->length == 1)
            continue;
        while (stored->length > 1 && d >= 0 && found->all[d].length == 1)
            d--;
        if (d >= 0 && found->all[d].length == stored->length)
            found->all[d--].role = stored->role;
        else if (stored->length > 1)
            return false;
    }
    return true;
}

static bool take_name(dimensions *found, dimension *taker, char name)
{
    for (int d = 0; d < found->count; d++)
        if (found->all[d].name == name)
            return false;
    taker->name = name;
    return true;
}

/* tifffile calls colour samples S, and positions R. */
static void take_stated_names(dimensions *found)
{
    static const char letters[] = "PTCZYXSR", names[] = "ptczyxcp";
    for (int d = found->count - 1; d >= 0; d--) {
        dimension *at = &found->all[d];
        const char *known = strchr(letters, at->letter);
        if (known && (at->length > 1 || at->letter == 'Y' || at->letter == 'X'))
            take_name(found, at, names[known - letters]);
    }
    for (dimension *at = found->all; at < found->all + found->count; at++)
        if (!at->name && at->role != VXM_TIFF_PAGES && (at->length > 1 || at->letter == 'Q'))
            take_name(found, at, " yxc"[at->role]);
}

/* The rest are named as the axes of a bare array would be. */
static bool name_dimensions(dimensions *found)
{
    take_stated_names(found);
    int unnamed = 0;
    for (int d = 0; d < found->count; d++) {
        const dimension *at = &found->all[d];
        unnamed += !at->name && at->length > 1;
        found->guessed |= at->length > 1 && !strchr(at->name ? "PTCZYXSRQI" : "QI", at->letter);
    }
    found->guessed |= unnamed > 1;
    const char *spare = unnamed > 2 ? "zctp" : "ztpc";
    for (int d = found->count - 1; d >= 0; d--) {
        dimension *at = &found->all[d];
        while (!at->name && at->length > 1 && *spare)
            take_name(found, at, *spare++);
        if (!at->name && at->length > 1)
            return false;
    }
    return true;
}

static bool fit_metadata(const vxm_tiff_metadata *metadata, const vxm_tiff_pages *pages,
                         dimensions *found)
{
    *found = (dimensions){.count = metadata->ndim};
    for (int d = 0; d < found->count; d++)
        found->all[d] = (dimension){metadata->shape[d], metadata->letters[d], 0, VXM_TIFF_PAGES};
    if (!metadata->promised_pages || !assign_roles(&pages->first, found))
        return false;
    int64_t page_count = 1;
    for (int d = 0; d < found->count; d++)
        if (found->all[d].role == VXM_TIFF_PAGES)
            page_count = vxm_size_mul(page_count, found->all[d].length);
    return page_count == pages->count && name_dimensions(found);
}

static void stack_pages(const vxm_tiff_pages *pages, dimensions *found)
{
    const vxm_tiff_page *page = &pages->first;
    const dimension samples = {page->samples, 'S', 'c', VXM_TIFF_SAMPLES};
    *found = (dimensions){0};
    if (pages->count > 1)
        found->all[found->count++] = (dimension){pages->count, 'Z', 'z', VXM_TIFF_PAGES};
    if (page->planar)
        found->all[found->count++] = samples;
    found->all[found->count++] = (dimension){page->height, 'Y', 'y', VXM_TIFF_ROWS};
    found->all[found->count++] = (dimension){page->width, 'X', 'x', VXM_TIFF_COLUMNS};
    if (!page->planar && page->samples > 1)
        found->all[found->count++] = samples;
}

static double spacing_of(const vxm_tiff_metadata *metadata, char name)
{
    const double spacings[] = {metadata->t_spacing, metadata->z_spacing, metadata->y_spacing,
                               metadata->x_spacing};
    static const char names[] = "tzyx";
    const char *at = strchr(names, name);
    return at ? vxm_usable_spacing(spacings[at - names]) : 0;
}

static void describe_image(const dimensions *found, const vxm_tiff_metadata *metadata,
                           vxm_tiff_stack *stack)
{
    vxm_image_info *info = &stack->info;
    *info = (vxm_image_info){.size = sizeof *info, .type = stack->pages.first.type};
    memcpy(info->unit, metadata->unit, sizeof info->unit);
    int64_t page_stride = stack->pages.count;
    for (const dimension *at = found->all; at < found->all + found->count; at++) {
        if (!at->name)
            continue;
        const int a = info->ndim++;
        info->axes[a] = at->name;
        info->shape[a] = at->length;
        info->spacing[a] = spacing_of(metadata, at->name);
        stack->roles[a] = at->role;
        if (at->role == VXM_TIFF_PAGES)
            stack->page_strides[a] = page_stride /= at->length;
    }
    stack->z_spacing = spacing_of(metadata, 'z');
    stack->t_spacing = spacing_of(metadata, 't');
}

static const char *unread_metadata(const vxm_tiff_tags *tags)
{
    static const struct {
        const char *sign, *maker;
    } signs[] = {{"<OME", "OME"},
                 {":OME", "OME"},
                 {"<MetaData>", "MetaMorph"},
                 {"state.configPath", "ScanImage"},
                 {"scanimage.SI", "ScanImage"},
                 {"<PerkinElmer-QPI", "QPTIFF"}};
    for (size_t i = 0; i < VXM_COUNT_OF(signs); i++)
        if (tags->descriptions[0] && strstr(tags->descriptions[0], signs[i].sign))
            return signs[i].maker;
    return tags->maker;
}

static void parse_metadata(const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                           vxm_tiff_metadata *metadata)
{
    for (int i = 0; i < 2 && tags->descriptions[i] && !metadata->source; i++) {
        /* Micro-Manager adds an ImageJ description that need not match the order of the pages. */
        if (i == 0)
            vxm_imagej_parse(tags->descriptions[i], tags, page, metadata);
        vxm_shaped_parse(tags->descriptions[i], tags, page, metadata);
    }
    if (metadata->source)
        return;
    vxm_tiff_calibrate(NULL, 0, tags, metadata);
    metadata->promised_pages = tags->metamorph_planes;
    metadata->may_share_directory = tags->metamorph_planes > 1;
}

static vxm_status check_complete(const vxm_file *file, const vxm_tiff_metadata *metadata,
                                 const vxm_tiff_pages *pages, vxm_error *error)
{
    const long long promised = metadata->promised_pages, missing = promised - pages->count;
    if (metadata->must_share_directory && pages->count > 1 && !pages->share_directory)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds several stacks of one directory each: save them as separate "
                        "files",
                        file->name);
    if (missing > 0 && promised > 1)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the file is truncated: %lld of its %lld frames %s missing: copy or "
                        "export it again",
                        file->name, missing, promised, missing == 1 ? "is" : "are");
    return pages->truncated ? VXM_FAIL_TRUNCATED(error, file->name) : VXM_OK;
}

/* libtiff would return wrong voxels for these without a word. */
static vxm_status check_readable(const vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                 const vxm_tiff_page *page, vxm_error *error)
{
    if (tags->offsets_may_wrap && handle->file->size > UINT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: LSM files over 4 GiB are not supported: save it as TIFF from Fiji",
                        handle->file->name);
    return vxm_tiff_check_decodable(handle, page, error);
}

static vxm_status warn_of_guess(const char *name, const vxm_tiff_stack *stack,
                                vxm_strings *warnings, vxm_error *error)
{
    return vxm_strings_add(warnings, error,
                           "%s: not all of its axes have names that voxmill knows, so it is "
                           "taken as %s: use --axes if that is wrong",
                           name, vxm_shape_words(&stack->info).text);
}

static vxm_status check_info(const char *name, vxm_tiff_stack *stack, vxm_error *error)
{
    if (vxm_check_info(&stack->info, error) == VXM_OK)
        return VXM_OK;
    vxm_prefix_message(error, name);
    return VXM_ERROR_IO;
}

vxm_status vxm_tiff_stack_describe(const char *name, const vxm_tiff_metadata *metadata,
                                   vxm_strings *warnings, vxm_tiff_stack *stack, vxm_error *error)
{
    dimensions found;
    if (!fit_metadata(metadata, &stack->pages, &found))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: has colour samples besides p, t, c and z, which is one axis too many: "
                        "read one position by adding ::NUMBER",
                        name);
    describe_image(&found, metadata, stack);
    VXM_TRY(check_info(name, stack, error));
    return found.guessed ? warn_of_guess(name, stack, warnings, error) : VXM_OK;
}

static vxm_status name_axes(const char *name, const vxm_tiff_tags *tags,
                            const vxm_tiff_metadata *metadata, vxm_strings *warnings,
                            vxm_tiff_stack *stack, vxm_error *error)
{
    dimensions found;
    const bool fits = metadata->source && fit_metadata(metadata, &stack->pages, &found);
    if (!fits)
        stack_pages(&stack->pages, &found);
    describe_image(&found, metadata, stack);
    const vxm_words shape = vxm_shape_words(&stack->info);
    const char *maker = metadata->source ? NULL : unread_metadata(tags);
    /* OME-XML only gets this far if it could not be used. */
    if (maker && !strcmp(maker, "OME"))
        return vxm_strings_add(warnings, error,
                               "%s: its OME description is damaged or does not fit its pages, so "
                               "it is taken as %s, pages in file order: check that this is right",
                               name, shape.text);
    if (maker && stack->pages.count > 1)
        return vxm_strings_add(warnings, error,
                               "%s: its %s metadata (axes, voxel size, other files) are not read, "
                               "so it is taken as %s, pages in file order: if they are not one "
                               "z-stack, use --axes or save it from Fiji as TIFF",
                               name, maker, shape.text);
    /* Frames that were appended one by one each describe only themselves. */
    if (metadata->source && !fits && metadata->promised_pages != 1)
        return vxm_strings_add(warnings, error,
                               "%s: its %s description does not fit its pages, so it is taken as "
                               "%s, pages in file order: check that this is right",
                               name, metadata->source, shape.text);
    return found.guessed ? warn_of_guess(name, stack, warnings, error) : VXM_OK;
}

static vxm_status examine(vxm_tiff_handle *handle, vxm_tiff_tags *tags, vxm_strings *warnings,
                          vxm_tiff_stack *stack, vxm_error *error)
{
    const vxm_file *file = handle->file;
    vxm_tiff_page page;
    vxm_tiff_metadata metadata = {0};
    VXM_TRY(vxm_tiff_find_first_page(handle, error));
    VXM_TRY(vxm_tiff_read_tags(handle, tags, error));
    VXM_TRY(vxm_tiff_describe_page(handle, 0, &page, error));
    VXM_TRY(check_readable(handle, tags, &page, error));
    parse_metadata(tags, &page, &metadata);
    VXM_TRY(vxm_tiff_list_pages(handle, metadata.promised_pages, metadata.may_share_directory,
                                &stack->pages, error));
    VXM_TRY(check_complete(file, &metadata, &stack->pages, error));
    VXM_TRY(name_axes(file->name, tags, &metadata, warnings, stack, error));
    VXM_TRY(check_info(file->name, stack, error));
    if (!metadata.has_value_calibration)
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: ImageJ's calibration of its values (such as the offset of 32768 "
                           "for signed 16 bits) is not applied: the stored numbers are used",
                           file->name);
}

vxm_status vxm_tiff_stack_open(const vxm_file *file, vxm_strings *warnings, vxm_tiff_stack *stack,
                               vxm_error *error)
{
    vxm_tiff_handle handle = {0};
    vxm_tiff_tags tags = {0};
    vxm_status status = vxm_tiff_handle_read(&handle, file, error);
    if (status == VXM_OK)
        status = examine(&handle, &tags, warnings, stack, error);
    vxm_tiff_clear_tags(&tags);
    vxm_tiff_handle_close(&handle);
    return status;
}
