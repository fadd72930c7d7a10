#include "kernel/rows.h"
#include "steps/morphology/erosion.h"

/* Build only for: 32 bits. */

/* One thread's block. The keys of its window's first voxel come first. */
typedef struct block {
    const vxm_call *call;
    const vxm_erosion *erosion;
    int64_t index[VXM_AXES]; /* of its first output */
    int64_t count[3];        /* of its outputs */
    int64_t stride[3];       /* of its keys, in bytes */
    char *keys, *spare;      /* the second is one more row */
} block;

INLINE bit_vector lower(bit_vector a, bit_vector b, const int item)
{
    return item == 1   ? lower_8(a, b)
           : item == 2 ? lower_16(a, b)
           : item == 4 ? lower_32(a, b)
                       : lower_64(a, b);
}

INLINE void store_bits(char *to, bit_vector bits)
{
    memcpy(to, &bits, sizeof bits);
}

/* `to` may be `a`, and `b` may lie ahead of it. */
INLINE void take_lower(char *to, const char *a, const char *b, int64_t bytes, const int item)
{
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
        store_bits(to + at, lower(load_bits(a + at), load_bits(b + at), item));
}

#define WITH_WORD(item, body)      \
    do {                           \
        if ((item) == 1) {         \
            typedef uint8_t word;  \
            body;                  \
        } else if ((item) == 2) {  \
            typedef uint16_t word; \
            body;                  \
        } else if ((item) == 4) {  \
            typedef uint32_t word; \
            body;                  \
        } else {                   \
            typedef uint64_t word; \
            body;                  \
        }                          \
    } while (0)

/* The index in the call's input of the window's voxel at `position` along one of z, y and x. */
static int64_t input_index(const block *self, int w, int64_t position)
{
    const vxm_window *window = &self->call->window[VXM_Z + w];
    return window->first - window->range_start[0] + self->index[VXM_Z + w] + position;
}

static const char *input_at(const block *self, int64_t z, int64_t y, int64_t x)
{
    const int64_t *index = self->index;
    return vxm_view_at(&self->call->in,
                       (int64_t[]){index[VXM_P], index[VXM_T], index[VXM_C], z, y, x});
}

INLINE void make_keys(const block *self, const int item)
{
    const int32_t *radius = self->erosion->radius;
    const int64_t *held = self->call->in.count, x = input_index(self, 2, 0);
    const int64_t before = vxm_max(-x, 0);
    const int64_t count = vxm_min(self->count[2] + 2 * radius[2], held[VXM_X] - x) - before;
    const vxm_key_code code = self->erosion->code;
    for (int64_t k = 0; k < self->count[0] + 2 * radius[0]; k++) {
        for (int64_t j = 0; j < self->count[1] + 2 * radius[1]; j++) {
            char *row = self->keys + k * self->stride[0] + j * self->stride[1];
            const int64_t z = input_index(self, 0, k), y = input_index(self, 1, j);
            const bool is_held = z >= 0 && z < held[VXM_Z] && y >= 0 && y < held[VXM_Y];
            const int64_t end = is_held ? (before + count) * item : 0;
            memset(row + end, 0xff, (size_t)(self->stride[1] - end));
            if (!is_held)
                continue;
            memset(row, 0xff, (size_t)(before * item));
            const char *first = input_at(self, z, y, x + before);
            WITH_WORD(item, const word *restrict from = (const word *)first;
                      word *restrict to = (word *)row + before;
                      EACH(i, count) to[i] = item < 4 ? (word)(from[i] ^ (word)code.flip)
                                                      : VXM_KEY_OF_BITS(word, code, from[i]));
        }
    }
}

/* Van Herk's method on rows that lie `step` bytes apart, in place. */
INLINE void erode_lines(const block *self, char *rows, int64_t step, int w, const int item)
{
    const int64_t width = self->erosion->herk[w], bytes = self->stride[1] - CACHE_LINE;
    for (int64_t done = 0; done < self->count[w]; done += width, rows += width * step) {
        for (int64_t i = width - 2; i >= 0; i--)
            take_lower(rows + i * step, rows + i * step, rows + (i + 1) * step, bytes, item);
        for (int64_t i = 1; i < vxm_min(width, self->count[w] - done); i++) {
            const char *next = rows + (width - 1 + i) * step, *prefix = i > 1 ? self->spare : next;
            char *row = rows + i * step, *spare = self->spare;
            for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
                const bit_vector lowest = lower(load_bits(prefix + at), load_bits(next + at), item);
                store_bits(spare + at, lowest);
                store_bits(row + at, lower(load_bits(row + at), lowest, item));
            }
        }
    }
}

/* Erodes the first `count` + `amount` keys of `from` along x into the first `count` of `to`. */
INLINE const char *erode_along(char *to, const char *from, int64_t count, int32_t amount,
                               const int item)
{
    for (int32_t done = 0; done < amount; from = to) {
        /* Both are even, since a row shrinks on both sides. */
        const int32_t shift = (int32_t)vxm_min(done + 1, (amount - done) / 2);
        done += 2 * shift;
        const char *near = from + shift * item, *far = near + shift * item;
        for (int64_t at = 0; at < (count + amount - done) * item; at += VECTOR_BYTES)
            store_bits(to + at, lower(lower(load_bits(from + at), load_bits(near + at), item),
                                      load_bits(far + at), item));
    }
    return from;
}

