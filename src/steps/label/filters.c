/* fill-holes, size-filter and clear-border. */
#include "graph/search.h"
#include "steps/compose.h"
#include "steps/label/components.h"
#include "steps/label/object_sizes.h"
#include "steps/masks/masks.h"
#include "steps/measure/statistics.h"
#include "steps/regions/relabel.h"

// clang-format off
#define RENUMBER_PARAMETER                                          \
    {.name = "renumber", .kind = VXM_FLAG, .default_text = "true",  \
     .help = "Number the labels that are left from 1, in their order."}
// clang-format on
#define MASK_OR_LABELS                                                                             \
    " The objects of a mask are found with full connectivity, and it stays a mask. An input that " \
    "voxmill has not labelled is a mask if it has one value besides 0; in 32-bit integers, 1."

static vxm_status note_one_value(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    const vxm_statistics *statistics = node->table;
    vxm_answer *answer = *(vxm_answer **)vxm_statistics_room(statistics, 0);
    answer->numbers[0] = !(statistics->figures->min < statistics->figures->max);
    answer->numbers[1] = statistics->figures->count && statistics->figures->max == 1;
    return VXM_OK;
}

static vxm_status ask_if_one_value(const void *user, vxm_answer *answer, vxm_value **last,
                                   vxm_error *error)
{
    const vxm_questions questions = {
        .extremes = true, .conclude = note_one_value, .bytes_a_group = sizeof(vxm_answer *)};
    *last = (vxm_value *)user;
    const vxm_beside own = vxm_on_same_axes(*last);
    VXM_TRY(vxm_mask_out(last, &own, NULL, error));
    vxm_statistics *statistics;
    VXM_TRY(
        vxm_add_statistics(last, &(vxm_argument){.text = "none"}, &questions, &statistics, error));
    *(vxm_answer **)vxm_statistics_room(statistics, 0) = answer;
    return VXM_OK;
}

static bool is_wide(const vxm_value *image)
{
    return image->image->type == VXM_UINT32 || image->image->type == VXM_INT32;
}

/* A mask from a file, often of 0 and 255, must not be taken for one object with that label. */
static vxm_status find_if_mask(vxm_value *image, bool *is_mask, vxm_error *error)
{
    const unsigned meaning = vxm_meaning_of(image);
    *is_mask = meaning & VXM_IS_MASK;
    if (meaning & (VXM_IS_MASK | VXM_IS_LABELS) && !(meaning & VXM_IS_COMPUTED))
        return VXM_OK;
    const vxm_answer *answer;
    VXM_TRY(vxm_ask(image->node->graph, ask_if_one_value, image, true, &answer, error));
    *is_mask = answer && answer->numbers[0] != 0 && (!is_wide(image) || answer->numbers[1] != 0);
    return VXM_OK;
}

/* The `faces` of the rule have a bit for each of the six axes. */
static vxm_labelling labelling_of(const vxm_volume_axes *volume, const vxm_object_rule *rule)
{
    vxm_labelling labelling = {.least = rule->least,
                               .most = rule->most,
                               .has_sizes = rule->least > 1 || rule->most < UINT64_MAX,
                               .result = VXM_KEEP_COMPONENTS,
                               .connectivity = VXM_FULL};
    for (int i = 0; i < volume->count; i++)
        labelling.faces |= (int32_t)(rule->faces >> volume->axes[i] & 1)
                           << vxm_volume_slot(volume, i);
    return labelling;
}

static vxm_status keep_objects(vxm_value **image, const vxm_volume_axes *volume,
                               const vxm_object_rule *rule, vxm_error *error)
{
    bool is_mask;
    VXM_TRY(find_if_mask(*image, &is_mask, error));
    if (!is_mask)
        return vxm_keep_labels(image, volume, rule, error);
    /* Labels that happen to have one object must not come back in another type. */
    const bool widens = is_wide(*image);
    VXM_TRY(vxm_add_components(image, volume, labelling_of(volume, rule), error));
    return widens ? vxm_convert(image, VXM_UINT32, error) : VXM_OK;
}

/* ---- fill-holes ---- */

enum { HOLE_CONNECTIVITY, LARGEST_HOLE, HOLES_OVER };

