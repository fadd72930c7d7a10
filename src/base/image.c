#include "base/image.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Leaves room to scale any offset by a voxel's size, or to double it, without overflow. */
#define MAX_VOXELS ((int64_t)1 << 56)

const char *const vxm_type_names[] = {"uint8", "int8",    "uint16",  "int16", "uint32",
                                      "int32", "float32", "float64", NULL};

const char *vxm_type_name(vxm_type type)
{
    return (unsigned)type <= VXM_FLOAT64 ? vxm_type_names[type] : NULL;
}

size_t vxm_type_size(vxm_type type)
{
    static const size_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 8};
    return (unsigned)type <= VXM_FLOAT64 ? sizes[type] : 0;
}

int vxm_axis_position(const vxm_image_info *info, char letter)
{
    for (int a = 0; a < info->ndim; a++)
        if (info->axes[a] == letter)
            return a;
    return -1;
}

int64_t vxm_length_along(const vxm_image_info *info, char letter)
{
    const int a = vxm_axis_position(info, letter);
    return a < 0 ? 1 : info->shape[a];
}

vxm_status vxm_rename_axes(vxm_image_info *info, const char *axes, vxm_error *error)
{
    if (strlen(axes) != (size_t)info->ndim)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "axes '%s': the image has %d axes, %s: give one letter for each", axes,
                        info->ndim, vxm_shape_string(info).text);
    char names[sizeof info->axes] = {0};
    for (int a = 0; a < info->ndim; a++) {
        const char letter = (char)tolower((unsigned char)axes[a]);
        if (!strchr("ptczyx", letter) || strchr(names, letter))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "axes '%s': use the letters p, t, c, z, y and x, each at most once",
                            axes);
        names[a] = letter;
    }
    for (int a = 0; a < info->ndim; a++) {
        const bool spatial = strchr("zyx", names[a]) && strchr("zyx", info->axes[a]);
        if (names[a] != info->axes[a] && !spatial)
            info->spacing[a] = 0;
    }
    memcpy(info->axes, names, sizeof names);
    return VXM_OK;
}

vxm_status vxm_check_info(vxm_image_info *info, vxm_error *error)
{
    static const char *const bare_axes[] = {"", "x", "yx", "zyx", "tzyx", "tczyx", "ptczyx"};
    if (!vxm_type_size(info->type))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%d is not a voxel type", (int)info->type);
    if (info->ndim < 0 || info->ndim > VXM_MAX_AXES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "an image has at most %d axes, not %d",
                        VXM_MAX_AXES, info->ndim);
    info->axes[sizeof info->axes - 1] = info->unit[sizeof info->unit - 1] = '\0';
    if (!info->axes[0])
        snprintf(info->axes, sizeof info->axes, "%s", bare_axes[info->ndim]);
    for (int a = 0; a < info->ndim; a++) {
        if (info->shape[a] < 1)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the image is empty: its shape is %s",
                            vxm_shape_string(info).text);
        if (a < (int)strlen(info->axes))
            info->axes[a] = (char)tolower((unsigned char)info->axes[a]);
    }
    if (vxm_product(info->shape, info->ndim) > MAX_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the shape %s holds more than 2^56 voxels",
                        vxm_shape_string(info).text);
    return vxm_rename_axes(info, info->axes, error);
}

int64_t vxm_image_bytes(const vxm_image_info *info)
{
    return vxm_size_mul(vxm_product(info->shape, info->ndim), (int64_t)vxm_type_size(info->type));
}

vxm_string vxm_shape_string(const vxm_image_info *info)
{
    vxm_string words = {"a single value"};
    size_t length = 0;
    for (int a = 0; a < info->ndim; a++)
        length += (size_t)snprintf(words.text + length, sizeof words.text - length, "%s%lld",
                                   a ? " x " : "", (long long)info->shape[a]);
    if (info->ndim)
        snprintf(words.text + length, sizeof words.text - length, " (%s)", info->axes);
    return words;
}

void vxm_dense_strides(int ndim, const int64_t *count, int64_t item, int64_t *strides)
{
    for (int a = ndim - 1; a >= 0; a--) {
        strides[a] = item;
        item *= count[a];
    }
}

bool vxm_next_index(int ndim, const int64_t *count, int64_t *index)
{
    for (int a = ndim - 1; a >= 0; a--) {
        if (++index[a] < count[a])
            return true;
        index[a] = 0;
    }
    return false;
}

static void shrink_blocks(vxm_block_walk *blocks, const int64_t *grain, int64_t most_items)
{
    for (int a = 0; a < blocks->ndim; a++) {
        const int64_t others = vxm_product(blocks->shape, blocks->ndim) / blocks->shape[a];
        const int64_t unit = grain ? grain[a] : 1;
        if (most_items / others < blocks->shape[a])
            blocks->shape[a] =
                vxm_min(vxm_max(most_items / others / unit, 1) * unit, blocks->shape[a]);
    }
}

vxm_block_walk vxm_cut_blocks(int ndim, const int64_t *whole, const int64_t *grain,
                              int64_t most_items)
{
    vxm_block_walk blocks = {.ndim = ndim};
    for (int a = 0; a < ndim; a++)
        blocks.whole[a] = blocks.shape[a] = whole[a];
    shrink_blocks(&blocks, grain, most_items);
    shrink_blocks(&blocks, NULL, most_items);
    memcpy(blocks.count, blocks.shape, sizeof blocks.count);
    return blocks;
}

bool vxm_next_block(vxm_block_walk *blocks)
{
    for (int a = blocks->ndim - 1; a >= 0; a--) {
        const bool more = blocks->first[a] + blocks->shape[a] < blocks->whole[a];
        blocks->first[a] = more ? blocks->first[a] + blocks->shape[a] : 0;
        blocks->count[a] = vxm_min(blocks->shape[a], blocks->whole[a] - blocks->first[a]);
        if (more)
            return true;
    }
    return false;
}
