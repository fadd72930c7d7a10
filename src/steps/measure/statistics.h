/* The global statistics that histogram, stats and rescale share. Each group, such as a channel, is
 * taken on its own.
 *
 * 8- and 16-bit voxels are counted by value, and everything follows from that. Others take rounds:
 * extremes first, then sums or bins, and percentiles a digit of 16 or 8 bits a round. A round
 * is a global reduction, and a host function that takes note of its state. */
#ifndef VXM_STEPS_STATISTICS_H
#define VXM_STEPS_STATISTICS_H

#include "base/measurements.h"
#include "steps/measure/statistics_shared.h"
#include "steps/step.h"

// clang-format off
#define VXM_PER_PARAMETER                                                                 \
    {.name = "per", .kind = VXM_LETTERS, .default_text = "c",                             \
     .help = "The axes along which each index is taken on its own; none pools everything."}
#define VXM_MASK_PARAMETER                                                                \
    {.name = "mask", .kind = VXM_OPERAND, .is_placed = true,                              \
     .help = "Take only the voxels where this image is true."}
// clang-format on

/* Of one group's finite values. */
typedef struct vxm_figures {
    uint64_t count, nan, below, above;
    double min, max, sum, mean, std;
    vxm_bins bins;
} vxm_figures;

/* The search for one percentile: the key's digits so far, and the rank among the keys that have
 * them. */
typedef struct vxm_search {
    uint64_t prefix, rank;
    double value;
} vxm_search;

typedef struct vxm_statistics vxm_statistics;

/* What a step wants. */
typedef struct vxm_questions {
    bool extremes, sums;
    int percent_count;
    double percents[VXM_MAX_NUMBERS];
    /* For a histogram: sets each group's bins, all of one count, once the extremes are known. */
    vxm_status (*lay_out_bins)(vxm_statistics *statistics, vxm_error *error);
    /* Called by the last round's host function, `node`. `counts` are a histogram's, or NULL, and
     * lie in node->needs[0]->data. */
    vxm_status (*conclude)(vxm_node *node, const uint64_t *counts, vxm_error *error);
    double operations;     /* for each voxel of a round */
    double settings[4];    /* the step's own */
    int64_t bytes_a_group; /* the step's own, at vxm_statistics_room */
} vxm_questions;

enum { VXM_TAKE_EXTREMES = 1, VXM_TAKE_SUMS = 2, VXM_TAKE_DIGITS = 4, VXM_TAKE_BINS = 8 };

enum { VXM_MAX_ROUNDS = 8 };

/* The table of all the rounds' nodes. */
struct vxm_statistics {
    vxm_questions questions;
    vxm_image groups; /* the input, without the axes that are pooled */
    int64_t group_count, group_voxels;
    vxm_node *rounds[VXM_MAX_ROUNDS];
    vxm_node *target; /* the node that the conclusion sets up, if the step has one */
    /* Of a mask that has made NaN of some voxels; NULL if there is none. */
    const vxm_statistics *of_mask;
    const void *own; /* the step's */
    int64_t bytes;   /* of this table */
    bool by_value;
    int round, work, digit_bits;
    int64_t tables, table_length; /* of counts, for each group in this round */
    vxm_figures figures[];
};

/* Adds the rounds over `*image`, and replaces that by the last host function's result. It is left
 * alone if the questions need no data. */
vxm_status vxm_add_statistics(vxm_value **image, const vxm_argument *per,
                              const vxm_questions *questions, vxm_statistics **made,
                              vxm_error *error);
/* Its table alone, for a host function that fills in the figures itself. */
vxm_status vxm_start_statistics(const vxm_value *data, const vxm_argument *per,
                                const vxm_questions *questions, vxm_statistics **made,
                                vxm_error *error);
/* As NumPy's inverted_cdf, rounding included. */
uint64_t vxm_rank_of_percent(double percent, uint64_t count);
/* A group's searches, one for each percentile. */
vxm_search *vxm_statistics_searches(const vxm_statistics *statistics, int64_t group);
void *vxm_statistics_room(const vxm_statistics *statistics, int64_t group);
/* The first of the group's searches that has the same prefix as this one, and so holds its table.
 */
int vxm_statistics_first_alike(const vxm_statistics *statistics, int64_t group, int search);
/* What this round gathers in a group, for one of its tables. */
vxm_gathering vxm_statistics_gathering(const vxm_statistics *statistics, int64_t group, int table);
/* Makes `table`, the result of vxm_add_statistics on `data`, a table value with an outline.
 * `column` names the column that the data are of, or is NULL. */
vxm_status vxm_outline_table(const vxm_value *data, const vxm_statistics *statistics,
                             vxm_result_kind kind, const char *column, vxm_value *table,
                             vxm_error *error);
/* Makes NaN of the voxels that the argument, if it is given, leaves out. Then `*counted` is the
 * last value of statistics that count the others, and else NULL. */
vxm_status vxm_apply_mask(vxm_value **image, const vxm_argument *mask, const vxm_argument *per,
                          vxm_value **counted, vxm_error *error);
/* Has the table, which is of such an image, not count those voxels as NaN. */
vxm_status vxm_discount_mask(vxm_value *table, vxm_value *counted, vxm_error *error);
/* Starts the table that the host function gives, with one blank measurement for each group. */
vxm_status vxm_statistics_measurements(vxm_node *node, vxm_measurements **table, vxm_error *error);

typedef vxm_status vxm_group_fn(const vxm_call *part, int64_t group, vxm_error *error);
/* Calls `take` with the call's input, and any output, narrowed to each group that it holds. */
vxm_status vxm_each_group(const vxm_call *call, vxm_group_fn *take, vxm_error *error);

vxm_kernel vxm_statistics_gather;
int64_t vxm_statistics_scratch(const vxm_node *node, const int64_t *in, const int64_t *out,
                               int thread_count);

typedef vxm_status vxm_gather_fn(const vxm_call *call, const vxm_gathering *gathering, int work,
                                 vxm_error *error);
VXM_SIMD_VERSIONS(vxm_gather_fn, vxm_gather);

/* How many CPU threads count this many voxels: each but the first has a table to clear and add. */
static inline int64_t vxm_counting_threads(int64_t voxels, int64_t table_length, int thread_count)
{
    return vxm_clamp(voxels / (2 * table_length), 1, thread_count);
}

static inline int64_t vxm_thread_table_bytes(int64_t table_length)
{
    return vxm_round_up(4 * (table_length + VXM_SUMS), 64);
}

#endif
