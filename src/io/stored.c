#include "io/stored.h"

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

vxm_words vxm_dtype_words(vxm_type type)
{
    const vxm_stored stored = vxm_stored_of(type);
    vxm_words words;
    snprintf(words.text, sizeof words.text, "%c%c%d",
             stored.bytes == 1 ? '|'
             : VXM_BIG_ENDIAN  ? '>'
                               : '<',
             stored.kind, stored.bytes);
    return words;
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

static float widen_half(uint16_t half)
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
#define SCALE_ROW(type) CONVERT_ROW(type, double, (double)value *slope + intercept)
#define WIDEN_ROW(type, limit)                                                     \
    CONVERT_ROW(type, double,                                                      \
                (exact &= (double)value < (limit) && (type)(double)value == value, \
                 (double)value * slope + intercept))

/* Returns whether every integer was kept exactly. */
static bool convert_row(const vxm_stored *stored, char *to, int64_t to_stride, const char *from,
                        int64_t from_stride, int64_t count)
{
    const double slope = stored->slope != 0 ? stored->slope : 1, intercept = stored->intercept;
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
            CONVERT_ROW(uint16_t, double, widen_half(value) * slope + intercept)
        } else {
            CONVERT_ROW(uint16_t, float, widen_half(value))
        }
        break;
    case 'f' * 16 + 4:
        SCALE_ROW(float) break;
    default:
        SCALE_ROW(double) break;
    }
    return exact;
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
