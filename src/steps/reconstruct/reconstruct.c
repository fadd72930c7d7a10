/* `reconstruct`: turns its arguments into a scan's geometry, and hands that to a method. */
#include <string.h>

#include "steps/compose.h"
#include "steps/reconstruct/detector.h"
#include "steps/reconstruct/mask.h"
#include "steps/tomography/center.h"

enum {
    METHOD,
    CENTER,
    ANGLES,
    FILTER,
    SIZE,
    PAD,
    HALF,
    MASK,
    UNIT,
    ITERATIONS,
    MIN,
    SOURCE_DISTANCE,
    DETECTOR_DISTANCE,
    PIXEL,
    ROW
};
enum { FOURIER, DIRECT, SIRT, CGLS, FDK };
enum { EDGE, ZERO };
enum { AUTO, ALWAYS, NEVER };
enum { NO_MASK, NAN_MASK, ZERO_MASK };
enum { PER_PIXEL };
enum { MAX_WIDTH = 32768, MAX_VIEWS = 100000, MAX_CENTERS = 256 };

/* An axis within this share of the width from an edge marks a half acquisition. */
#define HALF_ACQUISITION_EDGE 0.3
/* The columns on either side of the axis over which its two halves are blended, at least. */
#define LEAST_OVERLAP 2.0

static const char *const method_names[] = {"fourier", "direct", "sirt", "cgls", "fdk", NULL};
static vxm_method *const methods[] = {[FOURIER] = vxm_add_fourier,
                                      [DIRECT] = vxm_add_direct,
                                      [SIRT] = vxm_add_sirt,
                                      [CGLS] = vxm_add_cgls,
                                      [FDK] = vxm_add_fdk};
static const char *const filter_names[] = {"ramp",    "shepp-logan", "cosine",
                                           "hamming", "hann",        NULL};
static const char *const pad_names[] = {"edge", "zero", NULL};
static const char *const half_names[] = {"auto", "true", "false", NULL};
static const char *const mask_names[] = {"none", "nan", "zero", NULL};
static const char *const unit_names[] = {"pixel", "um", "mm", "cm", "m", NULL};

static const vxm_parameter parameters[] = {
    [METHOD] = {.name = "method",
                .kind = VXM_CHOICE,
                .choices = method_names,
                .default_text = "fourier",
                .bare = true,
                .help = "direct is filtered back-projection, and fourier gives nearly the same "
                        "slices several times faster. sirt and cgls iterate, for few or noisy "
                        "views. fdk is for a cone beam."},
    [CENTER] = {.name = "center",
                .kind = VXM_TEXT,
                .default_text = "auto",
                .help = "The column of the axis of rotation, counted from 0 among those that reach "
                        "this step. auto finds it as find-center does. 290:300:0.5 tries each, "
                        "short of the end, along a new p axis."},
    [ANGLES] = VXM_ANGLES_PARAMETER,
    [FILTER] = {.name = "filter",
                .kind = VXM_CHOICE,
                .choices = filter_names,
                .default_text = "ramp",
                .help = "From the sharpest to the smoothest. Not for sirt and cgls."},
    [SIZE] = {.name = "size",
              .kind = VXM_INTEGER,
              .lowest = 1,
              .highest = MAX_WIDTH,
              .help = "The pixels along each side of a slice, up to twice the default. That is the "
                      "detector's width, or in a half acquisition twice its longer side."},
    [PAD] = {.name = "pad",
             .kind = VXM_CHOICE,
             .choices = pad_names,
             .default_text = "edge",
             .help = "What the filter takes to lie beside the detector. edge keeps a sample that "
                     "is wider than it from getting a bright rim."},
    [HALF] = {.name = "half",
              .kind = VXM_CHOICE,
              .choices = half_names,
              .default_text = "auto",
              .help = "Whether it is a half acquisition: a full turn with the axis near one edge. "
                      "auto says so if the axis is within 0.3 of the width from an edge, or if the "
                      "sample reaches past the nearer edge alone."},
    [MASK] = {.name = "mask",
              .kind = VXM_CHOICE,
              .choices = mask_names,
              .default_text = "none",
              .help = "Blanks what lies outside the circle that every view sees."},
    [UNIT] = {.name = "unit",
              .kind = VXM_CHOICE,
              .choices = unit_names,
              .default_text = "pixel",
              .help = "Values are attenuation per this length. All but pixel need a pixel size."},
    [ITERATIONS] = {.name = "iterations",
                    .kind = VXM_INTEGER,
                    .lowest = 1,
                    .highest = 100000,
                    .help = "Default: 100 for sirt, and 10 for cgls."},
    [MIN] = {.name = "min",
             .kind = VXM_NUMBER,
             .lowest = -1e30,
             .highest = 1e30,
             .help = "For sirt: the lowest value, in the result's unit, that each iteration "
                     "leaves. 0 helps much with few views."},
    [SOURCE_DISTANCE] = {.name = "source-distance",
                         .kind = VXM_TEXT,
                         .help = "For fdk: from the source to the axis, with a unit, as in 120mm."},
    [DETECTOR_DISTANCE] = {.name = "detector-distance",
                           .kind = VXM_TEXT,
                           .help = "For fdk: from the axis to the detector, with a unit."},
    [PIXEL] = {.name = "pixel",
               .kind = VXM_TEXT,
               .help = "The size of the detector's pixels as they reach this step, with a unit. "
                       "Default: the image's."},
    [ROW] = {.name = "row",
             .kind = VXM_NUMBER,
             .lowest = -1e6,
             .highest = 1e6,
             .help = "For fdk: the row of the central ray, among those that reach this step. "
                     "Default: the middle of the detector, before any crop."},
};

