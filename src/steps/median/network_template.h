/* The CPU's networks for keys of KEY_BITS bits; network_simd.c includes this once for each width.
 * For each row of outputs it sorts the window's columns, once each, and selects among them. */

INLINE NARROW NAMED(key_of)(NARROW bits, const vxm_median *median)
{
    return (NARROW)(KEY_BITS == 32 ? wide_key(bits, median) : bits ^ (NARROW)median->small_flip);
}

INLINE NARROW NAMED(bits_of)(key ordered, const vxm_median *median)
{
    return (NARROW)(KEY_BITS == 32 ? wide_bits(ordered, median) : ordered ^ median->small_flip);
}

static void NAMED(fill_line)(const vxm_block *block, NARROW *restrict line, int64_t z, int64_t y)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const NARROW *restrict row = (const NARROW *)vxm_block_row(block, z, y);
    const int64_t positions = block->width + median.size[2] - 1;
    const int64_t start = row ? block->run_start : positions,
                  end = row ? block->run_end : positions;
    const int32_t *columns = block->columns;
    for (int64_t j = 0; j < positions; j++) {
        if (j == start)
            j = end - 1;
        else
            line[j] = NAMED(key_of)(row && columns[j] >= 0 ? row[columns[j]] : 0, &median);
    }
    EACH(j, end - start)
        line[start + j] = NAMED(key_of)(row[columns[start] + j], &median);
}

static void NAMED(finish_line)(NARROW *restrict to, const NARROW *restrict centres,
                               const NARROW *restrict middles, int64_t width,
                               const vxm_median median)
{
    if (median.outliers && median.nan_end) {
        EACH(i, width)
            to[i] = NAMED(bits_of)(replace_real_outlier(centres[i], middles[i], &median), &median);
    } else if (median.outliers) {
        EACH(i, width)
            to[i] = NAMED(bits_of)(replace_whole_outlier(centres[i], middles[i], &median), &median);
    } else {
        EACH(i, width) {
            const NARROW centre = centres[i], middle = middles[i];
            to[i] = NAMED(bits_of)(
                KEY_BITS == 32 ? median_unless_nan(centre, middle, &median) : middle, &median);
        }
    }
}

NETWORK(3, 3)
NETWORK(5, 5)
NETWORK(7, 7)
NETWORK(9, 9)
NETWORK(3, 9)

static void NAMED(filter_block)(const vxm_block *block)
{
    static row_fn *const networks[] = {NAMED(select_3_of_9), NAMED(select_3_of_3),
                                       NAMED(select_5_of_5), NAMED(select_7_of_7),
                                       NAMED(select_9_of_9)};
    const vxm_median *median = block->call->node->table;
    const int64_t size = median->size[1], depth = median->size[0], length = size * depth;
    const int64_t pitch = ((const vxm_median_lane *)block->user)->line_bytes;
    const int64_t *in_stride = block->call->in.layout.stride,
                  out_stride = block->call->out[0].layout.stride[VXM_Y];
    char *ring = block->memory, *middles = ring + 2 * length * pitch;
    for (int64_t y = 0; y < block->height + size - 1; y++) {
        for (int64_t z = 0; z < depth; z++)
            NAMED(fill_line)(block, (NARROW *)(ring + (z * size + y % size) * pitch), z, y);
        if (y < size - 1)
            continue;
        char *to = block->out + (y - size + 1) * out_stride;
        const uintptr_t next =
            (uintptr_t)vxm_block_row(block, depth - 1, y) +
            (uintptr_t)(in_stride[VXM_Y] + block->columns[block->run_start] * in_stride[VXM_X]);
        networks[depth > 1 ? 0 : size / 2](ring, pitch, block->width * (int64_t)sizeof(NARROW),
                                           next, (uintptr_t)to);
        const NARROW *centres =
            (const NARROW *)(ring + (depth / 2 * size + (y - size / 2) % size) * pitch);
        NAMED(finish_line)
        ((NARROW *)to, centres + size / 2, (const NARROW *)middles, block->width, *median);
    }
}

#undef KEY_BITS
