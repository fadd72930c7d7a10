#include "steps/flatfield/monitor.h"

#include <string.h>

#include "steps/flatfield/frames.h"

/* One value for each frame of the data, or of the flats. The graph owns them. */
typedef struct series {
    vxm_type type; /* in which a pass reads them */
    int64_t count;
    double values[];
} series;

typedef struct column {
    const double *values;
    int64_t count;
} column;

/* true and false are a number that no mark parts from others. */
static bool is_word(const vxm_argument *value)
{
    return value->count && !value->choice;
}

bool vxm_wants_monitor(const vxm_argument *monitor)
{
    return monitor->text && (!is_word(monitor) || monitor->numbers[0] != 0);
}

static column column_of(const vxm_argument *value)
{
    return value->image ? (column){value->column, vxm_product(value->image->image->shape, VXM_AXES)}
                        : (column){value->numbers, value->count};
}

static series *new_series(vxm_graph *graph, vxm_type type, int64_t count)
{
    series *made =
        vxm_graph_allocate(graph, (int64_t)sizeof *made + count * (int64_t)sizeof(double));
    if (made)
        *made = (series){type, count};
    return made;
}

/* From the value's file, as it follows the steps before. */
static vxm_status take_own(const vxm_value *frames, series *to, bool *has_them, vxm_error *error)
{
    vxm_metadata metadata = {.angles = NULL};
    const vxm_status status = vxm_metadata_of(frames, &metadata, error);
    *has_them = status == VXM_OK && metadata.monitor && metadata.monitor_count == to->count;
    if (*has_them)
        memcpy(to->values, metadata.monitor, (size_t)to->count * sizeof(double));
    vxm_metadata_clear(&metadata);
    return status;
}

/* Whether the column has a value for each frame of the data's file, flats and darks included. */
static bool spans_scan(column given, const vxm_value *data)
{
    const vxm_source_facts *facts = vxm_facts_of(data);
    return facts->frame_numbers && given.count == facts->scan_length;
}

static vxm_status take_for_data(const vxm_value *data, const vxm_argument *monitor, series *to,
                                vxm_error *error)
{
    const vxm_grid grid = vxm_grid_of(data, VXM_Z);
    const int64_t stored = vxm_source_of(data)->image->shape[VXM_Z];
    const bool follows =
        !grid.blends && grid.count == to->count && vxm_grid_is_within(&grid, stored);
    const column given = column_of(monitor);
    const bool spans = spans_scan(given, data);
    if (!is_word(monitor) && follows && (spans || given.count == stored)) {
        for (int64_t z = 0; z < to->count; z++)
            to->values[z] = given.values[(int64_t)(spans ? vxm_frame_number(data, z)
                                                         : vxm_grid_index(&grid, z))];
        return VXM_OK;
    }
    if (!is_word(monitor) && given.count == to->count) {
        memcpy(to->values, given.values, (size_t)to->count * sizeof(double));
        return VXM_OK;
    }
    if (!is_word(monitor))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "monitor %s has %lld value%s, but the data is %s: give one for each "
                        "projection%s",
                        monitor->text, (long long)given.count, given.count == 1 ? "" : "s",
                        vxm_image_string(data->image).text,
                        vxm_facts_of(data)->frame_numbers && follows
                            ? ", or for each frame of the scan, flats and darks included"
                            : "");
    bool has_them;
    VXM_TRY(take_own(data, to, &has_them, error));
    if (has_them)
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT,
        vxm_facts_of(data)->metadata->monitor
            ? "the steps before have merged frames, so the input's monitor no longer "
              "fits them: move those steps behind flatfield"
            : "the input has no monitor, which is a control/data that can be opened and "
              "has a value for each frame: give the values as monitor=FILE");
}

