/* The planner on its own: jobs of 2048^3 voxels are planned for made-up devices, and never run. */
#include <stdlib.h>
#include <string.h>

#include "run/job.h"
#include "support/harness.h"

enum { EDGE = 2048 };

static const vxm_device cpu = {.runs_on_host = true,
                               .in_host_memory = true,
                               .spends_host_memory = true,
                               .largest_allocation = INT64_MAX,
                               .operations_per_ns = VXM_THREAD_OPERATIONS_PER_NS};
static const vxm_device gpu = {.largest_allocation = INT64_MAX,
                               .operations_per_ns = VXM_GPU_OPERATIONS_PER_NS};
static const vxm_budget machines[] = {{&cpu, INT64_MAX}, {&gpu, 7 * VXM_GIB}, {&gpu, 70 * VXM_GIB}};

typedef struct planned {
    int long_passes, source_readings;
    int stores[3]; /* by location */
    int64_t largest_store, most_on_disk;
    double work; /* over that of each node once */
    double read_bytes;
} planned;

static int refuse_to_read(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    return 1;
}

static int64_t largest_on_disk = INT64_MAX;
static const vxm_endpoint_traits stream = {.chunk = {1, 1, 1, 1, 1, 1},
                                           .sequential_chunk = {1, 1, 1, 1, 1, 1}};

static void choose_tiles(vxm_plan *plan, const vxm_graph *graph, vxm_value *const *targets,
                         int count, const vxm_decision *decisions, const vxm_budget *worker,
                         int64_t memory)
{
    vxm_cone cone;
    vxm_error error;
    assert_ok(vxm_cone_init(&cone, graph, &error), &error);
    assert_ok(vxm_pass_init(&plan->pass, &cone, targets, count, decisions, &error), &error);
    vxm_cone_clear(&cone);
    plan->constraints = (vxm_constraints){.workers = worker,
                                          .worker_count = 1,
                                          .host_memory = memory,
                                          .compute_threads = 16,
                                          .read_threads = 16,
                                          .rank_count = 1,
                                          .unit = {1, 1, 1, 1, 1, 1}};
    memcpy(plan->constraints.largest_tile, plan->pass.domain, sizeof plan->pass.domain);
    for (int i = 0; i < VXM_MAX_FEEDS; i++)
        plan->constraints.feeds[i] = plan->constraints.results[i % VXM_MAX_TARGETS] = stream;
    assert_ok(vxm_choose_tiles(plan, &error), &error);
}

static vxm_estimate estimate_of(const vxm_job *job, const vxm_task *task, const vxm_task_list *list,
                                const vxm_budget *worker, int64_t memory)
{
    vxm_plan *plan = calloc(1, sizeof *plan);
    assert_non_null(plan);
    choose_tiles(plan, &job->graph, task->targets, task->target_count, list->decisions, worker,
                 memory);
    const vxm_estimate estimate = plan->estimate;
    vxm_pass_clear(&plan->pass);
    free(plan);
    return estimate;
}

