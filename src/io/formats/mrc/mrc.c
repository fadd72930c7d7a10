/* MRC2014 and its forebears, the format of electron microscopy and of density maps. */
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/layout/direct.h"
#include "io/meta/units.h"

enum { LABELS = 10, LABEL_BYTES = 80, VOLUME = 1, VOLUME_STACK = 401, IMOD_STAMP = 1146047817 };
enum { BYTE_MODE = 0, FOUR_BIT_MODE = 101, MRC2014 = 20140 };
/* The bits of `imod_flags`. */
enum { IMOD_SIGNED_BYTES = 1, IMOD_STANDARD_ORIGIN = 4, IMOD_FOUR_BITS = 16 };

typedef struct mrc_header {
    int32_t count[3], mode, start[3], intervals[3]; /* columns, rows, sections; then x, y, z */
    float cell[3], angles[3];
    int32_t axis[3]; /* 1 to 3 for x to z, of columns, rows and sections */
    float lowest, highest, mean;
    int32_t space_group, extended_bytes, spare[2];
    char extended_type[4];
    int32_t version, spare_too[10], imod_stamp, imod_flags, spare_again[9];
    float origin[3];
    char magic[4];
    unsigned char machine[4];
    float deviation;
    int32_t label_count;
    char labels[LABELS][LABEL_BYTES];
} mrc_header;

_Static_assert(sizeof(mrc_header) == 1024, "the header has no padding");

static const struct {
    int mode;
    const char *type;
} modes[] = {{0, "int8"},      {1, "int16"},  {2, "float32"}, {3, "complex32"},
             {4, "complex64"}, {6, "uint16"}, {12, "float16"}};

static bool has_imod_flag(const mrc_header *header, int flag)
{
    return header->imod_stamp == IMOD_STAMP && header->imod_flags & flag;
}

/* Older files may have anything in the place of the version. */
static bool is_mrc2014(const mrc_header *header)
{
    return header->version >= MRC2014 && header->version < 21000;
}

/* MRC2014's bytes are signed, but many programs write unsigned ones. IMOD has a flag for that; for
 * the others the header's minimum and maximum tell. If these fit both, the version does. */
static bool has_signed_bytes(const mrc_header *header)
{
    if (header->imod_stamp == IMOD_STAMP)
        return has_imod_flag(header, IMOD_SIGNED_BYTES);
    if (!(header->lowest >= 0 && header->highest >= header->lowest && header->highest > 0))
        return true;
    return header->highest <= INT8_MAX && is_mrc2014(header);
}

/* Before mode 101, SerialEM saved 4-bit frames as bytes of half the width, with a flag or at first
 * with only a label. A program that unpacks them adds a label of its own. */
static bool is_half_width(const mrc_header *header)
{
    static const char label[] = "4 bits packed";
    return header->mode == BYTE_MODE &&
           (has_imod_flag(header, IMOD_FOUR_BITS) ||
            (header->label_count == 1 &&
             memmem(header->labels[0], LABEL_BYTES, label, strlen(label))));
}

static vxm_status read_type(const mrc_header *header, const char *name, vxm_filter_block *block,
                            vxm_error *error)
{
    if (header->mode == FOUR_BIT_MODE || is_half_width(header))
        block->packing = VXM_FOUR_BITS;
    if (block->packing == VXM_FOUR_BITS ||
        (header->mode == BYTE_MODE && !has_signed_bytes(header))) {
        block->stored = vxm_stored_of(VXM_UINT8);
        return VXM_OK;
    }
    for (size_t m = 0; m < VXM_COUNT_OF(modes); m++)
        if (modes[m].mode == header->mode && vxm_parse_dtype(modes[m].type, &block->stored))
            return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_IO,
        "%s: voxmill does not read MRC mode %d: convert it with IMOD's newstack -mode 2", name,
        header->mode);
}

static double voxel_size(const mrc_header *header, int axis)
{
    return header->intervals[axis] > 0
               ? vxm_usable_spacing(header->cell[axis] / (float)header->intervals[axis])
               : 0;
}

/* 0, 1 or 2 for x, y and z, of the columns, rows or sections. */
static int axis_of(const mrc_header *header, int dimension)
{
    unsigned named = 0;
    for (int i = 0; i < 3; i++)
        named |= 1U << vxm_clamp(header->axis[i], 0, 4);
    return named == 0xe ? header->axis[dimension] - 1 : dimension;
}

