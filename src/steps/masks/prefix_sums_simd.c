#include "steps/masks/prefix_sums.h"

#include "kernel/simd.h"
#include "steps/masks/prefix_sums.cl"

/* Build only for: 32 bits, baseline. */

VXM_GPU_MODULES(prefix_sums);

vxm_status vxm_sum_prefixes(const vxm_call *call, vxm_numbers numbers, uint32_t start,
                            vxm_error *error)
{
    const int64_t groups = vxm_ceil_div(numbers.count, VXM_SUMMED_AT_ONCE),
                  items[] = {1, 1, 1, 1, 1, groups};
    vxm_prefix_arguments a = {.summed = numbers.offset,
                              .sums = groups > 1 ? numbers.spare : -1,
                              .count = (uint32_t)numbers.count,
                              .start = start};
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(prefix_sums), NULL, &a, sizeof a);
    if (groups > 1) {
        const vxm_numbers sums = {numbers.spare, groups, numbers.spare + 4 * groups};
        VXM_TRY(vxm_run_items(&call->site, &launch, ITEMS(sum_groups), items, 32, error));
        VXM_TRY(vxm_sum_prefixes(call, sums, start, error));
    }
    return vxm_run_items(&call->site, &launch, ITEMS(spread_sums), items, 32, error);
}

vxm_status vxm_peek_number(const vxm_call *call, vxm_numbers numbers, int64_t index,
                           uint32_t *number, vxm_error *error)
{
    return vxm_peek(&call->site, number, call->scratch, numbers.offset + 4 * index, sizeof *number,
                    error);
}

vxm_status vxm_count_entries(const vxm_call *call, vxm_numbers numbers, vxm_error *error)
{
    const int64_t positions = call->in.count[call->node->sweeps->axis];
    VXM_TRY(vxm_sum_prefixes(call, numbers, 0, error));
    uint32_t before = 0;
    for (int64_t i = 0; i < positions; i++) {
        uint32_t sum;
        VXM_TRY(vxm_peek_number(call, numbers, (i + 1) * ((numbers.count - 1) / positions), &sum,
                                error));
        call->visit->counted[i] = sum - before;
        before = sum;
    }
    return VXM_OK;
}

static vxm_status refuse_change(const vxm_call *call, vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_IO, "%s: an input has changed while it was being read",
                    call->node->step);
}

vxm_status vxm_check_entries(const vxm_call *call, vxm_numbers numbers, uint32_t *total,
                             vxm_error *error)
{
    VXM_TRY(vxm_peek_number(call, numbers, numbers.count - 1, total, error));
    return *total <= call->visit->entries ? VXM_OK : refuse_change(call, error);
}

vxm_status vxm_find_entries(const vxm_call *call, vxm_numbers numbers, int64_t position,
                            uint32_t *first, uint32_t *count, vxm_error *error)
{
    const vxm_visit *visit = call->visit;
    const vxm_sweeps *sweeps = call->node->sweeps;
    const int64_t words = (numbers.count - 1) / visit->count[sweeps->axis];
    VXM_TRY(vxm_peek_number(call, numbers, position * words, first, error));
    VXM_TRY(vxm_peek_number(call, numbers, (position + 1) * words, count, error));
    *count -= *first;
    const bool differs =
        (int64_t)*count * sweeps->face_entry_bytes[VXM_FIRST_FACE] != visit->after_bytes;
    return visit->has_after && position == visit->own_end && differs ? refuse_change(call, error)
                                                                     : VXM_OK;
}
