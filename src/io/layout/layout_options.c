#include "io/layout/layout_options.h"

#include <math.h>

#include "base/hash.h"
#include "base/text.h"

/* Returns where the number ends; NULL unless it is whole, and from 1 to `most`. */
static const char *scan_count(const char *text, double most, int64_t *count)
{
    double number = 0;
    const char *end = vxm_scan_number(text, &number);
    if (!end || !(number >= 1 && number <= most) || number != floor(number))
        return NULL;
    *count = (int64_t)number;
    return end;
}

static vxm_status parse_levels(const char *text, int *levels, vxm_error *error)
{
    int64_t count = VXM_AUTO_LEVELS;
    const char *end = vxm_same_name(text, "auto") ? "" : scan_count(text, VXM_MAX_LEVELS, &count);
    *levels = (int)count;
    if (end && !*end)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "--levels %s: give auto, or a number from 1 to %d that counts the full "
                    "resolution too",
                    text, VXM_MAX_LEVELS);
}

static vxm_status parse_chunks(const char *text, vxm_layout_options *options, vxm_error *error)
{
    const char *at = scan_count(text, 0x1p53, &options->chunk[0]);
    for (options->chunk_count = 1; at && *at == ',' && options->chunk_count < VXM_MAX_AXES;)
        at = scan_count(at + 1, 0x1p53, &options->chunk[options->chunk_count++]);
    if (!at || *at)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "--chunks %s: give the voxels along the last axes, as in 64,64,64 for z, y "
                        "and x",
                        text);
    /* As in a step's sizes, one number is for y and x. */
    if (options->chunk_count == 1)
        options->chunk[options->chunk_count++] = options->chunk[0];
    return VXM_OK;
}

vxm_status vxm_parse_layout_options(const char *levels, const char *chunks,
                                    vxm_layout_options *options, vxm_error *error)
{
    *options = (vxm_layout_options){.levels = 0};
    if (levels)
        VXM_TRY(parse_levels(levels, &options->levels, error));
    return chunks ? parse_chunks(chunks, options, error) : VXM_OK;
}

static int default_levels(const char *name)
{
    return vxm_ends_with(name, ".ome.zarr") || vxm_ends_with(name, ".ome.zarr/") ? VXM_AUTO_LEVELS
                                                                                 : 1;
}

int vxm_levels_asked(const vxm_layout_options *options, const char *name)
{
    return options->levels ? options->levels : default_levels(name);
}

uint64_t vxm_hash_layout_options(uint64_t hash, const vxm_layout_options *options, const char *name)
{
    if (vxm_levels_asked(options, name) != default_levels(name))
        hash = vxm_mix_hash(vxm_hash_text(hash, "levels"), (uint64_t)options->levels);
    for (int i = 0; i < options->chunk_count; i++)
        hash = vxm_mix_hash(vxm_hash_text(hash, "chunk"), (uint64_t)options->chunk[i]);
    return hash;
}
