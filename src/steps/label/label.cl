/* Unless a kernel says otherwise, an item is a word. */
#include "kernel/items.h"
#include "steps/label/label_shared.h"

/* Build only for: 32 bits. */

enum { BY_CORNERS = 2 };
#define TOUCHES_FACE 0x80000000U

#define WORDS(place) ((GLOBAL uint32_t *)(scratch + a->places.place))
#define SIZES ((GLOBAL uint64_t *)(scratch + a->places.sizes))
#define FACE_ROOT(run)                                   \
    ((GLOBAL uint32_t *)(out +                           \
                         a->first_face))[(size_t)(run) * \
                                         (a->labelling.has_sizes ? VXM_SIZED_FACE_WORDS : 1)]
#define FACE_SIZE(run) ((GLOBAL uint64_t *)&FACE_ROOT(run))[1]
#define FACE_VALUES ((GLOBAL uint32_t *)(out + a->last_face))

typedef struct word_place {
    uint32_t row, column, z, y;
    int count; /* of its voxels */
} word_place;

INLINE word_place place_of_word(const vxm_label_arguments *a, uint32_t word)
{
    word_place place;
    place.row = word / a->row_words;
    place.column = word - place.row * a->row_words;
    place.z = place.row / a->height;
    place.y = place.row - place.z * a->height;
    place.z = place.z < a->depth ? place.z : place.z % a->depth;
    place.count = (int)LOWER(32U, a->width - 32 * place.column);
    return place;
}

INLINE int64_t offset_of_word(const vxm_layout *layout, const vxm_label_arguments *a, uint32_t row,
                              uint32_t column)
{
    return offset_of_row(layout, a->count, row) + layout->stride[VXM_X] * 32 * column;
}

/* Whether the word belongs to the slab, and not to the plane before or after it. */
INLINE bool is_own(const vxm_label_arguments *a, uint32_t word)
{
    const uint32_t plane = a->height * a->row_words;
    return word >= (a->has_before ? plane : 0) && word < a->words - (a->has_after ? plane : 0);
}

INLINE uint32_t component_bits(const vxm_label_arguments *a, GLOBAL const char *from, int count)
{
    const uint32_t bits =
        foreground_bits(from, a->in_type, a->in.stride[VXM_X], count, a->labelling.background);
    return a->labelling.result == VXM_FILL_COMPONENTS ? ~bits & (~0U >> (32 - count)) : bits;
}

/* Those of the bits whose voxels differ by at most the tolerance from the ones `apart` bytes on. */
INLINE uint32_t near_bits(const vxm_label_arguments *a, GLOBAL const char *from, int64_t apart,
                          uint32_t bits)
{
    const double tolerance = a->labelling.tolerance;
    const bool is_tolerant = tolerance > 0;
    WITH_ANY_TYPE(
        a->in_type, for (uint32_t left = bits; left; left &= left - 1) {
            const int i = TRAILING_ZEROS(left);
            GLOBAL const char *at = from + i * a->in.stride[VXM_X];
            const voxel one = *(GLOBAL const voxel *)at;
            const voxel other = *(GLOBAL const voxel *)(at + apart);
            if (one != other && !(is_tolerant && fabs((double)one - (double)other) <= tolerance))
                bits ^= 1U << i;
        })
    return bits;
}

ITEM_KERNEL(find_runs, vxm_label_arguments)
{
    uint32_t bits = 0, starts = 0;
    if (item < a->words) {
        const word_place place = place_of_word(a, item);
        const int64_t step = a->in.stride[VXM_X];
        GLOBAL const char *from =
            in + (a->row_step ? a->in.offset + place.row * a->row_step + step * 32 * place.column
                              : offset_of_word(&a->in, a, place.row, place.column));
        bits = component_bits(a, from, place.count);
        uint32_t joined = bits & bits << 1;
        if (bits & 1 && place.column)
            joined |= component_bits(a, from - step, 1);
        starts = bits & ~(a->labelling.by_value ? near_bits(a, from, -step, joined) : joined);
    }
    WORDS(bits)[item] = bits;
    WORDS(starts)[item] = starts;
    WORDS(first_runs)[item] = (uint32_t)ONES_IN_32(starts);
}