/* ---- Arguments ---- */

/* Centre i is first + i * step. */
typedef struct center_range {
    double first, step;
    int count; /* 0 for auto */
    bool sweeps;
} center_range;

static vxm_status parse_centers(const char *text, center_range *range, vxm_error *error)
{
    *range = (center_range){.count = 0};
    if (vxm_same_name(text, "auto"))
        return VXM_OK;
    double numbers[3] = {0, 0, 1};
    int count = 0;
    for (const char *at = text;; at++) {
        at = count < 3 ? vxm_scan_number(at, &numbers[count]) : NULL;
        if (!at || (*at && *at != ':') || !isfinite(numbers[count++]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "center must be auto, a column such as 295.5, or a sweep such as "
                            "290:300:0.5, not '%s'",
                            text);
        if (!*at)
            break;
    }
    /* The end stays out even if rounding puts a multiple of the step just short of it. */
    const double steps = count > 1 ? ceil((numbers[1] - numbers[0]) / numbers[2] - 1e-9) : 1;
    if (!(steps >= 1 && steps <= MAX_CENTERS))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "center=%s must give from 1 to %d centres: write FIRST:END:STEP", text,
                        MAX_CENTERS);
    *range = (center_range){numbers[0], numbers[2], (int)steps, count > 1};
    return VXM_OK;
}

/* In micrometres; 0 if the argument was left out. */
static vxm_status parse_length(const vxm_argument *values, int p, double *length, vxm_error *error)
{
    *length = 0;
    if (!values[p].text)
        return VXM_OK;
    vxm_lengths given;
    const bool is_length =
        vxm_parse_lengths(parameters[p].name, values[p].text, &given, error) == VXM_OK &&
        given.count == 1 && (*given.unit || given.numbers[0] == 0);
    *length = is_length ? given.numbers[0] * vxm_length_ratio(given.unit, "um") : NAN;
    if (isfinite(*length) && (*length > 0 || (*length == 0 && p == DETECTOR_DISTANCE)))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s must be a positive length in nm, um, mm, cm or m, as in %s, not '%s'",
                    parameters[p].name, p == PIXEL ? "6.5um" : "120mm", values[p].text);
}

