/* Paganin's phase retrieval: the step, and the table of its filter. */
#include "steps/paganin/paganin.h"

#include <string.h>

#include "steps/compose.h"
#include "steps/fft/circle.h"

/* Planck's constant times the speed of light. */
#define KEV_METRES 1.23984198e-9
/* A filter may be this long, in pixels, whatever the frame's size. */
#define LONGEST_ON_ANY_FRAME 256.0

enum { DELTA_BETA, ENERGY, DISTANCE, PIXEL };

static const vxm_parameter parameters[] = {
    [DELTA_BETA] = {.name = "delta-beta",
                    .kind = VXM_NUMBER,
                    .lowest = 1e-300,
                    .highest = 1e9,
                    .required = true,
                    .bare = true,
                    .help =
                        "The ratio of the real decrement of the sample's refractive index to its "
                        "imaginary part, usually 10 to 3000. A higher one smooths more."},
    [ENERGY] = {.name = "energy",
                .kind = VXM_NUMBER,
                .lowest = 1e-300,
                .highest = 5000,
                .help = "Of the beam, in keV. Default: the input's own."},
    [DISTANCE] = {.name = "distance",
                  .kind = VXM_TEXT,
                  .help = "From the sample to the detector, with a unit, as in 100mm. In a cone "
                          "beam, divide it by the magnification. Default: the input's own."},
    [PIXEL] = {.name = "pixel",
               .kind = VXM_TEXT,
               .help =
                   "The size at the sample of the pixels that reach this step, with a unit: one "
                   "length, as in 1.3um, or y,x. Default: the image's own."},
};

/* In metres: two, for y and x, which are the same unless the pixel is given two sides. They are
 * left alone if the argument is absent. */
static vxm_status parse_metres(const vxm_argument *values, int p, double *metres, vxm_error *error)
{
    if (!values[p].text)
        return VXM_OK;
    vxm_lengths given;
    bool suits = vxm_parse_lengths(parameters[p].name, values[p].text, &given, NULL) == VXM_OK &&
                 *given.unit && given.count <= (p == PIXEL ? 2 : 1);
    for (int i = 0; i < 2 && suits; i++) {
        metres[i] = given.numbers[i % given.count] * vxm_length_ratio(given.unit, "m");
        suits = vxm_usable_spacing(metres[i]) > 0;
    }
    return suits
               ? VXM_OK
               : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                          "%s must be a positive length in nm, um, mm, cm or m, as in %s, not '%s'",
                          parameters[p].name, p == PIXEL ? "1.3um" : "100mm", values[p].text);
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    double metres[2];
    VXM_TRY(parse_metres(values, DISTANCE, metres, error));
    return parse_metres(values, PIXEL, metres, error);
}

/* The filter's length in pixels, along y and x. */
static vxm_status find_lengths(const vxm_value *frames, const vxm_argument *values, double *lengths,
                               vxm_error *error)
{
    const vxm_image *image = frames->image;
    const vxm_beam *beam = &vxm_facts_of(frames)->metadata->beam;
    const double energy = values[ENERGY].text ? values[ENERGY].numbers[0] : beam->energy;
    const double unit = vxm_length_ratio(image->unit, "m");
    double distance[2] = {beam->distance},
           pixel[2] = {image->spacing[VXM_Y] * unit, image->spacing[VXM_X] * unit};
    VXM_TRY(parse_metres(values, DISTANCE, distance, error));
    VXM_TRY(parse_metres(values, PIXEL, pixel, error));
    const bool has_pixel = pixel[0] > 0 && pixel[1] > 0;
    if (!energy || !*distance || !has_pixel)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the input does not say all that the filter needs: add%s%s%s",
                        energy ? "" : " energy=KEV", *distance ? "" : " distance=LENGTH",
                        has_pixel ? "" : " pixel=LENGTH");
    const double metres =
        sqrt(values[DELTA_BETA].numbers[0] * KEV_METRES / energy * *distance / (4 * VXM_PI));
    const double longest =
        fmax(LONGEST_ON_ANY_FRAME, (double)vxm_max(image->shape[VXM_Y], image->shape[VXM_X]));
    for (int i = 0; i < 2; i++) {
        lengths[i] = metres / pixel[i];
        if (!(lengths[i] <= longest))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the filter is %.4g pixels long, and would blur all of %s away: check "
                            "the energy (%g keV), the distance (%g m) and the pixel (%g um)",
                            lengths[i], vxm_image_string(image).text, energy, *distance,
                            pixel[i] * 1e6);
    }
    return VXM_OK;
}

