/* The step measure: which rows and columns its table has, and the nodes that fill it. */
#include <stdio.h>
#include <string.h>

#include "steps/axes.h"
#include "steps/masks/masks.h"
#include "steps/regions/object_table.h"

enum { IMAGES, PERCENTILES, SHAPE };
enum { TABLE_CHANNELS = 2, MAX_CHANNELS = 4096, MAX_GROUPS = 1 << 24 };

static const vxm_parameter parameters[] = {
    [IMAGES] = {.name = "images",
                .kind = VXM_OPERAND,
                .bare = true,
                .is_placed = true,
                .takes_several = true,
                .help = "The image whose values to measure, or several names with commas between "
                        "them. Each channel gets its own columns."},
    [PERCENTILES] = {.name = "percentiles",
                     .kind = VXM_NUMBERS,
                     .highest = 100,
                     .help = "Of those values, such as 5,50,95. They are exact, as in stats."},
    [SHAPE] = {.name = "shape",
               .kind = VXM_FLAG,
               .default_text = "false",
               .help = "Add the lengths of the axes of the ellipsoid with the same moments."},
};

typedef struct measuring {
    vxm_table_plan plan;
    vxm_row_source columns; /* in the graph's memory */
    vxm_measurements outline;
    vxm_region_index *index;
    vxm_value *geometry;
    vxm_intensities images[VXM_MAX_MEASURED];
} measuring;

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (values[IMAGES].count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "images must name an image, not the number %s: write ./%s for a file",
                        values[IMAGES].text, values[IMAGES].text);
    if (values[PERCENTILES].count && !values[IMAGES].text)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "percentiles are of an image's values: name it, as in 'measure raw percentiles=50'");
    return VXM_OK;
}

/* ---- The rows ---- */

static int table_axis(char letter)
{
    return (int)(strchr(VXM_TABLE_LETTERS, letter) - VXM_TABLE_LETTERS);
}

static void plan_rows(measuring *self)
{
    const vxm_image *labels = self->index->labels->image;
    vxm_table_plan *plan = &self->plan;
    memcpy(plan->shape, labels->shape, sizeof plan->shape);
    for (int a = 0; a < VXM_TABLE_AXES; a++)
        plan->lengths[a] = 1;
    for (int a = 0; a < VXM_Y; a++) {
        if (!labels->letter[a] || vxm_is_volume_axis(&plan->volume, a))
            continue;
        const int axis = table_axis(labels->letter[a]);
        plan->lengths[axis] = labels->shape[a];
        plan->volume_stride[axis] = self->index->volume_stride[a];
        plan->has_column[axis] = axis < TABLE_CHANNELS || labels->shape[a] > 1;
    }
}

/* The table has the labels' voxel size, so one that the image contradicts may be wrong. */
static vxm_status compare_voxel_sizes(const vxm_value *labels, const vxm_image *image,
                                      const char *name, vxm_error *error)
{
    const vxm_image *own = labels->image;
    for (int a = VXM_Z; a < VXM_AXES && *own->unit && !strcmp(own->unit, image->unit); a++)
        if (own->letter[a] == image->letter[a] && own->letter[a] != 't' && own->spacing[a] > 0 &&
            image->spacing[a] > 0 && fabs(image->spacing[a] / own->spacing[a] - 1) > 0.01)
            return vxm_warn_of_step(
                labels, error,
                "along %c a voxel of %s is %.4g %s, but the table uses that of the labels, %.4g: "
                "if that is wrong, set it with --spacing",
                own->letter[a], name, image->spacing[a], own->unit, own->spacing[a]);
    return VXM_OK;
}

/* Finds the labels' axes in the image. Its other axes repeat their rows, or as channels their
 * columns. */
