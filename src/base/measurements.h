/* A result that is no image: what `histogram` or `stats` found, or a general table. */
#ifndef VXM_BASE_MEASUREMENTS_H
#define VXM_BASE_MEASUREMENTS_H

#include <stdlib.h>

#include "base/table.h"

typedef struct vxm_measurements {
    vxm_image_info groups; /* the axes that it was taken apart along, and the voxels' type */
    size_t count;
    vxm_measurement *each;        /* in C order; all of one kind, and with as many bins */
    void *storage[2];             /* what they point into */
    void (*release)(void *first); /* if not NULL, frees storage[0] and what hangs on it */
    double *times;        /* in seconds, for each index of the groups' t axis; may be NULL */
    vxm_strings channels; /* a name for each index of their c axis, or none */
    vxm_string column;    /* the name of the table's column that was counted; empty for voxels */
    bool is_borrowed;     /* a copy of this struct owns all the above */
    /* If not NULL, it stands in for all the rest. It lies in `storage`, or else is a file's. */
    const vxm_row_source *table;
} vxm_measurements;

/* Makes `found` a table like `outline`, whose columns hold numbers and have static names. The
 * caller fills in `*cells`, row by row. */
vxm_status vxm_make_table(const vxm_row_source *outline, vxm_measurements *found, double **cells,
                          vxm_error *error);

static inline vxm_result_kind vxm_measurements_kind(const vxm_measurements *found)
{
    return found->table ? VXM_TABLE : found->each->kind;
}

/* Whether it has all its figures itself, so that they outlast the job. */
static inline bool vxm_measurements_are_whole(const vxm_measurements *found)
{
    return found->table
               ? found->storage[0] != NULL
               : found->count && (found->each->kind != VXM_HISTOGRAM || found->each->counts);
}

void vxm_measurements_clear(vxm_measurements *found);

/* A group's index along the axis with this letter, which the groups have. */
int64_t vxm_group_index(const vxm_measurements *found, size_t group, char letter);

/* A table with a row for each bin of each histogram, or for each group's stats. It reads from
 * `found`. Clear it after a failure too. */
vxm_status vxm_measurements_table(const vxm_measurements *found, vxm_row_source *table,
                                  vxm_error *error);

static inline double vxm_bin_edge(const vxm_measurement *histogram, int64_t edge)
{
    return histogram->edges          ? histogram->edges[edge]
           : edge == histogram->bins ? histogram->high
                                     : (double)edge * histogram->step + histogram->low;
}

#endif
