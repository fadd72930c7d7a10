/* Blocks are deflated on their own and end on a byte, so that laid end to end they are one stream.
 */
#include <stdlib.h>
#include <zlib.h>

#include "io/codec/codec.h"
#include "io/formats/nifti/header.h"

#define BLOCK_BYTES (256 * VXM_KIB)

enum { BLOCKS_PER_THREAD = 4 };

typedef struct block {
    vxm_buffer packed;
    int64_t bytes;
    uLong crc;
} block;

typedef struct round_of_blocks {
    const vxm_file *temporary_file;
    int64_t first, bytes;
    int level;
    block *blocks;
} round_of_blocks;

static vxm_status deflate_block(void *user, int64_t task, int thread, vxm_error *error)
{
    const round_of_blocks *job = user;
    block *made = &job->blocks[task];
    const int64_t offset = job->first + task * BLOCK_BYTES;
    made->bytes = vxm_min(BLOCK_BYTES, job->bytes - offset);
    VXM_TRY(vxm_buffer_resize(&made->packed, vxm_encoded_bound(BLOCK_BYTES), error));
    Bytef *plain = malloc(BLOCK_BYTES);
    z_stream stream = {.next_in = plain,
                       .avail_in = (uInt)made->bytes,
                       .next_out = (Bytef *)made->packed.data,
                       .avail_out = (uInt)made->packed.size};
    vxm_status status = plain
                            ? vxm_file_read(job->temporary_file, plain, made->bytes, offset, error)
                            : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK &&
        deflateInit2(&stream, job->level, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        status = VXM_FAIL_MEMORY(error);
    if (status == VXM_OK) {
        made->crc = crc32(0, plain, (uInt)made->bytes);
        deflate(&stream, offset + made->bytes == job->bytes ? Z_FINISH : Z_SYNC_FLUSH);
        made->packed.size -= stream.avail_out;
        deflateEnd(&stream);
    }
    free(plain);
    return status;
}

vxm_status vxm_gzip_file(const vxm_file *temporary_file, int64_t bytes, const vxm_file *file,
                         int level, const vxm_threads *threads, vxm_error *error)
{
    static const unsigned char header[] = {0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3};
    const int64_t most = BLOCKS_PER_THREAD * vxm_max(1, threads ? threads->count : 1);
    round_of_blocks job = {temporary_file, 0, bytes, level, calloc((size_t)most, sizeof(block))};
    if (!job.blocks)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = vxm_file_write(file, header, sizeof header, 0, error);
    int64_t written = sizeof header;
    uLong crc = 0;
    for (; job.first < bytes && status == VXM_OK; job.first += most * BLOCK_BYTES) {
        const int64_t count = vxm_min(most, vxm_ceil_div(bytes - job.first, BLOCK_BYTES));
        status = vxm_parallel(threads, count, deflate_block, &job, error);
        for (const block *next = job.blocks; next < job.blocks + count && status == VXM_OK;
             next++) {
            status = vxm_file_write(file, next->packed.data, next->packed.size, written, error);
            written += next->packed.size;
            crc = crc32_combine(crc, next->crc, next->bytes);
        }
    }
    for (int64_t b = 0; b < most; b++)
        free(job.blocks[b].packed.data);
    free(job.blocks);
    VXM_TRY(status);
    unsigned char trailer[8];
    for (int i = 0; i < 8; i++)
        trailer[i] = (unsigned char)((i < 4 ? crc : (uLong)bytes) >> i % 4 * 8);
    return vxm_file_write(file, trailer, sizeof trailer, written, error);
}
