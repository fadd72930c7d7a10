/* The three rounds of paganin_shared.h. The spectra start the scratch buffer. */
#include "steps/fft/fft_gpu.h"
#include "steps/paganin/paganin_shared.h"

/* Build only for: 32 bits. */

/* The loads that a thread has under way before it waits for the first. */
enum { IN_FLIGHT = 4 };

/* Where the first value of a group of rows lies. That of column k and row r is k * group + r on. */
INLINE GLOBAL fft_value *spectra_of(GLOBAL char *scratch, int frame, int group,
                                    const vxm_paganin_arguments *a)
{
    return (GLOBAL fft_value *)scratch +
           ((int64_t)frame * a->groups + group) * (a->filter.half_width + 1) * a->group;
}

INLINE int64_t frame_offset(const vxm_layout *layout, int frame, const vxm_paganin_arguments *a)
{
    uint32_t index[VXM_AXES];
    unflatten(a->first_frame + frame, a->count, index);
    return offset_at(layout, index);
}

/* A block's threads are dealt out among its lines, so that each finds its line's place once. */
typedef struct team {
    int line, size;
    int first; /* the thread's first element; past the end for a thread that is left over */
} team;

INLINE team team_of(const fft_lines *lines)
{
    team own;
    own.size = VXM_BLOCK_THREADS / lines->count;
    own.line = min(THREAD / own.size, lines->count - 1);
    own.first = THREAD < own.size * lines->count ? THREAD % own.size : lines->length;
    return own;
}

INLINE void set_in_flight(const fft_lines *lines, team own, int first, const fft_value *values)
{
    EACH(n, IN_FLIGHT)
        if (first + n * own.size < lines->length)
            fft_set(lines, own.line * lines->length + first + n * own.size, values[n]);
}

/* A block takes one group. Rows past the frame's last are copies of it. */
KERNEL(paganin_transform_rows, VXM_BLOCK_THREADS, const vxm_paganin_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    const team own = team_of(&lines);
    const int frame = lines.first / a.group / a.groups, group = lines.first / a.group % a.groups;
    const int length = lines.length, y = min(group * a.group + own.line, a.filter.height - 1);
    const float per_group = 1.0F / (float)a.group;
    GLOBAL const float *row =
        (GLOBAL const float *)(in + frame_offset(&a.in, frame, &a) + y * a.in.stride[VXM_Y]);
    NO_UNROLL
    for (int first = own.first; first < length; first += IN_FLIGHT * own.size) {
        fft_value values[IN_FLIGHT];
        EACH(n, IN_FLIGHT) {
            const int x = 2 * (first + n * own.size);
            values[n] = complex_of(row[vxm_padded_index(x, a.filter.width, 2 * length)],
                                   row[vxm_padded_index(x + 1, a.filter.width, 2 * length)]);
        }
        set_in_flight(&lines, own, first, values);
    }
    fft_forward(&lines);
    GLOBAL const int32_t *places = vxm_fft_places(lines.fft);
    GLOBAL fft_value *spectra = spectra_of(scratch, frame, group, &a);
    for (int i = THREAD; i < (length / 2 + 1) * a.group; i += VXM_BLOCK_THREADS) {
        const int k = fft_quotient(i, per_group), line = i - k * a.group;
        fft_value low = fft_get(&lines, line * length + places[k]),
                  high = fft_get(&lines, line * length + places[length - k]);
        untangle(&low, &high, vxm_fft_turns(lines.fft)[k]);
        spectra[i] = low;
        if (2 * k < length)
            spectra[(length - k) * a.group + line] = high;
    }
}

/* From a column's value in row 0 to that in row y. */
INLINE int64_t step_to_row(int y, float per_group, const vxm_paganin_arguments *a)
{
    return (int64_t)fft_quotient(y, per_group) * (a->filter.half_width * a->group) + y;
}

