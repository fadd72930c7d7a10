#include "io/storage/gunzip.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define LEAST_SPACING (256 * VXM_KIB)

/* Marks are evenly spaced. Stops are where recent reads left off, as each volume's does in a job
 * that takes a few slices of them all at a time. */
enum { MAX_MARKS = 64, MAX_STOPS = 96, BUFFER_BYTES = 1 << 16 };

static bool is_gzip(const vxm_file *file)
{
    unsigned char start[3];
    return vxm_file_read_some(file, start, 3, 0) == 3 && !memcmp(start, "\x1f\x8b\x08", 3);
}

int64_t vxm_gunzip_spacing(int64_t bytes)
{
    return vxm_max(LEAST_SPACING, bytes / (MAX_MARKS / 2));
}

typedef struct place {
    z_stream stream;
    int64_t in, out; /* the bytes before it in the file, and in what that decompresses to */
    bool ended;      /* it lies between two members */
} place;

struct vxm_gunzip {
    pthread_mutex_t lock;
    place *now; /* NULL before the first read, and after a failure */
    place *marks[MAX_MARKS], *stops[MAX_STOPS];
    int mark_count, next_stop;
    int64_t spacing;
    unsigned char packed[BUFFER_BYTES], skipped[BUFFER_BYTES];
};

static void drop(place **at)
{
    if (*at)
        inflateEnd(&(*at)->stream);
    free(*at);
    *at = NULL;
}

/* Without `from`, the start of the file. */
static place *copy_of(place *from)
{
    place *made = calloc(1, sizeof *made);
    if (made && from)
        *made = *from;
    if (made && (from ? inflateCopy(&made->stream, &from->stream)
                      : inflateInit2(&made->stream, 16 + MAX_WBITS)) == Z_OK)
        return made;
    free(made);
    return NULL;
}

static void mark_if_due(vxm_gunzip *self)
{
    if (self->now->out < (self->mark_count + 1) * self->spacing)
        return;
    if (self->mark_count == MAX_MARKS) {
        for (int m = 0; m < MAX_MARKS; m += 2) {
            drop(&self->marks[m]);
            self->marks[m / 2] = self->marks[m + 1];
            self->marks[m + 1] = NULL;
        }
        self->mark_count /= 2;
        self->spacing *= 2;
        return;
    }
    self->marks[self->mark_count++] = copy_of(self->now);
}

static bool is_nearer(const place *candidate, const place *best, int64_t offset)
{
    return candidate && candidate->out <= offset && (!best || candidate->out > best->out);
}

static void go_near(vxm_gunzip *self, int64_t offset)
{
    place *best = is_nearer(self->now, NULL, offset) ? self->now : NULL, **stop = NULL;
    for (int m = 0; m < self->mark_count; m++)
        best = is_nearer(self->marks[m], best, offset) ? self->marks[m] : best;
    for (int s = 0; s < MAX_STOPS; s++) {
        if (is_nearer(self->stops[s], best, offset)) {
            stop = &self->stops[s];
            best = *stop;
        }
    }
    if (best && best == self->now && offset - best->out <= BUFFER_BYTES)
        return;
    place *next = copy_of(best);
    if (stop)
        drop(stop);
    drop(&self->stops[self->next_stop]);
    self->stops[self->next_stop] = self->now;
    self->next_stop = (self->next_stop + 1) % MAX_STOPS;
    self->now = next;
    if (next)
        next->stream.avail_in = 0;
}

/* Returns how many bytes it made, or -1. With no room it still takes in a checksum that is due. */
static int64_t inflate_some(vxm_gunzip *self, const vxm_file *packed, unsigned char *to,
                            int64_t room)
{
    place *now = self->now;
    z_stream *stream = &now->stream;
    stream->next_out = to;
    stream->avail_out = (uInt)room;
    while (!(now->ended && !stream->avail_out)) {
        if (!stream->avail_in) {
            const int64_t got = vxm_file_read_some(packed, self->packed, BUFFER_BYTES, now->in);
            if (got < 0)
                return -1;
            if (got == 0 && now->ended)
                break;
            if (got == 0)
                return errno = ENODATA, -1;
            stream->next_in = self->packed;
            stream->avail_in = (uInt)got;
        }
        if (now->ended)
            inflateReset(stream);
        const uInt before = stream->avail_in;
        const int code = inflate(stream, Z_NO_FLUSH);
        now->in += before - stream->avail_in;
        now->ended = code == Z_STREAM_END;
        if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR)
            return errno = code == Z_MEM_ERROR ? ENOMEM : EBADMSG, -1;
        if (!stream->avail_out && stream->avail_in)
            break;
    }
    now->out += room - stream->avail_out;
    return room - stream->avail_out;
}

static int64_t read_locked(vxm_gunzip *self, const vxm_file *packed, unsigned char *data,
                           int64_t bytes, int64_t offset)
{
    go_near(self, offset);
    if (!self->now)
        return errno = ENOMEM, -1;
    for (int64_t made = 1; made && self->now->out < offset + bytes; mark_if_due(self)) {
        const int64_t at = self->now->out - offset;
        made = at < 0 ? inflate_some(self, packed, self->skipped, vxm_min(-at, BUFFER_BYTES))
                      : inflate_some(self, packed, data + at, vxm_min(bytes - at, LEAST_SPACING));
        if (made < 0) {
            const int code = errno;
            drop(&self->now);
            errno = code;
            return code == ENODATA ? 0 : -1;
        }
    }
    return vxm_max(0, self->now->out - offset);
}

int64_t vxm_gunzip_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset)
{
    vxm_file packed = *file;
    packed.gunzip = NULL;
    pthread_mutex_lock(&file->gunzip->lock);
    const int64_t got = read_locked(file->gunzip, &packed, data, bytes, offset);
    pthread_mutex_unlock(&file->gunzip->lock);
    return got;
}

vxm_status vxm_gunzip_attach(vxm_file *file, vxm_error *error)
{
    if (!is_gzip(file))
        return VXM_OK;
    file->gunzip = calloc(1, sizeof *file->gunzip);
    if (!file->gunzip)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_init(&file->gunzip->lock, NULL);
    file->gunzip->spacing = LEAST_SPACING;
    return VXM_OK;
}

void vxm_gunzip_forget(vxm_gunzip *gunzip)
{
    if (!gunzip)
        return;
    for (; gunzip->mark_count; gunzip->mark_count--)
        drop(&gunzip->marks[gunzip->mark_count - 1]);
    for (int s = 0; s < MAX_STOPS; s++)
        drop(&gunzip->stops[s]);
}

void vxm_gunzip_free(vxm_gunzip *gunzip)
{
    if (!gunzip)
        return;
    vxm_gunzip_forget(gunzip);
    drop(&gunzip->now);
    pthread_mutex_destroy(&gunzip->lock);
    free(gunzip);
}