static vxm_status describe(const vxm_file *file, mrc_header *header, vxm_filter_block *block,
                           vxm_error *error)
{
    VXM_TRY(vxm_file_read(file, header, sizeof *header, 0, error));
    /* Many programs get the machine stamp wrong, but these numbers are small. */
    const bool swapped = (uint32_t)(header->mode | header->axis[0]) > UINT16_MAX;
    /* A file from before 2000 has its origin, as z, x and y, where the magic came to be. */
    const bool is_old = memcmp(header->magic, "MAP", 3) != 0;
    if (is_old) {
        memcpy(&header->origin[0], header->machine, sizeof(float));
        header->origin[1] = header->deviation;
        memcpy(&header->origin[2], header->magic, sizeof(float));
    }
    if (swapped) {
        vxm_swap_bytes(header, offsetof(mrc_header, extended_type), 4);
        vxm_swap_bytes(&header->version,
                       offsetof(mrc_header, magic) - offsetof(mrc_header, version), 4);
        vxm_swap_bytes(&header->label_count, sizeof header->label_count, 4);
    }
    /* IMOD's own origin, which it wrote before version 4.7, has the opposite sign. */
    if ((is_old || header->imod_stamp == IMOD_STAMP) &&
        !has_imod_flag(header, IMOD_STANDARD_ORIGIN) && !is_mrc2014(header))
        for (int i = 0; i < 3; i++)
            header->origin[i] = 0 - header->origin[i];
    VXM_TRY(read_type(header, file->name, block, error));
    if (header->extended_bytes < 0)
        return VXM_FAIL_DAMAGED(error, file->name, "its header");
    block->stored.swapped = swapped;
    block->offset = (int64_t)sizeof *header + header->extended_bytes;
    vxm_image_info *info = &block->info;
    int64_t count[3] = {(int64_t)header->count[0] * (is_half_width(header) ? 2 : 1),
                        header->count[1], header->count[2]};
    const int32_t depth = header->intervals[2];
    if (header->space_group >= VOLUME_STACK && depth > 0 && count[2] % depth == 0) {
        info->axes[0] = 't';
        info->shape[info->ndim++] = count[2] / depth;
        count[2] = depth;
    }
    for (int i = header->space_group == 0 && count[2] == 1 ? 1 : 2; i >= 0; i--) {
        const int axis = axis_of(header, i);
        info->axes[info->ndim] = (char)('x' + axis);
        info->spacing[info->ndim] = voxel_size(header, axis);
        if (info->spacing[info->ndim] > 0)
            vxm_spell_unit("angstrom", info->unit);
        info->shape[info->ndim++] = count[i];
    }
    return VXM_OK;
}

static bool is_skewed(const float *angles)
{
    bool skewed = false;
    for (int i = 0; i < 3; i++) {
        /* Some programs leave them 0. */
        if (!(angles[i] > 0 && angles[i] < 180))
            return false;
        skewed |= fabsf(angles[i] - 90) > 1e-3F;
    }
    return skewed;
}

/* MRC's first row is the bottom one, but for the files that IMOD knows by these signs. */
static bool inverts_y(const mrc_header *header)
{
    const bool thermo_fisher =
        !memcmp(header->extended_type, "FEI", 3) && header->version == MRC2014;
    return header->imod_stamp != IMOD_STAMP && axis_of(header, 1) == 1 &&
           (thermo_fisher || header->axis[1] == -2);
}

static vxm_cell cell_of(const mrc_header *header)
{
    const int32_t group =
        header->space_group - (header->space_group >= VOLUME_STACK ? VOLUME_STACK - VOLUME : 0);
    const bool skewed = is_skewed(header->angles);
    vxm_cell cell = {.is_stack = group == 0 && header->count[2] > 1,
                     .has_bytes = header->mode == BYTE_MODE || header->mode == FOUR_BIT_MODE,
                     .inverts_y = inverts_y(header),
                     .is_crystal = group > VOLUME || skewed,
                     .by_start =
                         header->origin[0] == 0 && header->origin[1] == 0 && header->origin[2] == 0,
                     .space_group = group > VOLUME ? group : VOLUME};
    for (int i = 0; i < 3; i++) {
        cell.start[axis_of(header, i)] = header->start[i];
        cell.intervals[i] = header->intervals[i];
        cell.resampled |= header->intervals[i] <= 0;
        cell.angles[i] = skewed ? header->angles[i] : 90;
    }
    return cell;
}

