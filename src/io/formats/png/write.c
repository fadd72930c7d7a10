/* A frame is gathered in a temporary file, and encoded from the top once it is whole. */
#include <math.h>
#include <stdlib.h>

#include "io/codec/compression.h"
#include "io/formats/png/frames.h"
#include "io/layout/direct.h"
#include "io/meta/units.h"

static const vxm_compression compressions[] = {
    {"deflate", 0, 3, 9}, {"none", 0, 0, 0}, {.name = NULL}};

typedef struct encoder {
    vxm_png_channel channel;
    png_structp png;
    png_infop about;
    unsigned char *row;
    char *pipeline;
    int level;
} encoder;

static void check(png_structp png, vxm_png_channel *channel, vxm_status status)
{
    channel->status = status;
    if (status != VXM_OK)
        png_longjmp(png, 1);
}

static void put(png_structp png, png_bytep data, size_t bytes)
{
    vxm_png_channel *channel = png_get_io_ptr(png);
    check(png, channel,
          vxm_file_write(channel->file, data, (int64_t)bytes, channel->offset, &channel->why));
    channel->offset += (int64_t)bytes;
}

static void flush(png_structp png)
{
}

static void add_metadata(const encoder *self, const vxm_file_request *request)
{
    const char *const texts[][2] = {{"voxmill_version", VXM_VERSION},
                                    {"voxmill_pipeline", self->pipeline},
                                    {"voxmill_rescale", request->rescale},
                                    {"voxmill_found", request->found}};
    for (size_t i = 0; i < VXM_COUNT_OF(texts); i++) {
        const png_text text = {.compression = PNG_ITXT_COMPRESSION_NONE,
                               .key = (char *)texts[i][0],
                               .text = (char *)texts[i][1]};
        if (*text.text || text.text == self->pipeline)
            png_set_text(self->png, self->about, &text, 1);
    }
    const vxm_image_info *info = &request->info;
    const int x = vxm_axis_position(info, 'x'), y = vxm_axis_position(info, 'y');
    if (request->metadata && x >= 0 && y >= 0)
        vxm_png_set_orientation(self->png, self->about, request->metadata->display.orientation);
    const double metres = vxm_length_ratio(info->unit, "m");
    const double width = x < 0 ? 0 : info->spacing[x] * metres,
                 height = y < 0 ? 0 : info->spacing[y] * metres;
    if (!(width > 0 && height > 0))
        return;
    png_set_sCAL_s(self->png, self->about, PNG_SCALE_METER, vxm_number_string(width).text,
                   vxm_number_string(height).text);
    if (1 / fmin(width, height) < PNG_UINT_31_MAX && fmax(width, height) < 0.01)
        png_set_pHYs(self->png, self->about, (png_uint_32)lround(1 / width),
                     (png_uint_32)lround(1 / height), PNG_RESOLUTION_METER);
}

/* A result without y is shown with its one other axis downwards. */
static int64_t height_of(const vxm_image_info *info)
{
    return vxm_product(info->shape, info->ndim) / vxm_length_along(info, 'x') /
           vxm_length_along(info, 'c');
}

/* Returns whether the image is to have a palette. One of greys is left out, since a reader would
 * take the greys for the values. */
static bool convert_palette(const vxm_file_request *request, png_color *colours)
{
    if (!request->metadata || request->info.type != VXM_UINT8 ||
        vxm_length_along(&request->info, 'c') > 1)
        return false;
    const vxm_display *display = &request->metadata->display;
    const uint16_t(*map)[256] = display->palette;
    /* Some programs fill TIFF's 16-bit palette with 8-bit numbers. */
    int shift = 0;
    for (int i = 0; i < display->palette_size; i++)
        if ((map[0][i] | map[1][i] | map[2][i]) > UINT8_MAX)
            shift = 8;
    bool has_colour = false;
    for (int i = 0; i < display->palette_size; i++) {
        colours[i] = (png_color){(png_byte)(map[0][i] >> shift), (png_byte)(map[1][i] >> shift),
                                 (png_byte)(map[2][i] >> shift)};
        has_colour |= colours[i].red != colours[i].green || colours[i].red != colours[i].blue;
    }
    return has_colour;
}

