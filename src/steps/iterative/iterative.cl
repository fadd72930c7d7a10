/* Joseph's projector and its transpose on cells of four slices, and the updates between them. */
#include "kernel/gpu.h"
#include "steps/iterative/joseph.h"
#include "steps/iterative/updates.h"

/* Build only for: 32 bits. */

#define CELLS(offset) ((GLOBAL float4 *)(scratch + (offset)))
#define VIEW(index) (((GLOBAL const vxm_joseph_view *)(table + a.views))[index])

INLINE float4 zero_cell(void)
{
    float4 cell;
    cell.x = cell.y = cell.z = cell.w = 0;
    return cell;
}

INLINE float4 add_weighted(float4 sum, float weight, float4 cell)
{
    sum.x = fma(weight, cell.x, sum.x);
    sum.y = fma(weight, cell.y, sum.y);
    sum.z = fma(weight, cell.z, sum.z);
    sum.w = fma(weight, cell.w, sum.w);
    return sum;
}

INLINE float4 scale_cell(float4 cell, float factor)
{
    cell.x *= factor;
    cell.y *= factor;
    cell.z *= factor;
    cell.w *= factor;
    return cell;
}

/* One thread for each ray. It takes as many lines at a time as the image's border is wide, which is
 * farther than the ray moves across them. */
CROWDED_KERNEL(joseph_project, VXM_BLOCK_THREADS, 4, const vxm_solver a)
{
    enum { LINES = VXM_JOSEPH_BORDER };
    const uint32_t block = (uint32_t)a.first_block + BLOCK, run = block / VXM_NEIGHBOURING_BLOCKS;
    const uint32_t strips = (a.width + VXM_WARP - 1) / VXM_WARP;
    /* A quarter of a warp loads at once, and takes longer if its cells are over eight apart, as
     * those of eight slanted rays are. Four rays of two close views are not. */
    const int32_t lane = THREAD % VXM_WARP, warp = THREAD / VXM_WARP;
    const int32_t ray =
        run % strips * VXM_WARP + (a.pairs_views ? warp % 2 * 16 + lane / 8 * 4 + lane % 4 : lane);
    const int32_t group = run / strips * VXM_NEIGHBOURING_BLOCKS + block % VXM_NEIGHBOURING_BLOCKS;
    const int32_t index =
        group * VXM_BLOCK_VIEWS + (a.pairs_views ? warp / 2 * 2 + lane / 4 % 2 : warp);
    if (ray >= a.width || index >= a.view_count)
        return;
    const vxm_joseph_view view = VIEW(index);
    const crossing path = crossing_of(&a, &view);
    const int32_t pitch = vxm_image_pitch(&a);
    const int32_t lead = path.per_line < 0 ? -(LINES - 1) * path.per_line : 0;
    GLOBAL const float4 *lines =
        CELLS(path.array == VXM_IMAGE ? a.arrays[VXM_IMAGE] : a.arrays[VXM_TURNED]) +
        vxm_pixel_index(&a, 0, 0);
    int64_t least = path.start + (int64_t)ray * path.per_ray - lead;
    float4 sum = zero_cell();
    NO_UNROLL
    for (int32_t line = 0; line < a.size; line += LINES) {
        const int32_t first = (int32_t)(least >> VXM_JOSEPH_BITS);
        if (first >= -VXM_JOSEPH_BORDER && first < a.size) {
            const int32_t start = (int32_t)(least & (VXM_JOSEPH_ONE - 1)) + lead;
            EACH(i, LINES) {
                const int32_t at = start + i * path.per_line;
                const float upper = from_fixed(at & (VXM_JOSEPH_ONE - 1));
                GLOBAL const float4 *taps = lines + (first + i * pitch + (at >> VXM_JOSEPH_BITS));
                sum = add_weighted(add_weighted(sum, 1 - upper, taps[0]), upper, taps[1]);
            }
        }
        least += LINES * path.per_line;
        lines += LINES * pitch;
    }
    CELLS(a.arrays[VXM_RAYS])
    [(int64_t)index * a.width + ray] = scale_cell(sum, from_fixed(view.per_ray));
}

/* One block for each tile. Its threads place the tile in a view each, and then copy the rays that
 * meet it to shared memory, PATCHES views at a time. */
