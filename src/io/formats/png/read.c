/* Rows are decoded from the top, and a read goes on from where the last one stopped if it can. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/stored.h"
#include "io/formats/png/frames.h"
#include "io/meta/screen_dpi.h"
#include "io/meta/units.h"

typedef struct png_reader {
    vxm_reader reader;
    vxm_file file;
    pthread_mutex_t lock;
    vxm_png_channel channel;
    png_structp png; /* NULL while it rests */
    png_infop about;
    unsigned char *row;
    int64_t next_row;
    bool maps_greys; /* the pixels are indices into `greys` */
    unsigned char greys[PNG_MAX_PALETTE_LENGTH];
} png_reader;

void vxm_png_fail(png_structp png, png_const_charp message)
{
    vxm_png_channel *channel = png_get_error_ptr(png);
    if (channel->status == VXM_OK)
        channel->status = VXM_FAIL(&channel->why, VXM_ERROR_IO,
                                   "%s: the PNG is damaged (%s): copy or export it again",
                                   channel->file->name, message);
    png_longjmp(png, 1);
}

void vxm_png_ignore(png_structp png, png_const_charp message)
{
}

static void fetch(png_structp png, png_bytep data, size_t bytes)
{
    vxm_png_channel *channel = png_get_io_ptr(png);
    channel->status =
        vxm_file_read(channel->file, data, (int64_t)bytes, channel->offset, &channel->why);
    channel->offset += (int64_t)bytes;
    if (channel->status != VXM_OK)
        png_longjmp(png, 1);
}

static void rest(vxm_reader *reader)
{
    png_reader *from = (png_reader *)reader;
    png_destroy_read_struct(&from->png, &from->about, NULL);
    free(from->row);
    from->row = NULL;
}

static vxm_status give_up(png_reader *from, vxm_error *error)
{
    rest(&from->reader);
    return VXM_FAIL(error, from->channel.status, "%s", from->channel.why.message);
}

/* Before libpng allocates its rows. */
static vxm_status check_size(const png_reader *from, vxm_error *error)
{
    /* Deflate shrinks nothing by more than this. */
    enum { BEST_RATIO = 1032 };
    const long long height = png_get_image_height(from->png, from->about),
                    width = png_get_image_width(from->png, from->about);
    if (vxm_max(height, width) > PNG_USER_WIDTH_MAX)
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: is %lld x %lld, but a PNG's side has at most %d pixels: save it as TIFF",
            from->file.name, height, width, PNG_USER_WIDTH_MAX);
    if (height * (int64_t)png_get_rowbytes(from->png, from->about) / BEST_RATIO > from->file.size)
        return VXM_FAIL_TRUNCATED(error, from->file.name);
    return VXM_OK;
}

static vxm_status start(png_reader *from, vxm_error *error)
{
    rest(&from->reader);
    from->channel = (vxm_png_channel){.file = &from->file};
    from->next_row = 0;
    from->png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &from->channel, vxm_png_fail, vxm_png_ignore);
    from->about = from->png ? png_create_info_struct(from->png) : NULL;
    if (!from->about)
        return rest(&from->reader), VXM_FAIL_MEMORY(error);
    if (setjmp(png_jmpbuf(from->png)))
        return give_up(from, error);
    png_set_read_fn(from->png, &from->channel, fetch);
    png_set_keep_unknown_chunks(from->png, PNG_HANDLE_CHUNK_ALWAYS, (png_const_bytep) "acTL", 1);
    /* Its own refusal would not say why. */
    png_set_user_limits(from->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(from->png, from->about);
    from->channel.status = check_size(from, &from->channel.why);
    if (from->channel.status != VXM_OK)
        return give_up(from, error);
    png_set_packing(from->png);
    if (!VXM_BIG_ENDIAN)
        png_set_swap(from->png);
    png_read_update_info(from->png, from->about);
    from->row = calloc(png_get_rowbytes(from->png, from->about), 1);
    if (!from->row)
        return rest(&from->reader), VXM_FAIL_MEMORY(error);
    return VXM_OK;
}

typedef struct png_read {
    const vxm_box *box;
    char *data;
    const int64_t *strides;
    const atomic_bool *cancel;
} png_read;

