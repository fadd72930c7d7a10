/* voxmill info */
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>

#include "job.h"
#include "json.h"
#include "text.h"

static bool has_spacing(const vxm_image_info *image, int axis)
{
    return image->spacing[axis] != 0 && isfinite(image->spacing[axis]);
}

static json_t *image_to_json(const char *format, const vxm_image_info *image)
{
    json_t *shape = json_array(), *spacing = json_object();
    for (int axis = 0; axis < image->ndim; axis++) {
        const char letter[] = {image->axes[axis], '\0'};
        json_array_append_new(shape, json_integer(image->shape[axis]));
        if (has_spacing(image, axis))
            json_object_set_new(spacing, letter, json_real(image->spacing[axis]));
    }
    return json_pack("{ss so ss ss so so}", "format", format, "shape", shape, "axes", image->axes,
                     "dtype", vxm_type_name(image->type), "spacing", spacing, "unit",
                     text_to_json(*image->unit ? image->unit : NULL));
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

static void print_image(const char *format, const vxm_image_info *image)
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
    if (status == VXM_OK) {
        console_source_warnings(source);
        if (given->values[OPTION_JSON])
            print_json(image_to_json(vxm_source_format(source), &image), stdout);
        else
            print_image(vxm_source_format(source), &image);
    }
    vxm_source_free(source);
    return console_outcome(status, &error);
}
