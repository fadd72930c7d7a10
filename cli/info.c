/* voxmill info */
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "job.h"
#include "json.h"
#include "text.h"

static bool has_spacing(const vxm_image_info *image, int axis)
{
    return image->spacing[axis] != 0 && isfinite(image->spacing[axis]);
}

static vxm_status read_metadata(const vxm_source *source, json_t **labels, vxm_scan_info *scan,
                                vxm_error *error)
{
    vxm_pipeline *copy = NULL;
    char *text = NULL;
    vxm_status status = vxm_pipeline_parse("", &copy, error);
    if (status == VXM_OK)
        status = vxm_result_metadata(source, copy, &text, error);
    if (status == VXM_OK)
        status = vxm_result_scan(source, copy, scan, error);
    *labels = text ? json_loads(text, 0, NULL) : NULL;
    vxm_free(text);
    vxm_pipeline_free(copy);
    return status;
}

static bool is_scan(const vxm_scan_info *scan)
{
    return scan->flats || scan->darks || scan->angles || scan->energy || scan->distance;
}

static json_t *number_to_json(double number, bool is_known)
{
    return is_known ? json_real(number) : json_null();
}

static json_t *scan_to_json(const vxm_scan_info *scan)
{
    json_t *angles = scan->angles ? json_array() : json_null();
    for (int64_t i = 0; scan->angles && i < scan->angle_count; i++)
        json_array_append_new(angles, number_to_json(scan->angles[i], isfinite(scan->angles[i])));
    return json_pack(
        "{sI sI so so so sb}", "flats", (json_int_t)scan->flats, "darks", (json_int_t)scan->darks,
        "angles", angles, "energy", number_to_json(scan->energy, scan->energy > 0), "distance",
        number_to_json(scan->distance, scan->distance > 0), "monitor", scan->has_monitor);
}

static json_t *image_to_json(const char *format, const vxm_image_info *image, json_t *labels,
                             const vxm_scan_info *scan)
{
    json_t *shape = json_array(), *spacing = json_object();
    for (int axis = 0; axis < image->ndim; axis++) {
        const char letter[] = {image->axes[axis], '\0'};
        json_array_append_new(shape, json_integer(image->shape[axis]));
        if (has_spacing(image, axis))
            json_object_set_new(spacing, letter, json_real(image->spacing[axis]));
    }
    json_t *root = json_pack("{ss so ss ss so so}", "format", format, "shape", shape, "axes",
                             image->axes, "dtype", vxm_type_name(image->type), "spacing", spacing,
                             "unit", text_to_json(*image->unit ? image->unit : NULL));
    json_object_update(root, labels);
    if (is_scan(scan))
        json_object_set_new(root, "scan", scan_to_json(scan));
    return root;
}

/* A file's text must not steer the terminal, so control characters are shown as spaces. */
static void print_text(const json_t *item)
{
    for (const unsigned char *at = (const unsigned char *)json_string_value(item); *at; at++) {
        const bool is_c1_control = at[0] == 0xc2 && at[1] < 0xa0;
        at += is_c1_control;
        putchar(is_c1_control || *at < ' ' || *at == 0x7f ? ' ' : *at);
    }
}

static void print_range(const json_t *item)
{
    printf("%g to %g", json_number_value(json_array_get(item, 0)),
           json_number_value(json_array_get(item, 1)));
}

static void print_position(const json_t *item)
{
    const char *separator = "(";
    for (char key[] = "x"; *key <= 'z'; ++*key) {
        if (!json_object_get(item, key))
            continue;
        printf("%s%s %.10g", separator, key, json_number_value(json_object_get(item, key)));
        separator = ", ";
    }
    fputs(json_is_string(json_object_get(item, "unit")) ? " um)" : ")", stdout);
}

/* Each item follows its index, or a colon if it starts with a number itself. */
static void print_list(const char *title, const json_t *list, size_t most,
                       void (*print_item)(const json_t *))
{
    if (!list)
        return;
    printf("%-8s", title);
    for (size_t i = 0; i < json_array_size(list) && i < most; i++) {
        printf("%s %zu%s ", i ? "," : "", i, print_item == print_range ? ":" : "");
        if (json_is_null(json_array_get(list, i)))
            printf("unknown");
        else
            print_item(json_array_get(list, i));
    }
    puts(json_array_size(list) > most ? ", ..." : "");
}