static vxm_status lay_over(measuring *self, const char *name, vxm_overlay *overlay,
                           vxm_measured_image *measured, vxm_error *error)
{
    const vxm_value *labels = self->index->labels;
    const vxm_image *given = overlay->image->image;
    vxm_table_plan *plan = &self->plan;
    VXM_TRY(vxm_broadcast_to(&overlay->image, labels, error));
    const vxm_image *image = overlay->image->image;
    bool fits = vxm_align_operand(labels, overlay->image, &overlay->labels),
         is_shared[VXM_AXES] = {false};
    for (int i = 0; i < labels->image->ndim && fits; i++) {
        const int theirs = labels->image->order[i], ours = overlay->labels.order[i];
        const bool is_within = vxm_is_volume_axis(&plan->volume, theirs);
        is_shared[ours] = is_within || labels->image->shape[theirs] > 1;
        overlay->volume_stride[ours] = self->index->volume_stride[theirs];
        /* Broadcasting would also stretch a frame over a volume, or a row over a frame. */
        const char *own = memchr(given->letter, image->letter[ours], VXM_AXES);
        fits &= !is_within ||
                labels->image->shape[theirs] == (own ? given->shape[own - given->letter] : 1);
        fits &= (ours < VXM_Y) == (theirs < VXM_Y);
    }
    *measured = (vxm_measured_image){.channels = 1};
    overlay->copies = 1;
    for (int a = VXM_AXES - 1; a >= 0 && fits; a--) {
        const int64_t length = image->shape[a];
        if (is_shared[a] || !image->letter[a] || (length == 1 && !strchr("pt", image->letter[a])))
            continue;
        const int axis = a < VXM_Y ? table_axis(image->letter[a]) : -1;
        fits = axis >= 0 && !plan->volume_stride[axis] &&
               (length == 1 || plan->lengths[axis] == 1 || plan->lengths[axis] == length);
        overlay->copy_stride[a] = length > 1 ? overlay->copies : 0;
        overlay->copies *= length;
        if (axis == TABLE_CHANNELS) {
            measured->channels = length;
            measured->channel_stride = overlay->copy_stride[a];
        } else if (fits) {
            measured->copy_stride[axis] = overlay->copy_stride[a];
            plan->lengths[axis] = vxm_max(plan->lengths[axis], length);
            plan->has_column[axis] = true;
        }
    }
    if (fits)
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT,
        "%s lies on another grid: it is %s, but the labels are %s: crop or bin both alike", name,
        vxm_image_string(given).text, vxm_image_string(labels->image).text);
}

/* ---- The columns ---- */

static vxm_status add_geometry_columns(measuring *self, vxm_row_source *table, vxm_error *error)
{
    const vxm_value *labels = self->index->labels;
    const vxm_image *grid = labels->image;
    vxm_table_plan *plan = &self->plan;
    bool is_known = false;
    if (*grid->unit)
        VXM_TRY(vxm_find_voxel_size(labels, &plan->volume, &is_known, error));
    vxm_metadata metadata = {.angles = NULL};
    const vxm_status status = is_known ? vxm_metadata_of(labels, &metadata, error) : VXM_OK;
    char letters[3];
    for (int i = 0; i < plan->volume.count; i++) {
        const int axis = plan->volume.axes[i];
        letters[i] = grid->letter[axis] ? grid->letter[axis] : 'x';
        plan->spacing[axis] = is_known ? grid->spacing[axis] : 1;
        plan->origin[axis] =
            metadata.has_origin ? metadata.origin[vxm_spatial_number(letters[i])] : 0;
    }
    vxm_metadata_clear(&metadata);
    VXM_TRY(status);
    return vxm_add_geometry_columns(plan, letters, is_known ? grid->unit : "", table, error);
}

/* Whether each channel has a name of its own. */
static bool are_named(const vxm_labels *names)
{
    bool are = vxm_labels_have_names(names);
    for (int64_t c = 0; are && c < names->count; c++) {
        are = *vxm_label_name(names, c);
        for (int64_t other = 0; are && other < c; other++)
            are = strcmp(vxm_label_name(names, c), vxm_label_name(names, other)) != 0;
    }
    return are;
}

/* `name` is empty for an only image. */
static vxm_status add_image_columns(const vxm_value *image, const char *name, int64_t channels,
                                    const vxm_argument *percents, vxm_row_source *table,
                                    vxm_error *error)
{
    if (channels > MAX_CHANNELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "an image to measure has at most %d channels, not %lld", MAX_CHANNELS,
                        (long long)channels);
    const vxm_image_info info = vxm_info_of(image);
    vxm_metadata metadata = {.angles = NULL};
    vxm_status status = channels > 1 ? vxm_metadata_of(image, &metadata, error) : VXM_OK;
    const vxm_labels *names = vxm_labels_along(&metadata, &info, 'c');
    const bool has_names = are_named(names);
    for (int64_t c = 0; c < channels && status == VXM_OK; c++) {
        char prefix[400];
        const int used = snprintf(prefix, sizeof prefix, *name ? "%.150s_" : "%s", name);
        if (channels > 1 && has_names)
            snprintf(prefix + used, sizeof prefix - (size_t)used, "%.200s_",
                     vxm_label_name(names, c));
        else if (channels > 1)
            snprintf(prefix + used, sizeof prefix - (size_t)used, "c%lld_", (long long)c);
        status = vxm_add_intensity_columns(prefix, percents, table, error);
    }
    vxm_metadata_clear(&metadata);
    return status;
}

