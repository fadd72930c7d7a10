/* What decides a match, on every back end alike. The winner is the entry with the highest
 * exact_score, which is in float64, and the lowest number among equals.
 *
 * Few entries get that far. All are first screened in float32: entries are scaled to length 1 and
 * signals by a power of two, and a score is one chain of multiply-adds. Only those within
 * margin_of the best such score can win, so the screen need not be the same everywhere.
 *
 * The entries of one key are a group, known by the number of one of them. A voxel's state has two
 * planes: its best exact score, and 1 more than that entry's number, or 0 if it has none. */
#ifndef VXM_STEPS_MATCH_SHARED_H
#define VXM_STEPS_MATCH_SHARED_H

#include "kernel/shared.h"

/* The last three are no results, but what water-t2's checks sum. They say whether a voxel is fat;
 * with 1 or -1 whether its key looks like a percentage, where a map of percentages has no -1; and
 * whether it is far beyond 100, weighted so that the sum is above 0 if over a twentieth are. */
enum { VXM_INDEX, VXM_SCORE, VXM_T2, VXM_B1, VXM_FF, VXM_IS_FAT, VXM_VOTE, VXM_EXCESS };
enum { VXM_DICTIONARY, VXM_KEYS, VXM_KEY_MAP };
enum { VXM_FAT_FRACTIONS = 101, VXM_MATCH_TILE = 128 };
/* On a GPU, this many threads share out the entries for a voxel, and this many then look again at
 * those that may win. */
enum { VXM_MATCH_SHARES = 16, VXM_MATCH_JUDGES = 8 };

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

/* The voxels that have a T2, and those whose T2 is the first or the last that was tried. */
enum { VXM_WITH_T2, VXM_ON_T2_LIMIT, VXM_T2_COUNTS };

typedef struct vxm_matching {
    int32_t flag; /* some voxel has a match */
    int32_t length, squares, keyed, has_map;
    int32_t results[4];
    double noise;     /* a signal whose largest sample is below it is skipped */
    double key;       /* of every voxel, if there is no map */
    double key_scale; /* if not 0, a key is the map's value times this, as a whole percentage */
    vxm_steps_between t2, b1;
    uint64_t tally[VXM_T2_COUNTS]; /* where a GPU keeps that of water-t2 */
} vxm_matching;

typedef struct vxm_group {
    int32_t entries, voxels, first_entry, first_voxel, first_item;
} vxm_group;

/* An entry's or a voxel's group, or -1, and its place among those of the group. */
typedef struct vxm_mark {
    int32_t group, rank;
} vxm_mark;

/* An entry times `scale`, a power of two, and then times `factor` has length 1. */
typedef struct vxm_entry_scales {
    double scale, factor;
} vxm_entry_scales;

/* What a GPU's kernels hand on about a voxel. */
typedef struct vxm_voxel_screen {
    double scale;
    float margin; /* the screen puts in its place the least float32 score that can win */
    int32_t sole; /* the only entry that can win, or -1 */
} vxm_voxel_screen;

typedef struct vxm_screen_totals {
    uint32_t longest;  /* the bits of the highest float sum of squares of an entry's row */
    int32_t contested; /* the voxels that several entries can win */
} vxm_screen_totals;

/* Offsets in the scratch memory. Those up to `cleared` start as zeros. An item is the mark of the
 * first of a tile of voxels. */
typedef struct vxm_match_places {
    int64_t totals, screen_totals, slots, groups, cleared;
    int64_t marks[2], lists[2], rows[2]; /* for entries, and for voxels */
    int64_t scales;                      /* of each entry */
    int64_t screens, tiles;              /* of each voxel and each of its shares, on a GPU */
    int64_t contested;                   /* a list of voxels, on a GPU */
    int64_t items, end;
    int32_t counts[2], group_count, slot_mask, pitch, unused;
} vxm_match_places;

