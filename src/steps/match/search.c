/* The search that `match` and `water-t2` share: its node, its memory and its launches. */
#include <string.h>

#include "graph/tally.h"
#include "steps/match/match.h"

VXM_GPU_MODULES(match);

/* Slots, of which there are up to four for each, are counted in 31 bits. */
#define MAX_ENTRIES ((int64_t)1 << 29)
#define LONGEST_SIGNAL ((int64_t)1 << 24)

vxm_status vxm_set_up_search(vxm_node *node, int axis, const vxm_argument *dictionary,
                             const vxm_argument *keys, const vxm_argument *map,
                             const char *map_name, vxm_error *error)
{
    /* The planner cannot know how many keys there are. */
    enum { LIKELY_KEYS = 32 };
    vxm_matching *matching = node->table;
    if (node->in.shape[axis] > LONGEST_SIGNAL)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "a signal has at most 2^24 samples, but the data is %s: choose another axis",
            vxm_image_string(&node->in).text);
    node->footprint[axis] =
        (vxm_footprint){.step = 0, .width = matching->length, .border = VXM_NO_BORDER};
    node->reduction = (vxm_reduction){.axis = axis, .planes = 2, .type = VXM_FLOAT64};
    vxm_image_drop_axis(&node->out, axis);
    VXM_TRY(vxm_add_list(node, dictionary, "the dictionary", 0, matching->length, error));
    node->reduction.entries = node->operands[VXM_DICTIONARY].value->image->shape[VXM_Y];
    if (node->reduction.entries > MAX_ENTRIES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a dictionary has at most 2^29 entries, not %lld",
                        (long long)node->reduction.entries);
    node->revision = 1;
    matching->keyed = keys != NULL;
    if (keys)
        VXM_TRY(vxm_add_list(node, keys, "keys", node->reduction.entries, 1, error));
    for (int s = 0; s < node->operand_count; s++)
        node->operands[s].access[VXM_Y] = VXM_REDUCTION_INDEX;
    matching->has_map = map && map->image;
    matching->key = map ? map->numbers[0] : 0;
    node->operations += (double)node->reduction.entries / (keys ? LIKELY_KEYS : 1) / 2;
    return matching->has_map ? vxm_add_map(node, map, map_name, error) : VXM_OK;
}

static vxm_status warn_unless_matched(vxm_node *node, vxm_error *error)
{
    return vxm_is_raised(node->needs[0]) ? VXM_OK
                                         : vxm_warn(node, error, "%s", (const char *)node->table);
}

vxm_status vxm_warn_if_no_match(vxm_node *search, const char *warning, vxm_error *error)
{
    static const vxm_operator op = {.kind = VXM_HOST_FUNCTION, .compute = warn_unless_matched};
    vxm_node *node;
    VXM_TRY(vxm_add_side_value(search, &search->flag, error));
    return vxm_add_host_function(&op, &search->flag, 1, (void *)warning, &node, error);
}

static int64_t take(int64_t *end, int64_t count, int64_t item)
{
    const int64_t start = *end;
    *end = vxm_size_add(start, vxm_round_up(vxm_size_mul(count, item), 64));
    return start;
}

