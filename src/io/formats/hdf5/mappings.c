/* A mapping pairs the voxels of two selections in C order. Walking both frame by frame shows which
 * frames of the source each virtual frame needs. */
#include "io/formats/hdf5/mappings.h"

#include <stdlib.h>
#include <string.h>

/* With more frames than this, a virtual dataset or a source is judged as a whole. */
enum { MAX_FRAMES = 1 << 24 };

/* A hyperslab along one axis: `length` indices in all, in runs of `run`. */
typedef struct indices {
    int64_t start, stride, run, length;
} indices;

static int64_t index_at(const indices *along, int64_t i)
{
    return vxm_size_add(vxm_size_add(along->start, i % along->run),
                        vxm_size_mul(i / along->run, along->stride));
}

static int64_t count_below(const indices *along, int64_t end)
{
    const int64_t span = vxm_max(0, end - along->start);
    return span / along->stride * along->run + vxm_min(span % along->stride, along->run);
}

/* A selection, and a place in it. It is one regular hyperslab, or else a list of boxes. */
typedef struct walk {
    const vxm_frame_map *map;
    indices along[H5S_MAX_RANK];
    int unlimited;  /* the axis without an end, or -1 */
    hsize_t *boxes; /* the first and the last corner of each */
    int64_t box, box_count;
    int64_t index[H5S_MAX_RANK];
} walk;

static void enter_box(walk *self)
{
    const int ndim = self->map->ndim;
    const hsize_t *first = self->boxes + 2 * self->box * ndim, *last = first + ndim;
    for (int a = 0; a < ndim; a++)
        self->along[a] = (indices){vxm_max(0, (int64_t)first[a]), 1, 1,
                                   vxm_max(1, (int64_t)(last[a] - first[a] + 1))};
}

static void read_regular(walk *self, hid_t space)
{
    hsize_t start[H5S_MAX_RANK] = {0}, stride[H5S_MAX_RANK] = {0}, count[H5S_MAX_RANK] = {0},
            run[H5S_MAX_RANK] = {0};
    H5Sget_regular_hyperslab(space, start, stride, count, run);
    for (int a = 0; a < self->map->ndim; a++) {
        indices *along = &self->along[a];
        along->start = vxm_max(0, (int64_t)start[a]);
        along->run = vxm_max(1, run[a] == H5S_UNLIMITED ? 1 : (int64_t)run[a]);
        along->stride = count[a] == 1 ? along->run : vxm_max(along->run, (int64_t)stride[a]);
        along->length = vxm_size_mul(vxm_max(0, (int64_t)count[a]), along->run);
        if (count[a] == H5S_UNLIMITED || run[a] == H5S_UNLIMITED)
            self->unlimited = a;
    }
}

/* The caller has checked that a hyperslab has as many axes as the map. */
static vxm_status begin_walk(walk *self, hid_t space, const vxm_frame_map *map, vxm_error *error)
{
    *self = (walk){.map = map, .unlimited = -1, .box_count = 1};
    for (int a = 0; a < H5S_MAX_RANK; a++)
        self->along[a] = (indices){0, 1, 1, map->shape[a]};
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS)
        return VXM_OK;
    if (H5Sis_regular_hyperslab(space) > 0) {
        read_regular(self, space);
        return VXM_OK;
    }
    self->box_count = vxm_max(1, H5Sget_select_hyper_nblocks(space));
    self->boxes = calloc((size_t)self->box_count, 2 * (size_t)map->ndim * sizeof *self->boxes);
    if (!self->boxes)
        return VXM_FAIL_MEMORY(error);
    H5Sget_select_hyper_blocklist(space, 0, (hsize_t)self->box_count, self->boxes);
    enter_box(self);
    return VXM_OK;
}

/* The product of the lengths along the axes from `first` up to `end`. */
static int64_t span_of(const walk *self, int first, int end)
{
    int64_t product = 1;
    for (int a = first; a < end; a++)
        product = vxm_size_mul(product, self->along[a].length);
    return product;
}

/* What is selected of the present frame. */
static int64_t voxels_here(const walk *self)
{
    return span_of(self, self->map->rank, self->map->ndim);
}

/* -1 if the present frame is past the dataset's extent. */
static int64_t layer_here(const walk *self)
{
    int64_t position[H5S_MAX_RANK];
    for (int a = 0; a < self->map->rank; a++) {
        position[a] = index_at(&self->along[a], self->index[a]);
        if (position[a] >= self->map->shape[a])
            return -1;
    }
    return vxm_layer_at(self->map, position);
}

