#include "graph/lineage.h"
#include "steps/lookup/lookup_shared.h"
#include "steps/step.h"
#include "steps/switch_time/switch_time.h"

static const vxm_parameter parameters[] = {
    {.name = "table",
     .kind = VXM_OPERAND,
     .is_column = true,
     .passes_unit = true,
     .required = true,
     .bare = true,
     .help = "The values for 0, 1, 2 and so on: a column such as log.csv::field, or numbers with "
             "commas."},
};

static vxm_status look_up(const vxm_call *call, vxm_error *error)
{
    return (call->node->bits == 64 ? vxm_look_up_baseline_64 : vxm_look_up_baseline_32)(call,
                                                                                        error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator looking_up = {.run = {look_up, look_up}};
    const int64_t count = values->image ? vxm_product(values->image->image->shape, VXM_AXES)
                                        : values->count,
                  frames = vxm_frames_of_switch_times(*image);
    const double *rows = values->image ? values->column : values->numbers;
    if (values->choice == ':')
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "table must be a file, or numbers with commas, not '%s'", values->text);
    if (frames && frames != count)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "table %s has %lld rows, but the switch times count %lld frames: give one row for each",
            values->text, (long long)count, (long long)frames);
    vxm_node *node;
    VXM_TRY(vxm_add_node(&looking_up, image, &node, error));
    if (vxm_meaning_of(node->input) & VXM_IS_BLENDED)
        VXM_TRY(vxm_warn(node, error,
                         "the values were interpolated, so most are not whole and become NaN: give "
                         "that step interpolation=nearest"));
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = node->out.type == VXM_FLOAT64 ? 64 : 32;
    VXM_TRY(vxm_node_table(node, count * node->bits / 8, error));
    for (int64_t row = 0; row < count; row++) {
        if (node->bits == 64)
            ((double *)node->table)[row] = rows[row];
        else
            ((float *)node->table)[row] = (float)rows[row];
    }
    return VXM_OK;
}

const vxm_step vxm_step_lookup = {
    .name = "lookup",
    .summary = "Replace each whole value by that row of a table",
    .help = "So switch times become fields, and labels a figure of each object. Rows count from 0. "
            "Any other value, such as the -1 of a pixel that never switched, becomes NaN. The "
            "result is float32, or float64 for float64 data.",
    .example = "lookup 0,0.5,2",
    VXM_PARAMETERS(parameters),
    .build = build,
};
