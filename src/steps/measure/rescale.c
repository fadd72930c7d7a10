/* Each group has a per-voxel program in the table of the statistics, and a second for its alpha.
 * With one group the node is just that program, and fuses with its neighbours. */
#include <float.h>
#include <string.h>

#include "steps/map.h"
#include "steps/measure/statistics.h"

enum { TYPE, MIN, MAX, PERCENTILES, PER };
enum { OPS = 6 };
/* Positions in vxm_questions.settings, after the two limits. */
enum { OPAQUE = 2, ALPHA_STATE };
enum { AFTER_STEPS, AS_STORED, AS_STORED_BUT_DOUBTED };

static const vxm_parameter parameters[] = {
    [TYPE] = {.name = "type",
              .kind = VXM_CHOICE,
              .choices = vxm_type_names,
              .required = true,
              .bare = true,
              .help = "The type of the result."},
    [MIN] = {.name = "min",
             .kind = VXM_NUMBER,
             .lowest = -DBL_MAX,
             .highest = DBL_MAX,
             .help = "The value that becomes the type's lowest. Default: the lowest finite one."},
    [MAX] = {.name = "max",
             .kind = VXM_NUMBER,
             .lowest = -DBL_MAX,
             .highest = DBL_MAX,
             .help = "The value that becomes its highest. Default: the highest finite one."},
    [PERCENTILES] = {.name = "percentiles",
                     .kind = VXM_NUMBERS,
                     .highest = 100,
                     .help =
                         "LO,HI: exact percentiles, for the limits that min and max do not give."},
    [PER] = VXM_PER_PARAMETER,
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    const vxm_argument *percents = &values[PERCENTILES];
    if (percents->text && (percents->count != 2 || percents->numbers[0] > percents->numbers[1]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "percentiles must be LO,HI with the lower first, not %s", percents->text);
    if (values[MIN].text && values[MAX].text && percents->text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "give percentiles, or min and max, not all three");
    if (values[MIN].text && values[MAX].text && values[MIN].numbers[0] > values[MAX].numbers[0])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "min %s is above max %s: swap them",
                        values[MIN].text, values[MAX].text);
    return VXM_OK;
}

static vxm_op op_of(int code, double a, double b)
{
    return (vxm_op){.code = code, .a = a, .b = b, .operand = -1};
}

static void write_program(vxm_op *program, double low, double high, vxm_type type)
{
    double lowest = 0, highest = 1;
    if (type < VXM_FLOAT32)
        vxm_type_range(type, &lowest, &highest);
    const double shrink = isfinite(high - low) ? 1 : 0.5;
    program[0] = low == high ? op_of(VXM_OP_CLAMP, low, low)
                             : op_of(shrink < 1 ? VXM_OP_MULTIPLY : VXM_OP_KEEP, shrink, 0);
    program[1] = op_of(VXM_OP_SUBTRACT, low * shrink, 0);
    program[2] = op_of(low == high ? VXM_OP_KEEP : VXM_OP_DIVIDE, high * shrink - low * shrink, 0);
    program[3] = op_of(type < VXM_FLOAT32 ? VXM_OP_MULTIPLY : VXM_OP_KEEP, highest - lowest, 0);
    program[4] = op_of(lowest < 0 ? VXM_OP_ADD : VXM_OP_KEEP, lowest, 0);
    program[5] = op_of(type < VXM_FLOAT32 ? VXM_OP_ROUND : VXM_OP_CLAMP, lowest, highest);
    program[5].narrow = type == VXM_FLOAT32;
}

static void take_program(vxm_node *node, const vxm_op *program)
{
    memcpy(node->program, program, OPS * sizeof(vxm_op));
    node->op_count = OPS;
}

/* `which` is 0 for the lower limit; a setting is NaN where the data is to give it. */
static double limit_of(const vxm_statistics *statistics, int64_t group, int which)
{
    const vxm_figures *figures = &statistics->figures[group];
    const double *given = statistics->questions.settings;
    if (!isnan(given[which]) || !figures->count)
        return !isnan(given[which]) ? given[which] : isnan(given[!which]) ? 0 : given[!which];
    if (statistics->questions.percent_count)
        return vxm_statistics_searches(statistics, group)[which].value;
    return which ? figures->max : figures->min;
}

static bool is_usual_opaque(double value, vxm_type type)
{
    double lowest, highest;
    vxm_type_range(type, &lowest, &highest);
    /* A filter may have rounded it. */
    return value == highest || fabs(value / 255 - 1) < 1e-5 || fabs(value / 65535 - 1) < 1e-5 ||
           (type >= VXM_FLOAT32 && fabs(value - 1) < 1e-5);
}