/* After the last frame it returns false, and is back at the first. */
static bool next_frame(walk *self)
{
    for (int a = self->map->rank - 1; a >= 0; a--) {
        if (++self->index[a] < self->along[a].length)
            return true;
        self->index[a] = 0;
    }
    if (!self->boxes)
        return false;
    self->box = (self->box + 1) % self->box_count;
    enter_box(self);
    return self->box > 0;
}

/* Whether the walk is in C order, which it is not if two boxes share several frames. */
static bool is_in_order(const walk *self)
{
    const int ndim = self->map->ndim;
    for (int64_t box = 1; box < self->box_count; box++) {
        const hsize_t *first = self->boxes + 2 * box * ndim, *last_before = first - ndim;
        if (*first <= *last_before && *first != first[ndim])
            return false;
    }
    return true;
}

/* Whether the selection lies within the dataset along the axes from `first` on. */
static bool is_within(const walk *self, int first)
{
    const int ndim = self->map->ndim;
    for (int64_t box = 0; box < self->box_count; box++) {
        for (int a = first; a < ndim; a++) {
            const int64_t last = self->boxes ? (int64_t)self->boxes[(2 * box + 1) * ndim + a]
                                             : index_at(&self->along[a], self->along[a].length - 1);
            if (last >= self->map->shape[a])
                return false;
        }
    }
    return true;
}

static vxm_frame_state state_here(const walk *source)
{
    const int64_t layer = layer_here(source);
    if (layer >= 0)
        return vxm_layer_state(source->map, layer);
    /* libhdf5 clips a selection without an end to what the source has. */
    return source->unlimited < 0 ? VXM_FRAME_OUT_OF_RANGE : VXM_FRAME_MISSING;
}

static void mark(vxm_virtual_frames *self, int64_t frame, vxm_frame_state state,
                 vxm_mapping_outcome *outcome)
{
    if (frame < 0 || state == VXM_FRAME_WHOLE)
        return;
    self->map->states[frame] = (unsigned char)vxm_max(self->map->states[frame], state);
    outcome->first_fault = vxm_min(outcome->first_fault, frame);
}

/* Gives each frame of `filled` the state `all`, and that of its frames in `taken`, unless that is
 * NULL. */
static void pair_frames(vxm_virtual_frames *self, walk *filled, walk *taken, vxm_frame_state all,
                        vxm_mapping_outcome *outcome)
{
    int64_t left = taken ? voxels_here(taken) : 0;
    do {
        const int64_t frame = layer_here(filled);
        int64_t wanted = voxels_here(filled);
        if (frame >= 0) {
            self->mapped[frame] = vxm_size_add(self->mapped[frame], wanted);
            outcome->is_outside = false;
        }
        mark(self, frame, all, outcome);
        while (taken && wanted > 0) {
            const int64_t paired = vxm_min(left, wanted);
            mark(self, frame, state_here(taken), outcome);
            wanted -= paired;
            left -= paired;
            if (!left && !next_frame(taken))
                taken = NULL;
            else if (!left)
                left = voxels_here(taken);
        }
    } while (next_frame(filled));
}

/* Makes `taken` as long as the mapping needs, so that it runs past the end of a source that has
 * too few frames. False if the source has frames of another size, or too many. */
static bool fit_source(walk *taken, const walk *filled, const vxm_mapping *mapping)
{
    const vxm_frame_map *source = taken->map;
    if (taken->unlimited >= 0) {
        const int a = filled->unlimited;
        taken->along[taken->unlimited].length = a < 0 ? 0 : filled->along[a].length;
        return a >= 0;
    }
    if (H5Sget_select_type(mapping->taken) != H5S_SEL_ALL)
        return is_within(taken, source->rank);
    const int64_t wanted = filled->boxes ? H5Sget_select_npoints(mapping->filled)
                                         : span_of(filled, 0, filled->map->ndim);
    const int64_t held = span_of(taken, 0, source->ndim), slice = span_of(taken, 1, source->ndim);
    if (held >= wanted || !source->rank)
        return held == wanted;
    if (!slice || wanted % slice || voxels_here(taken) != voxels_here(filled))
        return false;
    taken->along[0].length = wanted / slice;
    return true;
}