/* The row holds every `spread`th pixel of row y, from `first` on. */
static void take_row(const png_reader *from, const png_read *job, int64_t y, int64_t first,
                     int64_t spread)
{
    const vxm_box *box = job->box;
    const vxm_image_info *info = &from->reader.info;
    const int64_t item = (int64_t)vxm_type_size(info->type),
                  pixel = item * vxm_length_along(info, 'c'), down = y - box->start[0];
    if (down < 0 || down % box->step[0] || down / box->step[0] >= box->count[0])
        return;
    char *to = job->data + down / box->step[0] * job->strides[0];
    const unsigned char *row = from->row + (info->ndim > 2 ? box->start[2] * item : 0);
    const int64_t strides[] = {box->step[1] * pixel, info->ndim > 2 ? box->step[2] * item : 0};
    if (spread == 1) {
        (void)vxm_copy_strided(NULL, info->ndim - 1, box->count + 1, (size_t)item, to,
                               job->strides + 1, row + box->start[1] * pixel, strides, NULL);
        return;
    }
    for (int64_t i = 0; i < box->count[1]; i++) {
        const int64_t x = box->start[1] + i * box->step[1];
        for (int64_t c = 0; x % spread == first && c < (info->ndim > 2 ? box->count[2] : 1); c++)
            memcpy(to + i * job->strides[1] + (c ? c * job->strides[2] : 0),
                   row + x / spread * pixel + c * strides[1], (size_t)item);
    }
}

static void next_row(png_reader *from, const png_read *job)
{
    from->channel.status = vxm_check_cancel(job->cancel, &from->channel.why);
    if (from->channel.status != VXM_OK)
        png_longjmp(from->png, 1);
    png_read_row(from->png, from->row, NULL);
    for (int64_t x = 0; from->maps_greys && x < from->reader.info.shape[1]; x++)
        from->row[x] = from->greys[from->row[x]];
}

static void decode_rows(png_reader *from, const png_read *job)
{
    const int64_t height = from->reader.info.shape[0], width = from->reader.info.shape[1];
    if (from->reader.resumes) {
        for (; from->next_row <= job->box->start[0] + (job->box->count[0] - 1) * job->box->step[0];
             from->next_row++) {
            next_row(from, job);
            take_row(from, job, from->next_row, 0, 1);
        }
        return;
    }
    from->next_row = height;
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; pass++) {
        for (int64_t r = 0; PNG_PASS_COLS(width, pass) && r < PNG_PASS_ROWS(height, pass); r++) {
            next_row(from, job);
            take_row(from, job, PNG_ROW_FROM_PASS_ROW(r, pass), PNG_PASS_START_COL(pass),
                     PNG_PASS_COL_OFFSET(pass));
        }
    }
}

static vxm_status decode(png_reader *from, const png_read *job, vxm_error *error)
{
    if (!from->png || from->next_row > job->box->start[0])
        VXM_TRY(start(from, error));
    if (setjmp(png_jmpbuf(from->png)))
        return give_up(from, error);
    decode_rows(from, job);
    return VXM_OK;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    png_reader *from = (png_reader *)reader;
    pthread_mutex_lock(&from->lock);
    const vxm_status status =
        decode(from, &(png_read){box, data, strides, vxm_cancel_of(threads)}, error);
    pthread_mutex_unlock(&from->lock);
    return status;
}

static void close_reader(vxm_reader *reader)
{
    png_reader *from = (png_reader *)reader;
    rest(reader);
    vxm_file_close(&from->file);
    pthread_mutex_destroy(&from->lock);
    free(from);
}

static const vxm_reader_ops reader_ops = {read_box, close_reader, rest};

/* What screens, plotting programs and print dialogues write. */
static bool is_usual_dpi(png_uint_32 to_a_metre)
{
    static const int usual[] = {72,  75,  80,  90,  96,  100, 120, 144, 150, 168, 180,
                                192, 200, 216, 240, 250, 288, 300, 350, 400, 500, 600};
    for (size_t u = 0; u < VXM_COUNT_OF(usual); u++)
        if (fabs(to_a_metre * 0.0254 - usual[u]) < 0.5)
            return true;
    return false;
}