static bool is_iterative(int method)
{
    return method == SIRT || method == CGLS;
}

/* Whether the method would ignore an argument that differs from its default. */
static bool is_out_of_place(const vxm_argument *values, int p)
{
    const int method = values[METHOD].choice;
    if (p == FILTER || p == PAD)
        return values[p].choice && is_iterative(method);
    if (p == ITERATIONS || p == MIN)
        return values[p].text && (p == MIN ? method != SIRT : !is_iterative(method));
    return (p == SOURCE_DISTANCE || p == DETECTOR_DISTANCE || p == ROW) && values[p].text &&
           method != FDK;
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    VXM_TRY(parse_centers(values[CENTER].text, &(center_range){.count = 0}, error));
    for (int p = 0; p < (int)VXM_COUNT_OF(parameters); p++)
        if (is_out_of_place(values, p))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s=%s is not for the method %s: leave it out, or name another method",
                            parameters[p].name, values[p].text,
                            method_names[values[METHOD].choice]);
    for (int p = SOURCE_DISTANCE; p <= PIXEL; p++)
        VXM_TRY(parse_length(values, p, &(double){0}, error));
    if (values[METHOD].choice == FDK &&
        !(values[SOURCE_DISTANCE].text && values[DETECTOR_DISTANCE].text))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "fdk needs the distances from the axis, as in source-distance=120mm "
                        "detector-distance=380mm");
    return VXM_OK;
}

/* ---- Geometry ---- */

static bool is_near_edge(const vxm_scan *scan, double center)
{
    return fmin(center, (double)scan->width - 1 - center) <
           HALF_ACQUISITION_EDGE * (double)scan->width;
}

static bool is_near_edge_throughout(const vxm_scan *scan, const center_range *range)
{
    bool is_near = true;
    for (int i = 0; i < range->count; i++)
        is_near &= is_near_edge(scan, range->first + i * range->step);
    return is_near;
}

static vxm_status choose_half(const vxm_scan *scan, int half, bool is_full_turn,
                              const bool *overflows, vxm_rotation_axis *axis, vxm_error *error)
{
    const double last = (double)scan->width - 1, near = fmin(axis->center, last - axis->center);
    if (near < 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the center %s lies beside the detector, whose columns here are 0 to %.0f: "
                        "count it after any crop or bin",
                        vxm_number_string(axis->center).text, last);
    const int short_side = axis->center >= last / 2;
    axis->is_half =
        half == ALWAYS ||
        (half == AUTO && is_full_turn &&
         (is_near_edge(scan, axis->center) || (overflows[short_side] && !overflows[!short_side])));
    if (axis->is_half && near < LEAST_OVERLAP)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "a half acquisition needs its axis at least %.0f columns from the edge, but "
            "the center is %s of 0 to %.0f",
            LEAST_OVERLAP, vxm_number_string(axis->center).text, last);
    return VXM_OK;
}

static int64_t default_size(const vxm_scan *scan, const vxm_rotation_axis *axis)
{
    const double far = fmax(axis->center, (double)scan->width - 1 - axis->center);
    return axis->is_half ? 2 * (int64_t)far + 1 : scan->width;
}

