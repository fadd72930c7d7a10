/* A frame is filtered in three rounds: its rows are transformed; each column of their spectra is
 * transformed, multiplied and transformed back; and the rows are transformed back. The rows that
 * pad the frame are copies of its first and last, so only their spectra are copied, and never
 * stored.
 *
 * The DFT is periodic, so a padded line starts with the data, goes on with its last value, and ends
 * with its first. */
#ifndef VXM_STEPS_PAGANIN_SHARED_H
#define VXM_STEPS_PAGANIN_SHARED_H

#include "steps/fft/fft_shared.h"

/* The start of the node's table. The offsets are in bytes from there. */
typedef struct vxm_paganin {
    int32_t flag; /* a result is not finite */
    int32_t height, width;
    /* A padded row is transformed as `half_width` complex numbers, and its spectrum has one more.
     */
    int32_t half_width, padded_height, unused;
    int64_t row_fft, column_fft;
    /* Floats: a frequency is divided by the sum of the term of its column, by frequency, and that
     * of its row, by place. They include the scale of the transforms. */
    int64_t column_terms, row_terms;
} vxm_paganin;

/* The spectra of `group` neighbouring rows are interleaved, since a block transforms them together.
 * So only the round over columns has strided accesses. */
typedef struct vxm_paganin_arguments {
    vxm_paganin filter;
    vxm_fft_batch batch;
    vxm_layout in, out;
    vxm_epilogue epilogue;
    int64_t table;                    /* where the node's starts */
    uint32_t count[VXM_AXES];         /* of the call's frames, with 1 for y and x */
    uint32_t first_frame;             /* of those in the scratch memory */
    int32_t group, groups;            /* the rows of one, and how many a frame has */
    int32_t first_group, groups_out;  /* those that hold the rows of `out` */
    int32_t top, left, rows, columns; /* where `out` lies in the frame */
    int32_t unused;
} vxm_paganin_arguments;

/* Which of `count` values lies at place i of their padded line, or past its end. */
INLINE int32_t vxm_padded_index(int32_t i, int32_t count, int32_t length)
{
    return i < count ? i : i < count + (length - count) / 2 ? count - 1 : 0;
}

#endif
