#include "steps/deconvolve/psf.h"

#include <stdlib.h>
#include <string.h>

#include "steps/compose.h"

enum { LONGEST_PSF = 2047, LARGEST_PSF = 1 << 26 };

/* The step that puts the PSF on the image's grid exactly and about its centre. `resize` rounds the
 * lengths, which is over 1% of a short one. */
static void spell_affine(const vxm_image *image, const vxm_image *psf, double ratio, vxm_text *text)
{
    const int first = psf->letter[VXM_Z] ? VXM_Z : VXM_Y;
    int64_t halves[VXM_AXES];
    for (int a = first; a < VXM_AXES; a++) {
        const double sizes = image->spacing[a] / (psf->spacing[a] * ratio),
                     scale = psf->shape[a] > 1 && vxm_usable_spacing(sizes) > 0 ? sizes : 1;
        const int64_t centre = psf->shape[a] / 2;
        halves[a] = (int64_t)fmin((double)centre / scale, LONGEST_PSF);
        for (int k = first; k < VXM_AXES; k++)
            vxm_text_add(text, "%s%g", text->length ? "," : "affine ", k == a ? scale : 0);
        vxm_text_add(text, ",%g", (double)centre - scale * (double)halves[a]);
    }
    for (int a = first; a < VXM_AXES; a++)
        vxm_text_add(text, "%s%lld", a == first ? " shape=" : ",", 2 * (long long)halves[a] + 1);
}

static vxm_status check_voxel_size(const vxm_image *image, const vxm_argument *given,
                                   const vxm_image *psf, vxm_error *error)
{
    const bool is_same_unit = !strcmp(psf->unit, image->unit);
    const double ratio = is_same_unit ? 1 : vxm_length_ratio(psf->unit, image->unit);
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const double ours = image->spacing[a], theirs = psf->spacing[a] * ratio;
        const bool is_implied =
            a == VXM_Z && vxm_facts_of(given->image)->metadata->z_spacing_is_implied;
        if (psf->shape[a] == 1 || !(ours > 0 && theirs > 0) || is_implied ||
            fabs(theirs - ours) <= 0.01 * ours)
            continue;
        vxm_text step = {.length = 0};
        spell_affine(image, psf, ratio, &step);
        const vxm_status status =
            VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                     "the PSF %s lies on another grid: its voxels are %g %s along %c, and the "
                     "image's %g: resize it or, to keep its centre, take it through %s",
                     given->text, theirs, image->unit, image->letter[a], ours,
                     step.data ? step.data : "affine");
        free(step.data);
        return status;
    }
    return VXM_OK;
}

/* Gives the PSF's axes the image's places. Its stack axis is z whatever its file calls it. */
static vxm_status lay_out(const vxm_image *image, const vxm_argument *given, vxm_image *psf,
                          vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(given->image);
    *psf = vxm_image_from_info(&info);
    bool suits = psf->shape[VXM_P] == 1 && psf->shape[VXM_T] == 1 &&
                 (psf->shape[VXM_C] == 1 || psf->shape[VXM_C] == image->shape[VXM_C]);
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        suits &= psf->shape[a] == 1 || vxm_spatial_number(image->letter[a]) >= 0;
        if (psf->shape[a] > LONGEST_PSF || vxm_product(psf->shape, VXM_AXES) > LARGEST_PSF)
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "the PSF %s is %s: crop it to at most %d along each axis, and 2^26 voxels",
                given->text, vxm_shape_string(&info).text, LONGEST_PSF);
    }
    if (!suits)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the PSF %s is %s, but the image is %s: it may have only the image's space "
                        "axes, and one channel or all",
                        given->text, vxm_shape_string(&info).text, vxm_image_string(image).text);
    return check_voxel_size(image, given, psf, error);
}

/* `profiles` has the highest value at each index along one axis, for each channel. */
static vxm_status warn_if_off_centre(const vxm_node *node, const vxm_value *profiles, int axis,
                                     vxm_error *error)
{
    const int64_t length = profiles->image->shape[axis];
    for (int64_t c = 0; c < node->in.shape[VXM_C]; c++) {
        const double *profile = (const double *)profiles->data + c * length;
        int64_t peak = 0;
        for (int64_t i = 1; i < length; i++)
            peak = profile[i] > profile[peak] ? i : peak;
        /* Two lobes may lie evenly round a dark centre. */
        bool is_before = false, is_after = false;
        for (int64_t i = 0; i < length; i++) {
            is_before |= i <= length / 2 && profile[i] >= profile[peak] / 2;
            is_after |= i >= length / 2 && profile[i] >= profile[peak] / 2;
        }
        if (!is_before || !is_after)
            return vxm_warn(node, error,
                            "the PSF %s peaks at %c=%lld, not at its centre %lld, so the result is "
                            "moved by %lld voxels: crop it evenly round its peak",
                            (const char *)node->table, profiles->image->letter[axis],
                            (long long)peak, (long long)(length / 2),
                            (long long)(length / 2 - peak));
    }
    return VXM_OK;
}

/* It needs the sums, and the profiles along z, y and x. */
static vxm_status check_psf(vxm_node *node, vxm_error *error)
{
    const double *sums = node->needs[0]->data;
    for (int64_t c = 0; c < node->in.shape[VXM_C]; c++) {
        if (!isfinite(sums[c]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the PSF %s holds a NaN or an infinity: take it through fill-nan",
                            (const char *)node->table);
        if (sums[c] == 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the PSF %s is nowhere above psf-background%s",
                            (const char *)node->table,
                            node->in.shape[VXM_C] > 1 ? " in one of its channels" : "");
    }
    for (int a = VXM_Z; a < VXM_AXES; a++)
        VXM_TRY(warn_if_off_centre(node, node->needs[1 + a - VXM_Z], a, error));
    return VXM_OK;
}

vxm_status vxm_prepare_psf(const vxm_value *image, const vxm_argument *given, double background,
                           vxm_value **psf, vxm_error *error)
{
    static const vxm_operator checking = {.kind = VXM_HOST_FUNCTION, .compute = check_psf};
    if (!given->image)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the PSF must be an image: for a Gaussian, give sigma=%s", given->text);
    vxm_image laid_out;
    VXM_TRY(lay_out(image->image, given, &laid_out, error));
    *psf = given->image;
    VXM_TRY(vxm_add_move(psf, &laid_out, error));
    vxm_node *node;
    VXM_TRY(vxm_add_program(psf, VXM_FLOAT64, NULL,
                            (vxm_op[]){{.code = VXM_OP_SUBTRACT, .a = background, .operand = -1},
                                       {.code = VXM_OP_CLAMP, .b = INFINITY, .operand = -1}},
                            2, error));
    vxm_value *figures[] = {*psf, *psf, *psf, *psf};
    VXM_TRY(vxm_project_over(&figures[0], VXM_SUM, "ztyx", error));
    for (int w = 0; w < 3; w++)
        VXM_TRY(vxm_project_over(&figures[1 + w], VXM_MAX, (const char *[]){"yx", "zx", "zy"}[w],
                                 error));
    VXM_TRY(vxm_add_host_function(&checking, figures, VXM_COUNT_OF(figures), (void *)given->text,
                                  &node, error));
    VXM_TRY(
        vxm_add_program(psf, VXM_FLOAT64, figures[0], &(vxm_op){.code = VXM_OP_DIVIDE}, 1, error));
    VXM_TRY(vxm_add_need((*psf)->node, node->results[0], error));
    return vxm_convert(psf, VXM_FLOAT32, error);
}