static vxm_status open_mrc(vxm_file *file, const char *part, vxm_strings *warnings,
                           vxm_opened_file *opened, vxm_error *error)
{
    mrc_header header;
    vxm_filter_block block = {.format = "mrc"};
    VXM_TRY(vxm_direct_open(describe(file, &header, &block, error), file, &block, opened, error));
    vxm_metadata *metadata = &opened->reader->metadata;
    metadata->cell = cell_of(&header);
    /* Crystallographic maps give their place in voxels. */
    for (int i = 0; i < 3 && metadata->cell.by_start; i++)
        header.origin[i] = (float)(metadata->cell.start[i] * voxel_size(&header, i));
    metadata->has_origin =
        *block.info.unit && isfinite(header.origin[0] + header.origin[1] + header.origin[2]);
    for (int i = 0; i < 3 && metadata->has_origin; i++)
        metadata->origin[i] = header.origin[i];
    opened->reader->z_spacing = voxel_size(&header, 2);
    /* Programs repeat the pixel size as the depth of an image that has none. */
    metadata->z_spacing_is_implied = metadata->cell.is_stack || header.count[2] == 1;
    return VXM_OK;
}

/* ---- Writing ---- */

enum { BLOCK_VOXELS = 1 << 17, ROUND_BLOCKS = 256 };

typedef struct summary {
    double count, lowest, highest, mean, squares;
} summary;

typedef struct summary_round {
    const vxm_direct_writer *to;
    int64_t first, voxels;
    summary blocks[ROUND_BLOCKS];
} summary_round;

static vxm_status summarise_block(void *user, int64_t task, int thread, vxm_error *error)
{
    summary_round *job = user;
    vxm_stored as_float64 = vxm_stored_of(job->to->request->info.type);
    as_float64.slope = 1;
    const vxm_raw_layout flat = {.ndim = 1,
                                 .item = as_float64.bytes,
                                 .offset = sizeof(mrc_header),
                                 .strides = {as_float64.bytes}};
    const int64_t first = job->first + task * BLOCK_VOXELS;
    const vxm_box box = {{first}, {vxm_min(BLOCK_VOXELS, job->voxels - first)}, {1}};
    double *values = malloc(BLOCK_VOXELS * sizeof *values);
    const vxm_status status =
        values ? vxm_direct_read(&job->to->file, &flat, &as_float64, &box, values,
                                 (int64_t[]){sizeof *values}, NULL, error)
               : VXM_FAIL_MEMORY(error);
    summary found = {.lowest = INFINITY, .highest = -INFINITY};
    double centre = 0, sum = 0;
    for (int64_t i = 0; status == VXM_OK && i < box.count[0]; i++) {
        if (!isfinite(values[i]))
            continue;
        centre = found.count++ > 0 ? centre : values[i];
        found.lowest = values[i] < found.lowest ? values[i] : found.lowest;
        found.highest = values[i] > found.highest ? values[i] : found.highest;
        sum += values[i] - centre;
        found.squares += (values[i] - centre) * (values[i] - centre);
    }
    found.mean = centre + sum / fmax(found.count, 1);
    found.squares -= sum * sum / fmax(found.count, 1);
    job->blocks[task] = found;
    free(values);
    return status;
}

static void merge(summary *all, const summary *more)
{
    const double apart = more->mean - all->mean,
                 share = more->count / fmax(all->count + more->count, 1);
    all->squares += more->squares + apart * apart * all->count * share;
    all->mean += apart * share;
    all->count += more->count;
    all->lowest = fmin(all->lowest, more->lowest);
    all->highest = fmax(all->highest, more->highest);
}