/* Whether the limits are shared by all channels, of which the last is alpha. */
static bool has_pooled_alpha(const vxm_node *node)
{
    const vxm_statistics *statistics = node->table;
    return statistics->questions.settings[OPAQUE] != 0 && !statistics->groups.letter[VXM_C];
}

/* Steps before may have scaled alpha down along with the colours. */
static double pooled_opaque(const vxm_statistics *statistics, int64_t group)
{
    const double *settings = statistics->questions.settings,
                 highest = statistics->figures[group].max;
    return settings[ALPHA_STATE] == AFTER_STEPS && highest > 0 ? fmin(settings[OPAQUE], highest)
                                                               : settings[OPAQUE];
}

static bool may_end_in_alpha(const vxm_image *image)
{
    return (image->shape[VXM_C] == 2 || image->shape[VXM_C] == 4) &&
           image->order[image->ndim - 1] == VXM_C;
}

static bool is_last_channel(const vxm_node *node, int64_t group)
{
    const vxm_image *groups = &((const vxm_statistics *)node->table)->groups;
    int64_t inner = 1;
    for (int a = groups->ndim - 1; a >= 0 && groups->order[a] != VXM_C; a--)
        inner *= groups->shape[groups->order[a]];
    return groups->shape[VXM_C] > 1 &&
           group / inner % groups->shape[VXM_C] == groups->shape[VXM_C] - 1;
}

/* Alpha is coverage, and is not stretched: 0 stays transparent, and opaque stays opaque. Without a
 * file that says so, alpha is known as a last channel of 2 or 4 that is opaque everywhere. Returns
 * whether the group is alpha, and if so sets its limits. */
static bool find_alpha_limits(const vxm_node *node, int64_t group, double *low, double *high)
{
    const vxm_statistics *statistics = node->table;
    const vxm_figures *figures = &statistics->figures[group];
    const double *settings = statistics->questions.settings;
    const vxm_image *in = &node->in;
    const bool is_constant = figures->count && figures->min == figures->max;
    const bool looks_opaque =
        is_constant && may_end_in_alpha(in) && is_usual_opaque(figures->max, in->type);
    if (!is_last_channel(node, group) || (settings[OPAQUE] == 0 && !looks_opaque))
        return false;
    /* A channel that is nowhere opaque is more likely data that was marked by mistake. */
    if (settings[ALPHA_STATE] == AS_STORED_BUT_DOUBTED && figures->count &&
        figures->max != settings[OPAQUE])
        return false;
    /* Steps before may have scaled or shifted alpha along with the colours. */
    *high = settings[OPAQUE] != 0 && settings[ALPHA_STATE] != AFTER_STEPS ? settings[OPAQUE]
                                                                          : figures->max;
    *low = *high > 0 ? 0 : is_constant ? *high - 1 : figures->min;
    return true;
}

static vxm_status write_programs(vxm_node *node, vxm_error *error)
{
    const vxm_statistics *statistics = node->table;
    double *limits[2];
    for (int which = 0; which < 2; which++) {
        const vxm_found_entry entry = {node->step, parameters[MIN + which].name,
                                       .count = (size_t)statistics->group_count,
                                       .is_given = !isnan(statistics->questions.settings[which]),
                                       .value = node->results[0]->id};
        VXM_TRY(vxm_found_add(&node->graph->found, entry, &limits[which], error));
    }
    int64_t flat = 0;
    for (int64_t group = 0; group < statistics->group_count; group++) {
        double low, high;
        if (statistics->group_count == 1 || !find_alpha_limits(node, group, &low, &high)) {
            low = limit_of(statistics, group, 0);
            high = limit_of(statistics, group, 1);
        }
        if (low > high)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "min comes to %s, which is above max, %s: give both",
                            vxm_number_string(low).text, vxm_number_string(high).text);
        write_program(vxm_statistics_room(statistics, group), low, high, node->out.type);
        if (has_pooled_alpha(node))
            write_program((vxm_op *)vxm_statistics_room(statistics, group) + OPS, 0,
                          pooled_opaque(statistics, group), node->out.type);
        limits[0][group] = low;
        limits[1][group] = high;
        flat += low == high && statistics->figures[group].min != statistics->figures[group].max;
    }
    if (node->op == &vxm_per_voxel)
        take_program(node, vxm_statistics_room(statistics, 0));
    if (!flat)
        return VXM_OK;
    return vxm_warn(node, error, "the two limits came out equal%s, so nothing of the data is left",
                    statistics->group_count > 1 ? " in some groups" : "");
}