/* Also checks that each task reads only what earlier ones have made and not yet freed. */
static planned add_up(const vxm_job *job, const vxm_task_list *list, const vxm_budget *worker,
                      int64_t memory)
{
    planned found = {.work = 0};
    bool *is_made = calloc((size_t)job->graph.value_count, sizeof *is_made);
    assert_non_null(is_made);
    int64_t held[3] = {0};
    for (int t = 0; t < list->count; t++) {
        const vxm_task *task = &list->tasks[t];
        for (int r = 0; r < task->read_count; r++) {
            const vxm_value *read = task->reads[r];
            assert_true(is_made[read->id] || vxm_kind_of(read) == VXM_SOURCE);
            assert_true(list->last_use[read->id] >= t);
            found.source_readings += read == job->inputs[0].value;
        }
        if (task->host) {
            is_made[task->host->results[0]->id] = true;
        } else {
            const vxm_estimate estimate = estimate_of(job, task, list, worker, memory);
            found.work += estimate.operations;
            found.read_bytes += estimate.read_bytes;
        }
        found.long_passes += task->bytes > 0;
        for (int i = 0; i < task->target_count; i++) {
            const vxm_value *value = task->targets[i];
            is_made[value->id] |= task->outputs[i] < 0;
            if (task->outputs[i] >= 0 || value->kind != VXM_IMAGE_VALUE)
                continue;
            const int64_t bytes = vxm_stored_bytes(value, list->decisions);
            found.stores[list->decisions[value->id].location]++;
            held[list->decisions[value->id].location] += bytes;
            found.largest_store = vxm_max(found.largest_store, bytes);
        }
        assert_true(held[VXM_IN_HOST_MEMORY] <= memory / VXM_STORE_SHARE);
        assert_true(held[VXM_IN_DEVICE_MEMORY] <= worker->memory / VXM_STORE_SHARE);
        found.most_on_disk = vxm_max(found.most_on_disk, held[VXM_ON_DISK]);
        for (int v = 0; v < job->graph.value_count; v++)
            if (list->last_use[v] == t && list->decisions[v].reason)
                held[list->decisions[v].location] -=
                    vxm_stored_bytes(job->graph.values[v], list->decisions);
    }
    free(is_made);
    double necessary = 0;
    for (int n = 0; n < job->live.node_count; n++)
        if (job->live.nodes[n]->input)
            necessary += job->live.nodes[n]->operations *
                         (double)vxm_product(job->live.nodes[n]->in.shape, VXM_AXES);
    found.work /= necessary;
    return found;
}

static planned plan(const char *text, const vxm_budget *worker, int64_t memory)
{
    const vxm_image_info info = {sizeof info, VXM_UINT16, 3, .shape = {EDGE, EDGE, EDGE}};
    vxm_source *source;
    vxm_pipeline *pipeline;
    vxm_job job;
    vxm_error error;
    assert_ok(vxm_source_from_callback(&info, refuse_to_read, NULL, &source, &error), &error);
    assert_ok(vxm_pipeline_parse(text, &pipeline, &error), &error);
    assert_ok(vxm_job_init(&job, source, pipeline, NULL, &error), &error);
    vxm_endpoint_traits streams[VXM_MAX_OUTPUTS];
    for (int i = 0; i < VXM_MAX_OUTPUTS; i++)
        streams[i] = stream;
    const vxm_goal goal = vxm_job_goal(&job);
    const vxm_resources resources = {worker,          1, 16, 1, memory, streams, streams,
                                     largest_on_disk, 0};
    vxm_task_list list = {.count = 0};
    static vxm_plan trial;
    assert_ok(vxm_plan_job(&goal, &resources, &trial, &list, &error), &error);
    const planned found = add_up(&job, &list, worker, memory);
    vxm_task_list_clear(&list);
    vxm_job_clear(&job);
    vxm_pipeline_free(pipeline);
    vxm_source_free(source);
    return found;
}

#define FIVE(text) text text text text text
#define FORTY_GAUSSIANS                                                      \
    FIVE("gaussian 2,2,2\ngaussian 2,2,2\ngaussian 2,2,2\ngaussian 2,2,2\n") \
    FIVE("gaussian 2,2,2\ngaussian 2,2,2\ngaussian 2,2,2\ngaussian 2,2,2\n")
#define EACH_MACHINE(worker) \
    for (const vxm_budget *worker = machines; (worker) < machines + COUNT_OF(machines); (worker)++)

static void a_change_of_direction_is_cut(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned found = plan("project median ! project median axis=y ! project median axis=x",
                                   worker, 4 * VXM_GIB);
        assert_true(found.work <= 1.01);
        assert_int_equal(found.source_readings, 1);
        assert_int_equal(found.stores[VXM_ON_DISK], 0);
    }
}

static void a_long_chain_keeps_two_stores_at_a_time(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned found = plan(FORTY_GAUSSIANS, worker, 4 * VXM_GIB);
        assert_true(found.work <= 2);
        assert_true(found.long_passes > 1 && found.long_passes <= 20);
        assert_true(found.most_on_disk <= 64 * VXM_GIB);
    }
}

static void a_costly_value_is_computed_once(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned found =
            plan("median 7,7,7 ! normalize ! rescale uint8 percentiles=1,99", worker, 4 * VXM_GIB);
        assert_true(found.work <= 1.5);
        assert_int_equal(found.source_readings, 1);
    }
}

