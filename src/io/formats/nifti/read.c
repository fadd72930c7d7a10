#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/formats/nifti/header.h"
#include "io/formats/nifti/sidecar.h"
#include "io/meta/json.h"
#include "io/meta/placement.h"
#include "io/meta/units.h"
#include "io/storage/gunzip.h"

const vxm_nifti_word vxm_nifti_types[] = {
    {DT_UINT8, "uint8"},           {DT_INT8, "int8"},
    {DT_UINT16, "uint16"},         {DT_INT16, "int16"},
    {DT_UINT32, "uint32"},         {DT_INT32, "int32"},
    {DT_UINT64, "uint64"},         {DT_INT64, "int64"},
    {DT_FLOAT32, "float32"},       {DT_FLOAT64, "float64"},
    {DT_FLOAT128, "float128"},     {DT_COMPLEX64, "complex64"},
    {DT_COMPLEX128, "complex128"}, {DT_RGB24, "uint8"},
    {DT_RGBA32, "uint8"},          {0, NULL}};
const vxm_nifti_word vxm_nifti_units[] = {{NIFTI_UNITS_METER, "m"},
                                          {NIFTI_UNITS_MM, "mm"},
                                          {NIFTI_UNITS_MICRON, "um"},
                                          {NIFTI_UNITS_SEC, "s"},
                                          {NIFTI_UNITS_MSEC, "ms"},
                                          {NIFTI_UNITS_USEC, "us"},
                                          {0, NULL}};

static const char *name_of(const vxm_nifti_word *words, int code)
{
    while (words->name && words->code != code)
        words++;
    return words->name ? words->name : "";
}

typedef struct nifti {
    nifti_2_header header; /* NIfTI-1's is widened to this */
    bool is_second, swapped, in_two_files;
} nifti;

static vxm_status read_header(const vxm_file *file, nifti *found, vxm_error *error)
{
    nifti_1_header first;
    VXM_TRY(vxm_file_read(file, &first, sizeof first, 0, error));
    found->swapped = (uint32_t)first.sizeof_hdr > UINT16_MAX;
    if (found->swapped)
        nifti_swap_as_nifti1(&first);
    found->is_second = first.sizeof_hdr == sizeof found->header;
    if (found->is_second) {
        VXM_TRY(vxm_file_read(file, &found->header, sizeof found->header, 0, error));
        if (found->swapped)
            nifti_swap_as_nifti2(&found->header);
    } else {
        VXM_COPY_NIFTI_HEADER(found->header, first);
        /* FreeSurfer puts the length of a surface in glmin if it is too long for dim[1]. */
        if (first.dim[1] == -1 && first.glmin > 0)
            found->header.dim[1] = first.glmin;
        found->header.vox_offset = fabsf(first.vox_offset) < 1e15F ? (int64_t)first.vox_offset : -1;
    }
    found->in_two_files = (found->is_second ? found->header.magic : first.magic)[1] == 'i';
    if (found->header.dim[0] < 1 || found->header.dim[0] > 7 || found->header.vox_offset < 0 ||
        (!found->is_second && first.sizeof_hdr != sizeof first))
        return VXM_FAIL_DAMAGED(error, file->name, "its header");
    if (!found->in_two_files)
        found->header.vox_offset = vxm_max(found->header.vox_offset, first.sizeof_hdr + 4);
    return VXM_OK;
}

/* Programs write a size of 1 without a unit where they know none. */
static double spacing_of(const nifti_2_header *header, int dimension)
{
    const double size = fabs(header->pixdim[dimension]);
    const int length = XYZT_TO_SPACE(header->xyzt_units), time = XYZT_TO_TIME(header->xyzt_units);
    if (dimension < 4)
        return size != 1 || length || header->qform_code || header->sform_code ? size : 0;
    if (dimension > 4)
        return 0;
    return time ? size * vxm_seconds_in(name_of(vxm_nifti_units, time)) : size != 1 ? size : 0;
}

