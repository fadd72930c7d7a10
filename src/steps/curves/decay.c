/* For a given rate the fit is a straight line, so only the rate is searched for. */
#include "steps/curves/decay.h"

#define VXM_BITS 64
#include "base/sizes.h"
#include "steps/expr/exponential.h"

typedef struct curve {
    const double *values;
    int64_t count;
} curve;

/* What the values are a straight line of. `rate` is per the whole curve, and a negative one rises.
 * Near 0 this tends to the time itself. */
static double basis_at(const curve *self, double rate, int64_t i)
{
    const double time = (double)i / (double)vxm_max(self->count - 1, 1) - (rate < 0),
                 x = rate * time;
    return fabs(x) < 1e-4 ? time * (1 - x / 2 * (1 - x / 3)) : (1 - exponential(-x)) / rate;
}

/* Returns the sum of the squared residuals. `fitted` may be NULL. */
static double fit_line(const curve *self, double rate, double *fitted)
{
    double count = 0, mean_basis = 0, mean_value = 0, squares = 0, products = 0, residuals = 0;
    for (int64_t i = 0; i < self->count; i++) {
        if (!isfinite(self->values[i]))
            continue;
        const double basis = basis_at(self, rate, i), gap = basis - mean_basis;
        count++;
        mean_basis += gap / count;
        mean_value += (self->values[i] - mean_value) / count;
        squares += gap * (basis - mean_basis);
        products += gap * (self->values[i] - mean_value);
    }
    const double slope = squares > 0 ? products / squares : 0;
    for (int64_t i = 0; i < self->count; i++) {
        const double value = mean_value + slope * (basis_at(self, rate, i) - mean_basis),
                     residual = self->values[i] - value;
        residuals += isfinite(residual) ? residual * residual : 0;
        if (fitted)
            fitted[i] = value;
    }
    return residuals;
}

/* Rates are even near 0, and then grow by a factor with each step. */
static double rate_at(double step)
{
    return (exponential(step / 4) - exponential(-step / 4)) / 2;
}

void vxm_fit_decay(const double *values, int64_t count, double *fitted)
{
    enum { LOWEST_STEP = -16, HIGHEST_STEP = 40, SECTIONS = 50 };
    const curve self = {values, count};
    double best = 0, least = fit_line(&self, 0, NULL);
    for (int step = LOWEST_STEP; step <= HIGHEST_STEP; step++) {
        const double misfit = fit_line(&self, rate_at(step), NULL);
        best = misfit < least ? step : best;
        least = fmin(misfit, least);
    }
    double low = best - 1, high = best + 1;
    for (int i = 0; i < SECTIONS; i++) {
        const double third = (high - low) / 3;
        if (fit_line(&self, rate_at(low + third), NULL) <
            fit_line(&self, rate_at(high - third), NULL))
            high -= third;
        else
            low += third;
    }
    fit_line(&self, rate_at((low + high) / 2), fitted);
}
