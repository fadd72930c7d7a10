/* The stages and their rounds, on the CPU and on a GPU. The CPU relaxes a tile with a queue. */
#include "kernel/simd.h"
#include "steps/masks/prefix_sums.h"
#include "steps/watershed/flood.h"
#include "steps/watershed/watershed.cl"

VXM_GPU_MODULES(watershed);

/* Looking at the highest stamp makes a GPU wait, and a round without work costs it less. */
enum { GPU_ROUNDS_A_LOOK = 4 };

/* One thread's tile. Cells of the halo have a rule of 0. */
typedef struct tile_memory {
    key *cells, *rules;
    uint32_t *queue;
    uint8_t *states;
    int32_t count;
} tile_memory;

enum { QUEUED = 1, CHANGED = 2 };

/* No other thread writes these, so they need no atomic operations. */
INLINE void load_own_word(const vxm_flood_arguments *a, char *scratch, int32_t word,
                          key *restrict cells, key *restrict rules)
{
    const uint32_t first = FIRST_ENTRIES[word], negates = a->stage == VXM_BASINS ? ~0U : 0;
    const uint32_t *restrict narrow = (const uint32_t *)VALUES + first;
    const key *restrict wide = LEVELS + first, *restrict held = RULES + first;
    if (BITS[word] == ~0U) {
        for (int x = 0; x < 32; x++) {
            cells[x] = has_wide_values(a) ? wide[x] : (narrow[x] ^ negates) - negates;
            rules[x] = held[x];
        }
        return;
    }
    for (uint32_t bits = BITS[word], i = 0; bits; bits &= bits - 1, i++) {
        cells[TRAILING_ZEROS(bits)] =
            has_wide_values(a) ? wide[i] : (narrow[i] ^ negates) - negates;
        rules[TRAILING_ZEROS(bits)] = held[i];
    }
}

INLINE void load_halo_word(const vxm_flood_arguments *a, char *scratch, int32_t word, key *cells)
{
    int32_t entry = (int32_t)FIRST_ENTRIES[word];
    for (uint32_t bits = BITS[word]; bits; bits &= bits - 1)
        cells[TRAILING_ZEROS(bits)] = load_value(a, scratch, entry++);
}

/* A tile's rows are too short for the hardware to foresee. */
INLINE void prefetch_row(const vxm_flood_arguments *a, char *scratch, int32_t word, int32_t words)
{
    if (word < 0)
        return;
    const int64_t item = has_wide_values(a) ? 8 : 4;
    const int64_t first = FIRST_ENTRIES[word], end = FIRST_ENTRIES[word + words];
    for (int64_t entry = first - 1; first < end && entry < end + CACHE_LINE / 4;
         entry += CACHE_LINE / 4) {
        prefetch((uintptr_t)VALUES + (uintptr_t)(entry * item));
        prefetch((uintptr_t)RULES + (uintptr_t)entry * sizeof(key));
    }
}

/* Queues those of the cells that have a rule, and returns the queue's new length. */
INLINE int32_t queue_cells(const tile_memory *tile, int32_t length, int32_t first, int32_t end)
{
    for (int32_t cell = first; cell < end; cell += LANES) {
        const key_vector rules = (key_vector)load_bits((const char *)(tile->rules + cell));
        const unsigned wanted = (1U << LOWER(end - cell, LANES)) - 1;
        for (unsigned bits = lanes_set((key_vector)(rules != 0)) & wanted; bits; bits &= bits - 1) {
            tile->queue[length++] = (uint32_t)(cell + TRAILING_ZEROS(bits));
            tile->states[cell + TRAILING_ZEROS(bits)] = QUEUED;
        }
    }
    return length;
}

/* Returns the length of the queue, which gets the voxels that have a rule: all of them, or if the
 * tile `was_settled` those on its faces. */