static vxm_status describe(const nifti *found, const char *name, vxm_filter_block *block,
                           vxm_error *error)
{
    const nifti_2_header *header = &found->header;
    vxm_image_info *info = &block->info;
    if (!vxm_parse_dtype(name_of(vxm_nifti_types, header->datatype), &block->stored))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: voxmill does not read NIfTI's data type %d: save it as float32", name,
                        header->datatype);
    const int samples = header->datatype == DT_RGB24    ? 3
                        : header->datatype == DT_RGBA32 ? 4
                                                        : 0,
              most = samples ? 4 : 6;
    for (int d = (int)header->dim[0]; d >= 1; d--) {
        if (d > most && header->dim[d] > 1)
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: has more than %d axes: split it with fslsplit or nibabel", name,
                            most);
        if (d > most)
            continue;
        info->axes[info->ndim] = VXM_NIFTI_AXES[d - 1];
        info->spacing[info->ndim] = spacing_of(header, d);
        info->shape[info->ndim++] = header->dim[d];
    }
    if (samples) {
        info->axes[info->ndim] = 'c';
        info->shape[info->ndim++] = samples;
    }
    vxm_spell_unit(name_of(vxm_nifti_units, XYZT_TO_SPACE(header->xyzt_units)), info->unit);
    const double slope = header->scl_slope,
                 intercept = isfinite(header->scl_inter) ? header->scl_inter : 0;
    if (!samples && isfinite(slope) && slope != 0 && (slope != 1 || intercept != 0)) {
        block->stored.slope = slope;
        block->stored.intercept = intercept;
    }
    block->stored.swapped = found->swapped;
    block->offset = header->vox_offset;
    return VXM_OK;
}

static vxm_fourth_axis fourth_axis_of(const nifti_2_header *header)
{
    const int unit = XYZT_TO_TIME(header->xyzt_units);
    const double offset = isfinite(header->toffset) ? header->toffset : 0;
    if (unit == NIFTI_UNITS_HZ || unit == NIFTI_UNITS_PPM || unit == NIFTI_UNITS_RADS)
        return (vxm_fourth_axis){unit, isfinite(header->pixdim[4]) ? header->pixdim[4] : 0, offset};
    return (vxm_fourth_axis){.offset = offset *
                                       (unit ? vxm_seconds_in(name_of(vxm_nifti_units, unit)) : 1)};
}

static void read_forms(const nifti_2_header *header, vxm_metadata *metadata)
{
    double affine[VXM_AFFINE_NUMBERS];
    for (int i = 0; i < 4; i++) {
        affine[i] = header->srow_x[i];
        affine[4 + i] = header->srow_y[i];
        affine[8 + i] = header->srow_z[i];
    }
    if (header->sform_code > 0)
        metadata->sform = vxm_form_of_affine(header->sform_code, affine);
    const nifti_dmat44 turned = nifti_quatern_to_dmat44(
        header->quatern_b, header->quatern_c, header->quatern_d, header->qoffset_x,
        header->qoffset_y, header->qoffset_z, fabs(header->pixdim[1]), fabs(header->pixdim[2]),
        fabs(header->pixdim[3]), header->pixdim[0] < 0 ? -1 : 1);
    memcpy(affine, turned.m, sizeof affine);
    if (header->qform_code > 0)
        metadata->qform = vxm_form_of_affine(header->qform_code, affine);
}

/* Formats without an affine can hold one that only scales by the voxel size and shifts. */
static void find_origin(const nifti_2_header *header, vxm_metadata *metadata)
{
    const vxm_form *form = vxm_best_form(metadata);
    if (!form)
        return;
    vxm_form plain = *form;
    for (int i = 0; i < 9; i++)
        plain.columns[i / 3][i % 3] = i / 3 == i % 3 ? spacing_of(header, 1 + i / 3) : 0;
    /* A fixed size, so that the answer is the same for a single slice as for its volume. */
    const vxm_lattice voxels = {.form = *form, .lengths = {1000, 1000, 1000}, .unit = ""};
    metadata->has_origin = isfinite(form->origin[0] + form->origin[1] + form->origin[2]) &&
                           vxm_lies_on(&voxels, &plain, "");
    if (metadata->has_origin)
        memcpy(metadata->origin, form->origin, sizeof metadata->origin);
}

