#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/nifti/header.h"
#include "io/formats/nifti/sidecar.h"
#include "io/meta/json.h"
#include "io/meta/placement.h"
#include "io/meta/units.h"

static const vxm_compression compressions[] = {
    {"gzip", 1, 1, 9}, {"none", 0, 0, 0}, {.name = NULL}};

static int code_of(const vxm_nifti_word *words, const char *name)
{
    while (words->name && strcmp(words->name, name) != 0)
        words++;
    return words->code;
}

static void set_forms(const vxm_metadata *metadata, double scale, nifti_2_header *header)
{
    vxm_form sform = metadata->sform;
    /* An sform would claim an orientation, and viewers would mirror the crop against its source. */
    if (!sform.code && !metadata->qform.code && metadata->has_origin &&
        !metadata->origin_is_assumed) {
        sform.code = NIFTI_XFORM_ALIGNED_ANAT;
        for (int i = 0; i < 3; i++) {
            sform.columns[i][i] = header->pixdim[1 + i] / scale;
            sform.origin[i] = metadata->origin[i];
        }
    }
    double affine[VXM_AFFINE_NUMBERS];
    vxm_form_to_affine(&sform, affine);
    header->sform_code = sform.code;
    for (int i = 0; i < 4; i++) {
        header->srow_x[i] = scale * affine[i];
        header->srow_y[i] = scale * affine[4 + i];
        header->srow_z[i] = scale * affine[8 + i];
    }
    if (!metadata->qform.code)
        return;
    nifti_dmat44 matrix = {.m[3][3] = 1};
    vxm_form_to_affine(&metadata->qform, affine);
    for (int i = 0; i < VXM_AFFINE_NUMBERS; i++)
        matrix.m[i / 4][i % 4] = scale * affine[i];
    double q[10];
    nifti_dmat44_to_quatern(matrix, q, q + 1, q + 2, q + 3, q + 4, q + 5, q + 7, q + 8, q + 9,
                            q + 6);
    header->qform_code = metadata->qform.code;
    header->quatern_b = q[0];
    header->quatern_c = q[1];
    header->quatern_d = q[2];
    header->qoffset_x = q[3];
    header->qoffset_y = q[4];
    header->qoffset_z = q[5];
    for (int i = 0; i < 4; i++)
        header->pixdim[i] = q[6 + i];
}

static vxm_status describe(const vxm_file_request *request, nifti_2_header *header,
                           vxm_strings *warnings, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    const int own = *info->unit ? XYZT_TO_SPACE(code_of(vxm_nifti_units, info->unit)) : 0;
    const double ratio = own ? 0 : vxm_length_ratio(info->unit, "um"),
                 scale = ratio > 0 ? ratio : 1;
    *header = (nifti_2_header){
        .sizeof_hdr = sizeof *header,
        .magic = "n+2\0\r\n\032\n",
        .datatype = (int16_t)code_of(vxm_nifti_types, vxm_type_name(info->type)),
        .bitpix = (int16_t)(8 * vxm_type_size(info->type)),
        .dim = {1, 1, 1, 1, 1, 1, 1, 1},
        .pixdim = {1, 1, 1, 1, 1, 1, 1, 1},
        .scl_slope = 1,
        .intent_code = vxm_objects_of(request) ? NIFTI_INTENT_LABEL : NIFTI_INTENT_NONE,
        .xyzt_units = ratio > 0 ? NIFTI_UNITS_MICRON : own};
    for (int i = 0; i < 3 && request->metadata->sform.code; i++)
        header->pixdim[1 + i] = scale * vxm_column_length(&request->metadata->sform, i);
    for (int a = 0; a < info->ndim; a++) {
        const int d = (int)(strchr(VXM_NIFTI_AXES, info->axes[a]) - VXM_NIFTI_AXES) + 1;
        header->dim[0] = vxm_max(header->dim[0], d);
        header->dim[d] = info->shape[a];
        if (info->spacing[a] > 0 && d <= 4)
            header->pixdim[d] = info->spacing[a] * (d < 4 ? scale : 1);
        if (info->spacing[a] > 0 && d == 4)
            header->xyzt_units |= NIFTI_UNITS_SEC;
    }
    const vxm_fourth_axis *fourth = &request->metadata->fourth_axis;
    header->toffset = fourth->offset;
    if (fourth->spectral_unit) {
        header->pixdim[4] = fourth->spectral_step;
        header->xyzt_units = XYZT_TO_SPACE(header->xyzt_units) | fourth->spectral_unit;
    }
    set_forms(request->metadata, scale, header);
    if (!*info->unit || XYZT_TO_SPACE(header->xyzt_units))
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: NIfTI cannot hold the unit '%s', so the voxel size has none",
                           request->name, info->unit);
}

