/* What decides a match, on every back end alike. Entries are scaled to length 1 and signals by a
 * power of two, both in float64, and rounded to float32. A score is then one chain of fused
 * multiply-adds from the first sample to the last, starting at 0.
 *
 * The entries of one key are a group, known by the number of one of them. A voxel's state is its
 * best score and that entry's number in one word, which only rises. */
#ifndef VXM_STEPS_MATCH_SHARED_H
#define VXM_STEPS_MATCH_SHARED_H

#include "kernel/shared.h"

/* The last two are no results, but what water-t2's checks sum: whether a voxel is fat, and 1 or -1
 * for whether its key looks like a percentage. In a map of percentages there is no -1. */
enum { VXM_INDEX, VXM_SCORE, VXM_T2, VXM_B1, VXM_FF, VXM_IS_FAT, VXM_VOTE };
enum { VXM_DICTIONARY, VXM_KEYS, VXM_KEY_MAP };
enum { VXM_FAT_FRACTIONS = 101, VXM_MATCH_TILE = 128 };

typedef struct vxm_steps_between {
    double first, last;
    int64_t count;
} vxm_steps_between;

INLINE double vxm_step_between(const vxm_steps_between *steps, int64_t i)
{
    return i == 0                  ? steps->first
           : i == steps->count - 1 ? steps->last
                                   : steps->first + (double)i * ((steps->last - steps->first) /
                                                                 (double)(steps->count - 1));
}

typedef struct vxm_matching {
    int32_t alarm; /* some voxel has a match */
    int32_t length, squares, keyed, has_map;
    int32_t results[4];
    double noise;     /* a signal whose largest sample is below it is skipped */
    double key;       /* of every voxel, if there is no map */
    double key_scale; /* if not 0, a key is the map's value times this, as a whole percentage */
    vxm_steps_between t2, b1;
} vxm_matching;

typedef struct vxm_group {
    int32_t entries, voxels, first_entry, first_voxel, first_item;
} vxm_group;

/* An entry's or a voxel's group, or -1, and its place among those of the group. */
typedef struct vxm_mark {
    int32_t group, rank;
} vxm_mark;

/* Offsets in the scratch memory. Those up to `cleared` start as zeros. An item is the mark of the
 * first of a tile of voxels. */
typedef struct vxm_match_places {
    int64_t totals, slots, groups, cleared;
    int64_t marks[2], lists[2], rows[2]; /* for entries, and for voxels */
    int64_t items, end;
    int32_t counts[2], group_count, slot_mask, pitch, unused;
} vxm_match_places;

typedef struct vxm_match_arguments {
    vxm_matching matching;
    vxm_match_places places;
    vxm_layout in, out, state, map;
    int64_t in_step, keys, key_step, alarm, first_entry;
    uint32_t voxels[VXM_AXES];
    int32_t in_type, out_type, keys_type, map_type, result, blocks;
} vxm_match_arguments;

typedef struct vxm_argmax_arguments {
    vxm_layout in, out, state, map;
    int64_t in_step, keys, key_step, state_pitch;
    double key, above;
    uint32_t count[VXM_AXES];
    int32_t in_type, keys_type, map_type, first, depth, lanes, none, unused;
} vxm_argmax_arguments;

#ifdef VXM_BITS

#define SAMPLE(k) ((double)*(GLOBAL const voxel *)(from + (k)*step))

INLINE double value_at(GLOBAL const char *from, int type)
{
    double value = 0;
    WITH_ANY_TYPE(type, value = (double)*(GLOBAL const voxel *)from)
    return value;
}

/* The power of two that brings the samples near 1. It is 0 if all are zero, one is not finite, or
 * none reaches `least`. */
INLINE double scale_of(GLOBAL const char *from, int64_t step, int type, int length, double least)
{
    double highest = -(double)INFINITY, lowest = (double)INFINITY, spoilt = 0;
    WITH_ANY_TYPE(
        type, for (int k = 0; k < length; k++) {
            highest = SAMPLE(k) > highest ? SAMPLE(k) : highest;
            lowest = SAMPLE(k) < lowest ? SAMPLE(k) : lowest;
            spoilt = SAMPLE(k) - SAMPLE(k) == 0 ? spoilt : 1;
        })
    union {
        double value;
        uint64_t bits;
    } peak;
    peak.value = highest > -lowest ? highest : -lowest;
    if (spoilt != 0 || peak.value == 0 || highest < least)
        return 0;
    const uint64_t exponent = peak.bits >> 52;
    peak.bits = (exponent < 2046 ? 2046 - exponent : 1) << 52;
    return peak.value;
}