CROWDED_KERNEL(joseph_back_project, VXM_TILE_THREADS, 6, const vxm_solver a)
{
    enum {
        PATCHES = 16,
        ROW_STEP = VXM_TILE_THREADS / VXM_JOSEPH_TILE,
        PIXELS = VXM_JOSEPH_TILE / ROW_STEP
    };
    SHARED float4 patches[PATCHES * VXM_JOSEPH_PATCH];
    SHARED int4
        places[VXM_TILE_THREADS]; /* the first pixel's distance, and the view's three steps */
    SHARED uint32_t reciprocals[VXM_TILE_THREADS];
    SHARED int32_t first_rays[VXM_TILE_THREADS];
    const uint32_t block = (uint32_t)a.first_block + BLOCK;
    const uint32_t tiles = (a.size + VXM_JOSEPH_TILE - 1) / VXM_JOSEPH_TILE;
    const int32_t top = block / tiles * VXM_JOSEPH_TILE, left = block % tiles * VXM_JOSEPH_TILE;
    const int32_t row = THREAD / VXM_JOSEPH_TILE, column = THREAD % VXM_JOSEPH_TILE;
    float4 sums[PIXELS];
    EACH(i, PIXELS)
        sums[i] = zero_cell();
    for (int32_t done = 0; done < a.view_count; done += PATCHES) {
        const int32_t placed = done % VXM_TILE_THREADS,
                      count = min(a.view_count - done, (int32_t)PATCHES);
        BARRIER();
        if (placed == 0 && done + THREAD < a.view_count) {
            const vxm_joseph_view view = VIEW(done + THREAD);
            int32_t distance;
            first_rays[THREAD] = first_ray_of_tile(&a, &view, top, left, &distance);
            int4 place;
            place.x = distance;
            place.y = view.per_row;
            place.z = view.per_column;
            place.w = view.per_ray;
            places[THREAD] = place;
            reciprocals[THREAD] = view.reciprocal;
        }
        BARRIER();
        EACH(i, PATCHES * VXM_JOSEPH_PATCH / VXM_TILE_THREADS) {
            const int32_t slot = i * VXM_TILE_THREADS + THREAD,
                          v = min(slot / VXM_JOSEPH_PATCH, count - 1);
            const int32_t ray = first_rays[placed + v] + slot % VXM_JOSEPH_PATCH;
            const float4 cell = CELLS(a.arrays[VXM_RESIDUAL])[(int64_t)(done + v) * a.width +
                                                              min(max(ray, 0), a.width - 1)];
            patches[slot] =
                scale_cell(cell, ray >= 0 && ray < a.width ? from_fixed(places[placed + v].w) : 0);
        }
        BARRIER();
        NO_UNROLL
        for (int32_t v = 0; v < count; v++) {
            const int4 place = places[placed + v];
            const uint32_t reciprocal = reciprocals[placed + v];
            const int32_t start = place.x + row * place.y + column * place.z;
            IN_SHARED const float4 *patch = patches + v * VXM_JOSEPH_PATCH;
            EACH(i, PIXELS) {
                float lower, upper;
                const int32_t ray =
                    find_rays(start + i * ROW_STEP * place.y, place.w, reciprocal, &lower, &upper);
                sums[i] =
                    add_weighted(add_weighted(sums[i], lower, patch[ray]), upper, patch[ray + 1]);
            }
        }
    }
    EACH(i, PIXELS)
        if (top + row + i * ROW_STEP < a.size && left + column < a.size)
            CELLS(a.arrays[VXM_GRADIENT])
    [vxm_pixel_index(&a, top + row + i * ROW_STEP, left + column)] = sums[i];
}

/* One thread for each float. */
KERNEL(solver_update, VXM_BLOCK_THREADS, const vxm_solver a)
{
    const uint32_t cell = ((uint32_t)a.first_block + BLOCK) * (VXM_BLOCK_THREADS / VXM_GPU_CELL) +
                          THREAD / VXM_GPU_CELL;
    const uint32_t row = cell / (uint32_t)a.columns, column = cell % (uint32_t)a.columns;
    if (row < (uint32_t)a.rows && !apply_update(a.update, VXM_GPU_CELL, &a, in, out, table, scratch,
                                                row, column, THREAD % VXM_GPU_CELL))
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a.flag), 1U);
}
