#include "steps/match/match.h"

enum { DICTIONARY, KEYS, KEY_MAP, AXIS, RESULT };

static const char *const result_names[] = {[VXM_INDEX] = "index", [VXM_SCORE] = "score", NULL};

static const vxm_parameter parameters[] = {
    [DICTIONARY] = {.name = "dictionary",
                    .kind = VXM_OPERAND,
                    .required = true,
                    .bare = true,
                    .help =
                        "A row for each entry, as long as a signal: any image file, CSV or array."},
    [KEYS] = {.name = "keys",
              .kind = VXM_OPERAND,
              .help = "An integer for each entry. A voxel is then matched only with the entries of "
                      "its key."},
    [KEY_MAP] =
        {.name = "key-map",
         .kind = VXM_OPERAND,
         .is_placed = true,
         .is_map = true,
         .help = "Each voxel's key: an image of the data's shape without the axis, or one number."},
    [AXIS] = VXM_SIGNAL_AXIS_PARAMETER("signals"),
    [RESULT] = {.name = "result",
                .kind = VXM_CHOICE,
                .choices = result_names,
                .help = "The one result to keep, so that more steps may follow. Default: both."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (!values[KEYS].text != !values[KEY_MAP].text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "keys and key-map go together: give %s too",
                        values[KEYS].text ? "key-map" : "keys");
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_dictionary_search, image, &node, error));
    int axis;
    VXM_TRY(vxm_signal_axis(node->input, &values[AXIS], &axis, error));
    VXM_TRY(vxm_node_table(node, sizeof(vxm_matching), error));
    const int first = values[RESULT].choice;
    *(vxm_matching *)node->table = (vxm_matching){
        .length = (int32_t)node->in.shape[axis], .results = {first, VXM_SCORE}, .noise = -INFINITY};
    const vxm_type score_type = vxm_computed_type(node->in.type);
    (*image)->name = result_names[first];
    node->out.type = first == VXM_INDEX ? VXM_INT32 : score_type;
    const bool keyed = values[KEYS].text;
    VXM_TRY(vxm_set_up_search(node, axis, &values[DICTIONARY], keyed ? &values[KEYS] : NULL,
                              keyed ? &values[KEY_MAP] : NULL, "key-map", error));
    if (!values[RESULT].text)
        VXM_TRY(vxm_add_result(node, result_names[VXM_SCORE], score_type, error));
    return keyed ? vxm_warn_if_no_match(
                       node, "no voxel was matched: check that key-map holds the integers of keys",
                       error)
                 : VXM_OK;
}

const vxm_step vxm_step_match = {
    .name = "match",
    .summary = "Find each voxel's best entry in a dictionary of signals",
    .help = "The result index (int32) is the row with the highest cosine to the voxel's signal, "
            "the first of equals, and score is that cosine. "
            "They are -1 and NaN if the signal is zero or not finite, or no row has its key; such "
            "voxels cost no time. A row that is zero or not finite never wins. "
            "The winner is the best in float64, on every device. "
            "No matrix of scores is stored, and the dictionary need not fit in memory.",
    .example = "match dictionary.csv result=index",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