static vxm_status choose_version(const vxm_file_request *request, bool *second, vxm_error *error)
{
    bool fits = true;
    for (int a = 0; a < request->info.ndim; a++)
        fits &= request->info.shape[a] <= INT16_MAX;
    *second = *request->version ? *request->version == '2' : !fits || request->metadata->was_nifti2;
    if (fits || *second)
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT,
        "%s: NIfTI-1 holds at most 32767 voxels along an axis, not %s: use --format-version 2",
        request->name, vxm_shape_string(&request->info).text);
}

/* All that comes before the voxels: the header, and the pipeline as a comment. */
static vxm_status make_front(const vxm_file_request *request, char **front, int64_t *bytes,
                             vxm_strings *warnings, vxm_error *error)
{
    nifti_2_header second;
    bool is_second;
    char *comment;
    VXM_TRY(describe(request, &second, warnings, error));
    VXM_TRY(choose_version(request, &is_second, error));
    VXM_TRY(vxm_json_dump(vxm_json_sign(json_object(), request), 0, &comment, error));
    nifti_1_header first = {.sizeof_hdr = sizeof first, .magic = "n+1"};
    const size_t size = is_second ? sizeof second : sizeof first;
    const int32_t extension[] = {(int32_t)vxm_round_up((int64_t)strlen(comment) + 9, 16),
                                 NIFTI_ECODE_COMMENT};
    second.vox_offset = *bytes = (int64_t)size + 4 + extension[0];
    VXM_COPY_NIFTI_HEADER(first, second);
    first.vox_offset = (float)*bytes;
    *front = calloc((size_t)*bytes, 1);
    if (*front) {
        memcpy(*front, is_second ? (void *)&second : (void *)&first, size);
        (*front)[size] = 1;
        memcpy(*front + size + 4, extension, sizeof extension);
        memcpy(*front + size + 4 + sizeof extension, comment, strlen(comment) + 1);
    }
    free(comment);
    return *front ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* The name says whether to compress, and --compress only how much. */
static vxm_status choose_level(const vxm_file_request *request, int *level, vxm_error *error)
{
    const vxm_compression *chosen;
    const bool packed = vxm_ends_with(request->name, ".gz");
    VXM_TRY(vxm_parse_compression(*request->compress || packed ? request->compress : "none",
                                  compressions, &chosen, level, error));
    if (packed == chosen->code)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s: --compress %s does not suit that name: end it in %s", request->name,
                    request->compress, packed ? ".nii" : ".nii.gz");
}

static vxm_status pack(vxm_direct_writer *to, const vxm_threads *threads, vxm_error *error)
{
    int level;
    VXM_TRY(choose_level(to->request, &level, error));
    return vxm_gzip_file(&to->temporary_file,
                         to->layout.offset + vxm_image_bytes(&to->request->info), &to->file, level,
                         threads, error);
}

static vxm_status create_nifti(vxm_file *file, const vxm_file_request *request,
                               vxm_strings *warnings, vxm_writer **writer, vxm_error *error)
{
    vxm_direct_writer plan = {.request = request,
                              .layout = vxm_raw_ordered(&request->info, "pctzyx")};
    int level = 0;
    char *front = NULL;
    vxm_status status = choose_level(request, &level, error);
    if (status == VXM_OK)
        status = make_front(request, &front, &plan.layout.offset, warnings, error);
    plan.finish = level ? pack : NULL;
    status = vxm_direct_create(status, file, &plan, front, level > 0, writer, error);
    free(front);
    return status;
}

const vxm_format_ops vxm_nifti_ops = {vxm_nifti_open,
                                      create_nifti,
                                      compressions,
                                      .check_target = vxm_sidecar_check,
                                      .naming = &vxm_sidecar_naming,
                                      .is_finished = vxm_sidecar_is_finished,
                                      .sidecar_name = vxm_sidecar_name};