static vxm_status take_for_flats(const vxm_value *data, const vxm_argument *flat,
                                 const vxm_argument *monitor, const vxm_argument *flat_monitor,
                                 series *to, vxm_error *error)
{
    if (flat_monitor->text) {
        const column given = column_of(flat_monitor);
        if (given.count != 1 && given.count != to->count)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "flat-monitor %s has %lld values, for %lld flat%s: give one for each, "
                            "or one for all",
                            flat_monitor->text, (long long)given.count, (long long)to->count,
                            to->count == 1 ? "" : "s");
        for (int64_t i = 0; i < to->count; i++)
            to->values[i] = given.values[i % given.count];
        return VXM_OK;
    }
    const column given = column_of(monitor);
    bool has_them = !is_word(monitor) && flat->is_own && spans_scan(given, data);
    for (int64_t i = 0; i < to->count && has_them; i++)
        to->values[i] = given.values[vxm_facts_of(flat->image)->frame_numbers[i]];
    if (is_word(monitor) && flat->image)
        VXM_TRY(take_own(flat->image, to, &has_them, error));
    return has_them ? VXM_OK
                    : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                               "the monitor has no values for the flats: add flat-monitor=, with "
                               "one number for all of them or a table with one for each");
}

static vxm_status check_positive(const series *checked, const char *frame, vxm_error *error)
{
    for (int64_t i = 0; i < checked->count; i++)
        if (!(checked->values[i] > 0 && isfinite(checked->values[i])))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the monitor is %s for %s %lld, counted from 0, but must be a positive "
                            "number: leave out that frame, or correct the values in a table",
                            vxm_number_string(checked->values[i]).text, frame, (long long)i);
    return VXM_OK;
}

static int fill_box(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    const series *from = user;
    for (int64_t i = 0; i < box->count[0]; i++) {
        const double value = from->values[box->start[0] + i * box->step[0]];
        if (from->type == VXM_FLOAT64)
            ((double *)data)[i] = value;
        else
            ((float *)data)[i] = (float)value;
    }
    return 0;
}

static vxm_status add_image(series *made, const vxm_value *frames, double mean, vxm_value **image,
                            vxm_error *error)
{
    for (int64_t i = 0; i < made->count; i++)
        made->values[i] /= mean;
    const char letter = frames->image->letter[VXM_Z];
    const vxm_image_info info = {
        sizeof info, made->type, 1, {(char)(letter ? letter : 'z')}, .shape = {made->count}};
    return vxm_add_generated(frames->node->graph, &info, fill_box, made, image, error);
}

vxm_status vxm_find_intensities(const vxm_value *data, const vxm_argument *flat,
                                const vxm_argument *monitor, const vxm_argument *flat_monitor,
                                vxm_intensities *found, vxm_error *error)
{
    *found = (vxm_intensities){NULL, NULL};
    if (!vxm_wants_monitor(monitor))
        return VXM_OK;
    if (monitor->choice == ':' || flat_monitor->choice == ':')
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a monitor is no range: give a table, or numbers with commas between them");
    vxm_graph *graph = data->node->graph;
    series *of_data =
        new_series(graph, vxm_computed_type(data->image->type), data->image->shape[VXM_Z]);
    series *of_flats =
        new_series(graph, VXM_FLOAT64, flat->image ? flat->image->image->shape[VXM_Z] : 1);
    if (!of_data || !of_flats)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(take_for_data(data, monitor, of_data, error));
    VXM_TRY(take_for_flats(data, flat, monitor, flat_monitor, of_flats, error));
    VXM_TRY(check_positive(of_data, "projection", error));
    VXM_TRY(check_positive(of_flats, "flat", error));
    double mean = 0;
    bool differ = false;
    for (int64_t i = 0; i < of_flats->count; i++) {
        mean += of_flats->values[i] / (double)of_flats->count;
        differ |= of_flats->values[i] != of_flats->values[0];
    }
    VXM_TRY(add_image(of_data, data, differ ? mean : of_flats->values[0], &found->data, error));
    return differ ? add_image(of_flats, flat->image, mean, &found->flats, error) : VXM_OK;
}
