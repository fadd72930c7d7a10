/* Opening a file through its plug-in. */
#include <stdlib.h>

#include "io/formats/plugin/plugin.h"
#include "io/formats/plugin/reading.h"

/* The least that a thread's server is charged, so that a small cap starts no second Python. */
#define LEAST_THREAD_BYTES (16 * VXM_MIB)

vxm_status vxm_plugin_extensions(vxm_strings *extensions, vxm_error *error)
{
    json_t *reply = NULL;
    vxm_status status = VXM_OK;
    (void)vxm_server_call(&(vxm_server_client){"", "", .extension = ""}, "list\n", &reply, NULL);
    const json_t *list = json_object_get(reply, "extensions");
    for (size_t i = 0; i < json_array_size(list) && status == VXM_OK; i++)
        if (json_is_string(json_array_get(list, i)))
            status = vxm_strings_add(extensions, error, ".%s",
                                     json_string_value(json_array_get(list, i)));
    json_decref(reply);
    return status;
}

int vxm_plugin_opens_at_once(void)
{
    return vxm_count_servers();
}

const char *vxm_plugin_extension_of(const vxm_strings *extensions, const char *path)
{
    const char *longest = NULL;
    for (size_t i = 0; i < extensions->count; i++)
        if (vxm_ends_with(path, extensions->items[i]) &&
            (!longest || strlen(extensions->items[i]) > strlen(longest)))
            longest = extensions->items[i];
    return longest;
}

/* Names travel as hexadecimal bytes, since they need not be UTF-8. */
static void add_hex(vxm_text *text, const char *name)
{
    static const char digits[] = "0123456789abcdef";
    char run[257];
    vxm_text_add(text, " ");
    while (*name) {
        size_t length = 0;
        for (; *name && length + 2 < sizeof run; name++) {
            run[length++] = digits[(unsigned char)*name >> 4];
            run[length++] = digits[*name & 15];
        }
        vxm_text_add(text, "%.*s", (int)length, run);
    }
}