/* Viewers take their contrast from these figures. Fixed blocks keep them the same for any tiles. */
static vxm_status add_statistics(vxm_direct_writer *to, const vxm_threads *threads,
                                 vxm_error *error)
{
    summary_round job = {.to = to,
                         .voxels = vxm_product(to->request->info.shape, to->request->info.ndim)};
    summary all = {.lowest = INFINITY, .highest = -INFINITY};
    for (; job.first < job.voxels; job.first += (int64_t)ROUND_BLOCKS * BLOCK_VOXELS) {
        const int64_t count =
            vxm_min(ROUND_BLOCKS, vxm_ceil_div(job.voxels - job.first, BLOCK_VOXELS));
        VXM_TRY(vxm_parallel(threads, count, summarise_block, &job, error));
        for (int64_t b = 0; b < count; b++)
            merge(&all, &job.blocks[b]);
    }
    if (all.count == 0)
        return VXM_OK;
    const float figures[] = {(float)all.lowest, (float)all.highest, (float)all.mean},
                deviation = (float)sqrt(fmax(all.squares, 0) / all.count);
    VXM_TRY(
        vxm_file_write(&to->file, figures, sizeof figures, offsetof(mrc_header, lowest), error));
    return vxm_file_write(&to->file, &deviation, sizeof deviation, offsetof(mrc_header, deviation),
                          error);
}

static void add_label(mrc_header *header, const char *key, const char *text)
{
    char whole[LABELS * LABEL_BYTES + 1];
    snprintf(whole, sizeof whole, "%s: %s", key, text);
    for (const char *at = whole; *(at += strspn(at, " ")) && header->label_count < LABELS;
         header->label_count++)
        for (int i = 0; i < LABEL_BYTES; at += *at != '\0', i++)
            header->labels[header->label_count][i] = (char)(!*at                       ? ' '
                                                            : *at >= ' ' && *at <= '~' ? *at
                                                                                       : '?');
}

static vxm_status calibrate(const vxm_file_request *request, mrc_header *header,
                            vxm_strings *warnings, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    const double angstroms = vxm_length_ratio(info->unit, "angstrom");
    bool lost = false;
    for (int a = 0; a < info->ndim; a++) {
        const int i = vxm_spatial_number(info->axes[a]);
        if (i < 0)
            continue;
        lost |= info->spacing[a] > 0 && angstroms == 0;
        header->cell[i] = (float)(info->spacing[a] * angstroms * header->intervals[i]);
        header->origin[i] = request->metadata->has_origin && info->spacing[a] > 0
                                ? (float)(request->metadata->origin[i] * angstroms)
                                : 0;
    }
    if (!lost)
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: the voxel size is left out, since MRC's is in angstroms and the "
                           "image's has no known unit",
                           request->name);
}

/* A space group means something only with its unit cell, and the map's place in that. */
static vxm_status keep_crystal(const vxm_file_request *request, mrc_header *header,
                               vxm_strings *warnings, vxm_error *error)
{
    const vxm_cell *cell = &request->metadata->cell;
    if (!cell->is_crystal)
        return VXM_OK;
    if (!cell->turned)
        memcpy(header->angles, cell->angles, sizeof header->angles);
    if (!cell->resampled && header->space_group == VOLUME) {
        header->space_group = cell->space_group;
        for (int i = 0; i < 3; i++) {
            header->cell[i] =
                (float)((double)header->cell[i] * cell->intervals[i] / header->intervals[i]);
            header->intervals[i] = cell->intervals[i];
            header->start[i] = cell->by_start ? cell->start[i] : 0;
            header->origin[i] = cell->by_start ? 0 : header->origin[i];
        }
        return VXM_OK;
    }
    if (cell->space_group > VOLUME)
        VXM_TRY(vxm_strings_add(warnings, error,
                                "%s: space group %d and its unit cell are left out, since the "
                                "result is no single map on the input's grid",
                                request->name, cell->space_group));
    if (!cell->turned || !is_skewed(cell->angles))
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: the cell's angles become 90 degrees, since axes are reversed or "
                           "renamed: the map will look sheared",
                           request->name);
}

