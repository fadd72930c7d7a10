/* The slices that `preview` shows, and where each goes in its picture. */
#include <stdio.h>
#include <string.h>

#include "steps/columns.h"
#include "steps/compose.h"
#include "steps/masks/masks.h"
#include "steps/preview/picture.h"
#include "steps/resample/warp.h"

enum { LABELS, PERCENTILES, SIZE };
enum { GAP = 4, NARROWEST = 200 };

static const vxm_parameter parameters[] = {
    [LABELS] = {.name = "labels",
                .kind = VXM_OPERAND,
                .is_placed = true,
                .bare = true,
                .help = "Labels or a mask on the same grid, to draw as coloured outlines."},
    [PERCENTILES] =
        {.name = "percentiles",
         .kind = VXM_NUMBERS,
         .highest = 100,
         .default_text = "0.5,99.5",
         .help = "Of each channel's slices: those that are shown as black and as the full colour."},
    [SIZE] = {.name = "size",
              .kind = VXM_INTEGER,
              .lowest = 16,
              .highest = 2048,
              .default_text = "640",
              .help = "The pixels along the longest side of a slice."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    const vxm_argument *given = &values[PERCENTILES];
    return given->count == 2 && given->numbers[0] < given->numbers[1]
               ? VXM_OK
               : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                          "percentiles must be two rising numbers, as in 1,99, not %s",
                          given->text);
}

/* The pixels of each of z, y and x, in true proportions; 1 for an axis that is not shown. Without
 * the spacing of every axis, voxels count as cubes. */
static void choose_lengths(const vxm_image *image, double size, int64_t *lengths,
                           vxm_picture *picture)
{
    const double *spacing = image->spacing + VXM_Z;
    bool is_shown[3], has_frame_size = spacing[2] > 0 || spacing[1] > 0;
    for (int w = 0; w < 3; w++) {
        is_shown[w] =
            vxm_spatial_number(image->letter[VXM_Z + w]) >= 0 && image->shape[VXM_Z + w] > 1;
        has_frame_size &= !w || !is_shown[w] || spacing[w] > 0;
    }
    double extents[3], longest = 0;
    for (int w = 0; w < 3; w++) {
        const double side = !has_frame_size  ? 1
                            : spacing[w] > 0 ? spacing[w]
                                             : fmax(spacing[1], spacing[2]);
        extents[w] = is_shown[w] || w == 2 ? side * (double)image->shape[VXM_Z + w] : 0;
        longest = fmax(longest, extents[w]);
    }
    for (int w = 0; w < 3; w++)
        lengths[w] = is_shown[w] ? vxm_round_length(size * extents[w] / longest) : 1;
    picture->pixel_size = longest / size;
    if (has_frame_size)
        snprintf(picture->unit, sizeof picture->unit, "%s", *image->unit ? image->unit : "units");
}

static vxm_status choose_colours(const vxm_value *image, vxm_picture *picture, vxm_error *error)
{
    static const uint32_t of_two[] = {0x00ff00, 0xff00ff};
    static const uint32_t of_more[VXM_MAX_SHOWN_CHANNELS] = {
        0xff0000, 0x00ff00, 0x0000ff, 0x00ffff, 0xff00ff, 0xffff00, 0xff8000, 0xffffff};
    const vxm_image_info info = vxm_info_of(image);
    const int count = picture->channel_count;
    vxm_metadata metadata;
    const vxm_status status = vxm_metadata_of(image, &metadata, error);
    const vxm_labels *channels = vxm_labels_along(&metadata, &info, 'c');
    for (int c = 0; c < count && status == VXM_OK; c++)
        picture->colours[c] =
            c < channels->count && channels->items[c].has_colour && channels->items[c].colour
                ? channels->items[c].colour
            : count == 1 ? 0xffffff
            : count == 2 ? of_two[c]
                         : of_more[c];
    vxm_metadata_clear(&metadata);
    return status;
}

/* Leaves the first position, the middle time point, and at most that many channels. */
static vxm_status take_volume(vxm_value **image, int64_t channels, vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    const int time_axis = in->letter[VXM_Z] == 't' ? VXM_Z : VXM_T;
    VXM_TRY(vxm_crop_range(image, VXM_P, 0, 1, error));
    VXM_TRY(vxm_crop_range(image, time_axis, in->shape[time_axis] / 2, 1, error));
    return vxm_crop_range(image, VXM_C, 0, vxm_min(channels, in->shape[VXM_C]), error);
}

/* The middle slice across the axis `w` of z, y and x, with a voxel for each pixel. Integers are
 * blurred if they shrink, but a blur would spread the NaN of a map. */
static vxm_status take_slice(vxm_value **image, int w, const int64_t *lengths, bool are_labels,
                             vxm_error *error)
{
    int64_t shape[3];
    memcpy(shape, lengths, sizeof shape);
    shape[w] = 1;
    VXM_TRY(vxm_crop_range(image, VXM_Z + w, (*image)->image->shape[VXM_Z + w] / 2, 1, error));
    VXM_TRY(vxm_resize(image, shape, VXM_NEAREST_TAP,
                       !are_labels && (*image)->image->type < VXM_FLOAT32, error));
    (*image)->is_sample = true;
    return VXM_OK;
}

/* The frame, below it the view along y, and beside it that along x. Gives the axis that each panel
 * lies across. */