static vxm_status name_of_hex(const json_t *hex, char **name, vxm_error *error)
{
    const size_t length = json_string_length(hex) / 2;
    const char *digits = json_string_value(hex);
    *name = calloc(length + 1, 1);
    for (size_t i = 0; *name && i < length; i++)
        (*name)[i] = (char)strtol((const char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    return *name ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* Of each of our own plug-ins, by its first extension. A series keeps the pointer. */
static const char *format_name(const char *extension)
{
    static const char *const names[][2] = {{"czi", "czi"},   {"nd2", "nd2"},       {"lif", "lif"},
                                           {"nrrd", "nrrd"}, {"mha", "metaimage"}, {"dm3", "dm"},
                                           {"jpg", "jpeg"},  {"avi", "avi"},       {"mp4", "mp4"}};
    for (size_t n = 0; n < VXM_COUNT_OF(names); n++)
        if (!strcmp(extension, names[n][0]))
            return names[n][1];
    return "plugin";
}

static vxm_status identify(vxm_plugin_reader *made, const vxm_format *format, const char *part,
                           vxm_error *error)
{
    static _Atomic uint64_t numbers;
    /* Without an extension, the server chooses the plug-in by the file's name. */
    const char *extension = format->extensions[0] ? format->extensions[0] + 1 : "";
    made->client = (vxm_server_client){made->name, format->title, .extension = extension};
    made->reader.format = format_name(extension);
    made->number = atomic_fetch_add(&numbers, 1);
    if (*made->name != '/' && strstr(made->name, "://"))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: reader plug-ins read only local files: download it first", made->name);
    char *path;
    VXM_TRY(vxm_child_path(made->name, &path, error));
    vxm_text text = {0};
    vxm_text_add(&text, "%llu %s", (unsigned long long)made->number, extension);
    add_hex(&text, path);
    add_hex(&text, part);
    free(path);
    return vxm_text_finish(&text, &made->subject, error);
}

static vxm_status note_files(const json_t *list, vxm_reader *reader, vxm_error *error)
{
    vxm_status status = VXM_OK;
    for (size_t i = 0; i < json_array_size(list) && status == VXM_OK; i++) {
        char *path;
        VXM_TRY(name_of_hex(json_array_get(list, i), &path, error));
        status = vxm_is_url(path) ? VXM_OK : vxm_reader_note_path(reader, path, error);
        free(path);
    }
    return status;
}

/* A raw layout only goes forwards, so it starts from the far end of an axis that does not. */
static bool read_strides(const json_t *list, vxm_plugin_reader *made)
{
    vxm_raw_layout *layout = &made->layout;
    bool is_valid = json_array_size(list) == (size_t)layout->ndim;
    for (int a = 0; a < layout->ndim && is_valid; a++) {
        const json_t *item = json_array_get(list, (size_t)a);
        const int64_t stride = vxm_max(json_integer_value(item), -INT64_MAX);
        made->is_reversed[a] = stride < 0;
        layout->strides[a] = llabs(stride);
        if (stride < 0)
            layout->offset = -vxm_size_add(-layout->offset,
                                           vxm_size_mul(made->reader.info.shape[a] - 1, -stride));
        is_valid = json_is_integer(item);
    }
    return is_valid;
}

/* The server has checked that the voxels lie within the file. */
static vxm_status lay_out(const json_t *stored, vxm_plugin_reader *made, vxm_error *error)
{
    const vxm_image_info *info = &made->reader.info;
    const json_t *offsets = json_object_get(stored, "offsets");
    const size_t ndim = (size_t)info->ndim, pages = json_array_size(offsets);
    vxm_raw_layout *layout = &made->layout;
    made->page_offsets = calloc(pages + 1, sizeof *made->page_offsets);
    if (!made->page_offsets)
        return VXM_FAIL_MEMORY(error);
    *layout = (vxm_raw_layout){.ndim = info->ndim,
                               .item = made->stored.bytes,
                               .swapped = made->stored.swapped,
                               .page_offsets = made->page_offsets};
    if (!vxm_plugin_read_integers(offsets, made->page_offsets, pages) ||
        !read_strides(json_object_get(stored, "strides"), made) ||
        !vxm_plugin_read_integers(json_object_get(stored, "page_strides"), layout->page_strides,
                                  ndim))
        return VXM_FAIL_DESCRIPTION(error, made);
    int64_t last_page = 0;
    for (size_t a = 0; a < ndim; a++)
        last_page =
            vxm_size_add(last_page, vxm_size_mul(info->shape[a] - 1, layout->page_strides[a]));
    if (last_page >= (int64_t)pages)
        return VXM_FAIL_DESCRIPTION(error, made);
    /* So marked, interleaved channels stay in one tile, and the file is read only once. */
    made->reader.compressed = vxm_product(made->reader.chunk, info->ndim) > 1;
    made->reader.thread_bytes = 2 * VXM_RAW_THREAD_BYTES;
    if (!json_is_string(json_object_get(stored, "file")))
        return VXM_OK;
    char *path;
    VXM_TRY(name_of_hex(json_object_get(stored, "file"), &path, error));
    vxm_file_close(&made->file);
    const vxm_status status = vxm_file_open(path, &made->file, error);
    free(path);
    return status;
}

static vxm_status take_description(const json_t *description, vxm_plugin_reader *made,
                                   vxm_strings *warnings, vxm_error *error)
{
    vxm_reader *reader = &made->reader;
    VXM_TRY(vxm_plugin_describe(description, made, error));
    VXM_TRY(note_files(json_object_get(description, "files"), reader, error));
    const json_t *said = json_object_get(description, "warnings");
    for (size_t i = 0; i < json_array_size(said); i++)
        if (json_is_string(json_array_get(said, i)))
            VXM_TRY(vxm_strings_add(warnings, error, "%s: %s", made->name,
                                    json_string_value(json_array_get(said, i))));
    if (json_object_get(description, "stored"))
        return lay_out(json_object_get(description, "stored"), made, error);
    vxm_file_close(&made->file);
    reader->compressed = true;
    reader->streams = made->client.stays_home =
        json_is_true(json_object_get(description, "sequential"));
    /* The server holds a copy of one piece besides the shared memory. */
    const int64_t memory = json_integer_value(json_object_get(description, "memory"));
    reader->thread_bytes =
        vxm_max(LEAST_THREAD_BYTES, vxm_size_add(memory, VXM_CHILD_SHARED_BYTES * 3 / 2));
    return VXM_OK;
}

static vxm_status open_image(vxm_plugin_reader *made, const vxm_format *format, const char *part,
                             vxm_strings *warnings, vxm_error *error)
{
    made->name = strdup(made->file.name);
    if (!made->name)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(identify(made, format, part, error));
    vxm_text text = {0};
    char *request;
    json_t *description = NULL;
    vxm_text_add(&text, "open %s\n", made->subject);
    VXM_TRY(vxm_text_finish(&text, &request, error));
    vxm_status status = vxm_server_call(&made->client, request, &description, error);
    atomic_store(&made->is_held, status == VXM_OK && !json_object_get(description, "stored"));
    if (status == VXM_OK)
        status = take_description(description, made, warnings, error);
    json_decref(description);
    free(request);
    return status;
}

vxm_status vxm_plugin_open(vxm_file *file, const char *part, vxm_strings *warnings,
                           vxm_opened_file *opened, vxm_error *error)
{
    vxm_plugin_reader *made = calloc(1, sizeof *made);
    if (!made) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    made->reader.ops = &vxm_plugin_reader_ops;
    made->file = *file;
    /* A plug-in's library would fetch a URL by itself, without our checks or credentials. */
    const vxm_status status =
        vxm_is_url(made->file.name)
            ? VXM_FAIL(error, VXM_ERROR_IO,
                       "%s: a plug-in reads this format, and only from local files: download it",
                       made->file.name)
            : open_image(made, opened->format, part, warnings, error);
    if (status != VXM_OK) {
        vxm_reader_free(&made->reader);
        return status;
    }
    opened->reader = &made->reader;
    opened->file = made->page_offsets ? &made->file : NULL;
    opened->holds_no_file = !made->page_offsets;
    return VXM_OK;
}
