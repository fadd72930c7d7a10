#include "kernel/rows.h"

#include <sched.h>

void load_reals(real *restrict values, const char *restrict from, int type, int64_t step,
                int64_t count)
{
    if (step == size_of_type(type)) {
        WITH_VOXEL_TYPE(type, EACH(i, count) values[i] = (real)((const voxel *)from)[i])
    } else if (step == 0) {
        WITH_VOXEL_TYPE(type, EACH(i, count) values[i] = (real) * (const voxel *)from)
    } else {
        WITH_VOXEL_TYPE(type, EACH(i, count) values[i] = (real) * (const voxel *)(from + i * step))
    }
}

void load_keys(key *restrict keys, const char *restrict from, int type, int64_t step, int64_t count,
               key flip, real zero)
{
    if (step == size_of_type(type)) {
        WITH_VOXEL_TYPE(type, EACH(i, count) keys[i] =
                                  KEY_OF_VOXEL(((const voxel *)from)[i], type, flip, zero))
    } else {
        WITH_VOXEL_TYPE(type, EACH(i, count) keys[i] =
                                  KEY_OF_VOXEL(*(const voxel *)(from + i * step), type, flip, zero))
    }
}

void store_reals(char *restrict to, int type, const real *restrict values, int64_t count)
{
    WITH_VOXEL_TYPE(type, EACH(i, count)((voxel *)to)[i] = (voxel)values[i])
}

void apply_op(const vxm_op *op, real *restrict values, const real *restrict operands, int64_t count)
{
    if (operands)
        APPLY_OP(*op, values, count, operands[i], EACH);
    else
        APPLY_OP(*op, values, count, low, EACH);
}

static void raise_keys(key *restrict keys, const real *restrict values, int64_t count, key flip)
{
    for (int64_t i = 0; i < count; i++) {
        const key offered = key_of_real(values[i], flip);
        keys[i] = offered > keys[i] ? offered : keys[i];
    }
}

void emit_row(emitter *output, char *to, int64_t y, real *values, int64_t count)
{
    for (int n = 0; n < output->epilogue.op_count; n++)
        apply_op(&output->program[n], values, NULL, count);
    if (!output->epilogue.extremum && output->epilogue.type == REAL_TYPE) {
        EACH(i, count)
            ((real *)to)[i] = settle_nan(values[i]);
        return;
    }
    if (!output->epilogue.extremum) {
        EACH(i, count)
            values[i] = settle_nan(values[i]);
        store_reals(to, output->epilogue.type, values, count);
        return;
    }
    atomic_bool *held = &output->locks[y % EMITTER_LOCKS].held;
    while (atomic_exchange_explicit(held, true, memory_order_acquire))
        sched_yield();
    raise_keys((key *)to, values, count, output->epilogue.extremum < 0 ? KEY_NAN : 0);
    atomic_store_explicit(held, false, memory_order_release);
}