INLINE int32_t load_tile(const vxm_flood_arguments *a, char *scratch, const tile_place *place,
                         const tile_memory *tile, bool was_settled)
{
    const int32_t own = LOWER(1 << a->tile_bits[2], a->shape[2] - place->corner[2]),
                  words = (own + 31) / 32, depth = a->cells[0] - 2 * a->halo[0],
                  height = a->cells[1] - 2 * a->halo[1];
    memset(tile->cells, 0, (size_t)tile->count * sizeof(key));
    memset(tile->rules, 0, (size_t)tile->count * sizeof(key));
    memset(tile->states, 0, (size_t)tile->count);
    int32_t length = 0;
    for (int32_t z = -a->halo[0]; z < depth + a->halo[0]; z++) {
        for (int32_t y = -a->halo[1]; y < height + a->halo[1]; y++) {
            const int32_t word = word_in_tile(a, place, z, y), cell = cell_in_tile(a, z, y, 0);
            if (word < 0)
                continue;
            prefetch_row(a, scratch, word_in_tile(a, place, z + 1, y), words);
            for (int32_t x = -1; x <= own; x += own + 1) {
                const int32_t entry = entry_in_tile(a, scratch, place, z, y, x);
                tile->cells[cell + x] = entry < 0 ? 0 : load_value(a, scratch, entry);
            }
            const bool is_halo = z < 0 || z == depth || y < 0 || y == height;
            for (int32_t w = 0, at = cell; w < words; w++, at += 32) {
                if (is_halo)
                    load_halo_word(a, scratch, word + w, tile->cells + at);
                else
                    load_own_word(a, scratch, word + w, tile->cells + at, tile->rules + at);
            }
            if (is_halo || FIRST_ENTRIES[word] == FIRST_ENTRIES[word + words])
                continue;
            const bool is_face = !z || z == depth - 1 || (a->halo[1] && (!y || y == height - 1));
            if (was_settled && !is_face && own > 1)
                length = queue_cells(tile, queue_cells(tile, length, cell, cell + 1),
                                     cell + own - 1, cell + own);
            else
                length = queue_cells(tile, length, cell, cell + own);
        }
    }
    return length;
}

INLINE void drain_queue(const vxm_flood_arguments *a, const tile_memory *tile, int32_t length)
{
    key *restrict cells = tile->cells;
    const key *restrict rules = tile->rules;
    uint8_t *restrict states = tile->states;
    for (int32_t head = 0, tail = length; head != tail; head = head == tile->count ? 0 : head + 1) {
        const int32_t cell = (int32_t)tile->queue[head];
        const key rule = rules[cell], named = a->stage == VXM_LEVELS ? ~(key)0 : rule;
        key best = 0;
        for (int n = 0; n < a->neighbours; n++) {
            const key theirs = cells[cell + a->in_tile[n]] & (0 - (named >> n & 1));
            best = HIGHER(best, theirs);
        }
        best = offer_of(a, best, rule);
        states[cell] &= CHANGED;
        if (best <= cells[cell])
            continue;
        cells[cell] = best;
        states[cell] = CHANGED;
        for (int n = 0; n < a->neighbours; n++) {
            const int32_t other = cell + a->in_tile[n];
            /* The neighbours are listed so that opposite ones add up to the last. */
            const key theirs = rules[other];
            const bool takes = a->stage == VXM_LEVELS ? theirs > cells[other]
                                                      : theirs >> (a->neighbours - 1 - n) & 1;
            const bool joins = takes & (best > cells[other]) & !(states[other] & QUEUED);
            states[other] |= joins;
            tile->queue[tail] = (uint32_t)other;
            tail += joins;
            tail = tail > tile->count ? 0 : tail;
        }
    }
}

INLINE uint32_t store_tile(const vxm_flood_arguments *a, char *scratch, const tile_place *place,
                           const tile_memory *tile)
{
    uint32_t changes = 0;
    const int32_t width = a->cells[2] - 2 * a->halo[2];
    for (int32_t z = 0; z < a->cells[0] - 2 * a->halo[0]; z++) {
        for (int32_t y = 0; y < a->cells[1] - 2 * a->halo[1]; y++) {
            const int32_t word = word_in_tile(a, place, z, y), cell = cell_in_tile(a, z, y, 0);
            const uint8_t *states = tile->states + cell;
            for (const uint8_t *at = states;
                 (at = memchr(at, CHANGED, (size_t)(states + width - at)));) {
                for (; at < states + width && *at; at++) {
                    const int32_t x = (int32_t)(at - states);
                    put_value(a, scratch, entry_at(a, scratch, word, x), tile->cells[cell + x]);
                    changes |= changes_at(a, z, y, x);
                }
            }
        }
    }
    return changes;
}

