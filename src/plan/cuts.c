/* Choosing the values to store. */
#include <stdlib.h>

#include "graph/lineage.h"
#include "plan/planning.h"

/* Decoding this many times over is slower than writing the image once and reading it back. */
#define SPILL_THRESHOLD 2.5
/* A scan beyond the cap is read at most twice, its search included: it often lies on a file server,
 * and no cache holds it. */
#define SCAN_SPILL_THRESHOLD 1.9
/* And an input that is resliced is read once. */
#define RESLICE_SPILL_THRESHOLD 1.2
/* A pass that fits is cut if that brings its time down to this share, or its work if that is over
 * MAX_WASTE times the necessary. */
#define MAX_WASTE 1.9
#define WORTHWHILE_CUT 0.8
/* A value that takes this many operations for each of its bytes is never computed twice. The model
 * of time has a GPU doing more in the time of a disk's write, but only the fastest cards can. */
#define COSTLY_OPERATIONS_A_BYTE 250.0

void vxm_store(vxm_planning *self, const vxm_value *value, vxm_store_reason reason)
{
    vxm_decision *decision = &self->decisions[value->id];
    if (decision->reason == VXM_NOT_STORED)
        self->notes[vxm_id_of(value->node)].is_fitted = false;
    if (decision->reason == VXM_NOT_STORED ||
        (reason == VXM_NEEDED_WHOLE && decision->reason != VXM_SWEPT))
        decision->reason = reason;
}

static bool is_at_hand(const vxm_planning *self, const vxm_value *value)
{
    return !value->node->input || self->decisions[value->id].reason != VXM_NOT_STORED;
}

static bool has_room(const vxm_planning *self, const vxm_value *value)
{
    int64_t room[2];
    vxm_room_for_stores(self->resources, room);
    const int64_t bytes = vxm_stored_bytes(value, self->decisions);
    return vxm_location_for(self, bytes, room) != VXM_ON_DISK ||
           bytes <= self->resources->largest_on_disk;
}

/* Whether a feed can give it, with no stage. */
static bool is_readable(const vxm_planning *self, const vxm_value *value)
{
    while (!is_at_hand(self, value) && value->node->op->selects)
        value = value->node->input;
    return is_at_hand(self, value);
}

void vxm_store_what_is_needed_whole(vxm_planning *self)
{
    for (int n = 0; n < self->node_count; n++) {
        const vxm_node *node = self->nodes[n];
        for (int i = 0; i < node->need_count; i++) {
            const vxm_value *needed = node->needs[i];
            /* A host function reads a source itself, unless it is on a card or in another order. */
            bool is_on_host = vxm_kind_of(needed) == VXM_SOURCE &&
                              node->op->kind == VXM_HOST_FUNCTION &&
                              self->resources->sources[needed->id].place != VXM_IN_DEVICE_ARRAY;
            for (int a = 1; a < needed->image->ndim; a++)
                is_on_host &= needed->image->order[a - 1] < needed->image->order[a];
            if (needed->kind == VXM_IMAGE_VALUE && !is_on_host)
                vxm_store(self, needed, VXM_NEEDED_WHOLE);
        }
        for (const vxm_operand *operand = node->operands;
             operand < node->operands + node->operand_count; operand++)
            if (!vxm_is_voxelwise(node, operand) && !is_readable(self, operand->value))
                vxm_store(self, operand->value, VXM_NEEDED_WHOLE);
        if (node->is_stored ||
            (self->resources->seed && node->input && node->results[0]->kind == VXM_IMAGE_VALUE &&
             node->op != &vxm_copy_operator && vxm_draw(self, 3)))
            vxm_store(self, node->results[0], VXM_CUT);
    }
}

/* ---- Passes that do not fit ---- */

static bool is_wasteful(const vxm_trial *trial)
{
    return trial->operations > VXM_TOLERATED_WASTE * trial->necessary_operations;
}

/* A place where a chain can be cut, and the cheapest way found to get its value. */
typedef struct boundary {
    vxm_value *value; /* NULL at the chain's start and end */
    double nanoseconds, operations;
    int previous;
} boundary;

/* Tries the pass from boundary `from` to `to`, and keeps it if it is the best way there so far.
 * Returns whether longer ones are worth trying. */
