/* Labels that were counted from 1 need only each volume's highest. Others are marked in a bitmap.
 * The first round has room for the low numbers, which are usually all. If not, further rounds find
 * the labels a digit of their bits at a time. */
#include "steps/regions/index.h"

#include <string.h>

enum { DIGIT_ROUNDS = 4, FIRST_BITMAP_BITS = 1 << 21, USUAL_BITMAP_BITS = 1 << 25 };
enum { MAX_VOLUMES = 1 << 24 };

typedef struct indexing {
    vxm_region_index index;
    bool finds_rows;
    vxm_node *rounds[DIGIT_ROUNDS];
    int round; /* the next */
} indexing;

static vxm_status refuse_count(vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "there are more than 2^31 objects: remove the specks from the mask first, as "
                    "with size-filter");
}

static int64_t dense_rows(const vxm_region_index *index)
{
    int64_t rows = 0;
    for (int64_t v = 0; v < index->volume_count; v++)
        rows += index->highest[v];
    return rows;
}

static vxm_status make_dense(vxm_region_index *index, vxm_error *error)
{
    if (dense_rows(index) > INT32_MAX)
        return refuse_count(error);
    index->keys = NULL;
    index->key_shift = 0;
    for (int64_t v = 0; v < index->volume_count; v++)
        index->first_rows[v + 1] = index->first_rows[v] + index->highest[v];
    return VXM_OK;
}

static int roomy_digit_bits(const indexing *self)
{
    const int64_t room = vxm_min(self->round ? USUAL_BITMAP_BITS : FIRST_BITMAP_BITS,
                                 vxm_product(self->index.labels->image->shape, VXM_AXES));
    return 63 - __builtin_clzll((uint64_t)(room / vxm_max(vxm_row_count(&self->index), 1)) | 1);
}

static vxm_status set_up_round(indexing *self, vxm_error *error)
{
    const vxm_region_index *index = &self->index;
    if (self->round == DIGIT_ROUNDS)
        return VXM_OK;
    vxm_node *node = self->rounds[self->round];
    node->reduction.state_bytes = 0;
    if (self->round && !index->key_shift)
        return VXM_OK;
    const int64_t bits =
        vxm_clamp(roomy_digit_bits(self),
                  vxm_ceil_div(index->key_shift, DIGIT_ROUNDS - self->round), index->key_shift);
    vxm_table_of(node)->arguments.digit_bits = (int32_t)bits;
    vxm_give_rows(node, 1 + vxm_ceil_div(vxm_row_count(index) << bits, 64));
    return vxm_give_index(node, index, 0, NULL, error);
}

static vxm_status note_highest(vxm_node *node, vxm_error *error)
{
    indexing *self = node->table;
    vxm_region_index *index = &self->index;
    memcpy(index->highest, node->needs[0]->data, 4 * (size_t)index->volume_count);
    return self->finds_rows ? make_dense(index, error) : VXM_OK;
}

/* Finds each volume's highest key a digit longer. Unless `keys` is NULL, that gets them all, and
 * the volumes their rows among them. Returns how many they are. */
static int64_t list_keys(vxm_region_index *index, const vxm_value *bitmap, uint32_t *keys)
{
    const int bits = vxm_table_of(bitmap->node)->arguments.digit_bits;
    const uint64_t *words = (const uint64_t *)bitmap->data + 1;
    int64_t count = 0, v = 0;
    for (int64_t w = 0; w < bitmap->bytes / 8 - 1; w++) {
        for (uint64_t left = words[w]; left; left &= left - 1, count++) {
            const int64_t bit = 64 * w + __builtin_ctzll(left), row = bit >> bits;
            for (; row >= index->first_rows[v + 1]; v++)
                index->first_rows[v + 1] = keys ? (uint32_t)count : index->first_rows[v + 1];
            index->highest[v] =
                (uint32_t)((int64_t)index->keys[row] << bits | (bit - (row << bits)));
            if (keys)
                keys[count] = index->highest[v];
        }
    }
    while (keys && v < index->volume_count)
        index->first_rows[++v] = (uint32_t)count;
    return count;
}

static vxm_status extend_keys(vxm_region_index *index, const vxm_value *bitmap, vxm_error *error)
{
    const int64_t count = list_keys(index, bitmap, NULL);
    index->key_shift -= vxm_table_of(bitmap->node)->arguments.digit_bits;
    if (!index->key_shift && 2 * count >= dense_rows(index))
        return make_dense(index, error);
    if (count > INT32_MAX)
        return refuse_count(error);
    uint32_t *keys = vxm_graph_allocate(bitmap->node->graph, 4 * count);
    if (!keys)
        return VXM_FAIL_MEMORY(error);
    list_keys(index, bitmap, keys);
    index->keys = keys;
    return VXM_OK;
}