static void relax_tiles(const void *user, int64_t first, int64_t end, int thread)
{
    const vxm_launch *launch = user;
    const vxm_flood_arguments copy = *(const vxm_flood_arguments *)launch->arguments, *a = &copy;
    char *scratch = launch->buffers[VXM_SCRATCH_BUFFER];
    tile_memory tile = {.count = a->cells[0] * a->cells[1] * a->cells[2]};
    tile.cells =
        (key *)(scratch + a->places.threads + thread * vxm_flood_thread_bytes(a, VXM_BITS));
    tile.rules = tile.cells + tile.count;
    tile.queue = (uint32_t *)(tile.rules + tile.count);
    tile.states = (uint8_t *)(tile.queue + tile.count + 1);
    for (int64_t turn = first; turn < end; turn++) {
        /* To and fro. A tile that an earlier one wakes is taken in the same round, and only then.
         */
        const uint32_t number = (uint32_t)(a->round % 2 ? turn : a->items.total - 1 - turn);
        const uint32_t stamp = __atomic_exchange_n(STAMPS + number, 0, __ATOMIC_SEQ_CST);
        if (!stamp)
            continue;
        const tile_place place = place_of_tile(a, number);
        drain_queue(a, &tile, load_tile(a, scratch, &place, &tile, stamp == 2));
        const uint32_t changes = store_tile(a, scratch, &place, &tile);
        for (int n = 0; n < a->neighbours; n++)
            wake_neighbour(a, scratch, number, &place, changes, n);
    }
}

/* ---- The stages ---- */

/* The call's arguments, and the counts of all that is held, with the volume's axes last. */
typedef struct flooder {
    const vxm_call *call;
    vxm_flood_arguments a;
    vxm_launch launch;
    int64_t count[VXM_AXES];
} flooder;

static vxm_status settle(flooder *self, vxm_error *error)
{
    const vxm_site *site = &self->call->site;
    vxm_flood_arguments *a = &self->a;
    vxm_launch *launch = &self->launch;
    const bool on_host = site->device->runs_on_host;
    VXM_TRY(vxm_clear_bytes(site, self->call->scratch, a->places.stamps,
                            a->places.threads - a->places.stamps, error));
    VXM_TRY(vxm_run_segments(site, launch, ITEMS(make_rules), self->count, 4, error));
    launch->kernel = "relax_tiles";
    launch->blocks = a->items.total = (uint32_t)vxm_count_flood_tiles(a, self->count);
    uint32_t highest = !(a->is_flat && a->stage == VXM_LEVELS);
    for (a->round = 1; highest >= (uint32_t)a->round;) {
        if (site->threads.cancel && atomic_load(site->threads.cancel))
            return VXM_FAIL_CANCELLED(error);
        for (int i = 0; i < (on_host ? 1 : GPU_ROUNDS_A_LOOK); i++, a->round++)
            VXM_TRY(on_host ? vxm_for_ranges(site, launch->blocks, a->tiles[2], relax_tiles, launch,
                                             error)
                            : site->device->ops->launch(site->device, site->queue, launch, error));
        VXM_TRY(vxm_peek(site, &highest, self->call->scratch, a->places.highest_stamp,
                         sizeof highest, error));
    }
    return VXM_OK;
}

static vxm_status flood(flooder *self, vxm_error *error)
{
    for (self->a.stage = 0; self->a.stage < VXM_FLOOD_STAGES; self->a.stage++)
        VXM_TRY(settle(self, error));
    return VXM_OK;
}

/* ---- Packing and painting ---- */

/* With its axes in the order of the entries. */
static vxm_view in_order(const vxm_call *call, vxm_view view)
{
    view = vxm_with_volume_last(&((const vxm_flooding *)call->node->table)->volume, view);
    vxm_view turned = view;
    for (int a = VXM_Z; a <= VXM_Y && call->visit && call->node->sweeps->is_inner; a++) {
        turned.count[a] = view.count[VXM_Z + VXM_Y - a];
        turned.layout.stride[a] = view.layout.stride[VXM_Z + VXM_Y - a];
    }
    return turned;
}

/* The words of so many voxels, from the piece's first on. */
static vxm_numbers words_of(const flooder *self, int64_t voxels)
{
    const vxm_flood_arguments *a = &self->a;
    return (vxm_numbers){a->places.first_entries + 4 * a->words.offset,
                         voxels / a->shape[2] * a->row_words + 1, a->places.totals};
}

static vxm_status pack(flooder *self, vxm_error *error)
{
    const vxm_call *call = self->call;
    vxm_visit *visit = call->visit;
    vxm_view in = in_order(call, call->in);
    const vxm_numbers words = words_of(self, vxm_view_voxels(&in));
    self->a.relief = in.layout;
    self->a.seeds = in_order(call, call->operand[0]).layout;
    self->a.mask = in_order(call, call->operand[1]).layout;
    in.count[VXM_X] = self->a.row_words;
    VXM_TRY(vxm_run_items(&call->site, &self->launch, ITEMS(find_bits), in.count, 32, error));
    VXM_TRY(vxm_clear_bytes(&call->site, call->scratch, words.offset + 4 * (words.count - 1), 4,
                            error));
    if (visit && visit->phase == VXM_COUNT)
        return vxm_count_entries(call, words, error);
    uint32_t total = visit && visit->piece_start ? (uint32_t)visit->carried : 0;
    VXM_TRY(vxm_sum_prefixes(call, words, total, error));
    if (visit) {
        VXM_TRY(vxm_check_entries(call, words, &total, error));
        visit->carried = total;
    }
    in.count[VXM_X] = self->a.shape[2];
    return vxm_run_segments(&call->site, &self->launch, ITEMS(pack_entries), in.count, 1, error);
}

