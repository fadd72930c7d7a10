#include "io/formats/tiff/handle.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* libtiff fetches a directory in many small reads, which this much read-ahead turns into one. */
#define READ_AHEAD_BYTES VXM_KIB

static tmsize_t read_bytes(thandle_t user, void *data, tmsize_t size)
{
    vxm_tiff_handle *handle = user;
    const int64_t at = handle->position;
    int64_t got = 0;
    if (handle->file && size > READ_AHEAD_BYTES) {
        got = vxm_file_read_some(handle->file, data, size, at);
    } else {
        if (handle->file &&
            (at < handle->bytes_at || at - handle->bytes_at > handle->length - size)) {
            got = vxm_file_read_some(handle->file, handle->bytes, READ_AHEAD_BYTES, at);
            handle->bytes_at = at;
            handle->length = vxm_max(got, 0);
        }
        if (got >= 0)
            got = vxm_clamp(handle->length - (at - handle->bytes_at), 0, size);
        if (got > 0)
            memcpy(data, handle->bytes + (at - handle->bytes_at), (size_t)got);
    }
    if (got < 0) {
        handle->system_error = errno;
        return 0;
    }
    handle->hit_end |= got < size;
    handle->position += got;
    return got;
}

static tmsize_t write_bytes(thandle_t user, void *data, tmsize_t size)
{
    vxm_tiff_handle *handle = user;
    const int64_t end = handle->position + size;
    if (handle->file)
        return 0;
    if (end > handle->capacity) {
        char *grown = realloc(handle->bytes, (size_t)(end + 4 * VXM_KIB));
        if (!grown)
            return 0;
        handle->bytes = grown;
        handle->capacity = end + 4 * VXM_KIB;
    }
    memcpy(handle->bytes + handle->position, data, (size_t)size);
    handle->position = end;
    handle->length = vxm_max(handle->length, end);
    return size;
}

static toff_t size_of(thandle_t user)
{
    const vxm_tiff_handle *handle = user;
    return (toff_t)(handle->file ? handle->file->size : handle->length);
}

static toff_t seek(thandle_t user, toff_t offset, int from)
{
    vxm_tiff_handle *handle = user;
    if (from != SEEK_SET)
        offset += from == SEEK_END ? size_of(user) : (toff_t)handle->position;
    if (offset > INT64_MAX / 2)
        return (toff_t)-1;
    handle->position = (int64_t)offset;
    return offset;
}

static int leave_open(thandle_t user)
{
    return 0;
}

static void note(vxm_tiff_handle *handle, bool is_error, const char *format, va_list arguments)
{
    /* The JPEG, fax and PackBits decoders only warn of damage, and make up the missing pixels. */
    static const char *const signs_of_damage[] = {"Premature", "Corrupt", "length mismatch",
                                                  "Discarding", "Improper JPEG strip"};
    if (handle->complaint.text[0])
        return;
    vxm_string words;
    vsnprintf(words.text, sizeof words.text, format, arguments);
    for (size_t i = 0; i < VXM_COUNT_OF(signs_of_damage); i++)
        is_error |= strstr(words.text, signs_of_damage[i]) != NULL;
    if (is_error)
        handle->complaint = words;
}

static int hear_error(TIFF *tiff, void *user, const char *module, const char *format,
                      va_list arguments)
{
    note(user, true, format, arguments);
    return 1;
}

static int hear_warning(TIFF *tiff, void *user, const char *module, const char *format,
                        va_list arguments)
{
    note(user, false, format, arguments);
    return 1;
}

static TIFF *open_quietly(vxm_tiff_handle *handle, const char *mode)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, hear_error, handle);
    TIFFOpenOptionsSetWarningHandlerExtR(options, hear_warning, handle);
    TIFF *tiff = TIFFClientOpenExt("TIFF", mode, handle, read_bytes, write_bytes, seek, leave_open,
                                   size_of, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}

void vxm_tiff_set_message(vxm_tiff_handle *handle, int64_t page, vxm_error *error)
{
    const char *name = handle->file->name, *complaint = handle->complaint.text;
    if (handle->system_error)
        vxm_set_system_message(error, handle->system_error, "%s: cannot read", name);
    else if (handle->hit_end)
        (void)VXM_FAIL_TRUNCATED(error, name);
    else
        vxm_set_message(error, "%s: page %lld is damaged (%s): copy or export the file again", name,
                        (long long)page + 1, *complaint ? complaint : "libtiff cannot read it");
}

vxm_status vxm_tiff_handle_read(vxm_tiff_handle *handle, const vxm_file *file, vxm_error *error)
{
    *handle = (vxm_tiff_handle){.file = file, .bytes = malloc(READ_AHEAD_BYTES)};
    if (!handle->bytes)
        return VXM_FAIL_MEMORY(error);
    char header[4];
    VXM_TRY(vxm_file_read(file, header, sizeof header, 0, error));
    handle->big = header[2] == '+' || header[3] == '+';
    /* m: no mapping. c: strips as they are stored. */
    handle->tiff = open_quietly(handle, "rmc");
    handle->is_lsm = handle->tiff && TIFFFindField(handle->tiff, VXM_TIFF_TAG_LSM, TIFF_ANY);
    return handle->tiff ? VXM_OK : VXM_FAIL_TIFF(error, handle, 0);
}

bool vxm_tiff_go_to(vxm_tiff_handle *handle, int64_t directory)
{
    return TIFFCurrentDirOffset(handle->tiff) == (uint64_t)directory ||
           TIFFSetSubDirectory(handle->tiff, (uint64_t)directory);
}

bool vxm_tiff_handle_write_to_memory(vxm_tiff_handle *handle)
{
    *handle = (vxm_tiff_handle){0};
    handle->tiff = open_quietly(handle, "w");
    return handle->tiff != NULL;
}

void vxm_tiff_handle_close(vxm_tiff_handle *handle)
{
    if (handle->tiff)
        TIFFClose(handle->tiff);
    free(handle->bytes);
    *handle = (vxm_tiff_handle){0};
}
