#include "io/codec/stored.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

vxm_stored vxm_stored_of(vxm_type type)
{
    return (vxm_stored){.kind = vxm_type_name(type)[0], .bytes = (int)vxm_type_size(type)};
}

bool vxm_parse_dtype(const char *text, vxm_stored *stored)
{
    static const char *const words[] = {"uint", "int", "float", "complex"};
    *stored = (vxm_stored){.kind = 'b', .bytes = 1};
    if (!strcasecmp(text, "bool"))
        return true;
    char *end;
    for (size_t w = 0; w < VXM_COUNT_OF(words); w++) {
        if (strncasecmp(text, words[w], strlen(words[w])) != 0)
            continue;
        const long bits = strtol(text + strlen(words[w]), &end, 10);
        const bool big = !strcasecmp(end, "be");
        *stored = (vxm_stored){
            .kind = words[w][0], .bytes = (int)(bits / 8), .swapped = big != VXM_BIG_ENDIAN};
        return bits > 0 && bits <= 256 && bits % 8 == 0 && (!*end || big || !strcasecmp(end, "le"));
    }
    stored->swapped = *text == (VXM_BIG_ENDIAN ? '<' : '>');
    text += *text && strchr("<>|=", *text);
    if (!*text || !strchr("uifbc", *text))
        return false;
    const long bytes = strtol(text + 1, &end, 10);
    stored->kind = *text;
    stored->bytes = (int)bytes;
    return !*end && bytes > 0 && bytes <= 32;
}

vxm_string vxm_dtype_string(vxm_type type)
{
    const vxm_stored stored = vxm_stored_of(type);
    vxm_string words;
    snprintf(words.text, sizeof words.text, "%c%c%d",
             stored.bytes == 1 ? '|'
             : VXM_BIG_ENDIAN  ? '>'
                               : '<',
             stored.kind, stored.bytes);
    return words;
}

vxm_status vxm_stored_scale(vxm_stored *stored, double slope, double intercept, const char *name,
                            vxm_error *error)
{
    if (slope == 0 || !isfinite(slope) || !isfinite(intercept + stored->offset))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its scale factor must be one finite number other than 0, and its "
                        "offset one finite number: correct or remove them",
                        name);
    if (slope != 1 || intercept != 0 || stored->offset != 0) {
        stored->slope = slope;
        stored->intercept = intercept;
    }
    return VXM_OK;
}

void vxm_stored_add_blank(vxm_stored *stored, double number)
{
    const double range = ldexp(1, 8 * stored->bytes);
    if (stored->kind == 'u' && number < 0 && number >= -range / 2)
        number += range;
    if (stored->kind == 'f' && stored->bytes == 4 && fabs(number) <= FLT_MAX)
        number = (float)number;
    if (stored->blank_count < (int)VXM_COUNT_OF(stored->blanks))
        stored->blanks[stored->blank_count++] = number;
}

bool vxm_stored_converts(const vxm_stored *stored)
{
    return stored->slope != 0 || stored->bytes == (stored->kind == 'f' ? 2 : 8);
}

vxm_status vxm_stored_type(const vxm_stored *stored, const char *name, vxm_type *type,
                           vxm_error *error)
{
    if (stored->kind == 'c')
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds complex numbers: save their magnitude, or the two parts apart",
                        name);
    if (vxm_stored_converts(stored) && stored->bytes <= 8 &&
        !(stored->bytes & (stored->bytes - 1))) {
        *type = stored->kind == 'f' && stored->slope == 0 ? VXM_FLOAT32 : VXM_FLOAT64;
        return VXM_OK;
    }
    for (*type = VXM_UINT8; *type <= VXM_FLOAT64; ++*type)
        if (vxm_stored_of(*type).kind == (stored->kind == 'b' ? 'u' : stored->kind) &&
            vxm_stored_of(*type).bytes == stored->bytes)
            return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_IO,
        "%s: holds %d-bit %s, which voxmill does not read: save them as float32 or float64", name,
        8 * stored->bytes, stored->kind == 'f' ? "floats" : "integers");
}

float vxm_widen_half(uint16_t half)
{
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                      : (float)(exponent ? fraction + 1024 : 2 * fraction) *
                                            (float)(1U << exponent) * 0x1p-25F;
    return half >> 15 ? -size : size;
}

#define CONVERT_ROW(from_type, to_type, expression)           \
    for (int64_t i = 0; i < count; i++) {                     \
        from_type value;                                      \
        memcpy(&value, from + i * from_stride, sizeof value); \
        const to_type made = expression;                      \
        memcpy(to + i * to_stride, &made, sizeof made);       \
    }
#define VALUE_OF(number) \
    (is_plain ? (number)*scale.slope + scale.intercept : value_of(&scale, number))
#define SCALE_ROW(type) CONVERT_ROW(type, double, VALUE_OF((double)value))
#define WIDEN_ROW(type, limit)                                                         \
    CONVERT_ROW(type, double,                                                          \
                (exact &= ((double)value < (limit) && (type)(double)value == value) || \
                          (!is_plain && is_blank(&scale, (double)value)),              \
                 VALUE_OF((double)value)))