static const vxm_parameter hole_parameters[] = {
    [HOLE_CONNECTIVITY] = VXM_CONNECTIVITY_PARAMETER("face"),
    [LARGEST_HOLE] = {.name = "max",
                      .kind = VXM_TEXT,
                      .help = "The largest hole to fill, " VXM_SIZE_HELP},
    [HOLES_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status check_holes(const vxm_argument *values, vxm_error *error)
{
    return vxm_check_object_size("max", &values[LARGEST_HOLE], error);
}

static vxm_status build_holes(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes volume;
    VXM_TRY(vxm_find_volume_axes(*image, &values[HOLES_OVER], &volume, error));
    vxm_object_rule rule = {.most = UINT64_MAX, .faces = ~0U};
    VXM_TRY(
        vxm_count_object_size("max", &values[LARGEST_HOLE], *image, &volume, &rule.most, error));
    vxm_labelling labelling = labelling_of(&volume, &rule);
    labelling.result = VXM_FILL_COMPONENTS;
    labelling.connectivity = values[HOLE_CONNECTIVITY].choice;
    return vxm_add_components(image, &volume, labelling, error);
}

const vxm_step vxm_step_fill_holes = {
    .name = "fill-holes",
    .summary = "Fill the background that objects enclose",
    .help = "As scipy.ndimage.binary_fill_holes: a hole is a connected part of the background that "
            "touches no edge. The result is a mask. over=yx also fills tunnels along z.",
    .example = "fill-holes over=yx",
    VXM_PARAMETERS(hole_parameters),
    .check = check_holes,
    .build = build_holes,
};

/* ---- size-filter ---- */

enum { SMALLEST, LARGEST, SIZES_RENUMBER, SIZES_OVER };

static const vxm_parameter size_parameters[] = {
    [SMALLEST] = {.name = "min",
                  .kind = VXM_TEXT,
                  .help = "The smallest size to keep, " VXM_SIZE_HELP},
    [LARGEST] = {.name = "max", .kind = VXM_TEXT, .help = "The largest."},
    [SIZES_RENUMBER] = RENUMBER_PARAMETER,
    [SIZES_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status check_sizes(const vxm_argument *values, vxm_error *error)
{
    VXM_TRY(vxm_check_object_size("min", &values[SMALLEST], error));
    return vxm_check_object_size("max", &values[LARGEST], error);
}

static vxm_status build_sizes(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes volume;
    VXM_TRY(vxm_find_label_axes(*image, &values[SIZES_OVER], &volume, error));
    vxm_object_rule rule = {.most = UINT64_MAX, .renumbers = values[SIZES_RENUMBER].choice};
    VXM_TRY(vxm_count_object_size("min", &values[SMALLEST], *image, &volume, &rule.least, error));
    VXM_TRY(vxm_count_object_size("max", &values[LARGEST], *image, &volume, &rule.most, error));
    if (rule.least > rule.most)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "no size is at least %s and at most %s",
                        values[SMALLEST].text, values[LARGEST].text);
    return keep_objects(image, &volume, &rule, error);
}

const vxm_step vxm_step_size_filter = {
    .name = "size-filter",
    .summary = "Keep the objects whose size is within limits",
    .help = "Takes labels or a mask, and keeps the objects with min <= size <= max." MASK_OR_LABELS,
    .example = "size-filter min=50",
    VXM_PARAMETERS(size_parameters),
    .check = check_sizes,
    .build = build_sizes,
};

/* ---- clear-border ---- */

enum { FACES_OVER, FACES_RENUMBER };

static const vxm_parameter border_parameters[] = {
    [FACES_OVER] = {.name = "over",
                    .kind = VXM_TEXT,
                    .help = "The axes whose first and last voxels count: yx keeps the objects that "
                            "touch only the first or the last slice. Default: z, y and x."},
    [FACES_RENUMBER] = RENUMBER_PARAMETER,
};

static vxm_status build_border(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes faces, volume;
    VXM_TRY(vxm_find_volume_axes(*image, &values[FACES_OVER], &faces, error));
    const bool joins_time = (*image)->image->letter[faces.axes[0]] == 't';
    VXM_TRY(vxm_find_label_axes(*image, joins_time ? &values[FACES_OVER] : NULL, &volume, error));
    vxm_object_rule rule = {.most = UINT64_MAX, .renumbers = values[FACES_RENUMBER].choice};
    for (int i = 0; i < faces.count; i++)
        rule.faces |= 1U << faces.axes[i];
    return keep_objects(image, &volume, &rule, error);
}

const vxm_step vxm_step_clear_border = {
    .name = "clear-border",
    .summary = "Remove the objects that touch the image's edge",
    .help = "Takes labels or a mask, as skimage.segmentation.clear_border." MASK_OR_LABELS,
    .example = "clear-border over=yx",
    VXM_PARAMETERS(border_parameters),
    .build = build_border,
};