/* Returns the keys of the output row whose window starts at `corner`. */
INLINE const char *erode_row(const block *self, const char *corner, const int item)
{
    const vxm_erosion *erosion = self->erosion;
    const vxm_window_row *rows = vxm_erosion_rows(erosion);
    const char *lowest = corner;
    for (int32_t r = 0; r < erosion->row_count; r++) {
        const int32_t radius = rows[r].radius;
        const char *from = corner + rows[r].z * self->stride[0] + rows[r].y * self->stride[1] +
                           (rows[0].radius - radius) * item;
        if (r > 0)
            take_lower(self->spare, lowest, from,
                       (self->count[2] + 2 * radius + erosion->herk[2] - 1) * item, item);
        lowest = r > 0 ? self->spare : from;
        const int32_t next = r + 1 < erosion->row_count ? rows[r + 1].radius : 0;
        lowest =
            erode_along(self->spare, lowest, self->count[2] + 2 * next, 2 * (radius - next), item);
    }
    return erode_along(self->spare, lowest, self->count[2], erosion->herk[2] - 1, item);
}

INLINE void subtract_row(const block *self, char *out, const char *keys, int64_t z, int64_t y,
                         const int item)
{
    const vxm_view *operand = &self->call->operand[0];
    const char *row = vxm_view_at(operand, self->index) + z * operand->layout.stride[VXM_Z] +
                      y * operand->layout.stride[VXM_Y];
    const uint64_t flip = self->erosion->code.flip, largest = self->erosion->largest_difference;
    const int64_t count = self->count[2];
    WITH_WORD(
        item, const word *restrict from = (const word *)keys;
        const word *restrict other = (const word *)row; word *restrict to = (word *)out;
        EACH(i, count) {
            const word difference = (word)(from[i] - (other[i] ^ (word)flip));
            to[i] = difference < (word)largest ? difference : (word)largest;
        });
}

INLINE void erode_block(const block *self, const int item)
{
    const vxm_erosion *erosion = self->erosion;
    const vxm_key_code code = erosion->code;
    const int32_t *radius = erosion->radius;
    make_keys(self, item);
    for (int w = 0; w < 2; w++)
        for (int64_t i = 0; erosion->herk[w] > 1 && i < self->count[!w] + 2 * radius[!w]; i++)
            if (!w || i < self->count[0] || erosion->herk[0] == 1)
                erode_lines(self, self->keys + i * self->stride[!w], self->stride[w], w, item);
    const int64_t count = self->count[2], *out_stride = self->call->out[0].layout.stride;
    for (int64_t z = 0; z < self->count[0] && !atomic_load(self->call->site.threads.cancel); z++) {
        for (int64_t y = 0; y < self->count[1]; y++) {
            const char *keys =
                erode_row(self, self->keys + z * self->stride[0] + y * self->stride[1], item);
            char *out = vxm_view_at(&self->call->out[0], self->index) + z * out_stride[VXM_Z] +
                        y * out_stride[VXM_Y];
            if (erosion->largest_difference) {
                subtract_row(self, out, keys, z, y, item);
                continue;
            }
            const char *middle =
                input_at(self, input_index(self, 0, z + radius[0]),
                         input_index(self, 1, y + radius[1]), input_index(self, 2, radius[2]));
            WITH_WORD(item, const word *restrict from = (const word *)keys;
                      const word *restrict own = (const word *)middle;
                      word *restrict to = (word *)out;
                      EACH(i, count) to[i] = item < 4 ? (word)(from[i] ^ (word)code.flip)
                                             : VXM_IS_NAN_BITS(word, code, own[i])
                                                 ? own[i]
                                                 : VXM_BITS_OF_KEY(word, code, from[i]));
        }
    }
}

typedef struct erosion_job {
    const vxm_call *call;
    int64_t size[3], blocks[VXM_AXES];
} erosion_job;

static vxm_status erode_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const erosion_job *job = user;
    const vxm_call *call = job->call;
    block self = {call, .erosion = call->node->table};
    vxm_unflatten(task, job->blocks, self.index);
    for (int w = 0; w < 3; w++) {
        self.index[VXM_Z + w] *= job->size[w];
        self.count[w] =
            vxm_min(job->size[w], call->out[0].count[VXM_Z + w] - self.index[VXM_Z + w]);
    }
    self.stride[1] = vxm_erosion_pitch(self.erosion, self.count);
    self.stride[0] = self.stride[1] * (self.count[1] + 2 * self.erosion->radius[1]);
    self.spare = (char *)call->scratch + thread * vxm_erosion_thread_bytes(self.erosion, job->size);
    self.keys = self.spare + self.stride[1];
    if (self.erosion->item == 1)
        erode_block(&self, 1);
    else if (self.erosion->item == 2)
        erode_block(&self, 2);
    else if (self.erosion->item == 4)
        erode_block(&self, 4);
    else
        erode_block(&self, 8);
    return atomic_load(call->site.threads.cancel) ? VXM_FAIL_CANCELLED(error) : VXM_OK;
}

vxm_status VXM_SIMD(vxm_erode)(const vxm_call *call, vxm_error *error)
{
    erosion_job job = {.call = call};
    const int64_t *out = call->out[0].count;
    vxm_erosion_block(call->node->table, out, job.size);
    for (int a = 0; a < VXM_AXES; a++) {
        job.blocks[a] = a < VXM_Z ? out[a] : vxm_ceil_div(out[a], job.size[a - VXM_Z]);
        if (a >= VXM_Z)
            job.size[a - VXM_Z] = vxm_ceil_div(out[a], job.blocks[a]);
    }
    return vxm_parallel(&call->site.threads, vxm_product(job.blocks, VXM_AXES), erode_task, &job,
                        error);
}
