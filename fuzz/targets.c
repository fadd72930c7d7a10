#include "targets.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <tiff.h>

#include "checks.h"
#include "expect.h"
#include "io/codec/codec.h"
#include "io/formats/bdv/xml.h"
#include "io/formats/tiff/directory.h"
#include "io/io.h"
#include "io/layout/name_pattern.h"

enum { MAX_NAMES = 4 };

static int never_read(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    abort();
}

static int refuse_box(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    atomic_store((atomic_bool *)user, true);
    return 1;
}

static void bind_to_images(const vxm_pipeline *pipeline)
{
    static const vxm_image_info images[] = {
        {.size = sizeof *images, .type = VXM_UINT16, .ndim = 3, .shape = {8, 3, 4}},
        {.size = sizeof *images,
         .type = VXM_FLOAT64,
         .ndim = 6,
         .shape = {2, 8, 3, 1, 5, 1 << 30}}};
    for (size_t i = 0; i < VXM_COUNT_OF(images); i++) {
        vxm_source *source;
        vxm_results results = {.size = sizeof results};
        vxm_error error = {""};
        atomic_bool was_read = false;
        EXPECT(vxm_source_from_callback(&images[i], refuse_box, &was_read, &source, NULL) ==
               VXM_OK);
        /* A search is run only to see whether its answer mends a refusal, and then it fails. */
        const vxm_status status = vxm_describe_results(source, pipeline, &results, &error);
        if (was_read)
            EXPECT(status != VXM_OK);
        else if (succeeded(status, &error))
            EXPECT(vxm_check_info(&results.info, NULL) == VXM_OK);
        vxm_source_free(source);
    }
}

static void check_own_text(const vxm_pipeline *pipeline)
{
    vxm_pipeline *again;
    EXPECT(vxm_pipeline_parse(vxm_pipeline_text(pipeline), &again, NULL) == VXM_OK);
    EXPECT(!strcmp(vxm_pipeline_text(pipeline), vxm_pipeline_text(again)));
    vxm_pipeline_free(again);
}

static void take_pipeline(const target *self, bytes head, char *text)
{
    vxm_pipeline *pipeline;
    vxm_error error = {""};
    if (succeeded(vxm_pipeline_parse(text, &pipeline, &error), &error)) {
        check_own_text(pipeline);
        bind_to_images(pipeline);
        vxm_pipeline_free(pipeline);
    }
    write_file(self->file, head);
    if (succeeded(vxm_pipeline_load(self->file, &pipeline, &error), &error)) {
        check_own_text(pipeline);
        vxm_pipeline_free(pipeline);
    }
}

/* The names b to f are images, enough of them to split an expression into several nodes. */
static void take_expression(const target *self, bytes head, char *text)
{
    static const vxm_image_info frame = {
        .size = sizeof frame, .type = VXM_UINT8, .ndim = 2, .shape = {3, 4}};
    vxm_pipeline *pipeline;
    vxm_error error = {""};
    if (!succeeded(vxm_pipeline_from_words((const char *[]){"expr", text}, 2, &pipeline, &error),
                   &error))
        return;
    check_own_text(pipeline);
    vxm_source *sources[5];
    for (size_t s = 0; s < VXM_COUNT_OF(sources); s++) {
        EXPECT(vxm_source_from_callback(&frame, never_read, NULL, &sources[s], NULL) == VXM_OK);
        EXPECT(vxm_pipeline_bind(pipeline, (char[]){"bcdef"[s], 0}, sources[s], NULL) == VXM_OK);
    }
    bind_to_images(pipeline);
    vxm_pipeline_free(pipeline);
    for (size_t s = 0; s < VXM_COUNT_OF(sources); s++)
        vxm_source_free(sources[s]);
}

static void take_input_names(const target *self, bytes head, char *text)
{
    const char *names[MAX_NAMES];
    size_t count = 0;
    while (text && count < MAX_NAMES)
        names[count++] = strsep(&text, "\n");
    check_image(names, count);
}

static void take_output_name(const target *self, bytes head, char *text)
{
    vxm_sink *sink;
    vxm_error error = {""};
    if (succeeded(vxm_sink_to_file(text, NULL, &sink, &error), &error))
        vxm_sink_free(sink);
    vxm_output_name name;
    if (succeeded(vxm_output_name_parse(text, &name, &error), &error)) {
        const int64_t numbers[VXM_MAX_FIELDS] = {0, 7, INT64_MAX};
        vxm_strings older = {0};
        EXPECT(strlen(vxm_name_pattern_fill(&name.pattern, numbers).text) < PATH_MAX);
        EXPECT(vxm_name_pattern_find(&name.pattern, &older, NULL) == VXM_OK);
        vxm_strings_clear(&older);
    }
    vxm_output_name_clear(&name);
}