static void a_cheap_value_is_not_written_to_disk(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned found = plan("add 1 ! gaussian 1 ! rescale uint8", worker, 4 * VXM_GIB);
        assert_int_equal(found.stores[VXM_ON_DISK], 0);
        assert_int_equal(found.source_readings, 2);
    }
}

static void a_short_chain_is_one_pass(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned found =
            plan("median 3 ! subtract-background 1,5,5 ! project max", worker, 4 * VXM_GIB);
        assert_int_equal(found.long_passes, 1);
        assert_int_equal(found.largest_store, 0);
    }
}

static void branches_share_one_read(void **state)
{
    static const char *const pipelines[] = {
        "write a ! median 3 ! write b ! gaussian 1,2,2",
        "as raw ! gaussian 1,2,2 ! write a ! from raw ! median 3 ! write b ! from raw ! project "
        "max",
        "as raw ! bin 2 ! write a ! from raw ! stats ! write b ! from raw ! convert uint8",
        "as raw ! gaussian 8 ! as blur ! from raw ! subtract blur ! write a ! project max"};
    EACH_MACHINE(worker)
    {
        for (size_t i = 0; i < COUNT_OF(pipelines); i++) {
            const planned found = plan(pipelines[i], worker, 4 * VXM_GIB);
            if (found.source_readings != 1 || found.stores[VXM_ON_DISK] || found.work > 2)
                note_failure(
                    "%s on machine %d: %d readings, %d stores on disk, %.2f times the work",
                    pipelines[i], (int)(worker - machines), found.source_readings,
                    found.stores[VXM_ON_DISK], found.work);
        }
    }
}

static void a_store_goes_to_the_nearest_place_with_room(void **state)
{
    static const char text[] = "median 7,7,7 ! rescale uint8";
    assert_int_equal(plan(text, &machines[2], 4 * VXM_GIB).stores[VXM_IN_DEVICE_MEMORY], 1);
    assert_int_equal(plan(text, &machines[1], 64 * VXM_GIB).stores[VXM_IN_HOST_MEMORY], 1);
    assert_int_equal(plan(text, &machines[1], 4 * VXM_GIB).stores[VXM_ON_DISK], 1);
}

static void a_store_holds_only_what_is_needed(void **state)
{
    /* The halos of 40 filters reach 320 frames to each side. */
    const planned found = plan(FORTY_GAUSSIANS "crop z=1000", &machines[0], 4 * VXM_GIB);
    assert_true(found.largest_store > 0);
    assert_true(found.largest_store <= (int64_t)641 * EDGE * EDGE * 4);
}

static void a_full_disk_gets_no_store_that_the_job_can_do_without(void **state)
{
    largest_on_disk = VXM_GIB;
    const planned costly = plan("median 7,7,7 ! rescale uint8", &machines[0], 4 * VXM_GIB);
    const planned chain = plan(FIVE("gaussian 8,8,8\ngaussian 8,8,8\n"), &machines[0], 4 * VXM_GIB);
    largest_on_disk = INT64_MAX;
    assert_int_equal(costly.stores[VXM_ON_DISK] + chain.stores[VXM_ON_DISK], 0);
}

static void the_frames_between_two_crops_are_not_computed(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned found =
            plan("median 5 ! as m ! crop z=:10 ! project mean ! as first ! from m ! "
                 "crop z=-10: ! project mean ! subtract first",
                 worker, 4 * VXM_GIB);
        assert_true(found.work < 0.02);
    }
}

#define CONE_BEAM \
    "reconstruct fdk center=1020 angles=0:360 pixel=1mm source-distance=2m detector-distance=8m"

static void a_cone_beam_streams_under_a_small_cap(void **state)
{
    EACH_MACHINE(worker)
    {
        const planned spilled = plan(CONE_BEAM, worker, VXM_GIB / 2);
        assert_true(spilled.most_on_disk <= (int64_t)2 * EDGE * EDGE * EDGE);
        assert_true(spilled.long_passes <= 2 && spilled.work <= 1.5);
        largest_on_disk = VXM_GIB;
        const planned found = plan(CONE_BEAM, worker, VXM_GIB / 2);
        largest_on_disk = INT64_MAX;
        assert_int_equal(found.long_passes, 1);
        assert_int_equal(found.largest_store, 0);
        assert_true(found.work <= 1.5);
    }
}