static vxm_status make_header(const vxm_file_request *request, mrc_header *header,
                              vxm_strings *warnings, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    const bool is_unsigned = info->type == VXM_UINT8 && request->metadata->cell.has_bytes;
    size_t m = 0;
    while (m < VXM_COUNT_OF(modes) &&
           strcmp(modes[m].type, vxm_type_name(is_unsigned ? VXM_INT8 : info->type)) != 0)
        m++;
    if (m == VXM_COUNT_OF(modes))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: MRC cannot hold %s: end the pipeline with 'convert %s', or write .h5 or .tif",
            request->name, vxm_type_name(info->type),
            info->type == VXM_UINT8 ? "uint16" : "float32");
    for (const char *letter = "pc"; *letter; letter++)
        if (vxm_length_along(info, *letter) > 1)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: MRC cannot hold the %c axis of %s: put {%c} in the name, or keep "
                            "one with 'crop %c=0'",
                            request->name, *letter, vxm_shape_string(info).text, *letter, *letter);
    const int64_t count[] = {vxm_length_along(info, 'x'), vxm_length_along(info, 'y'),
                             vxm_length_along(info, 'z') * vxm_length_along(info, 't')};
    if (vxm_max(count[0], vxm_max(count[1], count[2])) > INT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the axes of %s are too long for MRC: write .h5", request->name,
                        vxm_shape_string(info).text);
    const bool has_z = vxm_axis_position(info, 'z') >= 0, has_t = vxm_axis_position(info, 't') >= 0;
    const bool is_stack =
        !has_z ||
        (!has_t && (request->metadata->cell.is_stack || vxm_ends_with(request->name, ".mrcs")));
    /* The statistics are marked as unknown until they are added. */
    *header = (mrc_header){.mode = modes[m].mode,
                           .angles = {90, 90, 90},
                           .axis = {1, 2, 3},
                           .highest = -1,
                           .mean = -2,
                           .deviation = -1,
                           .space_group = is_stack ? 0
                                          : has_t  ? VOLUME_STACK
                                                   : VOLUME,
                           .version = 20141,
                           .magic = {'M', 'A', 'P', ' '},
                           .machine = {VXM_BIG_ENDIAN ? 0x11 : 0x44, VXM_BIG_ENDIAN ? 0x11 : 0x44}};
    for (int i = 0; i < 3; i++) {
        header->count[i] = (int32_t)count[i];
        header->intervals[i] = (int32_t)vxm_length_along(info, (char)('x' + i));
    }
    if (is_stack)
        header->intervals[2] = 1;
    if (request->metadata->cell.inverts_y) {
        /* Marked as Thermo Fisher's. IMOD's stamp would undo that, so here only the maximum shows
         * that bytes are unsigned. */
        memcpy(header->extended_type, "FEI1", sizeof header->extended_type);
        header->version = MRC2014;
    } else if (is_unsigned) {
        /* MRC2014 has no unsigned bytes, so these are marked as IMOD marks them. */
        header->version = 0;
        header->imod_stamp = IMOD_STAMP;
        header->imod_flags = IMOD_STANDARD_ORIGIN;
    }
    add_label(header, "voxmill_version", VXM_VERSION);
    if (*request->rescale)
        add_label(header, "voxmill_rescale", request->rescale);
    add_label(header, "voxmill_pipeline", request->pipeline);
    /* JSON that is cut short is of no use. */
    const int room = (LABELS - header->label_count) * LABEL_BYTES;
    if (*request->found && strlen("voxmill_found: ") + strlen(request->found) <= (size_t)room)
        add_label(header, "voxmill_found", request->found);
    VXM_TRY(calibrate(request, header, warnings, error));
    return keep_crystal(request, header, warnings, error);
}

static vxm_status create_mrc(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                             vxm_writer **writer, vxm_error *error)
{
    mrc_header header;
    vxm_direct_writer plan = {.request = request,
                              .layout = vxm_raw_ordered(&request->info, "tzyx"),
                              .finish = add_statistics};
    plan.layout.offset = sizeof header;
    return vxm_direct_create(make_header(request, &header, warnings, error), file, &plan, &header,
                             false, writer, error);
}

static const vxm_format_ops ops = {.open = open_mrc, .create = create_mrc};

/* Files from before 2000 have no magic, but the same plain order of axes. */
static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    return length >= VXM_PROBED_BYTES &&
           (VXM_HOLDS(208, "MAP") || VXM_HOLDS(64, "\1\0\0\0\2\0\0\0\3\0\0\0") ||
            VXM_HOLDS(64, "\0\0\0\1\0\0\0\2\0\0\0\3"));
}

const vxm_format vxm_mrc_format = {
    .title = "MRC",
    .extensions = VXM_WORDS(".mrc", ".map", ".mrcs", ".rec", ".st", ".ccp4"),
    .probe = probe,
    .ops = &ops,
    .may_be_gzipped = true,
};
