/* The order of the kernels, on the CPU and on a GPU. */
#include "kernel/simd.h"
#include "steps/deconvolve/convolution.cl"
#include "steps/deconvolve/convolution.h"

/* Build only for: 32 bits. */

VXM_GPU_MODULES(convolution);

vxm_status VXM_SIMD(vxm_subtract_background)(const vxm_call *call, float background,
                                             vxm_error *error)
{
    vxm_view in = call->in, out = call->out[0];
    vxm_merge_axes((vxm_view *[]){&in, &out}, 2);
    vxm_data_arguments a = {.in = in.layout,
                            .out = out.layout,
                            .flag = call->table_offset,
                            .background = background,
                            .in_type = in.type};
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(convolution), NULL, &a, sizeof a);
    return vxm_run_segments(&call->site, &launch, ITEMS(subtract_background), out.count, 1, error);
}

typedef struct convolver {
    const vxm_call *call;
    const vxm_convolution *convolution;
    vxm_convolution_places places;
    vxm_convolving a;
} convolver;

/* For each block, row and group of columns of `part`, and `planes` at a time. */
static vxm_status run(convolver *self, vxm_item_kernel kernel, const vxm_spectra *part, int planes,
                      vxm_error *error)
{
    const vxm_site *site = &self->call->site;
    const int32_t *count = part->count;
    vxm_launch launch =
        vxm_call_launch(self->call, OWN_MODULE(convolution), NULL, &self->a, sizeof self->a);
    return vxm_run_items(site, &launch, kernel,
                         (int64_t[]){1, 1, count[VXM_OF_VOLUMES], count[VXM_OF_ROWS],
                                     vxm_ceil_div(count[VXM_OF_PLANES], planes),
                                     vxm_ceil_div(count[VXM_OF_COLUMNS], GROUP_ON(site))},
                         2 * GROUP * planes, error);
}

static vxm_status transform(const convolver *self, const vxm_spectra *part, int axis, bool inverts,
                            vxm_error *error)
{
    return vxm_transform(self->call, part, axis, inverts,
                         axis == VXM_OF_ROWS ? self->convolution->column_plan
                                             : self->convolution->row_plan,
                         self->places.spare, error);
}

/* The planes of each row follow each other, since they are summed together. */
static vxm_spectra spectra_at(const convolver *self, int64_t offset, int64_t blocks, int64_t planes)
{
    const int64_t height = self->convolution->height, width = self->convolution->width;
    return (vxm_spectra){offset,
                         {height * planes * width, width, planes * width},
                         {(int32_t)blocks, (int32_t)planes, (int32_t)height, (int32_t)width}};
}

static vxm_status transform_psf(convolver *self, int64_t channel, vxm_error *error)
{
    const vxm_layout *psf = &self->call->operand[1].layout;
    self->a.psf = psf->offset + channel * psf->stride[VXM_C];
    VXM_TRY(run(self, ITEMS(load_psf), &self->a.psf_planes, 1, error));
    VXM_TRY(transform(self, &self->a.psf_planes, VXM_OF_COLUMNS, false, error));
    return transform(self, &self->a.psf_planes, VXM_OF_ROWS, false, error);
}

static vxm_status transform_blocks(convolver *self, int64_t count, vxm_error *error)
{
    vxm_convolving *a = &self->a;
    const int64_t depth = self->call->in.count[VXM_Z];
    a->blocks = spectra_at(self, self->places.blocks, count, depth);
    for (a->first_plane = 0; a->first_plane < depth; a->first_plane += a->plane_count) {
        vxm_spectra part = a->blocks;
        a->plane_count = part.count[VXM_OF_PLANES] =
            (int32_t)vxm_min(self->places.plane_count, depth - a->first_plane);
        part.offset += a->first_plane * part.stride[VXM_OF_PLANES] * (int64_t)sizeof(vxm_complex);
        VXM_TRY(run(self, ITEMS(load_blocks), &part, VXM_PLANES_AT_ONCE, error));
        VXM_TRY(transform(self, &part, VXM_OF_COLUMNS, false, error));
        VXM_TRY(transform(self, &part, VXM_OF_ROWS, false, error));
    }
    return VXM_OK;
}