static void lay_out(vxm_picture *picture, const int64_t *lengths, int *across)
{
    const int64_t depth = lengths[0], height = lengths[1], width = lengths[2];
    vxm_panel *panel = picture->panels;
    const bool has_frame = depth == 1 || (height > 1 && width > 1),
               is_volume = has_frame && depth > 1;
    if (has_frame) {
        *across++ = 0;
        *panel++ = (vxm_panel){0, 0, width, height, width, .column_step = 1};
    }
    if (depth > 1 && (is_volume || height == 1)) {
        *across++ = 1;
        *panel++ =
            (vxm_panel){0, is_volume ? height + GAP : 0, width, depth, width, .column_step = 1};
    }
    if (depth > 1 && height > 1) {
        *across = 2;
        *panel++ = is_volume ? (vxm_panel){width + GAP, 0, depth, height, 1, .column_step = height}
                             : (vxm_panel){0, 0, height, depth, height, .column_step = 1};
    }
    picture->panel_count = (int)(panel - picture->panels);
    picture->width = NARROWEST;
    while (panel-- > picture->panels) {
        picture->width = vxm_max(picture->width, panel->left + panel->width);
        picture->height = vxm_max(picture->height, panel->top + panel->height + VXM_FOOTER_HEIGHT);
    }
}

/* It needs each panel's slice, and then any of its labels. */
static vxm_status draw(vxm_node *node, vxm_error *error)
{
    vxm_picture *picture = node->table;
    for (int p = 0; p < picture->panel_count; p++) {
        picture->panels[p].values = node->needs[p]->data;
        if (node->need_count > picture->panel_count)
            picture->panels[p].labels = node->needs[picture->panel_count + p]->data;
    }
    double limits[2][VXM_MAX_SHOWN_CHANNELS];
    VXM_TRY(vxm_draw_picture(picture, limits[0], limits[1], error));
    for (int i = 0; i < 2 && !picture->shows_labels; i++) {
        const vxm_found_entry entry = {node->step, i ? "white" : "black",
                                       .count = (size_t)picture->channel_count,
                                       .value = node->results[0]->id};
        double *found;
        VXM_TRY(vxm_found_add(&node->graph->found, entry, &found, error));
        memcpy(found, limits[i], entry.count * sizeof *found);
    }
    return VXM_OK;
}

static vxm_status take_labels(vxm_value *image, const vxm_argument *given, vxm_value **labels,
                              vxm_error *error)
{
    vxm_beside beside;
    VXM_TRY(vxm_take_beside(image, "labels", given, &beside, error));
    *labels = beside.value;
    if (!*labels)
        return VXM_OK;
    VXM_TRY(vxm_add_move(labels, &beside.laid_out, error));
    return take_volume(labels, 1, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator drawing = {.kind = VXM_HOST_FUNCTION, .compute = draw};
    vxm_graph *graph = (*image)->node->graph;
    const vxm_image *in = (*image)->image;
    vxm_picture *picture = vxm_graph_allocate(graph, sizeof *picture);
    if (!picture)
        return VXM_FAIL_MEMORY(error);
    picture->shows_labels = vxm_meaning_of(*image) & VXM_IS_LABELS;
    picture->channel_count =
        picture->shows_labels ? 1 : (int)vxm_min(in->shape[VXM_C], VXM_MAX_SHOWN_CHANNELS);
    if (picture->channel_count < in->shape[VXM_C])
        VXM_TRY(vxm_warn_of_step(*image, error,
                                 "it shows %d of the %lld channels: choose others with crop c=",
                                 picture->channel_count, (long long)in->shape[VXM_C]));
    memcpy(picture->percents, values[PERCENTILES].numbers, sizeof picture->percents);
    int64_t lengths[3];
    int across[VXM_MAX_PANELS];
    choose_lengths(in, values[SIZE].numbers[0], lengths, picture);
    lay_out(picture, lengths, across);
    VXM_TRY(choose_colours(*image, picture, error));
    vxm_value *volumes[2] = {*image}, *slices[2 * VXM_MAX_PANELS];
    VXM_TRY(take_labels(*image, &values[LABELS], &volumes[1], error));
    VXM_TRY(take_volume(&volumes[0], picture->channel_count, error));
    int count = 0;
    for (int v = 0; v < 2 && volumes[v]; v++) {
        for (int p = 0; p < picture->panel_count; p++) {
            slices[count] = volumes[v];
            VXM_TRY(take_slice(&slices[count++], across[p], lengths, v || picture->shows_labels,
                               error));
        }
    }
    const vxm_image_info info = {sizeof info, VXM_UINT8, 3,
                                 .shape = {picture->height, picture->width, 3}, .axes = "yxc"};
    if (!(picture->pixels = vxm_graph_allocate(graph, vxm_image_bytes(&info))))
        return VXM_FAIL_MEMORY(error);
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(&drawing, slices, count, picture, &node, error));
    return vxm_add_host_image(node->results[0], &info, picture->pixels, image, error);
}

const vxm_step vxm_step_preview = {
    .name = "preview",
    .summary = "Draw a picture of the result, to look at",
    .help = "The middle frame and, of a volume, the middle slices along y below it and along x "
            "beside it, in true proportions and with a scale bar. Channels have their colours, and "
            "labels one each. It takes the first position and the middle time point: crop chooses "
            "others. The result is an RGB image of uint8, for a .png.",
    .example = "preview size=256",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