/* Sets the scan's axes of rotation and its size. */
static vxm_status place_axes(vxm_value *projections, const vxm_argument *values, vxm_scan *scan,
                             vxm_error *error)
{
    const int half = values[HALF].choice;
    double gap;
    VXM_TRY(vxm_weigh_views(&scan->views, 360, NULL, &gap, error));
    const bool is_full_turn = gap <= VXM_WIDEST_GAP;
    if (half == ALWAYS && !is_full_turn)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "half=true needs a full turn, but the angles leave a gap of %.4g degrees",
                        gap);
    center_range range;
    VXM_TRY(parse_centers(values[CENTER].text, &range, error));
    vxm_found_center found = {.center = 0};
    /* A half acquisition has another default size, and may have a larger one. */
    const bool decides_shape =
        half != NEVER && is_full_turn &&
        (!values[SIZE].text || values[SIZE].numbers[0] > 2 * (double)scan->width);
    if (!range.count) {
        VXM_TRY(vxm_find_center(projections, &scan->views, decides_shape, &found, error));
        range = (center_range){.first = found.center, .count = 1};
    } else if (half == AUTO && is_full_turn && !is_near_edge_throughout(scan, &range)) {
        /* So that giving the centre that was found changes nothing. */
        VXM_TRY(
            vxm_find_overflow(projections, &scan->views, decides_shape, found.overflows, error));
    }
    scan->sweeps = range.sweeps;
    scan->axis_count = range.count;
    if (range.sweeps && projections->image->letter[VXM_P])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a sweep of the center makes a p axis, but the image, %s, has one already: "
                        "choose one scan with crop p=0",
                        vxm_image_string(projections->image).text);
    vxm_rotation_axis *axes =
        vxm_graph_allocate(projections->node->graph, range.count * (int64_t)sizeof *axes);
    if (!(scan->axes = axes))
        return VXM_FAIL_MEMORY(error);
    for (int i = 0; i < range.count; i++) {
        axes[i].center = range.first + i * range.step;
        VXM_TRY(choose_half(scan, half, is_full_turn, found.overflows, &axes[i], error));
        scan->size = vxm_max(scan->size, default_size(scan, &axes[i]));
    }
    const int64_t size = values[SIZE].text ? (int64_t)values[SIZE].numbers[0] : scan->size;
    if (size > vxm_min(2 * scan->size, MAX_WIDTH))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a slice of this scan has at most %lld pixels along each side, not %lld: "
                        "give a smaller size",
                        (long long)vxm_min(2 * scan->size, MAX_WIDTH), (long long)size);
    scan->size = size;
    return VXM_OK;
}

/* The detector as the arguments correct it. */
static vxm_status find_detector(const vxm_value *projections, const vxm_argument *values,
                                vxm_detector *detector, vxm_error *error)
{
    *detector = vxm_detector_of(projections);
    if (values[PIXEL].text) {
        VXM_TRY(parse_length(values, PIXEL, &detector->pixel, error));
        detector->is_at_sample = false;
    }
    const bool is_cone = values[METHOD].choice == FDK;
    if (detector->pixel <= 0 && (is_cone || values[UNIT].choice != PER_PIXEL))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s%s needs the size of the detector's pixels, which the image does not "
                        "have: give it as in pixel=6.5um",
                        is_cone ? "" : "unit=", is_cone ? "fdk" : values[UNIT].text);
    if (is_cone && fabs(detector->aspect - 1) > 1e-3)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "fdk needs square pixels, but these are %.4g times as high as wide: bin "
                        "and crop y and x by the same step",
                        detector->aspect);
    return VXM_OK;
}

/* Also gives the size of a voxel, in micrometres. */
static vxm_status aim_cone(const vxm_detector *detector, const vxm_argument *values,
                           vxm_cone_beam *cone, double *voxel, vxm_error *error)
{
    double source, behind;
    VXM_TRY(parse_length(values, SOURCE_DISTANCE, &source, error));
    VXM_TRY(parse_length(values, DETECTOR_DISTANCE, &behind, error));
    const double magnification = 1 + behind / source;
    const double pixel = detector->pixel * (detector->is_at_sample ? magnification : 1);
    *cone = (vxm_cone_beam){source / pixel, behind / pixel,
                            values[ROW].text ? values[ROW].numbers[0] : detector->middle_row};
    *voxel = pixel / magnification;
    return VXM_OK;
}

/* `voxel` is in micrometres. The image keeps its unit if it has a known one. */
static void set_voxel_size(vxm_image *slices, double voxel, double aspect)
{
    if (vxm_length_ratio("um", slices->unit) == 0)
        strcpy(slices->unit, "um");
    slices->spacing[VXM_Y] = slices->spacing[VXM_X] = voxel * vxm_length_ratio("um", slices->unit);
    if (slices->letter[VXM_Z])
        slices->spacing[VXM_Z] = aspect * slices->spacing[VXM_X];
}

