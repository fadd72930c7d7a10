#include "phantom.h"

#include <math.h>
#include <stdlib.h>

#include "noise.h"

enum { Z, Y, X };
enum { CELL_PITCH = 170, FILAMENTS_PER_CELL = 9, LINKS_PER_FILAMENT = 60, SPOTS_PER_CELL = 40 };
enum { BLOBS_PER_CELL = 2 + FILAMENTS_PER_CELL * LINKS_PER_FILAMENT + SPOTS_PER_CELL };

static const float CAMERA_OFFSET = 100, READ_NOISE = 3, TURN = 6.2831853f;
/* A blob is drawn out to this many sigmas. */
static const float REACH = 3.5f;

/* Everything that shines is a sum of Gaussians. */
typedef struct blob {
    float centre[3];
    float sigma[3];
    float peak;
} blob;

struct phantom {
    int64_t shape[3];
    blob *blobs;
    size_t blob_count;
    float *photons; /* one frame */
    int64_t frame;  /* which one; -1 for none */
    float *profile; /* one row */
};

static void add_blob(phantom *scene, const float centre[3], float depth, float width, float peak)
{
    scene->blobs[scene->blob_count++] =
        (blob){{centre[Z], centre[Y], centre[X]}, {depth, width, width}, peak};
}

/* A chain of overlapping blobs that leaves the nucleus and bends a little at each link. */
static void add_filament(phantom *scene, const float cell[3], float radius, uint64_t *random)
{
    float heading = uniform(random, 0, TURN), bend = 0;
    float at[3] = {cell[Z], cell[Y] + 0.3f * radius * sinf(heading),
                   cell[X] + 0.3f * radius * cosf(heading)};
    const float climb = uniform(random, -0.002f, 0.002f) * (float)scene->shape[Z];
    const float peak = uniform(random, 120, 320), stride = radius / LINKS_PER_FILAMENT;
    for (int link = 0; link < LINKS_PER_FILAMENT; link++) {
        add_blob(scene, at, 1.2f, 1.2f, peak);
        bend = 0.9f * bend + uniform(random, -0.03f, 0.03f);
        heading += bend;
        at[Z] += climb;
        at[Y] += stride * sinf(heading);
        at[X] += stride * cosf(heading);
    }
}

static void add_cell(phantom *scene, const float cell[3], uint64_t *random)
{
    const float radius = uniform(random, 50, 80), depth = 0.12f * (float)scene->shape[Z];
    add_blob(scene, cell, 1.5f * depth, 0.55f * radius, uniform(random, 500, 900));
    add_blob(scene, cell, depth, 0.18f * radius, uniform(random, 700, 1400));
    for (int i = 0; i < FILAMENTS_PER_CELL; i++)
        add_filament(scene, cell, radius, random);
    for (int i = 0; i < SPOTS_PER_CELL; i++) {
        const float angle = uniform(random, 0, TURN), distance = radius * uniform(random, 0.2f, 1);
        const float spot[3] = {cell[Z] + depth * uniform(random, -2, 2),
                               cell[Y] + distance * sinf(angle), cell[X] + distance * cosf(angle)};
        const float width = uniform(random, 1.1f, 1.9f);
        add_blob(scene, spot, width, width, uniform(random, 400, 2200));
    }
}

/* One cell somewhere in each part of a grid, so that they seldom overlap. */
static void add_cells(phantom *scene, int64_t rows, int64_t columns)
{
    uint64_t random = (uint64_t)1 << 62;
    const float height = (float)scene->shape[Y] / (float)rows;
    const float width = (float)scene->shape[X] / (float)columns;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            float cell[3];
            cell[Z] = (float)scene->shape[Z] * uniform(&random, 0.35f, 0.65f);
            cell[Y] = height * ((float)row + uniform(&random, 0.2f, 0.8f));
            cell[X] = width * ((float)column + uniform(&random, 0.2f, 0.8f));
            add_cell(scene, cell, &random);
        }
    }
}