static inline bool is_blank(const vxm_stored *scale, double number)
{
    return (scale->blank_count > 0 && number == scale->blanks[0]) ||
           (scale->blank_count > 1 && number == scale->blanks[1]);
}

static inline double value_of(const vxm_stored *scale, double number)
{
    return is_blank(scale, number) ? NAN
                                   : (number + scale->offset) * scale->slope + scale->intercept;
}

double vxm_stored_value(const vxm_stored *stored, double number)
{
    return value_of(stored, number);
}

/* Returns whether every integer was kept exactly. It is compiled twice, so that the usual loops,
 * which are `is_plain`, pay for no offset and no blanks. */
__attribute__((always_inline)) static inline bool
convert_row_as(const bool is_plain, const vxm_stored *stored, char *to, int64_t to_stride,
               const char *from, int64_t from_stride, int64_t count)
{
    vxm_stored scale = *stored;
    scale.slope = scale.slope != 0 ? scale.slope : 1;
    bool exact = true;
    switch (stored->kind * 16 + stored->bytes) {
    case 'u' * 16 + 1:
        SCALE_ROW(uint8_t) break;
    case 'i' * 16 + 1:
        SCALE_ROW(int8_t) break;
    case 'u' * 16 + 2:
        SCALE_ROW(uint16_t) break;
    case 'i' * 16 + 2:
        SCALE_ROW(int16_t) break;
    case 'u' * 16 + 4:
        SCALE_ROW(uint32_t) break;
    case 'i' * 16 + 4:
        SCALE_ROW(int32_t) break;
    case 'u' * 16 + 8:
        WIDEN_ROW(uint64_t, 0x1p64) break;
    case 'i' * 16 + 8:
        WIDEN_ROW(int64_t, 0x1p63) break;
    case 'f' * 16 + 2:
        if (stored->slope != 0) {
            CONVERT_ROW(uint16_t, double, VALUE_OF(vxm_widen_half(value)))
        } else {
            CONVERT_ROW(uint16_t, float, vxm_widen_half(value))
        }
        break;
    case 'f' * 16 + 4:
        SCALE_ROW(float) break;
    default:
        SCALE_ROW(double) break;
    }
    return exact;
}

static bool convert_row(const vxm_stored *stored, char *to, int64_t to_stride, const char *from,
                        int64_t from_stride, int64_t count)
{
    if (stored->offset == 0 && !stored->blank_count)
        return convert_row_as(true, stored, to, to_stride, from, from_stride, count);
    return convert_row_as(false, stored, to, to_stride, from, from_stride, count);
}

vxm_status vxm_unpack(const vxm_stored *stored, const char *name, int ndim, const int64_t *count,
                      void *to, const int64_t *to_strides, const void *from,
                      const int64_t *from_strides, vxm_error *error)
{
    if (!vxm_stored_converts(stored))
        return vxm_copy_strided(NULL, ndim, count, (size_t)stored->bytes, to, to_strides, from,
                                from_strides, error);
    const int last = ndim - 1;
    int64_t index[VXM_MAX_AXES] = {0};
    do {
        int64_t to_offset = 0, from_offset = 0;
        for (int a = 0; a < last; a++) {
            to_offset += index[a] * to_strides[a];
            from_offset += index[a] * from_strides[a];
        }
        if (!convert_row(stored, (char *)to + to_offset, ndim ? to_strides[last] : 0,
                         (const char *)from + from_offset, ndim ? from_strides[last] : 0,
                         ndim ? count[last] : 1))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: holds 64-bit integers that are too large for float64 to keep "
                            "exactly: save them in another type",
                            name);
    } while (vxm_next_index(last, count, index));
    return VXM_OK;
}

#define SWAP_EACH(type, swap)                                     \
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(type); i++) { \
        type value;                                               \
        memcpy(&value, at + i * sizeof value, sizeof value);      \
        value = swap(value);                                      \
        memcpy(at + i * sizeof value, &value, sizeof value);      \
    }

void vxm_swap_bytes(void *data, int64_t bytes, int64_t item)
{
    char *at = data;
    if (item == 2) {
        SWAP_EACH(uint16_t, __builtin_bswap16)
    } else if (item == 4) {
        SWAP_EACH(uint32_t, __builtin_bswap32)
    } else if (item == 8) {
        SWAP_EACH(uint64_t, __builtin_bswap64)
    }
}

int64_t vxm_load_unsigned(const unsigned char *bytes, int size, bool big_endian)
{
    uint64_t value = 0;
    for (int i = 0; i < size; i++)
        value = value << 8 | bytes[big_endian ? i : size - 1 - i];
    return value > INT64_MAX / 16 ? INT64_MAX / 16 : (int64_t)value;
}

#define FLIP_EACH(type)                                                 \
    for (int64_t i = 0; i < count; i++) {                               \
        ((type *)data)[i] ^= (type)((type)1 << (8 * sizeof(type) - 1)); \
    }

void vxm_flip_signs(void *data, int64_t count, int64_t item)
{
    if (item == 1) {
        FLIP_EACH(uint8_t)
    } else if (item == 2) {
        FLIP_EACH(uint16_t)
    } else if (item == 4) {
        FLIP_EACH(uint32_t)
    } else {
        FLIP_EACH(uint64_t)
    }
}