static vxm_status warn_of_gap(const vxm_scan *scan, const vxm_node *node, vxm_error *error)
{
    double gap;
    VXM_TRY(vxm_weigh_views(&scan->views, 180, NULL, &gap, error));
    if (gap <= VXM_WIDEST_GAP)
        return VXM_OK;
    return vxm_warn(node, error,
                    "the angles leave a gap of %.4g degrees, so the slices lack the edges that "
                    "run in those directions",
                    gap);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const int method = values[METHOD].choice;
    VXM_TRY(vxm_as_projections(image, error));
    const vxm_image *in = (*image)->image;
    if (in->shape[VXM_X] > MAX_WIDTH || in->shape[VXM_Z] > MAX_VIEWS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a scan has at most %d views of %d columns, but this is %s: bin it first",
                        MAX_VIEWS, MAX_WIDTH, vxm_image_string(in).text);
    vxm_scan scan = {.width = in->shape[VXM_X],
                     .window = (vxm_ramp_window)values[FILTER].choice,
                     .pads_with_zeros = values[PAD].choice == ZERO,
                     .iterations = values[ITERATIONS].text ? (int64_t)values[ITERATIONS].numbers[0]
                                   : method == SIRT        ? 100
                                                           : 10};
    VXM_TRY(vxm_views_of(*image, &values[ANGLES], &scan.views, error));
    const bool is_transmission = vxm_is_transmission(*image);
    vxm_detector detector;
    VXM_TRY(find_detector(*image, values, &detector, error));
    double voxel = detector.pixel;
    if (method == FDK)
        VXM_TRY(aim_cone(&detector, values, &scan.cone, &voxel, error));
    const double voxels_a_unit =
        values[UNIT].choice == PER_PIXEL
            ? 1
            : vxm_length_ratio(unit_names[values[UNIT].choice], "um") / voxel;
    scan.lowest = values[MIN].text ? values[MIN].numbers[0] / voxels_a_unit : -INFINITY;
    VXM_TRY(place_axes(*image, values, &scan, error));

    if (in->type != VXM_FLOAT32)
        VXM_TRY(vxm_convert(image, VXM_FLOAT32, error));
    VXM_TRY(methods[method](&scan, image, error));
    if (method == FDK || values[PIXEL].text)
        set_voxel_size(&(*image)->node->out, voxel, detector.aspect);
    if (is_transmission)
        VXM_TRY(vxm_warn((*image)->node, error,
                         "it takes attenuation, but flatfield gives transmission: put neglog "
                         "between them"));
    VXM_TRY(warn_of_gap(&scan, (*image)->node, error));
    if (values[UNIT].choice != PER_PIXEL)
        VXM_TRY(vxm_combine(image, VXM_OP_MULTIPLY,
                            &(vxm_argument){.text = "", .count = 1, .numbers = {voxels_a_unit}},
                            error));
    if (values[MASK].choice == NO_MASK)
        return VXM_OK;
    return vxm_add_mask(&scan, values[MASK].choice == NAN_MASK ? NAN : 0, image, error);
}

const vxm_step vxm_step_reconstruct = {
    .name = "reconstruct",
    .summary = "Turn projections into slices",
    .help = "The stack axis counts views of attenuation, as after flatfield and neglog, and each "
            "row of the detector becomes one float32 slice, centred on the axis of rotation. A yx "
            "or zx image is one sinogram. Pixel (r, q) of an N x N slice lies at x = q - (N-1)/2, "
            "y = (N-1)/2 - r, and is seen at column center + x cos(angle) + y sin(angle). The "
            "angles may have any order and spacing: each view counts for half the gap to each "
            "neighbour. NaN and infinite input is refused.",
    .example = "reconstruct center=127.5 angles=0:180",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