typedef struct vxm_match_arguments {
    vxm_matching matching;
    vxm_match_places places;
    vxm_layout in, out, state, map, dictionary;
    int64_t in_step, keys, key_step, flag, first_entry, state_pitch;
    int64_t tally; /* where it lies in the table's buffer; 0 for none */
    uint32_t voxels[VXM_AXES];
    int32_t in_type, out_type, keys_type, map_type, dictionary_type, result, blocks, unused;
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

/* How far the winner's float32 score can lie below the best one. A score is off by at most
 * length + 2 roundings of 2^-24 times the norms of its two rows, and by what `narrowed` has
 * dropped. `squares` is the product of the rows' sums of squares. Two scores are compared, and the
 * rest is room for the roundings of `squares` and of the comparison. */
INLINE float margin_of(float squares, int length)
{
    const float roundings = (float)(length + 6) * 0x1p-23F;
#ifdef VXM_ON_GPU
    const float norm = sqrt(squares);
#else
    const float norm = sqrtf(squares);
#endif
    return roundings > 0.25F ? INFINITY : roundings * (norm * (1.01F + 2 * roundings) + 0x1p-30F);
}

/* Four samples from k on, with zeros past the end. */
INLINE void load_four_doubles(double *values, GLOBAL const char *from, int64_t step, int type,
                              int k, int length)
{
    WITH_ANY_TYPE(type,
                  UNROLL for (int i = 0; i < 4; i++) values[i] = k + i < length ? SAMPLE(k + i) : 0)
}

/* The cosine times the norm of the scaled signal. Sample k goes to sum k % 4. */
INLINE double exact_score(const vxm_match_arguments *a, GLOBAL const char *signal, double scale,
                          GLOBAL const char *entry, vxm_entry_scales scales)
{
    const int length = a->matching.length;
    double sums[4] = {0, 0, 0, 0};
    for (int k = 0; k < length; k += 4) {
        double samples[4], weights[4];
        load_four_doubles(samples, signal, a->in_step, a->in_type, k, length);
        load_four_doubles(weights, entry, a->dictionary.stride[VXM_X], a->dictionary_type, k,
                          length);
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] += scaled(samples[i], scale, a->matching.squares) * (weights[i] * scales.scale);
    }
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) * scales.factor;
}

typedef struct winner {
    double score;
    int64_t place; /* 1 more than the entry's number; 0 for none */
} winner;

INLINE winner better_of(winner a, winner b)
{
    const bool first = a.score > b.score || (a.score == b.score && a.place < b.place);
    return !b.place || (a.place && first) ? a : b;
}

INLINE winner winner_at(GLOBAL const char *state, int64_t pitch)
{
    const winner held = {*(GLOBAL const double *)state, *(GLOBAL const int64_t *)(state + pitch)};
    return held;
}

INLINE void raise_state(GLOBAL char *state, int64_t pitch, winner found)
{
    const winner best = better_of(winner_at(state, pitch), found);
    *(GLOBAL double *)state = best.score;
    *(GLOBAL int64_t *)(state + pitch) = best.place;
}

/* Whether the winner adds to that count of the tally. */
INLINE bool is_tallied(const vxm_matching *matching, int which, winner best)
{
    const uint32_t count = (uint32_t)matching->t2.count,
                   row = (uint32_t)(best.place - 1) / (uint32_t)matching->b1.count;
    return best.place && row / count < 100 &&
           (which == VXM_WITH_T2 || row % count == 0 || row % count == count - 1);
}

/* One result of the voxel whose signal is at `from`. */
INLINE double result_of(const vxm_matching *matching, int result, winner best,
                        GLOBAL const char *from, int64_t step, int type, double map_value)
{
    if (result >= VXM_VOTE) {
        const bool fitted = map_value - map_value == 0 &&
                            scale_of(from, step, type, matching->length, matching->noise) != 0;
        if (result == VXM_EXCESS)
            return !fitted ? 0 : map_value > 150 ? 19 : -1;
        return !fitted ? 0 : map_value > 1.5 ? 1 : matching->key_scale == 1 ? 0 : -1;
    }
    if (!best.place)
        return result == VXM_INDEX ? -1 : result == VXM_IS_FAT ? 0 : quiet_nan();
    const uint32_t entry = (uint32_t)(best.place - 1);
    if (result == VXM_INDEX)
        return entry;
    if (result == VXM_SCORE) {
        const double scale = scale_of(from, step, type, matching->length, matching->noise);
        const double cosine =
            best.score / norm_of(from, step, type, matching->length, scale, matching->squares);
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
