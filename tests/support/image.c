#include "support/image.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Far outside float32, yet its square can be summed: an overflow would depend on the order. */
#define LARGE_FLOAT64 1e150

const type_traits traits[TYPE_COUNT] = {
    {"uint8", 1, false, 0, UINT8_MAX},       {"int8", 1, false, INT8_MIN, INT8_MAX},
    {"uint16", 2, false, 0, UINT16_MAX},     {"int16", 2, false, INT16_MIN, INT16_MAX},
    {"uint32", 4, false, 0, UINT32_MAX},     {"int32", 4, false, INT32_MIN, INT32_MAX},
    {"float32", 4, true, -FLT_MAX, FLT_MAX}, {"float64", 8, true, -DBL_MAX, DBL_MAX},
};

const char *const fill_names[FILL_COUNT] = {"noise", "wide", "ties", "edges", "few-non-finite"};

vxm_image_info info_of(vxm_type type, const char *shape)
{
    vxm_image_info info = VXM_INIT(vxm_image_info);
    info.type = type;
    while (*shape && info.ndim < VXM_MAX_AXES) {
        char *end;
        info.axes[info.ndim] = *shape;
        info.shape[info.ndim++] = strtoll(shape + 1, &end, 10);
        shape = end + strspn(end, " ");
    }
    return info;
}

phrase info_phrase(const vxm_image_info *info)
{
    phrase words = phrase_of("%s", traits[info->type].name);
    for (int a = 0; a < info->ndim; a++)
        phrase_add(&words, " %c%" PRId64, info->axes[a], info->shape[a]);
    return words;
}

phrase position_phrase(const vxm_image_info *info, int64_t offset)
{
    phrase words = {""};
    int64_t stride = voxel_count(info);
    for (int a = 0; a < info->ndim; a++) {
        stride /= info->shape[a];
        phrase_add(&words, "%s%c%" PRId64, a ? " " : "", info->axes[a],
                   offset / stride % info->shape[a]);
    }
    return words;
}

int64_t voxel_count(const vxm_image_info *info)
{
    int64_t count = 1;
    for (int a = 0; a < info->ndim; a++)
        count *= info->shape[a];
    return count;
}

int64_t byte_count(const vxm_image_info *info)
{
    return voxel_count(info) * (int64_t)traits[info->type].bytes;
}

int find_axis(const vxm_image_info *info, char letter)
{
    for (int a = 0; a < info->ndim; a++)
        if (info->axes[a] == letter)
            return a;
    return -1;
}

void drop_axis(vxm_image_info *info, int axis)
{
    info->ndim--;
    for (int a = axis; a < info->ndim; a++) {
        info->axes[a] = info->axes[a + 1];
        info->shape[a] = info->shape[a + 1];
        info->spacing[a] = info->spacing[a + 1];
    }
    info->axes[info->ndim] = '\0';
}

bool same_form(const vxm_image_info *a, const vxm_image_info *b)
{
    return a->type == b->type && a->ndim == b->ndim && strcmp(a->axes, b->axes) == 0 &&
           memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof a->shape[0]) == 0;
}

bool next_position(int ndim, const int64_t *shape, int64_t *position)
{
    for (int a = ndim - 1; a >= 0; a--) {
        if (++position[a] < shape[a])
            return true;
        position[a] = 0;
    }
    return false;
}

image image_create(vxm_image_info info)
{
    return (image){info, allocate(voxel_count(&info), traits[info.type].bytes)};
}

void image_free(image *picture)
{
    free(picture->data);
    picture->data = NULL;
}

#define FOR_EACH_TYPE(X)    \
    X(VXM_UINT8, uint8_t)   \
    X(VXM_INT8, int8_t)     \
    X(VXM_UINT16, uint16_t) \
    X(VXM_INT16, int16_t)   \
    X(VXM_UINT32, uint32_t) \
    X(VXM_INT32, int32_t)   \
    X(VXM_FLOAT32, float)   \
    X(VXM_FLOAT64, double)

double image_get(const image *picture, int64_t offset)
{
    const void *data = picture->data;
    switch (picture->info.type) {
#define GET(name, type) \
    case name:          \
        return ((const type *)data)[offset];
        FOR_EACH_TYPE(GET)
    }
    give_up("an image has no type");
}

void image_set(image *picture, int64_t offset, double value)
{
    void *data = picture->data;
    switch (picture->info.type) {
#define SET(name, type)                       \
    case name:                                \
        ((type *)data)[offset] = (type)value; \
        break;
        FOR_EACH_TYPE(SET)
    }
}