static vxm_status note_digits(vxm_node *node, vxm_error *error)
{
    indexing *self = node->table;
    const uint32_t *keyless = node->needs[0]->data;
    if (!self->round && *keyless)
        self->index.key_shift = 32 - __builtin_clz(*keyless);
    else if (!self->round || self->index.key_shift)
        VXM_TRY(extend_keys(&self->index, node->needs[0], error));
    self->round++;
    return set_up_round(self, error);
}

static vxm_status add_digit_rounds(indexing *self, vxm_error *error)
{
    static const vxm_operator noting = {.kind = VXM_HOST_FUNCTION, .compute = note_digits};
    vxm_region_index *index = &self->index;
    for (int round = 0; round < DIGIT_ROUNDS; round++) {
        vxm_node *node;
        VXM_TRY(
            vxm_add_region_node(index->labels, VXM_MARK_DIGITS, index, index->ready, &node, error));
        vxm_table_of(node)->mergings[0] = VXM_OR_WORDS;
        self->rounds[round] = node;
        VXM_TRY(
            vxm_add_region_function(&noting, node->results[0], NULL, self, &index->ready, error));
    }
    /* Each volume starts with one key, of 0. */
    if (!(index->keys = vxm_graph_allocate(index->labels->node->graph, 4 * index->volume_count)))
        return VXM_FAIL_MEMORY(error);
    for (int64_t v = 0; v < index->volume_count; v++)
        index->first_rows[v + 1] = (uint32_t)v + 1;
    index->key_shift = roomy_digit_bits(self);
    return set_up_round(self, error);
}

vxm_status vxm_add_region_index(vxm_value *labels, const vxm_volume_axes *volume, bool finds_rows,
                                vxm_region_index **made, vxm_error *error)
{
    static const vxm_operator noting = {.kind = VXM_HOST_FUNCTION, .compute = note_highest};
    vxm_graph *graph = labels->node->graph;
    indexing *self = vxm_graph_allocate(graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    vxm_region_index *index = *made = &self->index;
    *index = (vxm_region_index){labels, *volume, .volume_count = 1};
    self->finds_rows = finds_rows;
    int64_t longest = 0;
    for (int a = VXM_AXES - 1; a >= 0; a--) {
        const int64_t length = labels->image->shape[a];
        longest = vxm_max(longest, length);
        if (vxm_is_volume_axis(volume, a) || length == 1)
            continue;
        index->volume_stride[a] = index->volume_count;
        index->volume_count *= length;
    }
    if (index->volume_count > MAX_VOLUMES || longest > INT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the labels, %s, have more than 2^24 volumes or an axis longer than 2^31: "
                        "crop them",
                        vxm_image_string(labels->image).text);
    index->highest = vxm_graph_allocate(graph, 4 * (2 * index->volume_count + 1));
    if (!index->highest)
        return VXM_FAIL_MEMORY(error);
    index->first_rows = index->highest + index->volume_count;
    if (finds_rows && !(vxm_meaning_of(labels) & (VXM_IS_COUNTED | VXM_IS_MASK)))
        return add_digit_rounds(self, error);
    vxm_node *node;
    VXM_TRY(vxm_add_region_node(labels, VXM_FIND_HIGHEST, index, NULL, &node, error));
    vxm_table_of(node)->mergings[0] = VXM_MAX_HALVES;
    vxm_give_rows(node, vxm_ceil_div(index->volume_count, 2));
    return vxm_add_region_function(&noting, node->results[0], NULL, self, &index->ready, error);
}

/* ---- Geometry ---- */

typedef struct geometry_setup {
    const vxm_region_index *index;
    vxm_node *target;
} geometry_setup;

static vxm_status set_up_geometry(vxm_node *node, vxm_error *error)
{
    const geometry_setup *self = node->table;
    vxm_give_rows(self->target, vxm_row_count(self->index));
    return vxm_give_index(self->target, self->index, 0, NULL, error);
}

vxm_status vxm_add_geometry(const vxm_region_index *index, bool with_shape, vxm_value **state,
                            vxm_error *error)
{
    static const vxm_operator setting_up = {.kind = VXM_HOST_FUNCTION, .compute = set_up_geometry};
    geometry_setup *self = vxm_graph_allocate(index->labels->node->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->index = index;
    vxm_value *ready;
    VXM_TRY(vxm_add_region_function(&setting_up, index->ready, NULL, self, &ready, error));
    VXM_TRY(
        vxm_add_region_node(index->labels, VXM_TAKE_GEOMETRY, index, ready, &self->target, error));
    vxm_region_table *table = self->target->table;
    table->arguments.row_words = with_shape ? VXM_SHAPE_WORDS : VXM_INDEX_PRODUCTS;
    memset(table->mergings + VXM_BOUNDS, VXM_MAX_HALVES, 3);
    for (int word = VXM_INDEX_PRODUCTS; word < VXM_SHAPE_WORDS; word += 2)
        table->mergings[word] = VXM_ADD_WIDE;
    *state = self->target->results[0];
    return VXM_OK;
}