static vxm_status restore_blocks(convolver *self, int64_t count, vxm_error *error)
{
    vxm_convolving *a = &self->a;
    const int summed =
        self->call->site.device->runs_on_host ? VXM_CPU_SUMMED_PLANES : VXM_GPU_SUMMED_PLANES;
    for (a->first_plane = 0; a->first_plane < a->out_count[0]; a->first_plane += a->plane_count) {
        a->plane_count =
            (int32_t)vxm_min(self->places.plane_count, a->out_count[0] - a->first_plane);
        vxm_spectra part = a->results =
            spectra_at(self, self->places.results, count, a->plane_count);
        VXM_TRY(run(self, ITEMS(sum_planes), &part, summed, error));
        VXM_TRY(transform(self, &part, VXM_OF_ROWS, true, error));
        part.count[VXM_OF_ROWS] = a->kept_rows;
        VXM_TRY(transform(self, &part, VXM_OF_COLUMNS, true, error));
        part.count[VXM_OF_COLUMNS] = a->kept_columns;
        VXM_TRY(run(self, ITEMS(store_blocks), &part, VXM_PLANES_AT_ONCE, error));
    }
    return VXM_OK;
}

static vxm_status convolve_volume(convolver *self, const int64_t *index, vxm_error *error)
{
    const vxm_call *call = self->call;
    vxm_convolving *a = &self->a;
    a->in = vxm_view_offset(&call->in, index);
    a->out = vxm_view_offset(&call->out[0], index);
    a->other = vxm_view_offset(&call->operand[0], index);
    const int64_t blocks =
        vxm_ceil_div(a->skipped[1] + a->out_count[1], a->kept_rows) * a->blocks_across;
    for (int64_t first = 0; first < blocks; first += self->places.block_count) {
        const int64_t count = vxm_min(self->places.block_count, blocks - first);
        if (call->site.threads.cancel && atomic_load(call->site.threads.cancel))
            return VXM_FAIL_CANCELLED(error);
        a->first_block = (int32_t)first;
        VXM_TRY(transform_blocks(self, count, error));
        VXM_TRY(restore_blocks(self, count, error));
    }
    return VXM_OK;
}

static vxm_convolving arguments_of(const vxm_call *call)
{
    const vxm_convolution *convolution = call->node->table;
    const int64_t *in = call->in.layout.stride, *out = call->out[0].layout.stride,
                  *other = call->operand[0].layout.stride;
    vxm_convolving a = {.in_plane = in[VXM_Z],
                        .in_row = in[VXM_Y],
                        .out_plane = out[VXM_Z],
                        .out_row = out[VXM_Y],
                        .other_plane = other[VXM_Z],
                        .other_row = other[VXM_Y],
                        .kept_rows = convolution->height - 2 * convolution->radius[1],
                        .kept_columns = convolution->width - 2 * convolution->radius[2],
                        .divides = convolution->divides,
                        .scale = 1 / ((float)convolution->height * (float)convolution->width)};
    for (int w = 0; w < 3; w++) {
        const vxm_window *window = &call->window[VXM_Z + w];
        a.radius[w] = convolution->radius[w];
        /* Whether a tile holds what lies farther out must not reach a block's last bits. */
        a.positions[w] =
            (int32_t)vxm_min(window->positions, window->length + a.radius[w] - window->first);
        a.psf_shape[w] = (int32_t)call->operand[1].count[VXM_Z + w];
        a.psf_stride[w] = call->operand[1].layout.stride[VXM_Z + w];
        a.skipped[w] = (int32_t)(call->first[VXM_Z + w] - window->first - a.radius[w]);
        a.out_count[w] = (int32_t)call->out[0].count[VXM_Z + w];
    }
    a.blocks_across = (int32_t)vxm_ceil_div(a.skipped[2] + a.out_count[2], 2 * a.kept_columns);
    return a;
}

vxm_status VXM_SIMD(vxm_convolve)(const vxm_call *call, vxm_error *error)
{
    const vxm_site *site = &call->site;
    const int64_t *count = call->out[0].count;
    convolver self = {call, call->node->table,
                      vxm_place_convolution(call->node, call->in.count, count,
                                            site->device->runs_on_host ? site->threads.count : 0),
                      arguments_of(call)};
    self.a.psf_planes = spectra_at(&self, self.places.psf_planes, 1, self.places.psf_plane_count);
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(site, &call->window[VXM_Z], call->scratch, &indices, error));
    memcpy(self.a.indices, indices.offset, sizeof indices.offset);
    self.a.levels = self.places.levels;
    int64_t index[VXM_AXES] = {0};
    for (; index[VXM_C] < count[VXM_C]; index[VXM_C]++) {
        if (!index[VXM_C] || call->operand[1].count[VXM_C] > 1)
            VXM_TRY(transform_psf(&self, call->first[VXM_C] + index[VXM_C], error));
        do
            VXM_TRY(convolve_volume(&self, index, error));
        while (vxm_next_index(VXM_C, count, index));
    }
    return VXM_OK;
}