static void a_cone_beam_is_not_reread_for_the_sake_of_small_tiles(void **state)
{
    const double scan_bytes = 2.0 * EDGE * EDGE * EDGE;
    assert_true(plan(CONE_BEAM, &machines[0], 64 * VXM_GIB).read_bytes <= 2.05 * scan_bytes);
    assert_true(plan(CONE_BEAM, &machines[2], 4 * VXM_GIB).read_bytes <= 2.05 * scan_bytes);
}

/* ---- Nodes that are made by hand ---- */

typedef struct single_pass {
    vxm_graph graph;
    vxm_value *image;
    vxm_plan plan;
} single_pass;

static single_pass *start_pass(int64_t edge)
{
    single_pass *self = calloc(1, sizeof *self);
    const vxm_image_info info = {sizeof info, VXM_FLOAT32, 3, .shape = {edge, edge, edge}};
    vxm_error error;
    assert_non_null(self);
    assert_ok(vxm_add_generated(&self->graph, &info, refuse_to_read, NULL, &self->image, &error),
              &error);
    return self;
}

static vxm_node *add_map(single_pass *self)
{
    static const vxm_operator map = {.kind = VXM_MAP};
    vxm_node *node;
    vxm_error error;
    assert_ok(vxm_add_node(&map, &self->image, &node, &error), &error);
    return node;
}

static void cut_pass(single_pass *self, int64_t memory)
{
    vxm_decision decisions[4] = {{.reason = VXM_NOT_STORED}};
    vxm_bounds *box = &decisions[self->image->id].box;
    memcpy(box->count, self->image->image->shape, sizeof box->count);
    choose_tiles(&self->plan, &self->graph, &self->image, 1, decisions, &machines[0], memory);
}

static void end_pass(single_pass *self)
{
    vxm_pass_clear(&self->plan.pass);
    vxm_graph_clear(&self->graph);
    free(self);
}

static bool holds(const vxm_span *span, int64_t index)
{
    return vxm_span_position(span, index + 1) > vxm_span_position(span, index);
}

/* Whether the input's region has the nearest taps of each corner of each part of the output's. */
static bool serves_corners(const vxm_node *node, int axis, const vxm_region *out,
                           const vxm_span *in)
{
    const vxm_affine_access *access = node->affine[axis];
    bool serves = true;
    vxm_subregion part = vxm_first_subregion(out);
    do {
        for (int corner = 0; corner < 2 << VXM_AXES; corner++) {
            double sum = access->offset;
            for (int a = 0; a < VXM_AXES; a++)
                sum += access->slope[a] *
                       (double)(part.first[a] + (corner >> a & 1) * (part.count[a] - 1));
            const double at = access->origin +
                              sum * (corner >> VXM_AXES ? access->most_gain : access->least_gain);
            serves &= holds(in, vxm_clamp((int64_t)floor(at), 0, node->in.shape[axis] - 1)) &&
                      holds(in, vxm_clamp((int64_t)ceil(at), 0, node->in.shape[axis] - 1));
        }
    } while (vxm_next_subregion(out, &part));
    return serves;
}