static void print_labels(const json_t *labels)
{
    enum { MAX_SHOWN_POSITIONS = 4 };
    print_list("channels", json_object_get(labels, "channels"), SIZE_MAX, print_text);
    print_list("colours", json_object_get(labels, "colors"), SIZE_MAX, print_text);
    print_list("ranges", json_object_get(labels, "display_ranges"), SIZE_MAX, print_range);
    print_list("stage", json_object_get(labels, "stage_positions"), MAX_SHOWN_POSITIONS,
               print_position);
    const json_t *stamps = json_object_get(labels, "time_stamps");
    const size_t count = json_array_size(stamps);
    if (count)
        printf("times    %zu, from %g to %g s\n", count,
               json_number_value(json_array_get(stamps, 0)),
               json_number_value(json_array_get(stamps, count - 1)));
}

static void print_spacing(const vxm_image_info *image)
{
    int shown = 0;
    printf("spacing  ");
    for (int axis = 0; axis < image->ndim; axis++) {
        const char *unit = image->axes[axis] == 't' ? "s" : image->unit;
        if (has_spacing(image, axis))
            printf("%s%c %g%s%s", shown++ ? ", " : "", image->axes[axis], image->spacing[axis],
                   *unit ? " " : "", unit);
    }
    puts(shown ? "" : "unknown");
}

static void print_quantity(const char *name, double number, const char *unit)
{
    if (number > 0)
        printf("%-8s %g %s\n", name, number, unit);
    else
        printf("%-8s unknown\n", name);
}

static void print_scan(const vxm_scan_info *scan)
{
    printf("flats    %" PRId64 "\ndarks    %" PRId64 "\n", scan->flats, scan->darks);
    if (scan->angles)
        printf("angles   %" PRId64 ", from %g to %g degrees\n", scan->angle_count, scan->angles[0],
               scan->angles[scan->angle_count - 1]);
    else
        puts("angles   unknown");
    print_quantity("energy", scan->energy, "keV");
    print_quantity("distance", scan->distance, "m");
    printf("monitor  %s\n", scan->has_monitor ? "yes" : "no");
}

static void print_image(const char *format, const vxm_image_info *image, const json_t *labels,
                        const vxm_scan_info *scan)
{
    double bytes = (double)vxm_type_size(image->type);
    printf("format   %s\nshape    ", format);
    for (int axis = 0; axis < image->ndim; axis++) {
        printf("%s%" PRId64, axis ? " x " : "", image->shape[axis]);
        bytes *= (double)image->shape[axis];
    }
    printf("\naxes     %s\ndtype    %s\nsize     %s\n", image->axes, vxm_type_name(image->type),
           size_text(bytes).text);
    print_spacing(image);
    print_labels(labels);
    if (is_scan(scan))
        print_scan(scan);
}

exit_status command_info(const arguments *given)
{
    if (given->operand_count == 0)
        return FAIL(EXIT_USAGE, "no input: write voxmill info %s", given->command->usage);
    vxm_open_options opening;
    TRY(read_open_options(given, &opening));

    vxm_error error;
    vxm_source *source = NULL;
    vxm_image_info image = VXM_INIT(vxm_image_info);
    vxm_status status =
        vxm_source_open(given->operands, given->operand_count, &opening, &source, &error);
    if (status == VXM_OK)
        status = vxm_source_info(source, &image, &error);
    json_t *labels = NULL;
    vxm_scan_info scan = VXM_INIT(vxm_scan_info);
    if (status == VXM_OK)
        status = read_metadata(source, &labels, &scan, &error);
    if (status == VXM_OK) {
        console_source_warnings(source);
        if (given->values[OPTION_JSON])
            print_json(image_to_json(vxm_source_format(source), &image, labels, &scan), stdout);
        else
            print_image(vxm_source_format(source), &image, labels, &scan);
    }
    json_decref(labels);
    vxm_free(scan.angles);
    vxm_source_free(source);
    return console_outcome(status, &error);
}