static double noise_value(const type_traits *type, dice *d)
{
    const double first = dice_fraction(d), bell = first + dice_fraction(d) - 1;
    return type->bytes == 1 ? 60 + 60 * bell : 1000 + 250 * bell;
}

static double wide_value(const type_traits *type, dice *d)
{
    const double highest = fmin(type->highest, LARGE_FLOAT64);
    const double lowest = fmax(type->lowest, -LARGE_FLOAT64);
    if (dice_one_in(d, 8))
        return dice_one_in(d, 2) ? lowest : highest;
    const double anywhere = lowest + (highest - lowest) * dice_fraction(d);
    return type->is_float ? anywhere * pow(highest, -2 * dice_fraction(d)) : anywhere;
}

static double edge_value(const type_traits *type, dice *d)
{
    static const double limits[] = {0,      1,      2,      0x1p7,  0x1p8, 0x1p15,
                                    0x1p16, 0x1p23, 0x1p24, 0x1p31, 0x1p32};
    static const double nudges[] = {-1.5, -1, -0.5, -0.49999999, 0, 0.5, 0.50000001, 1, 1.5};
    static const double oddities[] = {0,       FLT_TRUE_MIN, FLT_MIN,  1e-60, 0x1p63,
                                      FLT_MAX, 1e60,         INFINITY, NAN};
    const double sign = dice_one_in(d, 2) ? -1 : 1;
    if (type->is_float && dice_one_in(d, 6))
        return sign * DICE_PICK(d, oddities);
    const double limit = DICE_PICK(d, limits);
    return sign * limit + DICE_PICK(d, nudges);
}

static double random_value(const type_traits *type, fill kind, dice *d)
{
    static const double ties[] = {-2, -1, -0.0, -0.0, 0, 0};
    switch (kind) {
    case FILL_WIDE:
        return wide_value(type, d);
    case FILL_TIES:
        return DICE_PICK(d, ties) + (type->lowest < 0 ? -0.0 : 2);
    case FILL_EDGES:
        return edge_value(type, d);
    default:
        return noise_value(type, d);
    }
}

image image_random(vxm_image_info info, fill kind, dice *d)
{
    static const double non_finite[] = {NAN, INFINITY, -INFINITY};
    const type_traits *type = &traits[info.type];
    const int64_t count = voxel_count(&info);
    image picture = image_create(info);
    for (int64_t i = 0; i < count; i++) {
        const double value = random_value(type, kind, d);
        image_set(&picture, i,
                  type->is_float ? value : fmax(type->lowest, fmin(value, type->highest)));
    }
    if (kind == FILL_FEW_NON_FINITE && type->is_float) {
        for (int64_t left = dice_between(d, 1, 3); left > 0; left--) {
            const int64_t offset = dice_between(d, 0, count - 1);
            image_set(&picture, offset, DICE_PICK(d, non_finite));
        }
    }
    return picture;
}

static uint64_t voxel_bits(const image *picture, int64_t offset)
{
    const size_t bytes = traits[picture->info.type].bytes;
    uint64_t bits = 0;
    memcpy(&bits, picture->data + (size_t)offset * bytes, bytes);
    return bits;
}

bool same_bits(const image *got, const image *wanted, nan_rule rule, phrase *difference)
{
    if (!same_form(&got->info, &wanted->info)) {
        *difference = phrase_of("the result is %s, not %s", info_phrase(&got->info).text,
                                info_phrase(&wanted->info).text);
        return false;
    }
    if (memcmp(got->data, wanted->data, (size_t)byte_count(&got->info)) == 0)
        return true;
    const int64_t count = voxel_count(&got->info);
    int64_t differing = 0, first = 0;
    for (int64_t i = count - 1; i >= 0; i--) {
        const bool excused =
            rule == NANS_ARE_EQUAL && isnan(image_get(got, i)) && isnan(image_get(wanted, i));
        if (voxel_bits(got, i) != voxel_bits(wanted, i) && !excused) {
            differing++;
            first = i;
        }
    }
    *difference =
        phrase_of("%" PRId64 " of %" PRId64 " voxels differ; at %s, %.17g (%#" PRIx64
                  ") is not %.17g (%#" PRIx64 ")",
                  differing, count, position_phrase(&got->info, first).text, image_get(got, first),
                  voxel_bits(got, first), image_get(wanted, first), voxel_bits(wanted, first));
    return differing == 0;
}