static bool try_segment(vxm_planning *self, const vxm_task *task, boundary *boundaries, int from,
                        int to)
{
    const boundary *start = &boundaries[from];
    boundary *end = &boundaries[to];
    const vxm_task inner = {.targets = {end->value}, .outputs = {-1}, .target_count = 1};
    if (start->value)
        self->decisions[start->value->id].reason = VXM_CUT;
    if (end->value)
        self->decisions[vxm_id_of(end->value->node)].keeps_chain = true;
    vxm_trial trial;
    const bool fits = vxm_try_pass(self, end->value ? &inner : task, &trial);
    if (start->value)
        self->decisions[start->value->id].reason = VXM_NOT_STORED;
    if (!fits || (is_wasteful(&trial) && from + 1 < to))
        return false;
    const double nanoseconds = start->nanoseconds + trial.nanoseconds +
                               (end->value ? vxm_writing_nanoseconds(self, end->value) : 0);
    if (nanoseconds < end->nanoseconds)
        *end = (boundary){end->value, nanoseconds, start->operations + trial.operations, from};
    return true;
}

/* A cut just before a node that only has a program would undo a fusion, and gain nothing. */
static int list_boundaries(const vxm_planning *self, const vxm_node *node, bool must_cut,
                           boundary *boundaries)
{
    int count = 1;
    if (!is_readable(self, node->input)) {
        count = list_boundaries(self, node->input->node, must_cut, boundaries);
        const vxm_node *before = node->input->node;
        if ((!node->op->per_voxel || node->operand_count || before->sweeps) &&
            (must_cut || has_room(self, node->input)))
            boundaries[count++] = (boundary){node->input, INFINITY, 0, -1};
    }
    return count;
}

/* Finds the quickest cuts by dynamic programming, over segments whose lengths grow by half.
 * `whole` is the uncut pass's cost, or NULL if that does not fit. */
static vxm_status cut_chain(vxm_planning *self, const vxm_node *node, const vxm_task *task,
                            const vxm_trial *whole, vxm_error *error)
{
    boundary *boundaries = calloc((size_t)self->node_count + 2, sizeof *boundaries);
    if (!boundaries)
        return VXM_FAIL_MEMORY(error);
    const int last = list_boundaries(self, node, !whole, boundaries);
    boundaries[last] = (boundary){NULL, INFINITY, 0, -1};
    for (int to = 1; to <= last; to++) {
        int length = 1;
        while (try_segment(self, task, boundaries, to - length, to) && length < to)
            length = (int)vxm_min(length + (length + 1) / 2, to);
    }
    const boundary *end = &boundaries[last];
    const bool saves_work = whole && whole->operations > MAX_WASTE * whole->necessary_operations &&
                            end->operations < WORTHWHILE_CUT * whole->operations;
    if (end->previous >= 0 &&
        (!whole || saves_work || end->nanoseconds < WORTHWHILE_CUT * whole->nanoseconds)) {
        for (end = &boundaries[end->previous]; end->value; end = &boundaries[end->previous]) {
            vxm_store(self, end->value, VXM_CUT);
            self->notes[vxm_id_of(end->value->node)].is_fitted = true;
        }
    }
    free(boundaries);
    return VXM_OK;
}

/* Leaves the node's pass a chain, by storing the operands that it would compute. */
static void cut_branches(vxm_planning *self, const vxm_node *node)
{
    self->decisions[vxm_id_of(node)].keeps_chain = true;
    for (;; node = node->input->node) {
        for (int n = 0; n < node->operand_count; n++)
            if (!is_readable(self, node->operands[n].value))
                vxm_store(self, node->operands[n].value, VXM_CUT);
        if (is_at_hand(self, node->input))
            return;
    }
}

/* Whether the cone is so simple that no cut could help it, which spares most jobs a tile search. */
static bool is_simple(const vxm_planning *self, const vxm_cone *cone)
{
    int kernels = 0, operands = 0;
    for (int n = 0; n < cone->node_count; n++) {
        const vxm_node *node = cone->nodes[n];
        kernels += !node->op->per_voxel && !node->op->selects;
        operands += node->operand_count;
        for (int i = 0; i < node->operand_count; i++)
            if (vxm_is_voxelwise(node, &node->operands[i]))
                return false;
    }
    return cone->node_count < VXM_MAX_STAGES && operands < VXM_MAX_FEEDS &&
           (kernels < 2 || vxm_is_tiny(self, cone));
}

