#include "io/formats/tiff/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/stored.h"

enum {
    CUBIC = 2,
    QUARTIC,
    EXPONENTIAL,
    POWER,
    LOGARITHM,
    RODBARD,
    GAMMA_VARIATE,
    SHIFTED_LOGARITHM,
    INVERSE_RODBARD,
    DECAY,
    GAUSSIAN,
    RECOVERY,
    NO_CURVE = 20,
    OPTICAL_DENSITY = 21
};

enum { SIGN_BIT = 0x8000, VOXELS_A_TASK = 1 << 16 };

static const int coefficients_needed[RECOVERY + 1] = {2, 3, 4, 5, 2, 2, 2, 4, 4, 3, 4, 3, 4, 3};

/* Where a formula has no value, the result is the one that ImageJ shows. */
static double evaluate(const vxm_tiff_curve *curve, double x)
{
    const double *k = curve->coefficients, a = k[0], b = k[1], c = k[2], d = k[3];
    switch (curve->function) {
    case EXPONENTIAL:
        return a * exp(b * x);
    case POWER:
        return a * pow(x, b);
    case LOGARITHM:
        return a * (x > 0 ? log(b * x) : -1000);
    case RODBARD:
        return d + (a - d) / (1 + pow(x / c, b));
    case GAMMA_VARIATE:
        return x > a ? b * pow(x - a, c) * exp((a - x) / d) : 0;
    case SHIFTED_LOGARITHM:
        return x > c ? a + b * log(x - c) : NAN;
    case INVERSE_RODBARD:
        return x >= a && x < d ? c * pow((x - a) / (d - x), 1 / b) : 0;
    case DECAY:
        return a * exp(-b * x) + c;
    case GAUSSIAN:
        return a + (b - a) * exp(-(x - c) * (x - c) / (2 * d * d));
    case RECOVERY:
        return a * (1 - exp(-b * x)) + c;
    case OPTICAL_DENSITY:
        return log10(255 / fmax(x, 0.5));
    default:
        break;
    }
    double sum = 0;
    for (int i = coefficients_needed[curve->function] - 1; i >= 0; i--)
        sum = sum * x + k[i];
    return sum;
}

static bool is_shown_inverted(const vxm_display *display)
{
    return display->min_is_white ||
           (display->palette_size == 256 && display->palette[1][0] > display->palette[1][255] &&
            !memcmp(display->palette[0], display->palette[1], sizeof *display->palette));
}

static bool is_shift(const vxm_tiff_curve *curve, double by)
{
    return curve->function == VXM_TIFF_CURVE_LINE && curve->coefficients[0] == by &&
           curve->coefficients[1] == 1 && !(curve->clips_at_zero && by < 0);
}

static vxm_status tabulate(const vxm_tiff_curve *curve, const vxm_tiff_pages *pages,
                           vxm_tiff_values *values, vxm_error *error)
{
    const int size = pages->first.type == VXM_UINT8 ? 1 << 8 : 1 << 16;
    values->table = malloc((size_t)size * sizeof *values->table);
    if (!values->table)
        return VXM_FAIL_MEMORY(error);
    /* ImageJ adds 32768 to signed pages before it applies a curve, and takes optical density from
     * the brightness that it shows. */
    const int flipped = pages->first.type == VXM_INT16 ? SIGN_BIT
                        : curve->function == OPTICAL_DENSITY && is_shown_inverted(&pages->display)
                            ? 0xff
                            : 0;
    for (int i = 0; i < size; i++) {
        const double value = evaluate(curve, i ^ flipped);
        values->table[i] = curve->clips_at_zero && value < 0 ? 0 : value;
    }
    return VXM_OK;
}