phantom *phantom_create(const int64_t shape[3])
{
    phantom *scene = malloc(sizeof *scene);
    if (!scene)
        return NULL;
    const int64_t rows = shape[Y] / CELL_PITCH + 1, columns = shape[X] / CELL_PITCH + 1;
    *scene = (phantom){.shape = {shape[Z], shape[Y], shape[X]},
                       .blobs = calloc((size_t)(rows * columns), BLOBS_PER_CELL * sizeof(blob)),
                       .photons = calloc((size_t)(shape[Y] * shape[X]), sizeof(float)),
                       .frame = -1,
                       .profile = calloc((size_t)shape[X], sizeof(float))};
    if (!scene->blobs || !scene->photons || !scene->profile) {
        phantom_free(scene);
        return NULL;
    }
    add_cells(scene, rows, columns);
    return scene;
}

void phantom_free(phantom *scene)
{
    if (!scene)
        return;
    free(scene->blobs);
    free(scene->photons);
    free(scene->profile);
    free(scene);
}

vxm_image_info phantom_info(const phantom *scene)
{
    return (vxm_image_info){.size = sizeof(vxm_image_info),
                            .type = VXM_UINT16,
                            .ndim = 3,
                            .axes = "zyx",
                            .shape = {scene->shape[Z], scene->shape[Y], scene->shape[X]},
                            .spacing = {0.4, 0.125, 0.125},
                            .unit = "um"};
}

/* An off-centre lamp, whose light fades with depth. */
static void draw_background(phantom *scene, int64_t z)
{
    const float lamp = 900 * (1 - 0.4f * (float)z / (float)scene->shape[Z]);
    for (int64_t y = 0; y < scene->shape[Y]; y++) {
        const float down = (float)y / (float)scene->shape[Y] - 0.35f;
        for (int64_t x = 0; x < scene->shape[X]; x++) {
            const float across = (float)x / (float)scene->shape[X] - 0.6f;
            scene->photons[y * scene->shape[X] + x] =
                lamp / (1 + 5 * (down * down + across * across));
        }
    }
}

static float falloff(const blob *light, int axis, int64_t index)
{
    const float sigmas = ((float)index - light->centre[axis]) / light->sigma[axis];
    return expf(-0.5f * sigmas * sigmas);
}

static void draw_blob(phantom *scene, const blob *light, int64_t z)
{
    int64_t first[3], last[3];
    for (int axis = Z; axis <= X; axis++) {
        const float reach = REACH * light->sigma[axis], edge = (float)(scene->shape[axis] - 1);
        first[axis] = (int64_t)ceilf(fmaxf(light->centre[axis] - reach, 0));
        last[axis] = (int64_t)floorf(fminf(light->centre[axis] + reach, edge));
        if (z < first[Z] || z > last[Z])
            return;
    }
    const float peak = light->peak * falloff(light, Z, z);
    for (int64_t x = first[X]; x <= last[X]; x++)
        scene->profile[x] = peak * falloff(light, X, x);
    for (int64_t y = first[Y]; y <= last[Y]; y++) {
        const float weight = falloff(light, Y, y);
        for (int64_t x = first[X]; x <= last[X]; x++)
            scene->photons[y * scene->shape[X] + x] += weight * scene->profile[x];
    }
}

static void draw_frame(phantom *scene, int64_t z)
{
    if (scene->frame == z)
        return;
    draw_background(scene, z);
    for (size_t i = 0; i < scene->blob_count; i++)
        draw_blob(scene, &scene->blobs[i], z);
    scene->frame = z;
}

static uint16_t camera_counts(float photons, uint64_t voxel)
{
    const float counts =
        CAMERA_OFFSET + photons + noise_at(voxel) * sqrtf(photons + READ_NOISE * READ_NOISE);
    return counts < UINT16_MAX ? (uint16_t)counts : UINT16_MAX;
}

int phantom_read(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    phantom *scene = user;
    uint16_t *out = data;
    for (int64_t k = 0; k < box->count[Z]; k++) {
        const int64_t z = box->start[Z] + k * box->step[Z];
        const int64_t voxels_before = z * scene->shape[Y] * scene->shape[X];
        draw_frame(scene, z);
        for (int64_t j = 0; j < box->count[Y]; j++) {
            const int64_t row = (box->start[Y] + j * box->step[Y]) * scene->shape[X];
            for (int64_t i = 0; i < box->count[X]; i++) {
                const int64_t at = row + box->start[X] + i * box->step[X];
                *out++ = camera_counts(scene->photons[at], (uint64_t)(voxels_before + at));
            }
        }
    }
    return 0;
}