/* sCAL is exact. pHYs counts whole pixels to a metre. */
static void calibrate(const png_reader *from, vxm_image_info *info)
{
    int unit = 0;
    png_charp width, height;
    png_uint_32 across = 0, down = 0;
    if (png_get_sCAL_s(from->png, from->about, &unit, &width, &height) && unit == PNG_SCALE_METER &&
        vxm_parse_number(height, &info->spacing[0]) && vxm_parse_number(width, &info->spacing[1])) {
        info->spacing[0] = vxm_usable_spacing(info->spacing[0] * 1e6);
        info->spacing[1] = vxm_usable_spacing(info->spacing[1] * 1e6);
    } else if (png_get_pHYs(from->png, from->about, &across, &down, &unit) &&
               unit == PNG_RESOLUTION_METER && across && down) {
        if ((across == down && is_usual_dpi(across)) ||
            (vxm_is_screen_dots_per_cm(across / 100.0) && vxm_is_screen_dots_per_cm(down / 100.0)))
            return;
        info->spacing[0] = 1e6 / down;
        info->spacing[1] = 1e6 / across;
    } else {
        return;
    }
    vxm_spell_unit("um", info->unit);
}

/* Programs that shrink PNG files store a grey image as a palette of the greys that occur, in any
 * order. The indices of a palette of colours are taken for the values, as in a mask of labels. */
static void read_palette(png_reader *from)
{
    png_colorp colours;
    int count;
    if (png_get_color_type(from->png, from->about) != PNG_COLOR_TYPE_PALETTE ||
        !png_get_PLTE(from->png, from->about, &colours, &count))
        return;
    vxm_display *display = &from->reader.metadata.display;
    bool is_grey = true, is_identity = true;
    for (int i = 0; i < count; i++) {
        is_grey &= colours[i].red == colours[i].green && colours[i].red == colours[i].blue;
        is_identity &= colours[i].red == i;
        from->greys[i] = colours[i].red;
    }
    from->maps_greys = is_grey && !is_identity;
    /* Release 0.1.0 read the indices, so its chunks must not be resumed. */
    if (from->maps_greys)
        from->reader.fingerprint = vxm_hash_text(0, "palette of greys");
    display->palette_size = is_grey ? 0 : count;
    for (int i = 0; i < display->palette_size; i++) {
        display->palette[0][i] = (uint16_t)(257 * colours[i].red);
        display->palette[1][i] = (uint16_t)(257 * colours[i].green);
        display->palette[2][i] = (uint16_t)(257 * colours[i].blue);
    }
}

static vxm_status describe(png_reader *from, vxm_error *error)
{
    VXM_TRY(start(from, error));
    png_unknown_chunkp chunks;
    if (png_get_unknown_chunks(from->png, from->about, &chunks))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: voxmill does not read animated PNG: convert it to frames with ffmpeg",
                        from->file.name);
    const int channels = png_get_channels(from->png, from->about);
    vxm_reader *reader = &from->reader;
    reader->info = (vxm_image_info){
        .size = sizeof reader->info,
        .type = png_get_bit_depth(from->png, from->about) > 8 ? VXM_UINT16 : VXM_UINT8,
        .ndim = 2 + (channels > 1),
        .axes = {'y', 'x', channels > 1 ? 'c' : '\0'},
        .shape = {png_get_image_height(from->png, from->about),
                  png_get_image_width(from->png, from->about), channels > 1 ? channels : 0}};
    calibrate(from, &reader->info);
    read_palette(from);
    reader->metadata.display.alpha = channels % 2 ? VXM_NO_ALPHA : VXM_ALPHA;
    reader->metadata.display.orientation = vxm_png_get_orientation(from->png, from->about);
    memcpy(reader->chunk, reader->info.shape, sizeof reader->chunk);
    reader->compressed = true;
    reader->resumes = png_get_interlace_type(from->png, from->about) == PNG_INTERLACE_NONE;
    reader->thread_bytes = 4 * (int64_t)png_get_rowbytes(from->png, from->about) + 64 * VXM_KIB;
    return VXM_OK;
}

vxm_status vxm_png_open(vxm_file *file, const char *part, vxm_strings *warnings,
                        vxm_opened_file *opened, vxm_error *error)
{
    png_reader *made = calloc(1, sizeof *made);
    if (!made) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    made->reader = (vxm_reader){.ops = &reader_ops, .format = "png"};
    made->file = *file;
    pthread_mutex_init(&made->lock, NULL);
    const vxm_status status = describe(made, error);
    if (status != VXM_OK) {
        close_reader(&made->reader);
        return status;
    }
    opened->reader = &made->reader;
    opened->file = &made->file;
    return VXM_OK;
}