static vxm_status conclude(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    return write_programs(((const vxm_statistics *)node->table)->target, error);
}

static vxm_status map_with(vxm_call call, const vxm_op *program, vxm_error *error)
{
    vxm_node node = *call.node;
    take_program(&node, program);
    call.node = &node;
    call.epilogue.op_count = OPS;
    call.epilogue.program = call.table_offset + ((const char *)program - (char *)node.table);
    return (call.site.device->runs_on_host ? vxm_map_cpu : vxm_map_gpu)(&call, error);
}

static vxm_status map_group(const vxm_call *part, int64_t group, vxm_error *error)
{
    const vxm_node *node = part->node;
    const vxm_op *program = vxm_statistics_room(node->table, group);
    VXM_TRY(map_with(*part, program, error));
    const int64_t last = node->in.shape[VXM_C] - 1 - part->first[VXM_C];
    if (!has_pooled_alpha(node) || last >= part->in.count[VXM_C])
        return VXM_OK;
    vxm_call alpha = *part;
    vxm_view_narrow(&alpha.in, VXM_C, last, 1);
    vxm_view_narrow(&alpha.out[0], VXM_C, last, 1);
    return map_with(alpha, program + OPS, error);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return vxm_each_group(call, map_group, error);
}

/* The value of an opaque pixel, if the source's file calls its last channel alpha and the image
 * still has all of those channels; else 0. */
static double opaque_value(const vxm_value *image)
{
    const vxm_value *source = vxm_source_of(image);
    const vxm_source_facts *facts = vxm_facts_of(source);
    const vxm_image_info info = vxm_info_of(source);
    const int position = vxm_axis_position(&info, 'c');
    const vxm_grid channels = vxm_grid_of(image, VXM_C);
    if (!facts->metadata->display.alpha || position < 0 ||
        position != vxm_axis_position(facts->stored, 'c') || channels.step != 1 || channels.picks ||
        channels.count != info.shape[position])
        return 0;
    double lowest, highest;
    vxm_type_range(info.type, &lowest, &highest);
    return info.type < VXM_FLOAT32 ? highest : 1;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator by_group = {.run = {run, run}};
    const double opaque = opaque_value(*image);
    const bool given = values[MIN].text && values[MAX].text, has_alpha = opaque != 0,
               follows_steps = vxm_kind_of(*image) != VXM_SOURCE,
               needs_data = !given || (has_alpha && follows_steps);
    const bool doubts_alpha = vxm_facts_of(*image)->metadata->display.alpha == VXM_CLAIMED_ALPHA;
    const vxm_argument per = {.text = !given ? values[PER].text : has_alpha ? "c" : "none"};
    const vxm_questions questions = {
        .extremes = needs_data,
        .percent_count = values[PERCENTILES].count,
        .percents = {values[PERCENTILES].numbers[0], values[PERCENTILES].numbers[1]},
        .conclude = conclude,
        .settings = {values[MIN].text ? values[MIN].numbers[0] : NAN,
                     values[MAX].text ? values[MAX].numbers[0] : NAN, [OPAQUE] = opaque,
                     [ALPHA_STATE] = follows_steps  ? AFTER_STEPS
                                     : doubts_alpha ? AS_STORED_BUT_DOUBTED
                                                    : AS_STORED},
        .bytes_a_group = (size_t)(1 + has_alpha) * OPS * sizeof(vxm_op)};
    vxm_value *limits = *image;
    vxm_statistics *statistics;
    VXM_TRY(vxm_add_statistics(&limits, &per, &questions, &statistics, error));

    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    statistics->target = node;
    node->table = statistics;
    if (statistics->group_count > 1 || has_pooled_alpha(node)) {
        node->op = &by_group;
        node->table_bytes = statistics->bytes;
    }
    node->out.type = (vxm_type)values[TYPE].choice;
    node->bits = 64;
    node->operations += 20;
    node->revision = has_alpha || may_end_in_alpha(&node->in);
    return needs_data ? vxm_add_need(node, limits, error) : write_programs(node, error);
}

const vxm_step vxm_step_rescale = {
    .name = "rescale",
    .summary = "Stretch the values over a type's whole range",
    .help = "Maps min to max linearly onto an integer type's range, or onto 0 to 1 for floats, "
            "clamps, and converts. The limits hold for the whole "
            "image, not for each frame, and are stored in the output. Constant data gives the "
            "type's lowest value. Alpha is not stretched, so an opaque picture stays opaque. NaN "
            "becomes 0 in integers.",
    .example = "rescale uint8 percentiles=0.1,99.9",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
