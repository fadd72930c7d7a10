#include "io/formats/tiff/page_axes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/stack.h"

enum { MAX_PAGE_AXES = 4 };

static bool parse_axes(const char *at, vxm_tiff_metadata *metadata)
{
    for (;; at++) {
        at += strspn(at, " ");
        const char letter = (char)toupper((unsigned char)*at);
        if (!letter || !strchr("PTCZ", letter) || strchr(metadata->letters, letter) ||
            at[1] != '=' || !isdigit((unsigned char)at[2]))
            return false;
        char *end;
        const int64_t length = strtoll(at + 2, &end, 10);
        vxm_tiff_add_dimension(metadata, letter, length);
        at = end + strspn(end, " ");
        if (length < 1 || *at != ',')
            return length >= 1 && !*at;
    }
}

vxm_status vxm_tiff_parse_page_axes(const char *name, const char *text, const vxm_tiff_pages *pages,
                                    vxm_tiff_metadata *metadata, vxm_error *error)
{
    vxm_tiff_clear_dimensions(metadata);
    if (!parse_axes(text, metadata))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: cannot read --pages %s: give each of p, t, c and z at most once, with "
                        "its length and slowest first, as in --pages t=6,c=2",
                        name, text);
    const char *channels = strchr(metadata->letters, 'C');
    if (channels && metadata->shape[channels - metadata->letters] > 1 && pages->first.samples > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the %lld samples within each page are its c axis: leave c out of "
                        "--pages %s",
                        name, (long long)pages->first.samples, text);
    vxm_tiff_end_dimensions(metadata, &pages->first);
    if (metadata->promised_pages == pages->count)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s: has %lld page%s, which --pages %s does not fit: give lengths whose "
                    "product is %lld",
                    name, (long long)pages->count, pages->count == 1 ? "" : "s", text,
                    (long long)pages->count);
}

/* A program that copies a description may have kept some axes whole and one index of the others, or
 * just the first pages. Returns how many such readings give `count` pages, and sets the shape to
 * one of them. */
static int find_parts(vxm_tiff_metadata *metadata, int64_t count)
{
    const int ndim = metadata->ndim;
    int64_t stated[MAX_PAGE_AXES], part[MAX_PAGE_AXES];
    memcpy(stated, metadata->shape, sizeof stated);
    int readings = 0;
    for (unsigned kept = 0; kept < 1u << ndim; kept++) {
        for (int d = 0; d < ndim; d++)
            part[d] = kept >> d & 1 ? stated[d] : 1;
        if (vxm_product(part, ndim) == count && !readings++)
            memcpy(metadata->shape, part, (size_t)ndim * sizeof *part);
    }
    for (int cut = 0; cut + 1 < ndim; cut++) {
        const int64_t step = vxm_product(stated + cut + 1, ndim - cut - 1);
        if (count % step || count == step || count / step >= stated[cut])
            continue;
        readings++;
        for (int d = 0; d < ndim; d++)
            metadata->shape[d] = d < cut ? 1 : d == cut ? count / step : stated[d];
    }
    return readings;
}

static bool refit(vxm_tiff_metadata *metadata, const vxm_tiff_pages *pages)
{
    /* A maker whose header does not settle the axes leaves no dimensions at all. */
    if (metadata->source && !metadata->ndim && pages->count > 1)
        return false;
    /* The frames were binned or cropped, and nothing says which. */
    if (metadata->ndim && !vxm_tiff_keep_page_dimensions(metadata, &pages->first))
        metadata->y_spacing = metadata->x_spacing = 0;
    if (pages->count == 1 || !metadata->ndim) {
        vxm_tiff_clear_dimensions(metadata);
        vxm_tiff_add_dimension(metadata, 'Z', pages->count);
    } else if (metadata->ndim == 1 &&
               (metadata->letters[0] != 'C' || pages->count <= metadata->shape[0])) {
        metadata->shape[0] = pages->count;
    } else if (metadata->ndim > MAX_PAGE_AXES || find_parts(metadata, pages->count) != 1) {
        return false;
    }
    vxm_tiff_end_dimensions(metadata, &pages->first);
    return vxm_tiff_metadata_fit(metadata, pages);
}

vxm_status vxm_tiff_refit_page_axes(const char *name, const vxm_tiff_pages *pages,
                                    vxm_tiff_metadata *metadata, vxm_error *error)
{
    if (refit(metadata, pages))
        return VXM_OK;
    const long long count = pages->count, channels = count % 2 ? count % 3 ? 1 : 3 : 2;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: its %s metadata do not settle which axes its %lld pages stand for: give "
                    "them, slowest first, as in --pages t=%lld,c=%lld or --pages z=%lld",
                    name, metadata->source, count, count / channels, channels, count);
}
