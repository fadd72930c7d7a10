#include "graph/lineage.h"

#include <math.h>
#include <string.h>

#include "graph/broadcast.h"
#include "io/meta/placement.h"

/* The value whose grid this one's is derived from; NULL for a source. A stack has its first
 * frame's. */
static const vxm_value *parent_of(const vxm_value *value)
{
    const vxm_node *node = value->node;
    return node->like ? node->like : node->input ? node->input : node->needs ? *node->needs : NULL;
}

const vxm_value *vxm_source_of(const vxm_value *value)
{
    while (vxm_kind_of(value) != VXM_SOURCE)
        value = parent_of(value);
    return value;
}

const vxm_source_facts *vxm_facts_of(const vxm_value *value)
{
    return vxm_source_of(value)->node->table;
}

static const unsigned meanings[] = {[VXM_NO_OBJECTS] = 0,
                                    [VXM_OBJECTS_IN_VOLUMES] = VXM_IS_LABELS,
                                    [VXM_OBJECTS_IN_FRAMES] = VXM_IS_LABELS | VXM_IS_PER_FRAME,
                                    [VXM_OBJECTS_IN_TIME] = VXM_IS_LABELS | VXM_JOINS_TIME};

/* What is computed from labels keeps their volumes, lest `measure` join the objects that have the
 * same number in different frames. If it is uint32, it counts as labels too. What is blended
 * stays so, except in integers of another type, such as indices and the results of comparisons. */
static unsigned inherited_meaning(const vxm_value *value)
{
    const unsigned read = value->node->read_meanings;
    const vxm_type type = value->image->type;
    const bool is_labels = read & VXM_IS_LABELS && type == VXM_UINT32;
    const bool may_blend = type >= VXM_FLOAT32 || type == value->node->in.type;
    return (read & (VXM_IS_PER_FRAME | VXM_JOINS_TIME | (may_blend ? VXM_IS_BLENDED : 0))) |
           (is_labels ? VXM_IS_LABELS | VXM_IS_COMPUTED : 0);
}

unsigned vxm_meaning_of(const vxm_value *value)
{
    const vxm_node *node = value->node;
    if (node->op->kind == VXM_SOURCE)
        return meanings[vxm_facts_of(value)->metadata->objects];
    if (!node->op->selects && !node->renames && node->op != &vxm_broadcast_operator)
        return node->meaning ? node->meaning : inherited_meaning(value);
    return vxm_meaning_of(node->input) & ~(node->op == &vxm_move_operator ? 0U : VXM_IS_COUNTED);
}

static vxm_objects objects_of(const vxm_value *value)
{
    const unsigned meaning = vxm_meaning_of(value);
    return !(meaning & VXM_IS_LABELS)   ? VXM_NO_OBJECTS
           : meaning & VXM_JOINS_TIME   ? VXM_OBJECTS_IN_TIME
           : meaning & VXM_IS_PER_FRAME ? VXM_OBJECTS_IN_FRAMES
                                        : VXM_OBJECTS_IN_VOLUMES;
}

int vxm_source_axis(const vxm_value *value, int axis)
{
    for (; vxm_kind_of(value) != VXM_SOURCE; value = parent_of(value))
        axis = value->node->like ? axis : vxm_input_axis(value->node, axis);
    return axis;
}

/* The grid of a resampled axis, given that of the node's input. */
static vxm_grid scaled_grid(const vxm_node *node, int axis, vxm_grid grid)
{
    const double *row = node->mapping->matrix[axis - VXM_Z], scale = row[axis - VXM_Z];
    grid.first += grid.step * row[3];
    grid.step *= scale;
    grid.blends |= scale != 1 || row[3] != floor(row[3]);
    grid.count = node->out.shape[axis];
    return grid;
}

