#include "scan.h"

#include <math.h>

#include "noise.h"

enum { VIEWS, ROWS, COLUMNS };
enum { GRAINS = 60 };

static const float OPEN_BEAM = 10000, HALF_TURN = 3.14159265f;
/* The axis's place and the rod's radius, as shares of the detector's width. */
static const float AXIS = 0.512f, ROD = 0.4f;

/* A sphere in the rod. Lengths are in the rod's radii, and the rod's own density is 1. */
typedef struct grain {
    float x, y, z, radius, density;
} grain;

static grain grain_of(int number)
{
    uint64_t random = (uint64_t)(number + 1) << 40;
    /* On a sunflower's spiral, so that they do not overlap. */
    const float distance = 0.88f * sqrtf(((float)number + 0.5f) / GRAINS);
    const float angle = 2.39996f * (float)number, z = uniform(&random, -0.04f, 0.04f);
    const float radius = uniform(&random, 0.02f, 0.09f);
    return (grain){distance * cosf(angle), distance * sinf(angle), z, radius,
                   number % 3 ? uniform(&random, 0.3f, 1.5f) : -1};
}

static float chord(float radius, float miss_squared)
{
    return miss_squared < radius * radius ? 2 * sqrtf(radius * radius - miss_squared) : 0;
}

vxm_image_info scan_info(const int64_t shape[3])
{
    return (vxm_image_info){.size = sizeof(vxm_image_info),
                            .type = VXM_UINT16,
                            .ndim = 3,
                            .axes = "zyx",
                            .shape = {shape[VIEWS], shape[ROWS], shape[COLUMNS]},
                            .spacing = {0, 2, 2},
                            .unit = "um"};
}

/* `grains` are turned so that x lies along the detector. */
static uint16_t count_at(const int64_t *shape, const grain *grains, int64_t view, int64_t row,
                         int64_t column)
{
    const float radius = ROD * (float)shape[COLUMNS];
    const float u = ((float)column - AXIS * (float)shape[COLUMNS]) / radius;
    const float z = ((float)row - (float)(shape[ROWS] - 1) / 2) / radius;
    float path = chord(1, u * u);
    for (const grain *g = grains; g < grains + GRAINS; g++)
        path += g->density * chord(g->radius, (u - g->x) * (u - g->x) + (z - g->z) * (z - g->z));
    const uint64_t pixel = (uint64_t)(row * shape[COLUMNS] + column);
    const float gain = 1 + (scramble(~pixel) % 16 ? 0.001f : 0.015f) * noise_at(pixel);
    const float photons = OPEN_BEAM * gain * expf(-0.6f * path);
    const uint64_t voxel = pixel + (uint64_t)((view + 1) * shape[ROWS] * shape[COLUMNS]);
    return (uint16_t)lroundf(photons + 0.5f * sqrtf(photons) * noise_at(voxel));
}

int scan_read(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    const int64_t *shape = user, *start = box->start, *count = box->count;
    uint16_t *counts = data;
    for (int64_t view = start[VIEWS]; view < start[VIEWS] + count[VIEWS]; view++) {
        const float angle = HALF_TURN * (float)view / (float)shape[VIEWS];
        grain grains[GRAINS];
        for (int i = 0; i < GRAINS; i++) {
            grains[i] = grain_of(i);
            grains[i].x = grains[i].x * cosf(angle) + grains[i].y * sinf(angle);
        }
        for (int64_t row = start[ROWS]; row < start[ROWS] + count[ROWS]; row++)
            for (int64_t column = 0; column < count[COLUMNS]; column++)
                *counts++ = count_at(shape, grains, view, row, start[COLUMNS] + column);
    }
    return 0;
}
