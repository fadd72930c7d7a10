#include "steps/measure/log_bins.h"

#define VXM_BITS 64
#include "steps/measure/log_bins.cl"

VXM_GPU_MODULES(log_bins);

/* Edges reach this many decades either way. */
#define DECADES 307.0

/* 15 times 0.2 is a little more than 3, but 1000 must still start a bin. */
static double edge_of(double width, double k)
{
    const double exponent = k * width;
    return pow(10, fabs(exponent - round(exponent)) < 1e-9 ? round(exponent) : exponent);
}

vxm_status vxm_make_log_bins(vxm_graph *graph, double width, const vxm_log_bins **bins,
                             vxm_error *error)
{
    const int32_t last = (int32_t)(DECADES / width), count = 2 * last + 1;
    vxm_log_bins *made =
        vxm_graph_allocate(graph, (int64_t)(sizeof *made + (size_t)count * sizeof(double)));
    if (!made)
        return VXM_FAIL_MEMORY(error);
    *made = (vxm_log_bins){width, -last, count};
    for (int32_t i = 0; i < count; i++)
        ((double *)(made + 1))[i] = edge_of(width, i - last);
    *bins = made;
    return VXM_OK;
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    vxm_log_arguments a = {.in = call->in.layout,
                           .out = call->out[0].layout,
                           .bins = call->table_offset,
                           .type = call->in.type};
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(log_bins), NULL, &a, sizeof a);
    return vxm_run_segments(&call->site, &launch, ITEMS(find_log_bins), call->in.count, 16, error);
}

vxm_status vxm_add_log_bins(vxm_value **image, const vxm_log_bins *bins, vxm_error *error)
{
    static const vxm_operator finding = {.run = {run, run}, .needs_float64 = true};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&finding, image, &node, error));
    node->table = (void *)bins;
    node->table_bytes = (int64_t)(sizeof *bins + (size_t)bins->count * sizeof(double));
    node->out.type = VXM_FLOAT32;
    node->operations += 200;
    return VXM_OK;
}

vxm_status vxm_restore_log_edges(const vxm_log_bins *bins, bool has_densities, bool are_whole,
                                 vxm_measurements *found, vxm_error *error)
{
    const int64_t count = found->each->bins;
    double *edges = found->storage[1] =
        calloc(found->count * (size_t)(2 * count + 1), sizeof *edges);
    if (!edges)
        return VXM_FAIL_MEMORY(error);
    for (vxm_measurement *histogram = found->each; histogram < found->each + found->count;
         histogram++, edges += 2 * count + 1) {
        double total = 0, *densities = edges + count + 1;
        for (int64_t i = 0; i <= count; i++)
            edges[i] = edge_of(bins->width, histogram->low + (double)i);
        for (int64_t i = 0; i < count; i++)
            total += (double)histogram->counts[i];
        for (int64_t i = 0; i < count; i++) {
            const double room =
                are_whole ? ceil(edges[i + 1]) - ceil(edges[i]) : edges[i + 1] - edges[i];
            densities[i] = histogram->counts[i] ? (double)histogram->counts[i] / total / room : 0;
        }
        histogram->low = edges[0];
        histogram->high = edges[count];
        histogram->step = bins->width;
        histogram->edges = edges;
        histogram->densities = has_densities ? densities : NULL;
    }
    return VXM_OK;
}
