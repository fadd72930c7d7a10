#include "io/storage/gunzip.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { BUFFER_BYTES = 1 << 16 };

struct vxm_gunzip {
    pthread_mutex_t lock;
    z_stream stream; /* its totals start anew with each member, unlike `in` and `out` */
    int64_t in, out; /* the bytes taken from the file, and made of them */
    bool ended;      /* the stream lies between two members */
    unsigned char packed[BUFFER_BYTES], skipped[BUFFER_BYTES];
};

static void rewind_stream(vxm_gunzip *self)
{
    inflateReset(&self->stream);
    self->in = self->out = self->stream.avail_in = 0;
    self->ended = false;
}

/* As vxm_file_read_some. It also takes in a checksum that follows the last of the bytes. */
static int64_t inflate_some(vxm_gunzip *self, const vxm_file *packed, unsigned char *to,
                            int64_t room)
{
    z_stream *stream = &self->stream;
    stream->next_out = to;
    stream->avail_out = (uInt)room;
    while (stream->avail_out || !(self->ended || stream->avail_in)) {
        if (!stream->avail_in) {
            const int64_t got = vxm_file_read_some(packed, self->packed, BUFFER_BYTES, self->in);
            if (got == 0 && self->ended)
                break;
            if (got <= 0)
                return errno = got ? errno : ENODATA, -1;
            stream->next_in = self->packed;
            stream->avail_in = (uInt)got;
            self->in += got;
        }
        if (self->ended)
            inflateReset(stream);
        const int code = inflate(stream, Z_NO_FLUSH);
        self->ended = code == Z_STREAM_END;
        if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR)
            return errno = code == Z_MEM_ERROR ? ENOMEM : EBADMSG, -1;
    }
    self->out += room - stream->avail_out;
    return room - stream->avail_out;
}

int64_t vxm_gunzip_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset)
{
    vxm_gunzip *self = file->gunzip;
    vxm_file packed = *file;
    packed.gunzip = NULL;
    pthread_mutex_lock(&self->lock);
    if (offset < self->out)
        rewind_stream(self);
    int64_t made = 1;
    while (made > 0 && self->out < offset + bytes) {
        const int64_t at = self->out - offset;
        made = at < 0 ? inflate_some(self, &packed, self->skipped, vxm_min(-at, BUFFER_BYTES))
                      : inflate_some(self, &packed, (unsigned char *)data + at,
                                     vxm_min(bytes - at, VXM_GIB));
    }
    const int64_t got = made >= 0 ? vxm_max(0, self->out - offset) : errno == ENODATA ? 0 : -1;
    if (made < 0)
        rewind_stream(self);
    pthread_mutex_unlock(&self->lock);
    return got;
}

vxm_status vxm_gunzip_attach(vxm_file *file, vxm_error *error)
{
    unsigned char start[3];
    if (vxm_file_read_some(file, start, 3, 0) != 3 || memcmp(start, "\x1f\x8b\x08", 3) != 0)
        return VXM_OK;
    file->gunzip = calloc(1, sizeof *file->gunzip);
    if (!file->gunzip)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_init(&file->gunzip->lock, NULL);
    return inflateInit2(&file->gunzip->stream, 16 + MAX_WBITS) == Z_OK ? VXM_OK
                                                                       : VXM_FAIL_MEMORY(error);
}

void vxm_gunzip_free(vxm_gunzip *gunzip)
{
    if (!gunzip)
        return;
    inflateEnd(&gunzip->stream);
    pthread_mutex_destroy(&gunzip->lock);
    free(gunzip);
}
