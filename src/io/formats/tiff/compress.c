#include "io/formats/tiff/compress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/compression.h"
#include "io/formats/tiff/handle.h"
#include "io/formats/tiff/tiff.h"

enum { STRIPS_PER_THREAD = 4 };

static const vxm_compression compressions[] = {{"none", COMPRESSION_NONE, 0, 0},
                                               {"deflate", COMPRESSION_ADOBE_DEFLATE, 6, 9},
                                               {"zstd", COMPRESSION_ZSTD, 3, 19},
                                               {"lzw", COMPRESSION_LZW, 0, 0},
                                               {.name = NULL}};

vxm_status vxm_tiff_parse_codec(const char *compress, vxm_tiff_codec *codec, vxm_error *error)
{
    const vxm_compression *chosen;
    VXM_TRY(vxm_parse_compression(compress, compressions, &chosen, &codec->level, error));
    codec->compression = chosen->code;
    if (TIFFIsCODECConfigured((uint16_t)codec->compression))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "this libtiff was built without %s: choose another compression", chosen->name);
}

vxm_status vxm_tiff_check_compression(const char *compress, vxm_error *error)
{
    vxm_tiff_codec codec;
    return vxm_tiff_parse_codec(compress, &codec, error);
}

typedef struct packed_strip {
    char *bytes;
    int64_t size;
} packed_strip;

typedef struct round_of_strips {
    const vxm_file *temporary_file;
    int64_t offset;
    const vxm_tiff_form *form;
    int level;
    int64_t first;
    packed_strip *strips;
} round_of_strips;

/* libtiff's codecs are only reached through a file, so each strip becomes a small one in memory. */
static bool encode(const round_of_strips *job, char *voxels, int64_t rows, packed_strip *packed)
{
    const vxm_tiff_form *form = job->form;
    vxm_tiff_handle handle;
    bool done = vxm_tiff_handle_write_to_memory(&handle);
    TIFF *tiff = handle.tiff;
    done = done && TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)form->width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)rows) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)rows) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)form->samples) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)vxm_type_size(form->type)) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_COMPRESSION, form->compression) &&
           TIFFSetField(tiff, TIFFTAG_PREDICTOR, form->predictor);
    if (done && job->level)
        done = TIFFSetField(
            tiff, form->compression == COMPRESSION_ZSTD ? TIFFTAG_ZSTD_LEVEL : TIFFTAG_ZIPQUALITY,
            job->level);
    done = done && TIFFWriteEncodedStrip(tiff, 0, voxels, rows * vxm_tiff_row_bytes(form)) > 0;
    if (done) {
        packed->size = (int64_t)TIFFGetStrileByteCount(tiff, 0);
        packed->bytes = malloc((size_t)packed->size);
        done = packed->bytes != NULL;
    }
    if (done)
        memcpy(packed->bytes, handle.bytes + TIFFGetStrileOffset(tiff, 0), (size_t)packed->size);
    vxm_tiff_handle_close(&handle);
    return done;
}

static vxm_status compress_strip(void *user, int64_t task, int thread, vxm_error *error)
{
    const round_of_strips *job = user;
    const vxm_tiff_form *form = job->form;
    const int64_t strip = job->first + task, a_page = vxm_tiff_strips_a_page(form);
    const int64_t top = strip % a_page * form->strip_height, row_bytes = vxm_tiff_row_bytes(form);
    const int64_t rows = vxm_min(form->strip_height, form->height - top);
    char *voxels = malloc((size_t)(rows * row_bytes));
    vxm_status status =
        voxels
            ? vxm_file_read(job->temporary_file, voxels, rows * row_bytes,
                            job->offset + (strip / a_page * form->height + top) * row_bytes, error)
            : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK && !encode(job, voxels, rows, &job->strips[task]))
        status = VXM_FAIL(error, VXM_ERROR_MEMORY,
                          "%s: cannot compress: free some memory or choose another compression",
                          job->temporary_file->name);
    free(voxels);
    return status;
}

int64_t vxm_tiff_codec_bytes(const vxm_tiff_form *form, int level)
{
    const int64_t codec = form->compression == COMPRESSION_ZSTD ? vxm_zstd_bytes(level) : VXM_MIB;
    return codec + (STRIPS_PER_THREAD + 3) * form->strip_height * vxm_tiff_row_bytes(form);
}

vxm_status vxm_tiff_compress(const vxm_file *temporary_file, int64_t offset, const vxm_file *file,
                             vxm_tiff_form *form, int level, const vxm_threads *threads,
                             vxm_error *error)
{
    const int64_t total = form->pages * vxm_tiff_strips_a_page(form);
    const int64_t most = vxm_max(1, threads ? threads->count : 1) * STRIPS_PER_THREAD;
    round_of_strips job = {temporary_file, offset, form,
                           level,          0,      calloc((size_t)most, sizeof *job.strips)};
    int64_t *offsets = form->strip_offsets = calloc((size_t)total + 1, sizeof *offsets);
    vxm_status status = job.strips && offsets ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        offsets[0] = form->start;
    for (; job.first < total && status == VXM_OK; job.first += most) {
        const int64_t count = vxm_min(most, total - job.first);
        status = vxm_parallel(threads, count, compress_strip, &job, error);
        for (int64_t i = 0; i < count; i++) {
            packed_strip *strip = &job.strips[i];
            const int64_t at = offsets[job.first + i];
            if (status == VXM_OK)
                status = vxm_file_write(file, strip->bytes, strip->size, at, error);
            offsets[job.first + i + 1] = at + strip->size;
            free(strip->bytes);
            *strip = (packed_strip){0};
        }
    }
    free(job.strips);
    return status;
}
