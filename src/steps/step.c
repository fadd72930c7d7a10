#include "steps/step.h"

#include <string.h>

#include "steps/channels.h"
#include "steps/units.h"

const char *const vxm_border_names[] = {"reflect", "mirror", "nearest", "wrap", "constant", NULL};

vxm_status vxm_check_number(const vxm_parameter *parameter, const char *text, double number,
                            vxm_error *error)
{
    const char *name = parameter->name;
    if (parameter->lowest == 0 && parameter->highest == 0)
        return VXM_OK;
    if (isnan(number))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be a number, not %s", name, text);
    if (number <= 0 && parameter->lowest > 0 && parameter->lowest < 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be above 0, not %s", name, text);
    if (number < parameter->lowest)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be at least %s, not %s", name,
                        vxm_number_string(parameter->lowest).text, text);
    if (number > parameter->highest)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be at most %s, not %s", name,
                        vxm_number_string(parameter->highest).text, text);
    if ((parameter->kind == VXM_SIZES || parameter->kind == VXM_INTEGER) &&
        (number != floor(number) || fabs(number) > 0x1p62))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be in whole numbers, not %s", name,
                        text);
    return VXM_OK;
}

bool vxm_has_units(const vxm_step *step, const vxm_argument *values)
{
    for (int p = 0; p < step->parameter_count; p++)
        if (*values[p].unit)
            return true;
    return false;
}

static bool same_slice(const vxm_slice *a, const vxm_slice *b)
{
    return a->start == b->start && a->stop == b->stop && a->step == b->step &&
           a->has_start == b->has_start && a->has_stop == b->has_stop && a->is_index == b->is_index;
}

/* Numbers and images are compared as such, so that 2 equals 2.0. */
static bool same_argument(const vxm_argument *a, const vxm_argument *b)
{
    return a->count == b->count && a->choice == b->choice && a->image == b->image &&
           a->next == b->next && a->is_own == b->is_own && same_slice(&a->slice, &b->slice) &&
           !memcmp(a->numbers, b->numbers, (size_t)a->count * sizeof *a->numbers) &&
           !a->text == !b->text && (!a->text || a->count || a->image || !strcmp(a->text, b->text));
}

static const vxm_application *find_application(const vxm_step *step, const vxm_value *input,
                                               const vxm_argument *values)
{
    for (const vxm_application *made = input->node->graph->applications; made; made = made->next) {
        bool same = made->step == step && made->input == input;
        for (int p = 0; same && p < step->parameter_count; p++)
            same = same_argument(&made->values[p], &values[p]);
        if (same)
            return made;
    }
    return NULL;
}

vxm_status vxm_apply(const vxm_step *step, vxm_value **image, const vxm_argument *values,
                     vxm_error *error)
{
    vxm_graph *graph = (*image)->node->graph;
    const size_t bytes = (size_t)step->parameter_count * sizeof *values;
    vxm_application *made = vxm_graph_allocate(graph, (int64_t)(sizeof *made + bytes));
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->step = step;
    made->input = *image;
    memcpy(made->values, values, bytes);
    VXM_TRY(vxm_convert_lengths(step, *image, made->values, error));
    for (int p = 0; p < step->parameter_count; p++)
        if (step->parameters[p].kind == VXM_CHANNELS)
            VXM_TRY(vxm_resolve_channels(*image, &made->values[p], error));
    const vxm_application *earlier = find_application(step, *image, made->values);
    if (earlier) {
        *image = earlier->result;
        return VXM_OK;
    }

    const int first_new = graph->value_count;
    const char *outer_step = graph->inner_step;
    graph->inner_step = step->name;
    if (!graph->depth++)
        graph->step = step->name;
    const vxm_status status = step->build(image, made->values, error);
    graph->depth--;
    graph->inner_step = outer_step;
    VXM_TRY(status);

    made->result = *image;
    made->next = graph->applications;
    graph->applications = made;
    for (vxm_value *result = *image; result && result->id >= first_new; result = result->next) {
        result->made_by = made;
        result->same_scale =
            step->keeps_scale && step->keeps_scale(made->values) ? made->input : NULL;
    }
    return VXM_OK;
}

bool vxm_always(const vxm_argument *values)
{
    return true;
}

void vxm_spread_numbers(const vxm_image *image, const vxm_argument *value, double neutral,
                        double *zyx)
{
    for (int w = 0; w < 3; w++)
        zyx[w] = value->count == 3 && image->letter[VXM_Z + w] ? value->numbers[w] : neutral;
    int axes[2];
    vxm_image_frame_axes(image, axes);
    /* Without a z, two numbers are for y and x, whichever of them is left. */
    if (axes[0] < 0 && axes[1] == VXM_Y) {
        axes[0] = VXM_Y;
        axes[1] = -1;
    }
    for (int i = 0; i < 2 && value->count < 3; i++)
        if (axes[i] >= 0)
            zyx[axes[i] - VXM_Z] = value->numbers[i ? value->count - 1 : 0];
}

vxm_status vxm_spread_zyx(const vxm_node *node, const vxm_argument *value, double neutral,
                          double *zyx, vxm_error *error)
{
    vxm_spread_numbers(&node->in, value, neutral, zyx);
    int axis;
    if (value->count == 3 && value->numbers[0] != neutral &&
        vxm_image_axis(&node->in, 'z', &axis, error) != VXM_OK)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: give one or two numbers, not %s",
                        error ? error->message : "", value->text);
    return VXM_OK;
}

bool vxm_drop_z(vxm_argument *value, const vxm_image *data, double neutral)
{
    double zyx[3];
    vxm_spread_numbers(data, value, neutral, zyx);
    value->count = 3;
    for (int w = 0; w < 3; w++)
        value->numbers[w] = w ? zyx[w] : neutral;
    return zyx[0] == neutral;
}