static void an_affine_access_gets_its_inputs_within_the_buffers(void **state)
{
    enum { SIDE = 300 };
    static const struct {
        vxm_affine_access z, x;
        int border; /* of a filter that follows */
    } cases[] = {
        /* A rotation, part of which lies outside the input. */
        {{150, -187.5, {[VXM_Z] = .96, [VXM_X] = .29}, 1, 1, 1},
         {150, -100.5, {[VXM_Z] = -.29, [VXM_X] = .96}, 1, 1, 1},
         VXM_REFLECT},
        /* A flip that shrinks, and a shear. */
        {{299, 0, {[VXM_Z] = -1.7}, 1, 1, 2},
         {0, 0, {[VXM_Z] = .1, [VXM_X] = 1}, 1, 1, 1},
         VXM_WRAP},
        /* Perspective. */
        {{100.3, -100.3, {[VXM_Z] = 1}, .9, 1.15, 1}, {0, 0, {[VXM_X] = 1}, 1, 1, 1}, VXM_REFLECT}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        single_pass *self = start_pass(SIDE);
        vxm_node *node = add_map(self);
        node->affine[VXM_Z] = &cases[i].z;
        node->affine[VXM_X] = &cases[i].x;
        add_map(self)->footprint[VXM_Z] = (vxm_footprint){-1, 1, 3, .border = cases[i].border};
        cut_pass(self, 16 * VXM_MIB);
        vxm_pass *pass = &self->plan.pass;
        assert_true(self->plan.estimate.read_bytes < 4.0 * SIDE * SIDE * SIDE * sizeof(float));
        /* The search need not cut the axes that the access mixes. */
        pass->tile[VXM_Z] = 23;
        pass->tile[VXM_X] = 71;
        vxm_region *regions = self->plan.regions;
        vxm_measure_extents(pass, regions, &self->plan.extents);
        for (int64_t tile = 0; tile < vxm_tile_count(pass); tile++) {
            int64_t position[VXM_AXES], count[VXM_AXES];
            vxm_locate_tile(pass, tile, position);
            vxm_locate_slab(pass, position, 0, regions);
            vxm_region_counts(&regions[0], count);
            for (int a = 0; a < VXM_AXES; a++) {
                assert_in_range(count[a], 1, self->plan.extents.of[0][a].largest);
                assert_true(!node->affine[a] ||
                            serves_corners(node, a, &regions[1], &regions[0].along[a]));
            }
            assert_true(cases[i].border == VXM_WRAP || count[VXM_Z] < SIDE / 3);
        }
        end_pass(self);
    }
}

static void tiles_are_multiples_of_the_grain(void **state)
{
    single_pass *self = start_pass(1100);
    vxm_node *node = add_map(self);
    node->footprint[VXM_Y] = node->footprint[VXM_X] = vxm_whole_axis(1100);
    node->operations = 1000;
    node->grain[VXM_Z] = 32;
    cut_pass(self, 4 * VXM_GIB);
    assert_int_equal(self->plan.pass.tile[VXM_Z], 32);
    vxm_pass_clear(&self->plan.pass);
    cut_pass(self, 64 * VXM_MIB);
    assert_in_range(self->plan.pass.tile[VXM_Z], 1, 31);
    end_pass(self);
}

static int64_t fixed_scratch(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return 40 * VXM_MIB;
}

static void scratch_memory_that_threads_share_costs_none_of_them(void **state)
{
    static const vxm_operator sharing = {.scratch_bytes = fixed_scratch};
    single_pass *self = start_pass(500);
    add_map(self)->op = &sharing;
    cut_pass(self, 64 * VXM_MIB);
    assert_int_equal(self->plan.constraints.compute_threads, 16);
    end_pass(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_of_direction_is_cut),
        cmocka_unit_test(a_long_chain_keeps_two_stores_at_a_time),
        cmocka_unit_test(a_costly_value_is_computed_once),
        cmocka_unit_test(a_cheap_value_is_not_written_to_disk),
        cmocka_unit_test(a_short_chain_is_one_pass),
        NOTING_TEST(branches_share_one_read),
        cmocka_unit_test(a_store_goes_to_the_nearest_place_with_room),
        cmocka_unit_test(a_full_disk_gets_no_store_that_the_job_can_do_without),
        cmocka_unit_test(the_frames_between_two_crops_are_not_computed),
        cmocka_unit_test(a_store_holds_only_what_is_needed),
        cmocka_unit_test(a_cone_beam_streams_under_a_small_cap),
        cmocka_unit_test(a_cone_beam_is_not_reread_for_the_sake_of_small_tiles),
        cmocka_unit_test(an_affine_access_gets_its_inputs_within_the_buffers),
        cmocka_unit_test(tiles_are_multiples_of_the_grain),
        cmocka_unit_test(scratch_memory_that_threads_share_costs_none_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
