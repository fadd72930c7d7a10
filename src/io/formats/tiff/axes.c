/* From the dimensions that a file states to the axes of the image. */
#include <string.h>

#include "io/formats/tiff/stack.h"

typedef struct dimension {
    int64_t length;
    char letter; /* the source's */
    char name;   /* ours; 0 until it has one */
    vxm_tiff_role role;
    int64_t skipped;
} dimension;

typedef struct dimensions {
    dimension all[VXM_TIFF_MAX_DIMENSIONS];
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
    /* No step mixes positions, so p is the safe name for channels whose pages have colours too. */
    for (dimension *at = found->all; at < found->all + found->count; at++)
        if (!at->name && at->length > 1 && (at->letter == 'C' || at->letter == 'M'))
            take_name(found, at, 'p');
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
        found->guessed |= at->letter == 'C' && at->name == 'p';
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

static void list_dimensions(const vxm_tiff_metadata *metadata, dimensions *found)
{
    *found = (dimensions){.count = metadata->ndim};
    for (int d = 0; d < found->count; d++)
        found->all[d] = (dimension){metadata->shape[d], metadata->letters[d], 0, VXM_TIFF_PAGES,
                                    metadata->skipped[d]};
}

static int64_t pages_spanned(const dimensions *found)
{
    int64_t pages = 1;
    for (const dimension *at = found->all; at < found->all + found->count; at++)
        if (at->role == VXM_TIFF_PAGES)
            pages = vxm_size_mul(pages, at->length + at->skipped);
    return pages;
}

static bool fit_metadata(const vxm_tiff_metadata *metadata, const vxm_tiff_pages *pages,
                         dimensions *found)
{
    list_dimensions(metadata, found);
    return metadata->promised_pages && assign_roles(&pages->first, found) &&
           pages_spanned(found) == pages->count - metadata->spare_pages && name_dimensions(found);
}

bool vxm_tiff_metadata_fit(const vxm_tiff_metadata *metadata, const vxm_tiff_pages *pages)
{
    dimensions found;
    return fit_metadata(metadata, pages, &found);
}

bool vxm_tiff_keep_page_dimensions(vxm_tiff_metadata *metadata, const vxm_tiff_page *page)
{
    dimensions found;
    list_dimensions(metadata, &found);
    const bool is_same_size = assign_roles(page, &found);
    if (!is_same_size) {
        list_dimensions(metadata, &found);
        found.count -= 2 + (page->samples > 1);
    }
    vxm_tiff_clear_dimensions(metadata);
    for (int d = 0; d < found.count; d++)
        if (found.all[d].role == VXM_TIFF_PAGES && found.all[d].length > 1)
            vxm_tiff_add_dimension(metadata, found.all[d].letter, found.all[d].length);
    return is_same_size;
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
    int64_t page_stride = pages_spanned(found);
    for (const dimension *at = found->all; at < found->all + found->count; at++) {
        if (at->role == VXM_TIFF_PAGES)
            page_stride /= at->length + at->skipped;
        if (!at->name)
            continue;
        const int a = info->ndim++;
        info->axes[a] = at->name;
        info->shape[a] = at->length;
        info->spacing[a] = spacing_of(metadata, at->name);
        stack->roles[a] = at->role;
        stack->may_end_in_colours =
            at->role == VXM_TIFF_COLUMNS && at->letter == 'Q' && at->length <= 4;
        if (at->role == VXM_TIFF_PAGES)
            stack->page_strides[a] = page_stride;
    }
    stack->z_spacing = spacing_of(metadata, 'z');
    stack->t_spacing = spacing_of(metadata, 't');
}

vxm_status vxm_tiff_stack_describe(const char *name, const vxm_tiff_metadata *metadata,
                                   vxm_strings *warnings, vxm_tiff_stack *stack, vxm_error *error)
{
    dimensions found;
    if (!fit_metadata(metadata, &stack->pages, &found))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: has more axes than p, t, c, z, y and x: read one position by adding "
                        "::NUMBER, or join some of its axes with --pages",
                        name);
    describe_image(&found, metadata, stack);
    if (vxm_check_info(&stack->info, error) != VXM_OK) {
        vxm_prefix_message(error, name);
        return VXM_ERROR_IO;
    }
    if (!found.guessed)
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: not all of its axes have names that voxmill knows, so it is "
                           "taken as %s: use --axes if that is wrong",
                           name, vxm_shape_string(&stack->info).text);
}