static vxm_status paint(flooder *self, vxm_error *error)
{
    const vxm_call *call = self->call;
    vxm_flood_arguments *a = &self->a;
    int64_t first[VXM_AXES];
    vxm_wanted_part(call, &((const vxm_flooding *)call->node->table)->volume, first);
    const vxm_view out = in_order(call, call->out[0]);
    a->out = out.layout;
    a->first_column = (int32_t)first[VXM_X];
    for (int axis = 0; axis < VXM_X; axis++)
        a->words.offset += first[axis] * a->words.stride[axis];
    return vxm_run_segments(&call->site, &self->launch, ITEMS(paint_basins), out.count, 1, error);
}

/* ---- Slabs ---- */

/* A face has the values of each stage in turn. */
static vxm_status copy_face(const flooder *self, int face, int64_t position, bool is_given,
                            vxm_error *error)
{
    const vxm_call *call = self->call;
    uint32_t first, count;
    VXM_TRY(vxm_find_entries(call, words_of(self, vxm_product(self->count, VXM_AXES)), position,
                             &first, &count, error));
    int64_t bytes = 0;
    for (int stage = 0; stage < VXM_FLOOD_STAGES && count; stage++) {
        const int64_t item = stage == VXM_LEVELS ? (int64_t)sizeof(key) : 4,
                      words[] = {1, 1, 1, 1, 1, count * item / 4};
        const vxm_view held = vxm_dense_view(call->scratch,
                                             self->a.places.values[stage] + first * item,
                                             VXM_UINT32, words),
                       kept = vxm_dense_view(call->out[0].memory,
                                             call->visit->face_offsets[face] + bytes, VXM_UINT32,
                                             words);
        VXM_TRY(
            vxm_copy_view(&call->site, is_given ? &held : &kept, is_given ? &kept : &held, error));
        bytes += count * item;
    }
    call->visit->face_bytes[face] = bytes;
    return VXM_OK;
}

static vxm_status flood_slab(flooder *self, vxm_error *error)
{
    const vxm_visit *visit = self->call->visit;
    self->a.first_free = visit->has_before;
    self->a.end_free -= visit->has_after;
    if (visit->has_before)
        VXM_TRY(copy_face(self, VXM_LAST_FACE, 0, true, error));
    if (visit->has_after)
        VXM_TRY(copy_face(self, VXM_FIRST_FACE, visit->own_end, true, error));
    VXM_TRY(flood(self, error));
    if (visit->own_end < self->a.end_free)
        VXM_TRY(copy_face(self, VXM_GUESSED_FACE, visit->own_end, false, error));
    VXM_TRY(copy_face(self, VXM_FIRST_FACE, visit->has_before, false, error));
    return copy_face(self, VXM_LAST_FACE, visit->own_end - 1, false, error);
}

vxm_status VXM_SIMD(vxm_flood)(const vxm_call *call, vxm_error *error)
{
    const vxm_visit *visit = call->visit;
    vxm_view held = call->in;
    if (visit)
        memcpy(held.count, visit->count, sizeof held.count);
    flooder self = {call, .a = vxm_lay_out_flood(call->node, held.count,
                                                 visit ? visit->entries : vxm_view_voxels(&held),
                                                 visit, call->site.device->runs_on_host)};
    vxm_flood_arguments *a = &self.a;
    self.launch = vxm_call_launch(call, OWN_MODULE(watershed), NULL, a, sizeof *a);
    memcpy(self.count, in_order(call, held).count, sizeof self.count);
    vxm_dense_strides(VXM_X, self.count, a->row_words, a->words.stride);
    if (!visit) {
        VXM_TRY(pack(&self, error));
        VXM_TRY(flood(&self, error));
        return paint(&self, error);
    }
    if (visit->phase == VXM_SOLVE)
        return flood_slab(&self, error);
    a->words.offset = visit->piece_start * a->shape[1] * a->row_words;
    return visit->phase == VXM_PAINT ? paint(&self, error) : pack(&self, error);
}