vxm_status vxm_tiff_plan_values(const char *name, const vxm_tiff_curve *curve,
                                vxm_tiff_pages *pages, vxm_tiff_values *values, vxm_type *type,
                                vxm_error *error)
{
    const vxm_type stored = pages->first.type;
    const bool is_density = curve->function == OPTICAL_DENSITY;
    /* ImageJ calibrates no other kind of image, whatever the description says. */
    const bool applies = stored == VXM_UINT8
                             ? pages->first.samples == 1
                             : (stored == VXM_UINT16 || stored == VXM_INT16) && !is_density;
    if (!curve->is_given || curve->function == NO_CURVE || !applies)
        return VXM_OK;
    if (!is_density && (curve->function < 0 || curve->function > RECOVERY ||
                        curve->count < coefficients_needed[curve->function]))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: ImageJ's calibration of its values (cf=%d) is unknown or lacks "
                        "coefficients: convert it to 32-bit in ImageJ",
                        name, curve->function);
    if (is_shift(curve, stored == VXM_INT16 ? -SIGN_BIT : 0))
        return VXM_OK;
    if (stored == VXM_UINT16 && is_shift(curve, -SIGN_BIT)) {
        values->is_offset = true;
        *type = VXM_INT16;
        return VXM_OK;
    }
    VXM_TRY(tabulate(curve, pages, values, error));
    *type = VXM_FLOAT64;
    const bool rises = values->table[2] > values->table[1];
    pages->display = (vxm_display){.orientation = pages->display.orientation,
                                   .min_is_white = pages->display.min_is_white && rises};
    return VXM_OK;
}

typedef struct conversion {
    const char *name;
    const vxm_tiff_values *values;
    const vxm_tiff_page *page;
    int last; /* the axis along a row */
    const int64_t *count, *strides;
    char *data;
    int64_t rows, rows_a_task;
} conversion;

static inline void flip_sign_bits(char *row, int64_t count, int64_t stride)
{
    for (int64_t i = 0; i < count; i++) {
        uint16_t bits;
        memcpy(&bits, row + i * stride, sizeof bits);
        bits ^= SIGN_BIT;
        memcpy(row + i * stride, &bits, sizeof bits);
    }
}

static vxm_status convert_row(const conversion *job, char *at, vxm_error *error)
{
    const int64_t count = job->count[job->last], stride = job->strides[job->last];
    const double *table = job->values->table;
    if (job->page->wide_kind)
        return vxm_unpack(&(vxm_stored){.kind = job->page->wide_kind, .bytes = 8}, job->name, 1,
                          &count, at, &stride, at, &stride, error);
    if (!table) {
        /* A constant stride lets the compiler vectorise the usual case. */
        if (stride == sizeof(uint16_t))
            flip_sign_bits(at, count, sizeof(uint16_t));
        else
            flip_sign_bits(at, count, stride);
        return VXM_OK;
    }
    const bool is_byte = job->page->type == VXM_UINT8;
    for (int64_t i = 0; i < count; i++, at += stride) {
        uint16_t bits = (unsigned char)*at;
        if (!is_byte)
            memcpy(&bits, at, sizeof bits);
        memcpy(at, &table[bits], sizeof *table);
    }
    return VXM_OK;
}

static vxm_status convert_rows(void *user, int64_t task, int thread, vxm_error *error)
{
    const conversion *job = user;
    const int64_t first = task * job->rows_a_task;
    for (int64_t row = first; row < vxm_min(job->rows, first + job->rows_a_task); row++) {
        char *at = job->data;
        int64_t rest = row;
        for (int a = job->last - 1; a >= 0; rest /= job->count[a--])
            at += rest % job->count[a] * job->strides[a];
        VXM_TRY(convert_row(job, at, error));
    }
    return VXM_OK;
}

vxm_status vxm_tiff_convert_values(const char *name, const vxm_tiff_values *values,
                                   const vxm_tiff_page *page, int ndim, const int64_t *count,
                                   void *data, const int64_t *strides, const vxm_threads *threads,
                                   vxm_error *error)
{
    if (!values->is_offset && !values->table && !page->wide_kind)
        return VXM_OK;
    const int64_t one = 1;
    const int last = ndim ? ndim - 1 : 0;
    conversion job = {name,
                      values,
                      page,
                      last,
                      ndim ? count : &one,
                      ndim ? strides : &one,
                      data,
                      vxm_product(count, last),
                      0};
    job.rows_a_task = vxm_ceil_div(VOXELS_A_TASK, job.count[last]);
    return vxm_parallel(threads, vxm_ceil_div(job.rows, job.rows_a_task), convert_rows, &job,
                        error);
}