/* A single value is padded with nothing but itself, so any padding does. */
static int64_t least_padded(int64_t count, double length)
{
    return count == 1 ? 1 : count + 2 * ((int64_t)ceil(12 * length) + 8);
}

/* 4 pi^2 L^2 f^2 for frequency k of a line. */
static double damping(double length, int64_t k, int64_t line)
{
    const double angle = 2 * VXM_PI * length * (double)vxm_min(k, line - k) / (double)line;
    return angle * angle;
}

static vxm_status make_table(vxm_node *node, const double *lengths, vxm_error *error)
{
    const int64_t height = node->in.shape[VXM_Y], width = node->in.shape[VXM_X];
    const int64_t least[] = {least_padded(height, lengths[0]), least_padded(width, lengths[1])};
    if (vxm_max(least[0], least[1]) > VXM_FFT_MAX_LENGTH)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "padded, a frame of %s has more than 2^20 rows or columns: bin it first",
                        vxm_image_string(&node->in).text);
    const int64_t rows = vxm_fft_length(least[0]), half = vxm_fft_length(vxm_ceil_div(least[1], 2));
    vxm_paganin filter = {.height = (int32_t)height,
                          .width = (int32_t)width,
                          .half_width = (int32_t)half,
                          .padded_height = (int32_t)rows,
                          .row_fft = vxm_round_up(sizeof filter, 16)};
    filter.column_fft = filter.row_fft + vxm_fft_bytes(half);
    filter.row_terms = filter.column_fft + vxm_fft_bytes(rows);
    filter.column_terms = filter.row_terms + rows * (int64_t)sizeof(float);
    /* The CPU reads whole vectors of them. */
    const int64_t columns = half + VXM_FFT_MAX_LANES;
    VXM_TRY(vxm_node_table(node, filter.column_terms + columns * (int64_t)sizeof(float), error));
    char *table = node->table;
    memcpy(table, &filter, sizeof filter);
    vxm_fft *column_fft = (vxm_fft *)(table + filter.column_fft);
    vxm_fft_plan((vxm_fft *)(table + filter.row_fft), half);
    vxm_fft_plan(column_fft, rows);
    /* Untangling a row doubles its spectrum, and neither inverse divides by its length. */
    const double scale = 2 * (double)(2 * half) * (double)rows;
    float *column_terms = (float *)(table + filter.column_terms),
          *row_terms = (float *)(table + filter.row_terms);
    for (int64_t k = 0; k < columns; k++)
        column_terms[k] = (float)(scale * (1 + damping(lengths[1], k, 2 * half)));
    for (int64_t k = 0; k < rows; k++)
        row_terms[vxm_fft_places(column_fft)[k]] = (float)(scale * damping(lengths[0], k, rows));
    node->operations +=
        (vxm_fft_operations(half) * (double)height + vxm_fft_operations(rows) * (double)rows) *
        (double)(2 * half) / (double)(height * width);
    return VXM_OK;
}

static bool follows_neglog(const vxm_value *value)
{
    for (; value->node->input; value = value->node->input)
        if (!strcmp(value->node->step, "neglog"))
            return true;
    return false;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    if (!in->letter[VXM_Y] || !in->letter[VXM_X])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "it filters whole frames, but the image is %s: crop a single row or column "
                        "after it, not before",
                        vxm_image_string(in).text);
    double lengths[2];
    VXM_TRY(find_lengths(*image, values, lengths, error));
    if (in->type != VXM_FLOAT32)
        VXM_TRY(vxm_convert(image, VXM_FLOAT32, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_paganin_filtering, image, &node, error));
    for (int a = VXM_Y; a < VXM_AXES; a++)
        node->footprint[a] = vxm_whole_axis(node->in.shape[a]);
    node->refusal = "a frame holds a NaN, an infinity or a value too large to transform, which "
                    "would spoil all its pixels: put fill-nan before it";
    if (follows_neglog(node->input))
        VXM_TRY(vxm_warn(node, error, "it takes transmission: put it before neglog"));
    return make_table(node, lengths, error);
}

const vxm_step vxm_step_paganin = {
    .name = "paganin",
    .summary = "Retrieve the phase of projections, by Paganin's method",
    .help =
        "For propagation-based phase contrast of a sample of one material. It takes transmission "
        "and gives transmission, so it belongs between flatfield and neglog. With L = "
        "sqrt(delta-beta x wavelength x distance / (4 pi)) / pixel, each frame is padded with "
        "its edges by at least 12 L + 8 pixels, and its DFT is divided by 1 + (2 pi L f)^2. "
        "Frames are filtered whole, so crop rows after it. A NaN or an infinity is refused. The "
        "result is float32.",
    .example = "paganin 500 energy=25 distance=100mm pixel=2um",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
