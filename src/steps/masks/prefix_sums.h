/* Numbering the entries of a packed volume, from the count of them in each word of its bits. */
#ifndef VXM_STEPS_PREFIX_SUMS_H
#define VXM_STEPS_PREFIX_SUMS_H

#include "graph/sweep.h"

/* `count` uint32 in the scratch memory, and spare room for summing them. */
typedef struct vxm_numbers {
    int64_t offset, count, spare;
} vxm_numbers;

static inline int64_t vxm_spare_bytes(int64_t count)
{
    return vxm_round_up(4 * count / 31, 8) + 32;
}

/* Replaces each number by the sum of `start` and those before it. */
vxm_status vxm_sum_prefixes(const vxm_call *call, vxm_numbers numbers, uint32_t start,
                            vxm_error *error);
vxm_status vxm_peek_number(const vxm_call *call, vxm_numbers numbers, int64_t index,
                           uint32_t *number, vxm_error *error);
/* The work of VXM_COUNT, given a number for each word of the piece, and one more. */
vxm_status vxm_count_entries(const vxm_call *call, vxm_numbers numbers, vxm_error *error);
/* Gives the last of the sums, and fails if the visit has no room for so many entries. */
vxm_status vxm_check_entries(const vxm_call *call, vxm_numbers numbers, uint32_t *total,
                             vxm_error *error);
/* Given the sums of the whole slab: the entries at one of its positions. It fails if a face is
 * given for that position, and has others. */
vxm_status vxm_find_entries(const vxm_call *call, vxm_numbers numbers, int64_t position,
                            uint32_t *first, uint32_t *count, vxm_error *error);

#endif