/* The first line is a URL, and all of the text is also the file of AWS profiles. */
static void take_url(const target *self, bytes head, char *text)
{
    /* An admitted host is never freed. */
    static int admissions_left = 20000;
    write_file(self->file, head);
    setenv("AWS_CONFIG_FILE", self->file, true);
    vxm_aws_settings settings = {0};
    vxm_error error = {""};
    (void)succeeded(vxm_aws_settings_read(&settings, &error), &error);
    vxm_aws_settings_clear(&settings);
    char *path, *part, *name;
    EXPECT(vxm_split_name(strsep(&(char *){text}, "\n"), &path, &part, NULL) == VXM_OK);
    if (vxm_is_url(path) && admissions_left &&
        succeeded(vxm_url_admit(path, &name, &error), &error)) {
        admissions_left--;
        EXPECT(vxm_host_of(name) && !strchr(name, '?'));
        EXPECT(!strstr(vxm_url_path(name).text, "/../"));
        free(name);
    }
    vxm_redact(text);
    free(path);
    free(part);
}

static void take_file(const target *self, bytes head, char *text)
{
    write_file(self->file, head);
    check_image(&self->file, 1);
}

/* The head describes 12 pages of 3 x 4 uint16, so it may change its length and leave them sound. */
static void take_description(const target *self, bytes head, char *text)
{
    enum { PAGES = 12, HEIGHT = 3, WIDTH = 4 };
    const vxm_tiff_form form = {.height = HEIGHT,
                                .width = WIDTH,
                                .samples = 1,
                                .type = VXM_UINT16,
                                .strip_height = HEIGHT,
                                .compression = COMPRESSION_NONE,
                                .predictor = PREDICTOR_NONE,
                                .description = text,
                                .x_resolution = {2, 1},
                                .y_resolution = {2, 1},
                                .start = VXM_TIFF_HEADER_BYTES};
    const int64_t first_at = form.start + PAGES * HEIGHT * vxm_tiff_row_bytes(&form);
    vxm_file file = {0};
    const int fd = open(self->file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    /* One of the input's folders may have taken the name. */
    if (fd < 0)
        return;
    EXPECT(vxm_file_adopt(fd, self->file, &file, NULL) == VXM_OK);
    EXPECT(vxm_tiff_write_directories(&file, &form, PAGES, first_at,
                                      first_at + vxm_tiff_directory_bytes(&form, 0),
                                      NULL) == VXM_OK);
    vxm_file_close(&file);
    char series[NAME_MAX];
    snprintf(series, sizeof series, "%s::1", self->file);
    if (check_image(&self->file, 1) && *text == '<')
        check_image((const char *[]){series}, 1);
}

/* The first three bytes choose the codec, the size of an item and the block or fill value, and the
 * next two the size of the chunk. Both buffers are of just their size, so that a sanitizer sees any
 * excess.
 */
static void take_chunk(const target *self, bytes head, char *text)
{
    enum { SETTINGS = 5 };
    if (head.size <= SETTINGS)
        return;
    const unsigned char *given = (const unsigned char *)head.data;
    const vxm_codecs codecs = {
        .count = 1,
        .each = {VXM_LZ4_BLOCKS + given[0] % (VXM_SCALE_OFFSET - VXM_LZ4_BLOCKS + 1)},
        .item = 1 << given[1] % 4,
        .block_items = given[2],
        .has_fill = given[2]};
    const int64_t size = (1 + (int64_t)vxm_little_endian(given + 3, 2)) * codecs.item;
    vxm_buffer encoded = {0}, decoded = {0};
    EXPECT(vxm_buffer_resize(&encoded, (int64_t)head.size - SETTINGS, NULL) == VXM_OK);
    EXPECT(vxm_buffer_resize(&decoded, size, NULL) == VXM_OK);
    memcpy(encoded.data, given + SETTINGS, (size_t)encoded.size);
    (void)vxm_decode(&codecs, &encoded, NULL, decoded.data, size);
    free(encoded.data);
    free(decoded.data);
}

static void take_bdv(const target *self, bytes head, char *text)
{
    vxm_file file = {0};
    vxm_bdv bdv = {.setups = NULL};
    vxm_error error = {""};
    write_file(self->file, head);
    if (vxm_file_open(self->file, &file, NULL) == VXM_OK &&
        succeeded(vxm_bdv_read(&file, &bdv, &error), &error))
        for (size_t s = 0; s < bdv.setup_count; s++)
            EXPECT(bdv.setups[s].id >= 0);
    vxm_bdv_clear(&bdv);
    vxm_file_close(&file);
}

const target targets[] = {{"pipeline", take_pipeline, "pipeline.txt"},
                          {"expr", take_expression, NULL},
                          {"input-names", take_input_names, NULL},
                          {"output-names", take_output_name, NULL},
                          {"url", take_url, "config"},
                          {"imagej", take_description, "a.tif"},
                          {"ome", take_description, "a.ome.tif"},
                          {"tiff", take_file, "a_MMStack.ome.tif"},
                          {"npy", take_file, "a.npy"},
                          {"mrc", take_file, "a.mrc"},
                          {"nifti", take_file, "a.nii"},
                          {"edf", take_file, "a.edf"},
                          {"csv", take_file, "a.csv"},
                          {"hdf5-filters", take_chunk, NULL},
                          {"bdv", take_bdv, "a.xml"},
                          {"zarr", take_input_names, NULL},
                          {NULL, NULL, NULL}};