static vxm_status fit(vxm_planning *self, const vxm_node *node, const vxm_task *task,
                      vxm_error *error)
{
    enum { TOLERATED_SLOWDOWN = 2 };
    vxm_find_cone(&self->cone, task->targets, task->target_count, self->decisions);
    if (is_simple(self, &self->cone))
        return VXM_OK;
    vxm_trial trial;
    bool fits = vxm_try_pass(self, task, &trial);
    if (!fits ||
        (self->trial->pass.branches && is_wasteful(&trial) && has_room(self, node->input))) {
        cut_branches(self, node);
        fits = vxm_try_pass(self, task, &trial);
    }
    /* Tiles that are narrow along x, as between two reductions, waste time but no operations. */
    const vxm_plan *plan = self->trial;
    if (fits && !is_wasteful(&trial) &&
        (trial.nanoseconds == 0 ||
         plan->estimate.nanoseconds < TOLERATED_SLOWDOWN * plan->uncut.nanoseconds))
        return VXM_OK;
    return cut_chain(self, node, task, fits ? &trial : NULL, error);
}

vxm_status vxm_cut_to_fit(vxm_planning *self, vxm_error *error)
{
    /* From the outputs backwards, since a cut makes tasks of earlier nodes. */
    for (int n = self->node_count - 1; n >= 0; n--) {
        vxm_node *node = self->nodes[n];
        vxm_task task = {.target_count = 0};
        if (!self->notes[vxm_id_of(node)].is_fitted && node->input &&
            vxm_add_targets(self->goal, self->decisions, node, &task) && task.target_count)
            VXM_TRY(fit(self, node, &task, error));
        self->notes[vxm_id_of(node)].is_fitted = true;
    }
    return VXM_OK;
}

/* ---- Inputs that a pass reads again and again ---- */

/* How many times over a pass with this node may read a file that is larger than the cap. */
static double most_readings(const vxm_node *node)
{
    return node->renames     ? RESLICE_SPILL_THRESHOLD
           : node->new_space ? SCAN_SPILL_THRESHOLD
                             : INFINITY;
}

/* How many times over a pass may read `part` of `value`. `most` is from most_readings. */
static double tolerated_readings(const vxm_planning *self, const vxm_value *value,
                                 const vxm_value *part, double most)
{
    const vxm_resources *resources = self->resources;
    if (vxm_kind_of(value) != VXM_SOURCE || self->decisions[value->id].reason)
        return INFINITY;
    const vxm_endpoint_traits *source = &resources->sources[value->id];
    const int64_t bytes = vxm_stored_bytes(part, self->decisions);
    if (isfinite(most) && source->place == VXM_IN_STREAM && bytes > resources->memory &&
        bytes <= resources->largest_on_disk)
        return most;
    return source->compressed ? SPILL_THRESHOLD : INFINITY;
}

static void spill_feeds(vxm_planning *self, const vxm_task *task, double most)
{
    vxm_trial trial;
    if (!vxm_try_pass(self, task, &trial) || trial.nanoseconds == 0)
        return;
    /* A further trial replaces this one's plan, so the candidates are listed first. */
    vxm_value *selected[VXM_MAX_FEEDS] = {0};
    double decoded[VXM_MAX_FEEDS] = {0}, tolerated[VXM_MAX_FEEDS] = {0};
    for (int f = 0; f < self->trial->pass.feed_count; f++) {
        const vxm_feed *feed = &self->trial->pass.feeds[f];
        /* A rank would spill all of an input, of which it decodes only its share. */
        decoded[f] = self->trial->estimate.decoded_bytes[f] / self->resources->rank_count;
        tolerated[f] = tolerated_readings(self, feed->stored, feed->selected, most);
        if (decoded[f] > tolerated[f] * (double)vxm_stored_bytes(feed->selected, self->decisions))
            selected[f] = self->goal->graph->values[feed->selected->id];
    }
    for (int f = 0; f < VXM_MAX_FEEDS; f++) {
        if (!selected[f])
            continue;
        const vxm_task spill = {
            .targets = {selected[f]}, .outputs = {-1}, .target_count = 1, .spills = true};
        if (vxm_try_pass(self, &spill, &trial) &&
            decoded[f] > tolerated[f] * self->trial->estimate.decoded_bytes[0])
            vxm_store(self, selected[f], VXM_SPILLED);
    }
}

void vxm_spill_inputs(vxm_planning *self)
{
    for (int n = 0; n < self->node_count; n++) {
        vxm_task task = {.target_count = 0};
        if (!self->nodes[n]->input ||
            !vxm_add_targets(self->goal, self->decisions, self->nodes[n], &task) ||
            !task.target_count)
            continue;
        vxm_find_cone(&self->cone, task.targets, task.target_count, self->decisions);
        double most = INFINITY;
        bool may_spill = false;
        for (int i = 0; i < self->cone.node_count; i++)
            most = fmin(most, most_readings(self->cone.nodes[i]));
        for (int r = 0; r < self->cone.read_count; r++) {
            const vxm_value *read = self->cone.reads[r];
            may_spill |= isfinite(tolerated_readings(self, read, read, most));
        }
        if (may_spill)
            spill_feeds(self, &task, most);
    }
}