/* ---- Union-find ---- */

/* `x` counts from the word's first voxel, and may lie in a word beside it. */
INLINE uint32_t run_at(const vxm_label_arguments *a, GLOBAL char *scratch, uint32_t word, int x)
{
    word += (uint32_t)(x >> 5);
    return WORDS(first_runs)[word] - 1 +
           (uint32_t)ONES_IN_32(WORDS(starts)[word] << (31 - (x & 31)));
}

ITEM_KERNEL(start_sets, vxm_label_arguments)
{
    const uint32_t after = a->words - a->height * a->row_words;
    const bool is_after = a->has_after && item >= after;
    for (uint32_t run = WORDS(first_runs)[item]; run < WORDS(first_runs)[item + 1]; run++) {
        const uint32_t first = is_after ? WORDS(first_runs)[after] : run;
        const uint32_t face = is_after ? FACE_ROOT(run - first) : 0;
        const uint32_t parent = first + (face & ~TOUCHES_FACE);
        WORDS(parents)[run] = parent;
        if (a->labelling.result != VXM_NUMBER_COMPONENTS)
            WORDS(values)[run] = face & TOUCHES_FACE;
        if (a->labelling.has_sizes)
            SIZES[run] = is_after && parent == run ? FACE_SIZE(run - first) : 0;
    }
}

/* It halves the path. Once the unions are over, that must not undo a parent that is the root. */
INLINE uint32_t root_of(GLOBAL uint32_t *parents, uint32_t run, const bool is_over)
{
    for (;;) {
        const uint32_t parent = LOAD_LATEST(uint32_t, parents + run);
        const uint32_t next = LOAD_LATEST(uint32_t, parents + parent);
        if (next == parent)
            return parent;
        if (is_over)
            ATOMIC_MIN(parents + run, next);
        else
            STORE_LATEST(uint32_t, parents + run, next);
        run = next;
    }
}

INLINE void unite(GLOBAL uint32_t *parents, uint32_t one, uint32_t other)
{
    for (;;) {
        one = root_of(parents, one, false);
        other = root_of(parents, other, false);
        const uint32_t high = HIGHER(one, other), low = LOWER(one, other);
        if (high == low)
            return;
        /* If another item has given it a parent meanwhile, that must be joined too. */
        one = ATOMIC_MIN(parents + high, low);
        if (one == high)
            return;
        other = low;
    }
}

/* Bit i is that of voxel i + dx of the row. */
INLINE uint32_t shifted_bits(const vxm_label_arguments *a, GLOBAL const uint32_t *words,
                             uint32_t column, int dx)
{
    if (dx < 0)
        return *words << 1 | (column ? words[-1] >> 31 : 0);
    return dx ? *words >> 1 | (column + 1 < a->row_words ? words[1] << 31 : 0) : *words;
}

/* The last voxel of each stretch of `touches` that begins at one of `starts` and has none of
 * `skipped`.
 */
INLINE uint32_t ends_without(uint32_t touches, uint32_t starts, uint32_t skipped)
{
    const uint64_t open = touches & ~skipped;
    return (uint32_t)(((open + (open & starts)) & ~(uint64_t)touches) >> 1);
}

/* The rows before a word's own. */
enum { ABOVE, IN_FRONT, IN_FRONT_ABOVE, IN_FRONT_BELOW, EARLIER_ROWS };

INLINE uint32_t rows_back_to(const vxm_label_arguments *a, int row)
{
    return row == ABOVE ? 1 : a->height + (row == IN_FRONT_ABOVE) - (row == IN_FRONT_BELOW);
}

/* How far along x a voxel's neighbours in that row lie; -1 if it has none there. */
INLINE int reach_in_row(const vxm_label_arguments *a, word_place place, int row)
{
    const int dz = row != ABOVE, dy = row == IN_FRONT ? 0 : row == IN_FRONT_BELOW ? 1 : -1;
    const bool is_there = (place.z >= (uint32_t)dz) & (place.y + (uint32_t)dy < a->height);
    return is_there ? LOWER(a->labelling.connectivity + 1 - dz - (dy != 0), 1) : -1;
}

