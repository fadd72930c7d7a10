/* What is known of a measurement before it is taken: its groups, their times and their names. */
#include <stdio.h>
#include <string.h>

#include "base/image.h"
#include "steps/masks/masks.h"
#include "steps/measure/statistics.h"

/* The time stamps or else, if the interval is known, the times since the source's first frame. */
static vxm_status find_times(const vxm_value *data, const vxm_metadata *metadata,
                             vxm_measurements *outline, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(data);
    const vxm_labels *stamps = vxm_labels_along(metadata, &info, 't');
    const int axis = vxm_axis_position(&info, 't');
    const int source_axis = vxm_source_axis(data, data->image->order[axis]);
    const double interval = vxm_source_of(data)->image->spacing[source_axis];
    const vxm_fourth_axis *nifti = &vxm_facts_of(data)->metadata->fourth_axis;
    const bool has_stamps = vxm_labels_have_times(stamps);
    if (!has_stamps && (info.spacing[axis] == 0 || interval == 0 || nifti->spectral_unit))
        return VXM_OK;
    outline->times =
        vxm_graph_allocate(data->node->graph, info.shape[axis] * (int64_t)sizeof(double));
    if (!outline->times)
        return VXM_FAIL_MEMORY(error);
    const vxm_grid grid = vxm_grid_of(data, source_axis);
    for (int64_t t = 0; t < info.shape[axis]; t++)
        outline->times[t] = has_stamps
                                ? stamps->items[t].seconds
                                : nifti->offset + (grid.first + (double)t * grid.step) * interval;
    return VXM_OK;
}

static vxm_status find_channels(const vxm_value *data, const vxm_metadata *metadata,
                                vxm_measurements *outline, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(data);
    const vxm_labels *labels = vxm_labels_along(metadata, &info, 'c');
    if (!vxm_labels_have_names(labels))
        return VXM_OK;
    vxm_graph *graph = data->node->graph;
    char **names = vxm_graph_allocate(graph, labels->count * (int64_t)sizeof *names);
    if (!names)
        return VXM_FAIL_MEMORY(error);
    for (int64_t c = 0; c < labels->count; c++) {
        const size_t bytes = strlen(vxm_label_name(labels, c)) + 1;
        if (!(names[c] = vxm_graph_allocate(graph, (int64_t)bytes)))
            return VXM_FAIL_MEMORY(error);
        memcpy(names[c], vxm_label_name(labels, c), bytes);
    }
    outline->channels = (vxm_strings){.items = names, .count = (size_t)labels->count};
    return VXM_OK;
}

vxm_status vxm_outline_table(const vxm_value *data, const vxm_statistics *statistics,
                             vxm_result_kind kind, const char *column, vxm_value *table,
                             vxm_error *error)
{
    vxm_measurements *outline = vxm_graph_allocate(data->node->graph, sizeof *outline);
    vxm_measurement *first = vxm_graph_allocate(data->node->graph, sizeof *first);
    if (!outline || !first)
        return VXM_FAIL_MEMORY(error);
    *first = (vxm_measurement){.kind = kind,
                               .percentile_count = (size_t)statistics->questions.percent_count,
                               .percents = statistics->questions.percents};
    *outline = (vxm_measurements){.groups = vxm_image_to_info(&statistics->groups),
                                  .count = (size_t)statistics->group_count,
                                  .each = first};
    outline->groups.type = data->image->type;
    snprintf(outline->column.text, sizeof outline->column.text, "%s", column ? column : "");
    table->kind = VXM_TABLE_VALUE;
    table->table_kind = kind;
    table->outline = outline;
    if (!strpbrk(outline->groups.axes, "tc"))
        return VXM_OK;
    vxm_metadata metadata;
    vxm_status status = vxm_metadata_of(data, &metadata, error);
    if (status == VXM_OK && strchr(outline->groups.axes, 't'))
        status = find_times(data, &metadata, outline, error);
    if (status == VXM_OK && strchr(outline->groups.axes, 'c'))
        status = find_channels(data, &metadata, outline, error);
    vxm_metadata_clear(&metadata);
    return status;
}

static vxm_status conclude_nothing(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    return VXM_OK;
}

vxm_status vxm_apply_mask(vxm_value **image, const vxm_argument *mask, const vxm_argument *per,
                          vxm_value **counted, vxm_error *error)
{
    static const vxm_questions questions = {
        .extremes = true, .sums = true, .conclude = conclude_nothing};
    vxm_beside beside;
    *counted = NULL;
    VXM_TRY(vxm_take_beside(*image, "mask", mask, &beside, error));
    if (!beside.value)
        return VXM_OK;
    VXM_TRY(vxm_mask_out(image, &beside, counted, error));
    return vxm_add_statistics(counted, per, &questions, &(vxm_statistics *){NULL}, error);
}

vxm_status vxm_discount_mask(vxm_value *table, vxm_value *counted, vxm_error *error)
{
    if (!counted)
        return VXM_OK;
    ((vxm_statistics *)table->node->table)->of_mask = counted->node->table;
    return vxm_add_need(table->node, counted, error);
}

vxm_status vxm_statistics_measurements(vxm_node *node, vxm_measurements **table, vxm_error *error)
{
    const vxm_statistics *statistics = node->table;
    const vxm_measurements *outline = node->results[0]->outline;
    const size_t time_bytes = (size_t)vxm_length_along(&outline->groups, 't') * sizeof(double);
    vxm_measurements *found = *table = node->results[0]->data = malloc(sizeof *found);
    if (!found)
        return VXM_FAIL_MEMORY(error);
    *found = (vxm_measurements){.groups = outline->groups,
                                .count = outline->count,
                                .each = calloc(outline->count, sizeof *found->each),
                                .times = outline->times ? malloc(time_bytes) : NULL,
                                .column = outline->column};
    if (!found->each || (outline->times && !found->times))
        return VXM_FAIL_MEMORY(error);
    if (outline->times)
        memcpy(found->times, outline->times, time_bytes);
    for (size_t c = 0; c < outline->channels.count; c++)
        VXM_TRY(vxm_strings_add(&found->channels, error, "%s", outline->channels.items[c]));
    for (size_t group = 0; group < found->count; group++) {
        const vxm_statistics *mask = statistics->of_mask;
        const uint64_t masked =
            mask ? (uint64_t)mask->group_voxels - (uint64_t)mask->figures[group].sum : 0;
        found->each[group] = (vxm_measurement){sizeof *found->each, outline->each->kind,
                                               .nan = statistics->figures[group].nan - masked};
    }
    return VXM_OK;
}