/* `*axis` starts as that of `root`, or of the source if that is NULL, and becomes the value's. */
static vxm_grid trace(const vxm_value *value, const vxm_value *root, int *axis)
{
    const vxm_node *node = value->node;
    if (value == root || node->op->kind == VXM_SOURCE)
        return (vxm_grid){.step = 1, .count = node->out.shape[*axis]};
    if (node->op == &vxm_broadcast_operator && !node->like && !root) {
        const vxm_value *source = vxm_source_of(value), *other = node->table;
        const char *place = memchr(node->out.letter, source->image->letter[*axis], VXM_AXES);
        const int out = place && *place ? (int)(place - node->out.letter) : -1;
        if (out >= 0 && !node->footprint[out].step && vxm_source_of(other) == source) {
            const vxm_grid theirs = trace(other, NULL, axis);
            *axis = out;
            return theirs;
        }
    }
    vxm_grid grid = trace(parent_of(value), root, axis);
    if (node->like || !node->input)
        return grid;
    const int in = *axis, out = *axis = node->follows[in];
    if (node->source_channels && in == VXM_C)
        return (vxm_grid){.step = 1, .count = node->out.shape[out], .picks = node->source_channels};
    vxm_footprint footprint = node->footprint[in];
    const vxm_mapping *mapping = in >= VXM_Z && !node->new_space ? node->mapping : NULL;
    if (mapping && vxm_only_scales(mapping, in - VXM_Z))
        return grid.dropped ? grid : scaled_grid(node, in, grid);
    const bool is_replaced = mapping || (node->new_space && in >= VXM_Z);
    const bool takes_whole =
        is_replaced || !footprint.step ||
        (node->op->kind == VXM_ORDERED_REDUCTION && node->reduction.axis == in);
    const bool keeps_length =
        !is_replaced && node->out.letter[out] && node->out.shape[out] == node->in.shape[in];
    /* Reading a whole axis is no projection if there is still an output for each index. */
    if (vxm_is_window(&footprint) || (takes_whole && keeps_length) || grid.dropped)
        return grid;
    if (takes_whole)
        footprint = (vxm_footprint){.step = grid.count, .width = grid.count};
    grid.first += grid.step * ((double)footprint.origin + (double)(footprint.width - 1) / 2);
    grid.step *= (double)footprint.step;
    grid.blends |= footprint.width > 1;
    grid.count = takes_whole ? 1 : node->out.shape[out];
    grid.dropped = takes_whole || !node->out.letter[out];
    return grid;
}

vxm_grid vxm_grid_of(const vxm_value *value, int source_axis)
{
    return trace(value, NULL, &source_axis);
}

/* Whether a space axis comes from another file, so that the source's affine does not describe it.
 */
static bool spreads_over_foreign_axis(const vxm_value *value)
{
    for (; vxm_kind_of(value) != VXM_SOURCE; value = parent_of(value)) {
        const vxm_node *node = value->node;
        if (node->op != &vxm_broadcast_operator || node->like ||
            vxm_source_of(node->table) == vxm_source_of(value))
            continue;
        for (int a = VXM_Z; a < VXM_AXES; a++)
            if (!node->footprint[a].step && node->out.letter[a] != 't')
                return true;
    }
    return false;
}

static bool has_own_space(const vxm_node *node)
{
    return node->new_space || node->renames ||
           (node->mapping &&
            !(vxm_only_scales(node->mapping, 0) && vxm_only_scales(node->mapping, 1)));
}

/* The last value among the ancestors that has a space of its own, or NULL. */
static const vxm_value *space_of(const vxm_value *value)
{
    while (value && !has_own_space(value->node))
        value = parent_of(value);
    return value;
}

const vxm_value *vxm_whole_of(const vxm_value *value)
{
    return space_of(value) ? space_of(value) : vxm_source_of(value);
}

/* A form after the mapping, whose axes are z, y and x where those of a form are x, y and z. */
static vxm_form mapped_form(const vxm_form *form, const vxm_mapping *mapping)
{
    vxm_form mapped = {.code = form->code};
    for (int i = 0; i < 3; i++) {
        mapped.origin[i] = form->origin[i];
        for (int in = 0; in < 3; in++) {
            mapped.origin[i] += mapping->matrix[in][3] * form->columns[2 - in][i];
            for (int out = 0; out < 3; out++)
                mapped.columns[2 - out][i] += mapping->matrix[in][out] * form->columns[2 - in][i];
        }
    }
    return mapped;
}