INLINE void join_at(const vxm_label_arguments *a, GLOBAL char *scratch, uint32_t word, int row,
                    int dx, uint32_t voxels)
{
    const uint32_t other = word - rows_back_to(a, row) * a->row_words;
    for (; voxels; voxels &= voxels - 1) {
        const int x = TRAILING_ZEROS(voxels);
        unite(WORDS(parents), run_at(a, scratch, word, x), run_at(a, scratch, other, x + dx));
    }
}

/* Each pair of runs is joined where it first touches, and seldom again. */
ITEM_KERNEL(join_by_value, vxm_label_arguments)
{
    const uint32_t bits = WORDS(bits)[item];
    const word_place place = place_of_word(a, item);
    for (int row = 0; bits && row < EARLIER_ROWS; row++) {
        const uint32_t back = rows_back_to(a, row), other = item - back * a->row_words;
        for (int reach = reach_in_row(a, place, row), dx = -reach; dx <= reach; dx++) {
            uint32_t touches = bits & shifted_bits(a, WORDS(bits) + other, place.column, dx);
            if (!touches)
                continue;
            const uint32_t starts =
                WORDS(starts)[item] | shifted_bits(a, WORDS(starts) + other, place.column, dx);
            const int64_t own = offset_of_word(&a->in, a, place.row, place.column),
                          theirs = offset_of_word(&a->in, a, place.row - back, place.column);
            touches = near_bits(a, in + own, theirs + dx * a->in.stride[VXM_X] - own, touches);
            join_at(a, scratch, item, row, dx, touches & (starts | ~(touches << 1)));
        }
    }
}

/* Most pairs of runs need no joining, since both touch a voxel in front and are joined through
 * that. The others are listed first, which spares the CPU branches and keeps a warp together. */
ITEM_KERNEL(join_runs, vxm_label_arguments)
{
    const uint32_t bits = WORDS(bits)[item];
    if (!bits)
        return;
    const word_place place = place_of_word(a, item);
    const int connectivity = a->labelling.connectivity;
    const uint32_t in_front =
        place.z && connectivity ? WORDS(bits)[item - a->height * a->row_words] : 0;
    uint32_t joins[3 * EARLIER_ROWS], pending = 0;
    UNROLL
    for (int row = 0; row < EARLIER_ROWS; row++) {
        const int reach = reach_in_row(a, place, row);
        if (reach < 0)
            continue;
        const uint32_t other = item - rows_back_to(a, row) * a->row_words,
                       theirs = WORDS(bits)[other], skipped = row == IN_FRONT ? 0 : in_front;
        /* These may touch the other row at x - 1 or x + 1. The voxel there may share only a corner
         * with the one in front, so that joins them only with full connectivity. */
        const uint32_t diagonal =
            reach ? bits & ~theirs & ~(connectivity == BY_CORNERS ? skipped : 0) : 0;
        joins[3 * row] =
            diagonal & ~(bits << 1) & shifted_bits(a, WORDS(bits) + other, place.column, -1);
        joins[3 * row + 1] =
            ends_without(bits & theirs, WORDS(starts)[item] | WORDS(starts)[other], skipped);
        joins[3 * row + 2] =
            diagonal & ~(bits >> 1) & shifted_bits(a, WORDS(bits) + other, place.column, 1);
        UNROLL
        for (int n = 3 * row; n < 3 * row + 3; n++)
            pending |= (uint32_t)(joins[n] != 0) << n;
    }
    for (; pending; pending &= pending - 1) {
        const int n = TRAILING_ZEROS(pending);
        join_at(a, scratch, item, n / 3, n % 3 - 1, joins[n]);
    }
}

ITEM_KERNEL(find_roots, vxm_label_arguments)
{
    uint32_t roots = 0;
    const uint32_t end = item < a->words ? WORDS(first_runs)[item + 1] : 0;
    for (uint32_t run = WORDS(first_runs)[item]; run < end; run++) {
        const uint32_t root = root_of(WORDS(parents), run, true);
        STORE_LATEST(uint32_t, WORDS(parents) + run, root);
        roots += root == run;
    }
    WORDS(first_roots)[item] = is_own(a, item) ? roots : 0;
}