/* The intent does not say within what labels are numbered, but our own comment does. */
static vxm_status read_objects(const vxm_file *file, const nifti *found, vxm_objects *objects,
                               vxm_error *error)
{
    const int intent = found->header.intent_code;
    if (intent != NIFTI_INTENT_LABEL && intent != NIFTI_INTENT_NEURONAME)
        return VXM_OK;
    *objects = VXM_OBJECTS_IN_VOLUMES;
    /* After the header come the flag for extensions, and the first one's size and code. */
    const int64_t start = (found->is_second ? sizeof(nifti_2_header) : sizeof(nifti_1_header)) + 12,
                  bytes = found->header.vox_offset - start;
    if (found->in_two_files || bytes <= 0 || bytes > 16 * VXM_MIB)
        return VXM_OK;
    char *text = calloc((size_t)bytes + 1, 1);
    if (!text)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = vxm_file_read(file, text, bytes, start, error);
    json_t *comment = vxm_json_parse(text, 0, &(json_error_t){0});
    const vxm_objects named = vxm_objects_named(vxm_json_string(comment, "voxmill_labels"));
    *objects = named ? named : *objects;
    json_decref(comment);
    free(text);
    return status;
}

/* Swaps NAME.hdr for NAME.img. */
static vxm_status open_voxels(vxm_file *file, vxm_error *error)
{
    char *name = strdup(file->name);
    if (!name)
        return VXM_FAIL_MEMORY(error);
    char *extension =
        name + vxm_max(0, (int64_t)strlen(name) - (vxm_ends_with(name, ".gz") ? 6 : 3));
    vxm_status status = VXM_OK;
    if (strncasecmp(extension, "hdr", 3) != 0)
        status = VXM_FAIL(error, VXM_ERROR_IO,
                          "%s: is the header of a pair of files: name them .hdr and .img", name);
    for (int i = 0; i < 3 && status == VXM_OK; i++)
        extension[i] = (extension[i] < 'a' ? "IMG" : "img")[i];
    vxm_file_close(file);
    if (status == VXM_OK)
        status = vxm_file_open(name, file, error);
    if (status == VXM_OK && vxm_ends_with(name, ".gz"))
        status = vxm_gunzip_attach(file, error);
    free(name);
    return status;
}

vxm_status vxm_nifti_open(vxm_file *file, const char *part, vxm_strings *warnings,
                          vxm_opened_file *opened, vxm_error *error)
{
    nifti found = {.swapped = false};
    vxm_filter_block block = {.format = "nifti"};
    vxm_objects objects = VXM_NO_OBJECTS;
    vxm_status status = read_header(file, &found, error);
    if (status == VXM_OK)
        status = describe(&found, file->name, &block, error);
    if (status == VXM_OK)
        status = read_objects(file, &found, &objects, error);
    if (status == VXM_OK && found.in_two_files)
        status = open_voxels(file, error);
    VXM_TRY(vxm_direct_open(status, file, &block, opened, error));
    vxm_reader *reader = opened->reader;
    read_forms(&found.header, &reader->metadata);
    find_origin(&found.header, &reader->metadata);
    reader->metadata.fourth_axis = fourth_axis_of(&found.header);
    reader->metadata.objects = objects;
    reader->metadata.was_nifti2 = found.is_second;
    reader->z_spacing = vxm_usable_spacing(spacing_of(&found.header, 3));
    status = found.in_two_files ? vxm_reader_note_path(reader, opened->file->name, error) : VXM_OK;
    if (status == VXM_OK)
        status = vxm_sidecar_read(opened->file->name, reader, warnings, error);
    if (status != VXM_OK)
        vxm_reader_free(reader);
    return status;
}