vxm_match_places vxm_match_lay_out(const vxm_matching *matching, int64_t entries, int64_t voxels,
                                   int thread_count)
{
    int64_t slots = 1, end = 0;
    while (matching->keyed && slots < 2 * entries)
        slots *= 2;
    vxm_match_places places = {.counts = {(int32_t)entries, (int32_t)vxm_min(voxels, INT32_MAX)},
                               .group_count = matching->keyed ? (int32_t)entries : 1,
                               .slot_mask = (int32_t)(slots - 1),
                               .pitch =
                                   (int32_t)vxm_round_up(matching->length, thread_count ? 1 : 4)};
    places.totals = take(&end, 1, sizeof(vxm_group));
    places.screen_totals = take(&end, 1, sizeof(vxm_screen_totals));
    places.slots = take(&end, slots, sizeof(int32_t));
    places.groups = take(&end, places.group_count, sizeof(vxm_group));
    places.cleared = end;
    for (int of = 0; of < 2; of++) {
        const int64_t count = of ? voxels : entries;
        places.marks[of] = take(&end, count, sizeof(vxm_mark));
        places.lists[of] = take(&end, count, sizeof(int32_t));
        places.rows[of] = take(&end, of && thread_count ? thread_count * VXM_MATCH_BLOCK : count,
                               places.pitch * (int64_t)sizeof(float));
    }
    places.scales = take(&end, entries, sizeof(vxm_entry_scales));
    places.screens = take(&end, thread_count ? 0 : voxels, sizeof(vxm_voxel_screen));
    places.tiles = take(&end, thread_count ? 0 : voxels, VXM_MATCH_SHARES * sizeof(uint32_t));
    places.contested = take(&end, thread_count ? 0 : voxels, sizeof(int32_t));
    /* A CPU's tiles may have as few as 8 voxels. */
    places.items = take(&end, vxm_min(voxels, voxels / 8 + places.group_count), sizeof(vxm_mark));
    places.end = end;
    return places;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_match_lay_out(node->table, in[node->reduction.axis], vxm_product(out, VXM_AXES),
                             thread_count)
        .end;
}

vxm_match_arguments vxm_match_describe(const vxm_call *call)
{
    const vxm_matching *matching = call->node->table;
    const vxm_view *keys = &call->operand[VXM_KEYS], *map = &call->operand[VXM_KEY_MAP];
    const int axis = call->node->reduction.axis,
              thread_count = call->site.device->runs_on_host ? call->site.threads.count : 0;
    vxm_match_arguments arguments = {
        .in = call->in.layout,
        .state = call->state.layout,
        .map = map->layout,
        .dictionary = call->operand[VXM_DICTIONARY].layout,
        .dictionary_type = call->operand[VXM_DICTIONARY].type,
        .state_pitch = call->state_pitch,
        .places = vxm_match_lay_out(matching, call->operand[VXM_DICTIONARY].count[VXM_Y],
                                    vxm_view_voxels(&call->state), thread_count),
        .in_step = call->in.layout.stride[axis],
        .keys = keys->layout.offset,
        .key_step = keys->layout.stride[VXM_Y],
        .flag = call->table_offset,
        .first_entry = call->first[axis],
        .in_type = call->in.type,
        .keys_type = keys->type,
        .map_type = map->type};
    /* Other workers may be raising the flag that it starts with. */
    memcpy(&arguments.matching.length, &matching->length, sizeof *matching - sizeof matching->flag);
    for (int a = 0; a < VXM_AXES; a++)
        arguments.voxels[a] = (uint32_t)call->state.count[a];
    return arguments;
}

/* With a thread for each of `count`. */
static vxm_status launch_kernel(const vxm_call *call, const char *kernel,
                                vxm_match_arguments *arguments, void *in, void *out, int64_t count,
                                vxm_error *error)
{
    const vxm_launch launch = {.module = VXM_GPU_MODULE(match, 32),
                               .kernel = kernel,
                               .buffers = {in, out, call->table, call->scratch,
                                           call->operand[VXM_KEYS].memory,
                                           call->operand[VXM_KEY_MAP].memory},
                               .arguments = arguments,
                               .argument_bytes = sizeof *arguments,
                               .blocks = vxm_ceil_div(count, VXM_BLOCK_THREADS),
                               .threads = VXM_BLOCK_THREADS};
    return call->site.device->ops->launch(call->site.device, call->site.queue, &launch, error);
}

