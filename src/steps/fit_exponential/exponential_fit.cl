/* An item is a group of voxels. Each round reads their echoes again, from the cache. */
#include "kernel/items.h"
#include "steps/expr/exponential.h"
#include "steps/fit_exponential/exponential_fit_shared.h"

/* A signal that falls by less than this share over all its echoes does not decay. */
#define LEAST_RATE ((real)1e-3)

#define EACH_ECHO(n) for (int n = 0; (n) < a->fit.echo_count; (n)++)

typedef struct signals {
    GLOBAL const char *first;
    GLOBAL const real *times;
    int count;
    real scale[GROUP]; /* 1 over the highest echo; NaN if the voxel cannot be fitted */
} signals;

INLINE void load_echo(const vxm_exponential_arguments *a, const signals *self, int n, real *values)
{
    GLOBAL const char *from = self->first + n * a->echo_step;
    const int64_t step = a->in.stride[VXM_X];
    EACH_IN_GROUP(i)
        values[i] = 0;
    WITH_VOXEL_TYPE(a->in_type,
                    EACH_WANTED(i, 0, self->count,
                                values[i] = (real) * (GLOBAL const voxel *)(from + i * step)))
    EACH_IN_GROUP(i)
        values[i] *= self->scale[i];
}

/* Also gives the mean of the scaled echoes. */
INLINE void find_scales(const vxm_exponential_arguments *a, signals *self, real *highest,
                        real *means)
{
    real values[GROUP], lowest[GROUP], positive[GROUP];
    EACH_IN_GROUP(i) {
        self->scale[i] = 1;
        lowest[i] = (real)INFINITY;
        highest[i] = positive[i] = means[i] = 0;
    }
    EACH_ECHO(n)
    {
        load_echo(a, self, n, values);
        EACH_IN_GROUP(i) {
            lowest[i] = LOWER(values[i], lowest[i]);
            highest[i] = HIGHER(values[i], highest[i]);
            positive[i] += values[i] > 0 ? (real)1 : 0;
            means[i] += values[i] / (real)a->fit.echo_count;
        }
    }
    EACH_IN_GROUP(i) {
        self->scale[i] = (positive[i] > 1) & (lowest[i] < highest[i]) & is_finite(means[i])
                             ? 1 / highest[i]
                             : (real)NAN;
        means[i] *= self->scale[i];
    }
}

/* The line through the logarithms of the positive echoes, with weights of their squares unless it
 * is the whole fit. Its sums are about the running means, which keeps their digits. */
INLINE void fit_line(const vxm_exponential_arguments *a, const signals *self, real *rates,
                     real *amplitudes, real *middles)
{
    real values[GROUP], total[GROUP], level[GROUP], squares[GROUP], products[GROUP];
    EACH_IN_GROUP(i)
        total[i] = middles[i] = level[i] = squares[i] = products[i] = 0;
    const bool is_weighted = a->fit.round_count > 0;
    EACH_ECHO(n)
    {
        const real time = self->times[n];
        load_echo(a, self, n, values);
        EACH_IN_GROUP(i) {
            const real weight = values[i] > 0 ? (is_weighted ? values[i] * values[i] : 1) : 0;
            const real logarithm = rough_log(values[i] > 0 ? values[i] : 1).high,
                       gap = time - middles[i], rise = logarithm - level[i];
            const real share = weight > 0 ? weight / (total[i] + weight) : 0;
            squares[i] += total[i] * share * gap * gap;
            products[i] += total[i] * share * gap * rise;
            total[i] += weight;
            middles[i] += share * gap;
            level[i] += share * rise;
        }
    }
    EACH_IN_GROUP(i) {
        rates[i] = -products[i] / squares[i];
        amplitudes[i] = exponential(level[i] + rates[i] * middles[i]);
    }
}

/* Finds the best amplitudes for the rates and then, with `moves`, takes a step of Gauss-Newton on
 * the rates. Times are about the model's middle, and residuals from the last amplitude, so that
 * the sums do not cancel. */
INLINE void improve(const vxm_exponential_arguments *a, const signals *self, bool moves,
                    real *rates, real *amplitudes, real *middles)
{
    real values[GROUP], squares[3][GROUP], residuals[2][GROUP];
    EACH_IN_GROUP(i)
        squares[0][i] = squares[1][i] = squares[2][i] = residuals[0][i] = residuals[1][i] = 0;
    EACH_ECHO(n)
    {
        const real time = self->times[n];
        load_echo(a, self, n, values);
        EACH_IN_GROUP(i) {
            const real model = exponential(-rates[i] * time), gap = time - middles[i];
            const real square = model * model,
                       residual = (values[i] - amplitudes[i] * model) * model;
            squares[0][i] += square;
            squares[1][i] += square * gap;
            squares[2][i] += square * gap * gap;
            residuals[0][i] += residual;
            residuals[1][i] += residual * gap;
        }
    }
    EACH_IN_GROUP(i) {
        const real off = squares[1][i] / squares[0][i];
        amplitudes[i] += residuals[0][i] / squares[0][i];
        middles[i] += off;
        const real step = (residuals[1][i] - off * residuals[0][i]) /
                          (amplitudes[i] * (squares[2][i] - off * squares[1][i]));
        rates[i] -= moves ? step : 0;
    }
}

ITEM_KERNEL(fit_exponentials, vxm_exponential_arguments)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    index[VXM_X] *= GROUP;
    signals self;
    self.first = in + offset_of_index(&a->in, index);
    self.times = (GLOBAL const real *)(table + a->times);
    self.count = (int)LOWER((uint32_t)GROUP, a->items.width - index[VXM_X]);
    real highest[GROUP], means[GROUP], rates[GROUP], amplitudes[GROUP], middles[GROUP],
        values[GROUP], misfit[GROUP], spread[GROUP];
    find_scales(a, &self, highest, means);
    fit_line(a, &self, rates, amplitudes, middles);
    for (int round = 0; round <= a->fit.round_count && a->fit.round_count; round++)
        improve(a, &self, round < a->fit.round_count, rates, amplitudes, middles);
    EACH_IN_GROUP(i)
        misfit[i] = spread[i] = 0;
    EACH_ECHO(n)
    {
        load_echo(a, &self, n, values);
        EACH_IN_GROUP(i) {
            const real residual =
                values[i] - amplitudes[i] * exponential(-rates[i] * self.times[n]);
            misfit[i] += residual * residual;
            spread[i] += (values[i] - means[i]) * (values[i] - means[i]);
        }
    }
    const real span = AS_REAL(a->fit.span), lead = AS_REAL(a->fit.earliest) / span;
    for (int i = 0; i < self.count; i++) {
        const real amplitude = amplitudes[i] * highest[i] * exponential(rates[i] * lead);
        const bool decays = rates[i] > LEAST_RATE && amplitude > 0 && is_finite(amplitude) &&
                            is_finite(span / rates[i]);
        UNROLL
        for (int r = 0; r < VXM_FITTED_RESULTS; r++) {
            const int result = a->fit.first_result + r;
            const real value = result == VXM_FITTED_T2          ? span / rates[i]
                               : result == VXM_FITTED_AMPLITUDE ? amplitude
                                                                : 1 - misfit[i] / spread[i];
            GLOBAL char *buffer = r == 0 ? out : r == 1 ? scratch : (GLOBAL char *)operand0;
            if (r < a->result_count)
                ((GLOBAL real *)(buffer + offset_of_index(&a->out[r], index)))[i] =
                    settle_nan(decays ? value : (real)NAN);
        }
    }
}