/* ---- What the components become ---- */

/* The bits of the first run, or part of one, among these. */
INLINE uint32_t first_piece(uint32_t bits, uint32_t starts)
{
    const uint32_t first = bits & (0U - bits), going_on = (bits & ~starts) | first;
    return going_on & ~(going_on + first);
}

/* Gives each root its size, and notes in its value whether it touches a face. */
ITEM_KERNEL(measure_sets, vxm_label_arguments)
{
    uint32_t bits = WORDS(bits)[item];
    if (!bits)
        return;
    const vxm_labelling *wanted = &a->labelling;
    const word_place place = place_of_word(a, item);
    if (!is_own(a, item)) {
        /* The roots of the face bring what lies behind it to the roots that they have got here. */
        const uint32_t first = WORDS(first_runs)[a->words - a->height * a->row_words];
        for (uint32_t run = WORDS(first_runs)[item]; place.z && run < WORDS(first_runs)[item + 1];
             run++) {
            const uint32_t root = WORDS(parents)[run], face = FACE_ROOT(run - first);
            if (root == run || (face & ~TOUCHES_FACE) != run - first)
                continue;
            if (face & TOUCHES_FACE)
                STORE_LATEST(uint32_t, WORDS(values) + root, TOUCHES_FACE);
            if (wanted->has_sizes)
                ATOMIC_ADD64(SIZES + root, FACE_SIZE(run - first));
        }
        return;
    }
    uint32_t on_faces = !(wanted->faces & 4)
                            ? 0
                            : (uint32_t)(place.column == 0) |
                                  (uint32_t)(place.column + 1 == a->row_words) << (place.count - 1);
    if ((wanted->faces & 1 && ((!place.z && a->holds_first_plane) || place.z + 1 == a->depth)) ||
        (wanted->faces & 2 && (!place.y || place.y + 1 == a->height)))
        on_faces = ~0U;
    /* Beyond this a size changes nothing, so the largest objects need few atomic operations. */
    const uint64_t enough = wanted->most == ~(uint64_t)0 ? wanted->least : wanted->most;
    while (bits && (wanted->has_sizes || bits & on_faces)) {
        const uint32_t piece = first_piece(bits, WORDS(starts)[item]);
        const uint32_t root = WORDS(parents)[run_at(a, scratch, item, TRAILING_ZEROS(bits))];
        if (piece & on_faces && !LOAD_LATEST(uint32_t, WORDS(values) + root))
            STORE_LATEST(uint32_t, WORDS(values) + root, TOUCHES_FACE);
        if (wanted->has_sizes && LOAD_LATEST(uint64_t, SIZES + root) <= enough)
            ATOMIC_ADD64(SIZES + root, (uint64_t)ONES_IN_32(piece));
        bits ^= piece;
    }
}

/* For the words of the first plane, whose roots all lie in it. */
ITEM_KERNEL(save_first_face, vxm_label_arguments)
{
    for (uint32_t run = WORDS(first_runs)[item]; run < WORDS(first_runs)[item + 1]; run++) {
        FACE_ROOT(run) = WORDS(parents)[run] |
                         (a->labelling.result == VXM_NUMBER_COMPONENTS ? 0 : WORDS(values)[run]);
        if (a->labelling.has_sizes)
            FACE_SIZE(run) = SIZES[run];
    }
}

/* A root's value becomes what its voxels get. One in the plane before the slab has that already. */
ITEM_KERNEL(value_roots, vxm_label_arguments)
{
    uint32_t starts = WORDS(starts)[item], run = WORDS(first_runs)[item];
    if (!starts)
        return;
    const vxm_labelling *wanted = &a->labelling;
    const bool numbers = wanted->result == VXM_NUMBER_COMPONENTS;
    const uint32_t volume = a->depth * a->height * a->row_words;
    uint32_t label =
        WORDS(first_roots)[item] - WORDS(first_roots)[item - item % volume] + a->labels_before;
    for (; starts; starts &= starts - 1, run++) {
        if (WORDS(parents)[run] != run)
            continue;
        if (!is_own(a, item)) {
            if (item < a->height * a->row_words)
                WORDS(values)[run] = FACE_VALUES[run];
        } else if (numbers) {
            WORDS(values)[run] = ++label;
        } else {
            WORDS(values)
            [run] =
                !WORDS(values)[run] &&
                (!wanted->has_sizes || (SIZES[run] >= wanted->least && SIZES[run] <= wanted->most));
        }
    }
}