INLINE double scaled(double sample, double scale, int squares)
{
    return squares ? (sample * scale) * (sample * scale) : sample * scale;
}

INLINE double norm_of(GLOBAL const char *from, int64_t step, int type, int length, double scale,
                      int squares)
{
    double sum = 0;
    WITH_ANY_TYPE(
        type, for (int k = 0; k < length; k++) {
            const double value = scaled(SAMPLE(k), scale, squares);
            sum += value * value;
        })
    return sqrt(sum);
}

/* So that no product is subnormal, which is slow on some hardware and lost on other. */
INLINE float narrowed(double value)
{
    return fabs(value) < 0x1p-60 ? 0.0F : (float)value;
}

/* NaN equals no key. */
INLINE double key_of_voxel(const vxm_matching *matching, double value)
{
    if (matching->key_scale == 0)
        return value;
    const double percent = value * matching->key_scale;
    return value - value != 0 ? quiet_nan() : rint(percent < 0 ? 0 : percent > 100 ? 100 : percent);
}

INLINE uint32_t slot_of(double value, int32_t mask)
{
    union {
        double value;
        uint64_t bits;
    } both;
    both.value = value + 0.0;
    const uint64_t mixed = (both.bits ^ both.bits >> 32) * 0x9e3779b97f4a7c15UL;
    return (uint32_t)(mixed >> 32) & (uint32_t)mask;
}

/* A slot holds 1 more than the number of an entry with its key, or 0. */
INLINE int32_t find_group(GLOBAL const int32_t *slots, int32_t mask, GLOBAL const char *keys,
                          int64_t step, int type, double wanted)
{
    uint32_t slot = slot_of(wanted, mask);
    while (slots[slot] && value_at(keys + (slots[slot] - 1) * step, type) != wanted)
        slot = (slot + 1) & (uint32_t)mask;
    return slots[slot] - 1;
}

typedef union score_bits {
    float value;
    uint32_t bits;
} score_bits;

INLINE uint64_t winner_of(float score, int64_t entry)
{
    score_bits both;
    both.value = score + 0.0F;
    return (uint64_t)(both.bits >> 31 ? ~both.bits : both.bits | 0x80000000U) << 32 |
           (uint32_t)~entry;
}

/* One result of the voxel whose signal is at `from`. */
INLINE double result_of(const vxm_matching *matching, int result, uint64_t winner,
                        GLOBAL const char *from, int64_t step, int type, double map_value)
{
    if (result == VXM_VOTE) {
        const bool fitted = map_value - map_value == 0 &&
                            scale_of(from, step, type, matching->length, matching->noise) != 0;
        return !fitted ? 0 : map_value > 1.5 ? 1 : matching->key_scale == 1 ? 0 : -1;
    }
    if (!winner)
        return result == VXM_INDEX ? -1 : result == VXM_IS_FAT ? 0 : quiet_nan();
    const uint32_t entry = ~(uint32_t)winner, ordered = (uint32_t)(winner >> 32);
    if (result == VXM_INDEX)
        return entry;
    if (result == VXM_SCORE) {
        score_bits score;
        score.bits = ordered >> 31 ? ordered & 0x7fffffffU : ~ordered;
        const double scale = scale_of(from, step, type, matching->length, matching->noise);
        const double cosine =
            score.value / norm_of(from, step, type, matching->length, scale, matching->squares);
        return cosine > 1 ? 1 : cosine < -1 ? -1 : cosine;
    }
    const uint32_t row = entry / (uint32_t)matching->b1.count,
                   percent = row / (uint32_t)matching->t2.count;
    if (result == VXM_B1)
        return vxm_step_between(&matching->b1, entry % (uint32_t)matching->b1.count);
    if (result == VXM_T2)
        return percent == 100 ? quiet_nan()
                              : vxm_step_between(&matching->t2, row % (uint32_t)matching->t2.count);
    return result == VXM_FF ? percent / 100.0 : percent > 90;
}

#endif
#endif