static void add_source(vxm_virtual_frames *self, walk *filled, walk *taken,
                       vxm_mapping_outcome *outcome)
{
    const vxm_frame_map *source = taken->map;
    if (source->is_complete && is_within(taken, 0)) {
        pair_frames(self, filled, NULL, VXM_FRAME_WHOLE, outcome);
        return;
    }
    if (!source->is_complete && source->chunks && source->rank)
        self->map->doubtful =
            vxm_max(self->map->doubtful, vxm_max(source->doubtful, source->chunk[0] - 1));
    if (span_of(taken, 0, source->rank) > MAX_FRAMES || !is_within(taken, source->rank)) {
        pair_frames(self, filled, NULL, VXM_FRAME_MISSING, outcome);
    } else if (is_in_order(filled) && is_in_order(taken)) {
        pair_frames(self, filled, taken, VXM_FRAME_WHOLE, outcome);
    } else {
        vxm_frame_state worst = VXM_FRAME_WHOLE;
        do
            worst = (vxm_frame_state)vxm_max(worst, state_here(taken));
        while (next_frame(taken));
        pair_frames(self, filled, NULL, worst, outcome);
    }
}

static vxm_status add_selections(vxm_virtual_frames *self, const vxm_mapping *mapping,
                                 const vxm_frame_map *source, walk *filled, walk *taken,
                                 vxm_mapping_outcome *outcome, vxm_error *error)
{
    VXM_TRY(begin_walk(filled, mapping->filled, self->map, error));
    if (filled->unlimited >= 0) {
        indices *along = &filled->along[filled->unlimited];
        const int64_t extent = self->map->shape[filled->unlimited];
        along->start = index_at(along, vxm_size_mul(vxm_max(0, mapping->block), along->run));
        along->length = mapping->block < 0 ? count_below(along, extent) : along->run;
        if (along->start >= extent)
            return VXM_OK;
    }
    if (!span_of(filled, 0, self->map->ndim) || span_of(filled, 0, self->map->rank) > MAX_FRAMES)
        return VXM_OK;
    if (!source) {
        pair_frames(self, filled, NULL, VXM_FRAME_MISSING, outcome);
        return VXM_OK;
    }
    outcome->fits = H5Sget_select_type(mapping->taken) == H5S_SEL_ALL ||
                    H5Sget_simple_extent_ndims(mapping->taken) == source->ndim;
    if (outcome->fits)
        VXM_TRY(begin_walk(taken, mapping->taken, source, error));
    outcome->fits = outcome->fits && fit_source(taken, filled, mapping);
    if (outcome->fits)
        add_source(self, filled, taken, outcome);
    return VXM_OK;
}

vxm_status vxm_virtual_frames_add(vxm_virtual_frames *self, const vxm_mapping *mapping,
                                  const vxm_frame_map *source, vxm_mapping_outcome *outcome,
                                  vxm_error *error)
{
    *outcome = (vxm_mapping_outcome){.fits = true, .is_outside = true, .first_fault = INT64_MAX};
    if (H5Sget_select_type(mapping->filled) == H5S_SEL_NONE)
        return VXM_OK;
    walk filled = {.boxes = NULL}, taken = {.boxes = NULL};
    const vxm_status status =
        add_selections(self, mapping, source, &filled, &taken, outcome, error);
    free(filled.boxes);
    free(taken.boxes);
    return status;
}

vxm_status vxm_virtual_frames_begin(vxm_virtual_frames *self, vxm_frame_map *map, vxm_error *error)
{
    if (vxm_frame_count(map, map->shape) > MAX_FRAMES)
        map->rank = 0;
    for (int a = 0; a < map->rank; a++)
        map->chunk[a] = 1;
    map->state_count = vxm_layer_count(map);
    map->states = calloc((size_t)map->state_count + 1, 1);
    *self = (vxm_virtual_frames){map, calloc((size_t)map->state_count + 1, sizeof *self->mapped),
                                 INT64_MAX};
    return map->states && self->mapped ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* What no frame has a mapping for, such as the gaps between a detector's modules, is not missing.
 */
void vxm_virtual_frames_finish(vxm_virtual_frames *self)
{
    vxm_frame_map *map = self->map;
    int64_t usual = 1;
    for (int64_t frame = 0; frame < map->state_count; frame++)
        usual = vxm_max(usual, self->mapped[frame]);
    usual = vxm_min(usual, vxm_product(map->shape + map->rank, map->ndim - map->rank));
    map->is_complete = true;
    for (int64_t frame = 0; frame < map->state_count; frame++) {
        if (self->mapped[frame] < usual && map->states[frame] == VXM_FRAME_WHOLE)
            map->states[frame] = VXM_FRAME_MISSING;
        map->is_complete &= map->states[frame] == VXM_FRAME_WHOLE;
    }
}