/* An affine can say where a turned image lies, but an origin and a stage's position cannot. */
static void turn_place(const vxm_node *node, const vxm_metadata *before, vxm_metadata *metadata)
{
    const bool is_space = node->in.letter[VXM_Z] != 't' || vxm_only_scales(node->mapping, 0);
    const vxm_form none = {.code = 0};
    metadata->qform = metadata->uncorrected = none;
    metadata->sform = is_space && vxm_best_form(before)
                          ? mapped_form(vxm_best_form(before), node->mapping)
                          : none;
    metadata->has_origin = false;
    metadata->origin_is_assumed = true;
    memset(metadata->origin, 0, sizeof metadata->origin);
    const vxm_labels *positions = &metadata->labels[VXM_P];
    for (int64_t p = 0; p < positions->count; p++)
        positions->items[p].stage.is_known = false;
}

/* The metadata of the result of a node that has a space of its own, from that of its input. In a
 * new space only the labels of t and c hold, which it takes out of `before`. */
static vxm_status enter_space(const vxm_node *node, vxm_metadata *before, vxm_metadata *metadata,
                              vxm_error *error)
{
    for (int slot = VXM_T; slot < VXM_Z && node->new_space; slot++) {
        metadata->labels[slot] = before->labels[slot];
        before->labels[slot] = (vxm_labels){.count = 0};
    }
    if (node->new_space)
        return VXM_OK;
    const vxm_image_info info = vxm_info_of(node->input);
    char letters[VXM_MAX_AXES + 1] = "";
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < info.ndim; a++) {
        int axis = node->in.order[a];
        grids[a] = trace(node->results[0], node->input, &axis);
        letters[a] = node->out.letter[axis];
    }
    VXM_TRY(vxm_metadata_regrid(before, &info, letters, grids, metadata, error));
    if (node->mapping)
        turn_place(node, before, metadata);
    return VXM_OK;
}

/* The value's place is where it was cut from `space`. */
static vxm_status metadata_in_space(const vxm_value *value, const vxm_value *space,
                                    vxm_metadata *metadata, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(space);
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < info.ndim; a++)
        grids[a] = trace(value, space, &(int){space->image->order[a]});
    vxm_metadata before = {.angles = NULL}, within = before;
    *metadata = before;
    vxm_status status = vxm_metadata_of(space->node->input, &before, error);
    if (status == VXM_OK)
        status = enter_space(space->node, &before, &within, error);
    if (status == VXM_OK)
        status = vxm_metadata_regrid(&within, &info, info.axes, grids, metadata, error);
    vxm_metadata_clear(&before);
    vxm_metadata_clear(&within);
    return status;
}

static vxm_status metadata_from_source(const vxm_value *value, vxm_metadata *metadata,
                                       vxm_error *error)
{
    const vxm_value *source = vxm_source_of(value);
    const vxm_source_facts *facts = source->node->table;
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < source->image->ndim; a++)
        grids[a] = vxm_grid_of(value, source->image->order[a]);
    return vxm_metadata_regrid(facts->metadata, facts->stored, vxm_info_of(source).axes, grids,
                               metadata, error);
}

/* A display range holds while the values keep their scale, and no integer type cuts it short. */
static void limit_ranges(const vxm_value *value, vxm_labels *channels)
{
    while (vxm_kind_of(value) != VXM_SOURCE) {
        const vxm_value *before = value->node->op->selects ? value->node->input : value->same_scale;
        const vxm_type type = value->image->type;
        const bool is_cast = before && type < VXM_FLOAT32 && type != before->image->type;
        double lowest = -INFINITY, highest = INFINITY;
        if (is_cast)
            vxm_type_range(type, &lowest, &highest);
        vxm_labels_limit_ranges(channels, before != NULL, lowest, highest);
        if (!before)
            return;
        value = before;
    }
}

vxm_status vxm_metadata_of(const vxm_value *value, vxm_metadata *metadata, vxm_error *error)
{
    VXM_TRY(space_of(value) ? metadata_in_space(value, space_of(value), metadata, error)
                            : metadata_from_source(value, metadata, error));
    metadata->objects = objects_of(value);
    limit_ranges(value, &metadata->labels[vxm_labels_slot('c')]);
    if (spreads_over_foreign_axis(value)) {
        metadata->qform = metadata->sform = (vxm_form){.code = 0};
        metadata->has_origin = false;
    }
    /* A palette gives colours to the values as stored. */
    while (value->node->op->selects || value->node->renames)
        value = value->node->input;
    if (vxm_kind_of(value) != VXM_SOURCE)
        metadata->display.palette_size = 0;
    return VXM_OK;
}