KERNEL(paganin_filter_columns, VXM_BLOCK_THREADS, const vxm_paganin_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    const team own = team_of(&lines);
    const int columns = a.filter.half_width + 1, k = (lines.first + own.line) % columns;
    const int length = lines.length, start = own.line * length;
    const float per_group = 1.0F / (float)a.group;
    GLOBAL fft_value *column =
        spectra_of(scratch, (lines.first + own.line) / columns, 0, &a) + k * a.group;
    NO_UNROLL
    for (int first = own.first; first < length; first += IN_FLIGHT * own.size) {
        fft_value values[IN_FLIGHT];
        EACH(n, IN_FLIGHT) {
            const int y = vxm_padded_index(first + n * own.size, a.filter.height, length);
            values[n] = column[step_to_row(y, per_group, &a)];
        }
        set_in_flight(&lines, own, first, values);
    }
    fft_forward(&lines);
    const float column_term = ((GLOBAL const float *)(table + a.table + a.filter.column_terms))[k];
    GLOBAL const float *row_terms = (GLOBAL const float *)(table + a.table + a.filter.row_terms);
    for (int place = own.first; place < length; place += own.size) {
        const float gain = 1.0F / (column_term + row_terms[place]);
        fft_set(&lines, start + place, complex_scale(fft_get(&lines, start + place), gain));
    }
    fft_inverse(&lines);
    for (int y = own.first; y < a.filter.height; y += own.size)
        column[step_to_row(y, per_group, &a)] = fft_get(&lines, start + y);
}

/* A warp takes a run of a row, in which each lane has a batch of pixels. */
INLINE void emit_run(GLOBAL char *row, int run, int line, const fft_lines *lines,
                     GLOBAL const char *table, const vxm_paganin_arguments *a)
{
    const int x = run * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    const int count = (a->columns - x + VXM_WARP - 1) / VXM_WARP;
    const int first = (a->left + x) / 2;
    float values[VXM_BATCH];
    bool are_finite = true;
    EACH(i, VXM_BATCH) {
        const int element = min(first + i * (VXM_WARP / 2), lines->length - 1);
        const fft_value both = fft_get(lines, line * lines->length + element);
        values[i] = (a->left + x) % 2 ? both.im : both.re;
        are_finite &= fabs(values[i]) < INFINITY;
    }
    if (!are_finite)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a->table), 1U);
    uint32_t item = (uint32_t)a->out.stride[VXM_X];
    KEEP_IN_LOOP(item);
    if (count > 0)
        emit_batch(row + x * item, VXM_WARP * item, count, values, table, &a->epilogue);
}

/* A block takes one group. */
CROWDED_KERNEL(paganin_restore_rows, VXM_BLOCK_THREADS, 4, const vxm_paganin_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    const int frame = lines.first / a.group / a.groups_out,
              group = a.first_group + lines.first / a.group % a.groups_out;
    const int length = lines.length, pairs = (length / 2 + 1) * a.group;
    const float per_group = 1.0F / (float)a.group;
    GLOBAL const int32_t *places = vxm_fft_places(lines.fft);
    GLOBAL const fft_value *spectra = spectra_of(scratch, frame, group, &a);
    for (int first = THREAD; first < pairs; first += IN_FLIGHT * VXM_BLOCK_THREADS) {
        fft_value low[IN_FLIGHT], high[IN_FLIGHT];
        EACH(n, IN_FLIGHT) {
            const int i = min(first + n * VXM_BLOCK_THREADS, pairs - 1);
            low[n] = spectra[i];
            high[n] = spectra[i + (length - 2 * fft_quotient(i, per_group)) * a.group];
        }
        EACH(n, IN_FLIGHT) {
            const int i = first + n * VXM_BLOCK_THREADS;
            const int k = fft_quotient(i, per_group), start = (i - k * a.group) * length;
            if (i < pairs) {
                tangle(&low[n], &high[n], vxm_fft_turns(lines.fft)[k]);
                fft_set(&lines, start + places[k], low[n]);
                if (k && 2 * k < length)
                    fft_set(&lines, start + places[length - k], high[n]);
            }
        }
    }
    fft_inverse(&lines);
    GLOBAL char *pixels = out + frame_offset(&a.out, frame, &a);
    const int runs = (a.columns + VXM_WARP * VXM_BATCH - 1) / (VXM_WARP * VXM_BATCH);
    NO_UNROLL
    for (int n = THREAD / VXM_WARP; n < a.group * runs; n += VXM_BLOCK_THREADS / VXM_WARP) {
        const int line = n / runs, y = group * a.group + line - a.top;
        if (y >= 0 && y < a.rows)
            emit_run(pixels + y * a.out.stride[VXM_Y], n % runs, line, &lines, table, &a);
    }
}