static vxm_status add_images(measuring *self, const vxm_argument *values, vxm_row_source *table,
                             vxm_error *error)
{
    vxm_table_plan *plan = &self->plan;
    vxm_overlay overlays[VXM_MAX_MEASURED];
    const vxm_argument *first = values[IMAGES].image ? &values[IMAGES] : NULL;
    for (const vxm_argument *image = first; image; image = image->next) {
        if (plan->image_count == VXM_MAX_MEASURED)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "it takes at most %d images",
                            VXM_MAX_MEASURED);
        const int i = plan->image_count++;
        VXM_TRY(vxm_check_same_place(image->image, image->text, self->index->labels, error));
        overlays[i] = (vxm_overlay){.image = image->image};
        VXM_TRY(vxm_place_axes(&overlays[i].image, false, error));
        VXM_TRY(lay_over(self, image->text, &overlays[i], &plan->images[i], error));
        VXM_TRY(compare_voxel_sizes(self->index->labels, image->image->image, image->text, error));
        VXM_TRY(vxm_add_intensities(self->index, &overlays[i], self->geometry, &values[PERCENTILES],
                                    &self->images[i], error));
        plan->images[i].layout = self->images[i].layout;
    }
    if (vxm_product(plan->lengths, VXM_TABLE_AXES) > MAX_GROUPS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the images have more than 2^24 volumes: crop them");
    VXM_TRY(add_geometry_columns(self, table, error));
    int i = 0;
    for (const vxm_argument *image = first; image; image = image->next, i++)
        VXM_TRY(add_image_columns(image->image, first->next ? image->text : "",
                                  plan->images[i].channels, &values[PERCENTILES], table, error));
    return VXM_OK;
}

static vxm_status keep_columns(vxm_graph *graph, const vxm_row_source *table, vxm_row_source *kept,
                               vxm_error *error)
{
    *kept = (vxm_row_source){VXM_UNKNOWN_ROWS, table->column_count,
                             .columns = vxm_graph_allocate(
                                 graph, (int64_t)(table->column_count * sizeof *kept->columns))};
    for (size_t c = 0; kept->columns && c < table->column_count; c++) {
        const size_t bytes = strlen(table->columns[c].name) + 1;
        kept->columns[c] = (vxm_column_info){vxm_graph_allocate(graph, (int64_t)bytes),
                                             .type = table->columns[c].type};
        if (!kept->columns[c].name)
            return VXM_FAIL_MEMORY(error);
        memcpy(kept->columns[c].name, table->columns[c].name, bytes);
    }
    return kept->columns ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* ---- The step ---- */

static vxm_status make_table(vxm_node *node, vxm_error *error)
{
    const measuring *self = node->table;
    vxm_value *result = node->results[0];
    for (int n = 0; n < node->need_count; n++)
        result->bytes += node->needs[n]->bytes;
    if (!(result->data = calloc(1, sizeof(vxm_measurements))))
        return VXM_FAIL_MEMORY(error);
    return vxm_make_object_table(&self->plan, &self->columns, self->index, self->geometry,
                                 self->images, result->data, error);
}

static vxm_status add_table(measuring *self, vxm_value **table, vxm_error *error)
{
    static const vxm_operator tabulating = {.kind = VXM_HOST_FUNCTION, .compute = make_table};
    VXM_TRY(vxm_add_region_function(&tabulating, self->geometry, NULL, self, table, error));
    vxm_node *node = (*table)->node;
    for (int i = 0; i < self->plan.image_count; i++)
        for (int part = 0; part < VXM_INTENSITY_PARTS; part++)
            if (self->images[i].parts[part])
                VXM_TRY(vxm_add_need(node, self->images[i].parts[part], error));
    for (int a = 0; a < VXM_AXES; a++)
        vxm_image_drop_axis(&node->out, a);
    self->outline.table = &self->columns;
    (*table)->kind = VXM_TABLE_VALUE;
    (*table)->table_kind = VXM_TABLE;
    (*table)->outline = &self->outline;
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_graph *graph = (*image)->node->graph;
    measuring *self = vxm_graph_allocate(graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->plan.with_shape = values[SHAPE].choice;
    VXM_TRY(vxm_find_volume_axes(*image, NULL, &self->plan.volume, error));
    VXM_TRY(vxm_as_labels(image, error));
    VXM_TRY(vxm_add_region_index(*image, &self->plan.volume, true, &self->index, error));
    VXM_TRY(vxm_add_geometry(self->index, self->plan.with_shape, &self->geometry, error));
    plan_rows(self);
    vxm_row_source table = {0};
    vxm_status status = add_images(self, values, &table, error);
    if (status == VXM_OK)
        status = keep_columns(graph, &table, &self->columns, error);
    vxm_row_source_clear(&table);
    VXM_TRY(status);
    return add_table(self, image, error);
}

const vxm_step vxm_step_measure = {
    .name = "measure",
    .summary = "Make a table of the labelled objects",
    .help =
        "Each label that occurs gets a row, with its count of voxels, its size, diameter and "
        "centroid in the image's unit, its bounding box, and whether it touches the border. An "
        "image adds the sum, mean, std, min and max of its finite values. A mask is one object. "
        "Write the table to .csv, .json or .h5, or count a column with histogram.",
    .example = "measure shape=true",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
