/* The reference, cases and random calls of bin. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/step_test.h"

static void bin_axis(reference *data, int axis, int64_t factor, bool mean)
{
    const int64_t length = data->info.shape[axis], stride = axis_stride(&data->info, axis);
    const int64_t blocks = length / factor;
    vxm_image_info info = data->info;
    info.shape[axis] = blocks;
    info.spacing[axis] *= (double)factor;
    reference result = reference_create(info);
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--) {
        const int64_t line = i / stride / blocks, block = i / stride % blocks;
        for (int64_t k = 0; k < factor; k++) {
            const int64_t from = (line * length + block * factor + k) * stride + i % stride;
            result.values[i] += data->values[from];
            result.magnitudes[i] = fmax(result.magnitudes[i], data->magnitudes[from]);
        }
        if (mean)
            result.values[i] /= (double)factor;
    }
    reference_replace(data, result);
}

/* NaN wins, and -0 is below +0. */
static void pick_along(reference *data, int axis, int64_t factor, const char *op)
{
    const int64_t length = data->info.shape[axis], stride = axis_stride(&data->info, axis);
    const int64_t blocks = length / factor;
    const int sign = strcmp(op, "max") == 0 ? 1 : strcmp(op, "min") == 0 ? -1 : 0;
    vxm_image_info info = data->info;
    info.shape[axis] = blocks;
    info.spacing[axis] *= (double)factor;
    reference result = reference_create(info);
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--) {
        const double *block =
            data->values + (i / stride / blocks * length + i / stride % blocks * factor) * stride +
            i % stride;
        double best = block[(factor - 1) / 2 * stride];
        for (int64_t k = 0; k < factor && sign && !isnan(best); k++)
            if (isnan(block[k * stride]) || sign * compare_values(&block[k * stride], &best) > 0)
                best = block[k * stride];
        result.values[i] = best;
    }
    reference_replace(data, result);
}

static bool apply_bin(const step_call *call, reference *data)
{
    double factors[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    if (!numbers_by_axis(call->bare, &data->info, factors))
        return false;
    const char *op = call_value(call, "op", "mean");
    const bool sums = strcmp(op, "mean") == 0 || strcmp(op, "sum") == 0;
    for (int a = 0; a < data->info.ndim; a++) {
        if ((int64_t)factors[a] > data->info.shape[a])
            return false;
        if (sums)
            bin_axis(data, a, (int64_t)factors[a], strcmp(op, "mean") == 0);
        else
            pick_along(data, a, (int64_t)factors[a], op);
    }
    if (sums)
        mark_computed(data);
    return true;
}

static const row rows[] = {{"1;2;3,2 op=sum;1,5 op=mean", frame_shapes, EACH_ONCE},
                           {"2,2,2;3,1,1 op=sum;2,3,4", volume_shapes, EACH_ONCE},
                           {"2 op=max;2,3,1 op=min;3,2,4 op=nearest", few_volumes, EACH_ONCE},
                           {"35,67;1,130 op=sum;70,1", few_frames, EACH_ONCE},
                           {0}};

static phrase draw(draft *state, const char *name)
{
    const char letters[] = {stack_axis_of(state), 'y', 'x'};
    /* Two numbers would be for z too in a side view. */
    const bool is_side_view =
        length_of(state, 'z') && !(length_of(state, 'y') && length_of(state, 'x'));
    const bool deep = is_side_view || (depth_of(state) && dice_one_in(&state->dice, 2));
    phrase step = phrase_of("bin ");
    for (int i = deep ? 0 : 1; i < 3; i++) {
        const int64_t factor = dice_between(&state->dice, 1, 3);
        phrase_add(&step, "%" PRId64 "%s", factor <= length_of(state, letters[i]) ? factor : 1,
                   i < 2 ? "," : "");
    }
    static const char *const ops[] = {"sum", "mean", "sum", "mean", "max", "min", "nearest"};
    phrase_add(&step, " op=%s", DICE_PICK(&state->dice, ops));
    return step;
}

STEP_TEST(bin) = {
    .name = "bin",
    .reference = apply_bin,
    .rows = rows,
    .draw = draw,
};
