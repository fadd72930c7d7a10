/* An item is a run of a row in a few planes. A neighbour that is missing is read from the voxel
 * itself, so that its difference is 0 without a branch. */
#include "kernel/items.h"
#include "steps/denoise_tv/chambolle_shared.h"

#if defined(VXM_ON_GPU) || VXM_BITS == 64
#define ROOT sqrt
#else
#define ROOT sqrtf
#endif

/* The voxels of a row that an item takes. */
#ifdef VXM_ON_GPU
enum { RUN = 1 };
#else
enum { RUN = VXM_TV_CPU_RUN };
#endif

/* The squares of larger differences would overflow. */
#define LARGEST_VALUE ((real)1e18)

/* Along each axis: the steps, in voxels, to the neighbours. They are 0 where there is none. */
typedef struct neighbours {
    int64_t before[3], after[3];
} neighbours;

/* What a voxel needs to know of its row. */
typedef struct row_state {
    GLOBAL const real *image, *field[3];
    /* Of the field's components: 1, or 0 for one that is not stored, and is read from the image. */
    real presence[3];
} row_state;

INLINE real field_at(const row_state *row, const int w, int64_t at)
{
    return row->presence[w] * row->field[w][at];
}

/* The field is 0 at an axis's end, and before its start. */
INLINE real result_at(const row_state *row, int64_t at, int64_t z, int64_t y, int64_t x)
{
    const real own = field_at(row, 0, at) + field_at(row, 1, at) + field_at(row, 2, at);
    const real earlier = (z ? row->presence[0] : 0) * row->field[0][at - z] +
                         (y ? row->presence[1] : 0) * row->field[1][at - y] +
                         (x ? row->presence[2] : 0) * row->field[2][at - x];
    return row->image[at] + (earlier - own);
}

INLINE void step_field(const row_state *row, const neighbours *near, int64_t at, real step,
                       real step_by_weight, real *field)
{
    const int64_t *before = near->before, *after = near->after;
    const real own = result_at(row, at, before[0], before[1], before[2]);
    real gradient[3];
    gradient[0] =
        result_at(row, at + after[0], after[0] ? after[0] : before[0], before[1], before[2]) - own;
    gradient[1] =
        result_at(row, at + after[1], before[0], after[1] ? after[1] : before[1], before[2]) - own;
    gradient[2] =
        result_at(row, at + after[2], before[0], before[1], after[2] ? after[2] : before[2]) - own;
    const real norm =
        ROOT(gradient[0] * gradient[0] + gradient[1] * gradient[1] + gradient[2] * gradient[2]);
    const real scale = 1 / (1 + norm * step_by_weight);
    UNROLL
    for (int w = 0; w < 3; w++)
        field[w] = (field_at(row, w, at) - step * gradient[w]) * scale;
}

/* The voxels from `first` below `end`, which are alike in having neighbours along x. */
INLINE void iterate_run(const vxm_chambolle *a, const row_state *row, const neighbours *near,
                        int first, int end, real *RESTRICT image, real *RESTRICT along_z,
                        real *RESTRICT along_y, real *RESTRICT along_x)
{
    const real step = AS_REAL(a->step), step_by_weight = AS_REAL(a->step_by_weight);
    if (a->finishes) {
        for (int i = first; i < end; i++)
            image[i] = result_at(row, i, near->before[0], near->before[1], near->before[2]);
        return;
    }
    for (int i = first; i < end; i++) {
        real field[3];
        step_field(row, near, i, step, step_by_weight, field);
        image[i] = row->image[i];
        along_z[i] = field[0];
        along_y[i] = field[1];
        along_x[i] = field[2];
    }
}

INLINE void find_neighbours(const vxm_chambolle *a, const int w, int32_t index, neighbours *near)
{
    const int64_t step = w == 2 ? 1 : a->in.stride[VXM_Z + w] / (int64_t)sizeof(real);
    near->before[w] = index >= a->first_with_before[w] ? step : 0;
    near->after[w] = index < a->end_with_after[w] ? step : 0;
}

INLINE void iterate_row(GLOBAL const char *from, GLOBAL char *to, GLOBAL const char *table,
                        const vxm_chambolle *a, neighbours *near, int32_t left, int count)
{
    row_state row;
    row.image = (GLOBAL const real *)from;
    UNROLL
    for (int w = 0; w < 3; w++) {
        row.field[w] = (GLOBAL const real *)(from + HIGHER(0, a->in_parts[VXM_TV_FIELD + w]));
        row.presence[w] = a->in_parts[VXM_TV_FIELD + w] < 0 ? 0 : 1;
    }
    real made[VXM_TV_PARTS][RUN];
    /* Only the first and the last voxel of a row differ from the rest. */
    for (int first = 0, end; first < count; first = end) {
        find_neighbours(a, 2, left + first, near);
        end = RUN == 1 ? 1
              : !near->before[2] && a->first_with_before[2] - left < count
                  ? a->first_with_before[2] - left
                  : count;
        end = RUN > 1 && near->after[2] ? LOWER(end, a->end_with_after[2] - left) : end;
        iterate_run(a, &row, near, first, end, made[0], made[1], made[2], made[3]);
    }
    int is_odd = 0;
    for (int i = 0; i < count; i++)
        is_odd |=
            !(made[VXM_TV_IMAGE][i] > -LARGEST_VALUE) | !(made[VXM_TV_IMAGE][i] < LARGEST_VALUE);
    if (is_odd)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a->flag), 1U);
    UNROLL
    for (int part = 0; part < VXM_TV_PARTS; part++)
        for (int i = 0; i < count && a->out_parts[part] >= 0; i++)
            ((GLOBAL real *)(to + a->out_parts[part]))[i] = made[part][i];
}

ITEM_KERNEL(iterate_chambolle, vxm_chambolle)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    index[VXM_Z] *= VXM_TV_PLANES;
    index[VXM_X] *= RUN;
    const int count = RUN == 1 ? 1 : (int)LOWER((uint32_t)RUN, a->items.width - index[VXM_X]);
    const int32_t end = LOWER((int32_t)index[VXM_Z] + VXM_TV_PLANES, a->depth);
    GLOBAL const char *from = in + offset_of_index(&a->in, index);
    GLOBAL char *to = out + offset_of_index(&a->out, index);
    neighbours near;
    find_neighbours(a, 1, (int32_t)index[VXM_Y], &near);
    for (int32_t z = (int32_t)index[VXM_Z]; z < end;
         z++, from += a->in.stride[VXM_Z], to += a->out.stride[VXM_Z]) {
        find_neighbours(a, 0, z, &near);
        iterate_row(from, to, table, a, &near, (int32_t)index[VXM_X], count);
    }
}
