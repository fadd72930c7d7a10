#include "steps/water_t2/dictionary.h"

int64_t vxm_tissues_bytes(const vxm_matching *matching)
{
    return (int64_t)sizeof(vxm_tissues) + matching->b1.count * (1 + matching->t2.count) *
                                              matching->length * (int64_t)sizeof(double);
}

/* The fat's is number -1. */
static double *signal_of(vxm_tissues *tissues, int64_t b1, int64_t t2)
{
    return tissues->signals +
           (b1 * (1 + tissues->matching.t2.count) + 1 + t2) * tissues->matching.length;
}

static void simulate(vxm_tissues *tissues)
{
    const vxm_matching *matching = &tissues->matching;
    for (int64_t b = 0; b < matching->b1.count; b++) {
        const double b1 = vxm_step_between(&matching->b1, b);
        vxm_simulate(&tissues->sequence, VXM_FAT_T1, tissues->fat_t2, b1,
                     signal_of(tissues, b, -1));
        for (int64_t t = 0; t < matching->t2.count; t++)
            vxm_simulate(&tissues->sequence, VXM_WATER_T1, vxm_step_between(&matching->t2, t), b1,
                         signal_of(tissues, b, t));
    }
    tissues->is_simulated = true;
}

int vxm_read_entries(void *tissues, const vxm_box *box, void *data, vxm_error *error)
{
    vxm_tissues *self = tissues;
    const int64_t b1s = self->matching.b1.count, t2s = self->matching.t2.count;
    /* Not before, since a job is bound several times, and fat-t2=auto settles late. */
    if (!self->is_simulated)
        simulate(self);
    float *to = data;
    for (int64_t i = 0; i < box->count[0]; i++) {
        const int64_t entry = box->start[0] + i * box->step[0], percent = entry / b1s / t2s;
        const double *fat = signal_of(self, entry % b1s, -1),
                     *water = signal_of(self, entry % b1s, entry / b1s % t2s),
                     fraction = (double)percent / 100;
        for (int64_t k = 0, echo = box->start[1]; k < box->count[1]; k++, echo += box->step[1]) {
            const double mixed = (1 - fraction) * water[echo] + fraction * fat[echo];
            *to++ = (float)(mixed * mixed);
        }
    }
    return 0;
}

int vxm_read_keys(void *tissues, const vxm_box *box, void *data, vxm_error *error)
{
    const vxm_matching *matching = &((const vxm_tissues *)tissues)->matching;
    for (int64_t i = 0; i < box->count[0]; i++)
        ((int32_t *)data)[i] = (int32_t)((box->start[0] + i * box->step[0]) /
                                         (matching->b1.count * matching->t2.count));
    return 0;
}
