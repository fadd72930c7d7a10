#include "steps/water_t2/echoes.h"

#include <math.h>
#include <string.h>

void vxm_use_sinc_profile(vxm_sequence *sequence)
{
    /* Half a slice of a Hann-windowed sinc of time-bandwidth product 2. */
    static const double angles[24] = {89.670666, 86.811839, 81.083584, 73.458540, 64.908618,
                                      56.172053, 47.716629, 39.802208, 32.559025, 26.047079,
                                      20.291850, 15.301664, 11.073207, 7.590547,  4.821781,
                                      2.716355,  1.627720};
    sequence->positions = sizeof angles / sizeof *angles;
    for (int p = 0; p < sequence->positions; p++) {
        sequence->excitation[p] = angles[p];
        sequence->refocusing[p] = 2 * angles[p];
    }
}

/* At a refocusing pulse only the odd orders hold anything, so state j is order 2j + 1. Orders that
 * cannot return to 0 by the last echo are left out. */
static void add_train(int echoes, double excitation, double refocusing, double e1, double e2,
                      double *signal)
{
    double plus[VXM_MAX_ECHOES + 2], minus[VXM_MAX_ECHOES + 2], stored[VXM_MAX_ECHOES + 2];
    const size_t used = (size_t)(echoes + 2) * sizeof(double);
    memset(plus, 0, used);
    memset(minus, 0, used);
    memset(stored, 0, used);
    const double sine = sin(refocusing), cosine = cos(refocusing), kept = (1 + cosine) / 2,
                 turned = (1 - cosine) / 2;
    plus[0] = sin(excitation) * e2;
    for (int n = 0; n < echoes; n++) {
        const int states = n < echoes - n ? n + 1 : echoes - n;
        double rising = 0;
        for (int j = 0; j < states; j++) {
            const double p = plus[j], m = minus[j], z = stored[j],
                         falling = turned * p + kept * m - sine * z;
            stored[j] = (sine * (m - p) / 2 + cosine * z) * e1 * e1;
            if (j == 0)
                signal[n] += falling * e2;
            else
                minus[j - 1] = falling * e2 * e2;
            plus[j] = (j == 0 ? falling : rising) * e2 * e2;
            rising = kept * p + turned * m + sine * z;
        }
        plus[states] = rising * e2 * e2;
    }
}

void vxm_simulate(const vxm_sequence *sequence, double t1, double t2, double b1, double *signal)
{
    const double e1 = exp(-sequence->spacing / (2 * t1)), e2 = exp(-sequence->spacing / (2 * t2)),
                 radians = b1 * M_PI / 180;
    memset(signal, 0, (size_t)sequence->echoes * sizeof *signal);
    for (int p = 0; p < sequence->positions; p++)
        if (sequence->excitation[p] != 0)
            add_train(sequence->echoes, sequence->excitation[p] * radians,
                      sequence->refocusing[p] * radians, e1, e2, signal);
    for (int n = 0; n < sequence->echoes; n++)
        signal[n] /= sequence->positions;
}

typedef struct fit {
    const vxm_sequence *sequence;
    const double *signal;
    double t2, b1;
} fit;

typedef double misfit_fn(fit *self, double value);

/* Scans the range, and then narrows in by golden sections. Leaves the fit at the best value. */
static double least(misfit_fn *misfit, fit *self, double low, double high)
{
    enum { SCANNED = 8, SECTIONS = 24 };
    const double step = (high - low) / SCANNED, golden = (3 - sqrt(5)) / 2;
    double best = low, lowest = INFINITY;
    for (int i = 0; i <= SCANNED; i++) {
        const double found = misfit(self, low + i * step);
        best = found < lowest ? low + i * step : best;
        lowest = fmin(found, lowest);
    }
    low = fmax(low, best - step);
    high = fmin(high, best + step);
    for (int i = 0; i < SECTIONS; i++) {
        const double tried = best + golden * (high - best > best - low ? high - best : low - best),
                     found = misfit(self, tried);
        *((tried > best) == (found < lowest) ? &low : &high) = found < lowest ? best : tried;
        best = found < lowest ? tried : best;
        lowest = fmin(found, lowest);
    }
    return misfit(self, best);
}

/* The sum of squares that the best amplitude leaves, but for a constant. */
static double misfit_of_t2(fit *self, double t2)
{
    double model[VXM_MAX_ECHOES], product = 0, squares = 0;
    self->t2 = t2;
    vxm_simulate(self->sequence, VXM_FAT_T1, t2, self->b1, model);
    for (int n = 0; n < self->sequence->echoes; n++) {
        product += model[n] * self->signal[n];
        squares += model[n] * model[n];
    }
    return -product * product / squares;
}

static double misfit_of_b1(fit *self, double b1)
{
    self->b1 = b1;
    return least(misfit_of_t2, self, 10, 300);
}

double vxm_fit_fat_t2(const vxm_sequence *sequence, const double *signal)
{
    fit self = {sequence, signal, 0, 0};
    least(misfit_of_b1, &self, 0.8, 1.2);
    return self.t2;
}