/* For the words of a plane, from `first_word` on. */
ITEM_KERNEL(save_last_face, vxm_label_arguments)
{
    GLOBAL const uint32_t *first_runs = WORDS(first_runs) + a->first_word;
    for (uint32_t run = first_runs[item]; run < first_runs[item + 1]; run++)
        FACE_VALUES[run - first_runs[0]] = WORDS(values)[WORDS(parents)[run]];
}

/* An item is a segment of a row. */
ITEM_KERNEL(paint_runs, vxm_label_arguments)
{
    uint32_t index[VXM_AXES], made[SEGMENT];
    const int count = find_segment(&a->items, item, index);
    const uint32_t word = item / a->items.count[VXM_X] * a->row_words + index[VXM_X] / 32;
    bool is_wanted = true;
    UNROLL
    for (int axis = 0; axis < VXM_X; axis++)
        is_wanted &= index[axis] >= a->out_first[axis] && index[axis] < a->out_end[axis];
    const int first = HIGHER(0, (int)a->out_first[VXM_X] - (int)index[VXM_X]),
              end = LOWER(count * SEGMENT_STEP, (int)a->out_end[VXM_X] - (int)index[VXM_X]);
    if (!is_wanted || first >= end)
        return;
    const uint32_t blank = a->labelling.result == VXM_FILL_COMPONENTS;
#ifdef VXM_ON_GPU
    const int x = (int)(index[VXM_X] % 32);
    EACH_VOXEL(i, count)
        made[OWN(i)] =
            WORDS(bits)[word + OWN(i)] >> x & 1 ? run_at(a, scratch, word, x + i) + 1 : 0;
    EACH_VOXEL(i, count)
        made[OWN(i)] = made[OWN(i)] ? WORDS(values)[WORDS(parents)[made[OWN(i)] - 1]] : blank;
#else
    EACH_VOXEL(i, SEGMENT)
        made[i] = blank;
    uint32_t filled = 0;
    for (uint32_t w = 0; 32 * (int)w < count; w++)
        filled |= (uint32_t)(WORDS(bits)[word + w] != 0) << w;
    for (; filled; filled &= filled - 1) {
        const uint32_t w = (uint32_t)TRAILING_ZEROS(filled);
        uint32_t bits = WORDS(bits)[word + w],
                 run = run_at(a, scratch, word + w, TRAILING_ZEROS(bits));
        do {
            const uint32_t value = WORDS(values)[WORDS(parents)[run++]],
                           piece = first_piece(bits, WORDS(starts)[word + w]);
            for (uint32_t i = 0, *to = made + 32 * w; i < 32; i++)
                to[i] = piece >> i & 1 ? value : to[i];
            bits ^= piece;
        } while (bits);
    }
#endif
    GLOBAL char *to = out + offset_of_index(&a->out, index);
    const int64_t step = a->out.stride[VXM_X];
    if (a->labelling.result != VXM_NUMBER_COMPONENTS && step == 1) {
        EACH_VOXEL_FROM(i, first, end)
            to[i] = (char)made[OWN(i)];
    } else if (a->labelling.result != VXM_NUMBER_COMPONENTS) {
        EACH_VOXEL_FROM(i, first, end)
            to[i * step] = (char)made[OWN(i)];
    } else if (step == 4) {
        EACH_VOXEL_FROM(i, first, end)
            ((GLOBAL uint32_t *)to)[i] = made[OWN(i)];
    } else {
        EACH_VOXEL_FROM(i, first, end)
            *(GLOBAL uint32_t *)(to + i * step) = made[OWN(i)];
    }
}