/* ---- Values that several passes compute ---- */

static vxm_node_notes *notes_of(vxm_planning *self, const vxm_value *value)
{
    return &self->notes[vxm_id_of(value->node)];
}

/* Adds to each node's `uses` the share of it that this pass computes. */
static void count_uses(vxm_planning *self, const vxm_task *pass)
{
    vxm_cone *cone = &self->cone;
    vxm_find_cone(cone, pass->targets, pass->target_count, self->decisions);
    for (int n = 0; n < cone->node_count; n++)
        self->notes[vxm_id_of(cone->nodes[n])].share = 0;
    for (int t = 0; t < pass->target_count; t++)
        notes_of(self, pass->targets[t])->share = 1;
    for (int n = cone->node_count - 1; n >= 0; n--) {
        const vxm_node *node = cone->nodes[n];
        vxm_node_notes *notes = &self->notes[vxm_id_of(node)];
        notes->uses += notes->share;
        for (int i = -1; i < node->operand_count; i++) {
            vxm_node_notes *input = notes_of(self, i < 0 ? node->input : node->operands[i].value);
            input->share = fmax(input->share, notes->share * vxm_coverage(node));
        }
    }
}

/* What it takes to compute the whole of the node from sources and stores. */
static void add_up_cost(vxm_planning *self, const vxm_node *node)
{
    const vxm_resources *resources = self->resources;
    const vxm_device *device = resources->workers[0].device;
    vxm_node_notes *notes = &self->notes[vxm_id_of(node)];
    notes->operations =
        node->op->selects ? 0 : node->operations * (double)vxm_product(node->in.shape, VXM_AXES);
    notes->nanoseconds = notes->operations / device->operations_per_ns /
                         (device->runs_on_host ? resources->threads : resources->worker_count);
    for (int i = -1; i < node->operand_count; i++) {
        const vxm_value *input = i < 0 ? node->input : node->operands[i].value;
        const bool is_read = is_at_hand(self, input);
        notes->operations += is_read ? 0 : vxm_coverage(node) * notes_of(self, input)->operations;
        notes->nanoseconds += vxm_coverage(node) * (is_read ? vxm_reading_nanoseconds(self, input)
                                                            : notes_of(self, input)->nanoseconds);
    }
}

static bool is_summary(const vxm_planning *self, const vxm_node *node, double bytes)
{
    enum { SUMMARY_SHARE = 8 };
    return bytes <= (double)self->resources->memory / VXM_STORE_SHARE &&
           bytes <= (double)vxm_image_size(vxm_source_of(node->input)->image) / SUMMARY_SHARE;
}

bool vxm_store_repeated_work(vxm_planning *self, bool only_summaries)
{
    for (int n = 0; n < self->node_count; n++)
        self->notes[vxm_id_of(self->nodes[n])].uses = 0;
    for (const vxm_task *pass = self->passes; pass < self->passes + self->pass_count; pass++)
        if (!pass->host)
            count_uses(self, pass);
    const vxm_node *best = NULL;
    double best_gain = -INFINITY;
    for (int n = 0; n < self->node_count; n++) {
        const vxm_node *node = self->nodes[n];
        if (!node->input || node->results[0]->kind != VXM_IMAGE_VALUE)
            continue;
        add_up_cost(self, node);
        const vxm_node_notes *notes = &self->notes[vxm_id_of(node)];
        const double needed = (double)vxm_stored_bytes(node->results[0], self->decisions) /
                              (double)vxm_image_size(&node->out),
                     repeats = notes->uses - needed;
        double gain = repeats * notes->nanoseconds, bytes = 0;
        for (int r = 0; r < node->result_count; r++) {
            const vxm_value *result = node->results[r];
            if (is_readable(self, result) || !has_room(self, result))
                continue;
            gain -= vxm_writing_nanoseconds(self, result) +
                    notes->uses * vxm_reading_nanoseconds(self, result);
            bytes += (double)vxm_stored_bytes(result, self->decisions);
        }
        const bool is_costly = repeats * notes->operations > COSTLY_OPERATIONS_A_BYTE * bytes;
        if (bytes > 0 && repeats > 0 && (gain > 0 || is_costly) && gain > best_gain &&
            (!only_summaries || is_summary(self, node, bytes))) {
            best = node;
            best_gain = gain;
        }
    }
    for (int r = 0; best && r < best->result_count; r++)
        if (has_room(self, best->results[r]))
            vxm_store(self, best->results[r], VXM_CUT);
    return best != NULL;
}