static void write_frame(encoder *self, const vxm_direct_writer *to, const atomic_bool *cancel)
{
    static const int colours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                  PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    const vxm_image_info *info = &to->request->info;
    const int64_t height = height_of(info), row_bytes = vxm_image_bytes(info) / height;
    png_color palette[PNG_MAX_PALETTE_LENGTH] = {{0}};
    const bool has_palette = convert_palette(to->request, palette);
    png_set_write_fn(self->png, &self->channel, put, flush);
    png_set_compression_level(self->png, self->level);
    png_set_compression_buffer_size(self->png, 1 << 16);
    png_set_IHDR(self->png, self->about,
                 (png_uint_32)(row_bytes / to->layout.item / vxm_length_along(info, 'c')),
                 (png_uint_32)height, 8 * (int)to->layout.item,
                 has_palette ? PNG_COLOR_TYPE_PALETTE : colours[vxm_length_along(info, 'c') - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (has_palette)
        png_set_PLTE(self->png, self->about, palette, PNG_MAX_PALETTE_LENGTH);
    add_metadata(self, to->request);
    png_write_info(self->png, self->about);
    if (!VXM_BIG_ENDIAN)
        png_set_swap(self->png);
    for (int64_t y = 0; y < height; y++) {
        check(self->png, &self->channel, vxm_check_cancel(cancel, &self->channel.why));
        check(self->png, &self->channel,
              vxm_file_read(&to->temporary_file, self->row, row_bytes, y * row_bytes,
                            &self->channel.why));
        png_write_row(self->png, self->row);
    }
    png_write_end(self->png, NULL);
}

static vxm_status try_to_write(encoder *self, const vxm_direct_writer *to,
                               const atomic_bool *cancel, vxm_error *error)
{
    if (setjmp(png_jmpbuf(self->png)))
        return VXM_FAIL(error, self->channel.status, "%s", self->channel.why.message);
    write_frame(self, to, cancel);
    return VXM_OK;
}

static vxm_status encode(vxm_direct_writer *to, const vxm_threads *threads, vxm_error *error)
{
    const vxm_image_info *info = &to->request->info;
    const vxm_compression *chosen;
    encoder self = {.channel = {.file = &to->file}};
    VXM_TRY(
        vxm_parse_compression(to->request->compress, compressions, &chosen, &self.level, error));
    self.png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, &self.channel, vxm_png_fail, vxm_png_ignore);
    self.about = self.png ? png_create_info_struct(self.png) : NULL;
    self.row = malloc((size_t)(vxm_image_bytes(info) / height_of(info)));
    self.pipeline = vxm_valid_utf8(to->request->pipeline);
    const vxm_status status = self.about && self.row && self.pipeline
                                  ? try_to_write(&self, to, vxm_cancel_of(threads), error)
                                  : VXM_FAIL_MEMORY(error);
    png_destroy_write_struct(&self.png, &self.about);
    free(self.row);
    free(self.pipeline);
    return status;
}

static vxm_status check_image(const vxm_image_info *info, const char *name, vxm_error *error)
{
    if (info->type != VXM_UINT8 && info->type != VXM_UINT16)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: PNG holds uint8 or uint16, not %s: end the pipeline with 'rescale "
                        "uint8', or with histogram for a plot",
                        name, vxm_type_name(info->type));
    char downwards = vxm_axis_position(info, 'y') >= 0 ? 'y' : '\0';
    for (int a = info->ndim - 1; a >= 0; a--) {
        const char letter = info->axes[a];
        /* Two or four channels are colour and opacity only where they are a pixel's samples. */
        const bool fits = letter == 'c'
                              ? info->shape[a] == 3 || (info->shape[a] <= 4 && a == info->ndim - 1)
                              : letter == 'x' || letter == 'y' || !downwards;
        if (!fits && info->shape[a] > 1)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: a PNG holds one grey or RGB frame, not %s: put {%c:04d} in the "
                            "name, or keep one with 'crop %c=0'",
                            name, vxm_shape_string(info).text, letter, letter);
        if (!downwards && info->shape[a] > 1 && letter != 'x' && letter != 'c')
            downwards = letter;
    }
    if (vxm_max(height_of(info), vxm_length_along(info, 'x')) > PNG_USER_WIDTH_MAX)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the frames of %s are too long for PNG: bin them, or write .tif", name,
                        vxm_shape_string(info).text);
    return VXM_OK;
}

static vxm_status create_png(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                             vxm_writer **writer, vxm_error *error)
{
    const vxm_direct_writer plan = {
        .request = request, .layout = vxm_raw_ordered(&request->info, "ptzyxc"), .finish = encode};
    return vxm_direct_create(check_image(&request->info, request->name, error), file, &plan, NULL,
                             true, writer, error);
}

const vxm_format_ops vxm_png_ops = {
    .open = vxm_png_open, .create = create_png, .compressions = compressions};