static vxm_status search_on_gpu(const vxm_call *call, vxm_error *error)
{
    /* Blocks beyond those for whole tiles take turns at the groups' last ones. */
    enum { SPARE_BLOCKS = 1024, MAX_JUDGING_BLOCKS = 4096 };
    vxm_match_arguments for_voxels = vxm_match_describe(call), for_entries = for_voxels;
    const vxm_match_places *places = &for_voxels.places;
    const vxm_view *dictionary = &call->operand[VXM_DICTIONARY];
    const int64_t entries = places->counts[0], voxels = places->counts[1];
    for_entries.in = dictionary->layout;
    for_entries.in_step = dictionary->layout.stride[VXM_X];
    for_entries.in_type = dictionary->type;
    for_voxels.blocks = (int32_t)vxm_min(voxels, voxels / VXM_MATCH_TILE +
                                                     vxm_min(places->group_count, SPARE_BLOCKS));
    const vxm_view cleared = vxm_dense_view(call->scratch, 0, VXM_FLOAT64,
                                            (int64_t[]){1, 1, 1, 1, 1, places->cleared / 8});
    VXM_TRY(vxm_copy_view(&call->site, &cleared, NULL, error));
    VXM_TRY(launch_kernel(call, "match_mark_entries", &for_entries, dictionary->memory, NULL,
                          entries, error));
    VXM_TRY(launch_kernel(call, "match_mark_voxels", &for_voxels, call->in.memory, NULL, voxels,
                          error));
    VXM_TRY(launch_kernel(call, "match_place_groups", &for_voxels, NULL, NULL, places->group_count,
                          error));
    VXM_TRY(launch_kernel(call, "match_fill_lists", &for_voxels, NULL, NULL,
                          vxm_max(entries, voxels), error));
    VXM_TRY(launch_kernel(call, "match_screen", &for_voxels, NULL, NULL,
                          (int64_t)for_voxels.blocks * VXM_BLOCK_THREADS, error));
    /* These kernels find the dictionary where the others have its keys. */
    vxm_call judging = *call;
    judging.operand[VXM_KEYS] = *dictionary;
    VXM_TRY(launch_kernel(&judging, "match_score_sole", &for_voxels, call->in.memory,
                          call->state.memory, voxels, error));
    for_voxels.blocks = (int32_t)vxm_min(vxm_ceil_div(voxels * VXM_MATCH_JUDGES, VXM_BLOCK_THREADS),
                                         MAX_JUDGING_BLOCKS);
    return launch_kernel(&judging, "match_judge", &for_voxels, call->in.memory, call->state.memory,
                         (int64_t)for_voxels.blocks * VXM_BLOCK_THREADS, error);
}

static vxm_status take_entries(const vxm_call *call, vxm_error *error)
{
    if (((const vxm_matching *)call->node->table)->results[0] >= VXM_VOTE)
        return VXM_OK;
    return call->site.device->runs_on_host
               ? VXM_SIMD_OF(vxm_match_search, call->site.isa, 32)(call, error)
               : search_on_gpu(call, error);
}

static vxm_status finish(const vxm_call *call, vxm_error *error)
{
    if (call->site.device->runs_on_host)
        return VXM_SIMD_OF(vxm_match_results, call->site.isa, 32)(call, error);
    vxm_match_arguments arguments = vxm_match_describe(call);
    /* This kernel finds the state where the others have their scratch memory. */
    vxm_call finishing = *call;
    finishing.scratch = call->state.memory;
    for (int r = 0; r < call->node->result_count; r++) {
        arguments.result = arguments.matching.results[r];
        arguments.tally =
            call->node->tally && !r ? call->table_offset + vxm_tally_offset(call->node) : 0;
        arguments.out = call->out[r].layout;
        arguments.out_type = call->out[r].type;
        VXM_TRY(launch_kernel(&finishing, "match_result", &arguments, call->in.memory,
                              call->out[r].memory, arguments.places.counts[1], error));
    }
    return VXM_OK;
}

const vxm_operator vxm_dictionary_search = {.kind = VXM_ORDERED_REDUCTION,
                                            .run = {take_entries, take_entries},
                                            .finish = {finish, finish},
                                            .scratch_bytes = scratch_bytes,
                                            .needs_float64 = true};
