#include "io/formats/tiff/ome_xml.h"

#include <expat.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arrays.h"
#include "io/formats/tiff/chain.h"
#include "io/meta/labels_json.h"

/* Its lists of images and pages are held in memory. */
#define LONGEST_XML (2 * VXM_GIB)

enum { PIECE_BYTES = 16384, UUID_BYTES = 128, LONGEST_LABELS = 1 << 20 };

/* How far the open elements follow the path below. */
enum { OUTSIDE, IN_OME, IN_IMAGE, IN_PIXELS, IN_TIFF_DATA, IN_UUID };
static const char *const path[] = {"OME", "Image", "Pixels", "TiffData", "UUID"};

typedef struct parser {
    XML_Parser expat;
    vxm_ome *ome;
    bool uuid_only, stopped, out_of_memory;
    int64_t depth;
    int level;
    char *file_name; /* of the open TiffData, as is the UUID */
    char uuid[UUID_BYTES];
    int64_t *modulo;     /* the length of the open Modulo axis, if its labels are to be counted */
    bool has_old_schema; /* of the time before units, when positions were in micrometres */
    bool in_own_labels;
    vxm_text own_labels;
} parser;

const char *vxm_ome_type_name(vxm_type type)
{
    return type == VXM_FLOAT32 ? "float" : type == VXM_FLOAT64 ? "double" : vxm_type_name(type);
}

static void stop(parser *self)
{
    self->stopped = true;
    XML_StopParser(self->expat, XML_FALSE);
}

static void *allocated(parser *self, void *memory)
{
    if (!memory) {
        self->out_of_memory = true;
        stop(self);
    }
    return memory;
}

static void keep_text(parser *self, char **kept, const char *text)
{
    free(*kept);
    *kept = allocated(self, strdup(text));
}

static const char *text_of(const char **attributes, const char *key, const char *absent)
{
    for (; *attributes; attributes += 2)
        if (!strcmp(attributes[0], key))
            return attributes[1];
    return absent;
}

static bool parse_padded(const char *text, double *value)
{
    const char *end = vxm_scan_number(text + strspn(text, " "), value);
    return end && !end[strspn(end, " ")] && isfinite(*value);
}

static vxm_ome_image *open_image(const parser *self)
{
    return &self->ome->images[self->ome->image_count - 1];
}

static int64_t count_of(const parser *self, const char **attributes, const char *key,
                        int64_t absent)
{
    const char *text = text_of(attributes, key, NULL);
    double value;
    if (!text)
        return absent;
    if (parse_padded(text, &value) && value >= 0 && value == floor(value))
        return (int64_t)fmin(value, 1e18);
    open_image(self)->malformed = true;
    return absent;
}

static double size_of(const char **attributes, const char *key)
{
    double value;
    return parse_padded(text_of(attributes, key, ""), &value) ? fabs(value) : 0;
}

/* Empty for those that are no physical length. */
static void read_unit(const char *name, char unit[VXM_UNIT_BYTES])
{
    if (!strcmp(name, "pixel") || !strcmp(name, "reference frame"))
        name = "";
    vxm_spell_unit(strcmp(name, "in") ? name : "inch", unit);
}

/* Of the unit of time under that key; 0 if it is unknown. */
static double seconds_in(const char **attributes, const char *key)
{
    const char *unit = text_of(attributes, key, "s");
    return vxm_seconds_in(strcmp(unit, "d") ? unit : "day");
}

/* Each axis has its own unit. The first that has a size decides, and the others are converted. */
static void read_calibration(const char **attributes, vxm_tiff_metadata *to)
{
    static const char *const keys[][2] = {{"PhysicalSizeX", "PhysicalSizeXUnit"},
                                          {"PhysicalSizeY", "PhysicalSizeYUnit"},
                                          {"PhysicalSizeZ", "PhysicalSizeZUnit"}};
    double *const spacings[] = {&to->x_spacing, &to->y_spacing, &to->z_spacing};
    char units[3][VXM_UNIT_BYTES];
    for (int a = 0; a < 3; a++) {
        *spacings[a] = size_of(attributes, keys[a][0]);
        read_unit(text_of(attributes, keys[a][1], "um"), units[a]);
        if (*spacings[a] > 0 && !to->unit[0])
            memcpy(to->unit, units[a], sizeof to->unit);
    }
    for (int a = 0; a < 3; a++)
        *spacings[a] *= vxm_length_ratio(units[a], to->unit);
    to->t_spacing =
        size_of(attributes, "TimeIncrement") * seconds_in(attributes, "TimeIncrementUnit");
}

static int find_type(const char *name)
{
    for (int type = 0; vxm_type_names[type]; type++)
        if (!strcasecmp(name, vxm_ome_type_name((vxm_type)type)))
            return type;
    return -1;
}

static void begin_image(parser *self, const char **attributes)
{
    vxm_ome *ome = self->ome;
    vxm_ome_image *images = allocated(self, VXM_GROWN(ome->images, ome->image_count));
    if (!images)
        return;
    ome->images = images;
    images[ome->image_count++] = (vxm_ome_image){.first_run = ome->run_count};
    keep_text(self, &open_image(self)->name, text_of(attributes, "Name", ""));
}

static void begin_pixels(parser *self, const char **attributes)
{
    vxm_ome_image *image = open_image(self);
    const char *order = text_of(attributes, "DimensionOrder", "");
    if (image->order[0] || strlen(order) != 5 || strncmp(order, "XY", 2) != 0 ||
        !strchr(order, 'T') || !strchr(order, 'C') || !strchr(order, 'Z')) {
        image->malformed = true;
        order = "XYZCT";
    }
    for (int a = 0; a < 3; a++) {
        char key[] = "Size?";
        key[4] = image->order[a] = order[4 - a];
        image->shape[a] = count_of(self, attributes, key, 0);
    }
    image->height = count_of(self, attributes, "SizeY", 0);
    image->width = count_of(self, attributes, "SizeX", 0);
    image->malformed |= !vxm_product(image->shape, 3) || !image->height || !image->width;
    image->type = find_type(text_of(attributes, "Type", text_of(attributes, "PixelType", "")));
    read_calibration(attributes, &image->calibration);
}

static void add_label(parser *self, vxm_labels *labels, vxm_index_label label)
{
    if (vxm_labels_add(labels, label, NULL) != VXM_OK)
        allocated(self, NULL);
}

/* A colour is red, green, blue and alpha in a 32-bit integer, signed or not. */
static void begin_channel(parser *self, const char **attributes)
{
    vxm_ome_image *image = open_image(self);
    if (!image->samples)
        image->samples = count_of(self, attributes, "SamplesPerPixel", 1);
    vxm_index_label label = {.name = (char *)text_of(attributes, "Name", "")};
    double rgba;
    label.has_colour = parse_padded(text_of(attributes, "Color", ""), &rgba) && fabs(rgba) < 0x1p32;
    label.colour = label.has_colour ? (uint32_t)(int64_t)rgba >> 8 : 0;
    add_label(self, &image->channels, label);
}

static vxm_stage_position read_stage(const parser *self, const char **attributes)
{
    static const char *const keys[][2] = {{"PositionX", "PositionXUnit"},
                                          {"PositionY", "PositionYUnit"},
                                          {"PositionZ", "PositionZUnit"}};
    vxm_stage_position stage = {.is_known = false};
    for (int i = 0; i < 3; i++) {
        char unit[VXM_UNIT_BYTES];
        read_unit(text_of(attributes, keys[i][1], self->has_old_schema ? "um" : ""), unit);
        const double micrometres = vxm_length_ratio(unit, "um");
        /* The first coordinate decides whether they have a unit. */
        const bool is_given = parse_padded(text_of(attributes, keys[i][0], ""), &stage.at[i]) &&
                              (!stage.is_known || stage.lacks_unit == (micrometres == 0));
        stage.at[i] = !is_given ? NAN : micrometres > 0 ? stage.at[i] * micrometres : stage.at[i];
        stage.lacks_unit |= is_given && micrometres == 0;
        stage.is_known |= is_given;
    }
    return stage;
}

/* The first plane has the position. Those after it along t, c and z show how the stage moves. */
static void place_plane(parser *self, const char **attributes)
{
    static const char *const keys[] = {"TheT", "TheC", "TheZ"};
    int along = -1;
    double index = 0;
    for (int a = 0; a < 3; a++) {
        double own;
        if (!parse_padded(text_of(attributes, keys[a], "0"), &own) || own < 0 || own > INT32_MAX ||
            (own >= 1 && along >= 0))
            return;
        along = own >= 1 ? a : along;
        index = own >= 1 ? own : index;
    }
    const vxm_stage_position stage = read_stage(self, attributes);
    if (along < 0)
        open_image(self)->stage = stage;
    else
        vxm_stage_compare(&open_image(self)->stage, &stage, VXM_STAGE_AXES[along], (int64_t)index);
}

/* A time point's stamp is the DeltaT of its earliest plane. */
static void begin_plane(parser *self, const char **attributes)
{
    place_plane(self, attributes);
    vxm_labels *times = &open_image(self)->times;
    const double unit = seconds_in(attributes, "DeltaTUnit");
    double t, delta;
    if (!parse_padded(text_of(attributes, "TheT", ""), &t) || t < 0 || t > (double)times->count ||
        !parse_padded(text_of(attributes, "DeltaT", ""), &delta) || unit == 0 ||
        fabs(delta * unit) > 1e300)
        return;
    if (t == (double)times->count)
        add_label(self, times, (vxm_index_label){.has_time = true, .seconds = delta * unit});
    else
        times->items[(int64_t)t].seconds = fmin(times->items[(int64_t)t].seconds, delta * unit);
}

static void begin_run(parser *self, const char **attributes)
{
    vxm_ome *ome = self->ome;
    vxm_ome_run *runs = allocated(self, VXM_GROWN(ome->runs, ome->run_count));
    if (!runs)
        return;
    ome->runs = runs;
    vxm_ome_run *run = &runs[ome->run_count++];
    open_image(self)->run_count++;
    open_image(self)->has_tiff_data = true;
    const int64_t page = count_of(self, attributes, "IFD", -1);
    const int64_t old_count = count_of(self, attributes, "NumPlanes", page >= 0 ? 1 : -1);
    *run = (vxm_ome_run){.page = vxm_max(page, 0),
                         .count = count_of(self, attributes, "PlaneCount", old_count)};
    for (int a = 0; a < 3; a++) {
        char key[] = "First?";
        key[5] = open_image(self)->order[a];
        run->first[a] = count_of(self, attributes, key, 0);
    }
    keep_text(self, &self->file_name, "");
    self->uuid[0] = '\0';
}

static int compare_files(const void *left, const void *right)
{
    const vxm_ome_file *a = left, *b = right;
    const int by_name = strcmp(a->name, b->name);
    return by_name ? by_name : strcmp(a->uuid, b->uuid);
}

static void end_run(parser *self)
{
    vxm_ome *ome = self->ome;
    if (!ome->runs[ome->run_count - 1].count) {
        ome->run_count--;
        open_image(self)->run_count--;
        return;
    }
    const vxm_ome_file file = {self->file_name, self->uuid};
    if (!ome->file_count || compare_files(&file, &ome->files[ome->file_count - 1]) != 0) {
        vxm_ome_file *files = allocated(self, VXM_GROWN(ome->files, ome->file_count));
        if (!files)
            return;
        ome->files = files;
        files[ome->file_count++] = (vxm_ome_file){file.name, allocated(self, strdup(file.uuid))};
        self->file_name = NULL;
    }
    ome->runs[ome->run_count - 1].file = ome->file_count - 1;
}

static void clear_image(vxm_ome_image *image)
{
    free(image->name);
    image->name = NULL;
    vxm_labels_clear(&image->channels);
    vxm_labels_clear(&image->times);
}

static void end_image(parser *self)
{
    vxm_ome_image *image = open_image(self);
    image->samples = vxm_max(image->samples, 1);
    int64_t *channels = &image->shape[strcspn(image->order, "C")];
    *channels = vxm_ceil_div(*channels, image->samples);
    const double z_spacing =
        image->calibration.z_spacing * vxm_length_ratio(image->calibration.unit, "um");
    if (fabs(image->stage.z_step - z_spacing) < 1e-6 * z_spacing)
        image->stage.z_step = 0;
    if (!image->has_tiff_data) {
        clear_image(image);
        self->ome->unlisted = *image;
        self->ome->unlisted_count++;
        self->ome->image_count--;
    }
}

/* A Modulo axis has either a range or a Label for each step. */
static void begin_modulo(parser *self, char along, const char **attributes)
{
    static const char letters[] = "TCZ";
    const char *letter = along ? strchr(letters, along) : NULL;
    if (!letter)
        return;
    int64_t *length = &self->ome->folded[letter - letters];
    double start, end, step;
    const bool has_range = parse_padded(text_of(attributes, "Start", ""), &start) &&
                           parse_padded(text_of(attributes, "End", ""), &end) &&
                           parse_padded(text_of(attributes, "Step", "1"), &step) && step != 0;
    *length = has_range ? (int64_t)fmin(round(fabs((end - start) / step)) + 1, INT32_MAX) : 0;
    self->modulo = has_range ? NULL : length;
}

static void begin_on_path(parser *self, const char **attributes)
{
    switch (++self->level) {
    case IN_OME:
        keep_text(self, &self->ome->uuid, text_of(attributes, "UUID", ""));
        if (self->uuid_only)
            stop(self);
        const char *year = strstr(text_of(attributes, "xmlns", ""), "/OME/20");
        self->has_old_schema = year && strcmp(year, "/OME/2015") < 0;
        break;
    case IN_IMAGE:
        begin_image(self, attributes);
        break;
    case IN_PIXELS:
        begin_pixels(self, attributes);
        break;
    case IN_TIFF_DATA:
        begin_run(self, attributes);
        break;
    case IN_UUID:
        keep_text(self, &self->file_name, text_of(attributes, "FileName", ""));
        self->uuid[0] = '\0';
        break;
    }
}

static void begin_element(void *user, const char *name, const char **attributes)
{
    parser *self = user;
    const char *colon = strrchr(name, ':');
    name = colon ? colon + 1 : name;
    const bool is_child = self->depth++ == self->level;
    if (self->stopped)
        return;
    if (is_child && self->level < IN_UUID && !strcmp(name, path[self->level]))
        begin_on_path(self, attributes);
    else if (self->level == OUTSIDE)
        stop(self);
    else if (is_child && self->level == IN_OME && !strcmp(name, "BinaryOnly"))
        keep_text(self, &self->ome->metadata_file, text_of(attributes, "MetadataFile", ""));
    else if (self->level == IN_PIXELS && !strcmp(name, "Channel"))
        begin_channel(self, attributes);
    else if (is_child && self->level == IN_PIXELS && !strcmp(name, "Plane"))
        begin_plane(self, attributes);
    else if (!strncmp(name, "ModuloAlong", strlen("ModuloAlong")))
        begin_modulo(self, name[strlen("ModuloAlong")], attributes);
    else if (self->modulo && !strcmp(name, "Label"))
        ++*self->modulo;
    else if (!strcmp(name, "M") && !self->own_labels.length)
        self->in_own_labels = !strcmp(text_of(attributes, "K", ""), VXM_LABELS_KEY);
}

static void end_element(void *user, const char *name)
{
    parser *self = user;
    self->in_own_labels = false;
    if (strstr(name, "ModuloAlong"))
        self->modulo = NULL;
    if (self->depth-- != self->level || self->stopped)
        return;
    if (self->level == IN_TIFF_DATA)
        end_run(self);
    else if (self->level == IN_IMAGE)
        end_image(self);
    self->level--;
}

static void add_characters(void *user, const char *text, int length)
{
    parser *self = user;
    if (self->in_own_labels && self->own_labels.length < LONGEST_LABELS)
        vxm_text_add(&self->own_labels, "%.*s", length, text);
    if (self->level != IN_UUID)
        return;
    size_t kept = strlen(self->uuid);
    for (int i = 0; i < length && kept + 1 < sizeof self->uuid; i++)
        if ((unsigned char)text[i] > ' ')
            self->uuid[kept++] = text[i];
    self->uuid[kept] = '\0';
}

/* OME-XML has no document type, and without one there are no entities to fetch or expand. */
static void refuse_doctype(void *user, const char *name, const char *system_id,
                           const char *public_id, int has_subset)
{
    stop(user);
}

/* A description ends at its first zero byte. XML itself allows no blanks before its start. */
static vxm_status feed(parser *self, const vxm_file *file, vxm_tiff_span text, bool *well_formed,
                       vxm_error *error)
{
    char piece[PIECE_BYTES];
    bool last = false;
    *well_formed = true;
    for (int64_t done = 0; *well_formed && !last; done += PIECE_BYTES) {
        const int64_t wanted = vxm_min(PIECE_BYTES, text.bytes - done);
        VXM_TRY(vxm_file_read(file, piece, wanted, text.at + done, error));
        const int length = text.at ? (int)strnlen(piece, (size_t)wanted) : (int)wanted;
        int blanks = 0;
        while (!done && blanks < length && piece[blanks] && strchr(" \t\r\n", piece[blanks]))
            blanks++;
        last = length < PIECE_BYTES;
        *well_formed =
            XML_Parse(self->expat, piece + blanks, length - blanks, last) == XML_STATUS_OK;
    }
    return self->out_of_memory || self->own_labels.failed ? VXM_FAIL_MEMORY(error) : VXM_OK;
}

static vxm_status parse(const vxm_file *file, vxm_tiff_span text, const char *encoding,
                        bool uuid_only, vxm_ome *ome, vxm_error *error)
{
    parser self = {.expat = XML_ParserCreate(encoding), .ome = ome, .uuid_only = uuid_only};
    if (!self.expat)
        return VXM_FAIL_MEMORY(error);
    XML_SetUserData(self.expat, &self);
    XML_SetElementHandler(self.expat, begin_element, end_element);
    XML_SetCharacterDataHandler(self.expat, add_characters);
    XML_SetStartDoctypeDeclHandler(self.expat, refuse_doctype);
    bool well_formed;
    const vxm_status status = feed(&self, file, text, &well_formed, error);
    const enum XML_Error fault = XML_GetErrorCode(self.expat);
    XML_ParserFree(self.expat);
    free(self.file_name);
    ome->own_labels = self.own_labels.data;
    if (status != VXM_OK || well_formed || (uuid_only && ome->uuid))
        return status;
    vxm_ome_clear(ome);
    /* Some programs declare UTF-8 but write the micro sign as one byte. */
    if (!encoding && (fault == XML_ERROR_INVALID_TOKEN || fault == XML_ERROR_UNKNOWN_ENCODING))
        return parse(file, text, "ISO-8859-1", uuid_only, ome, error);
    return fault == XML_ERROR_NO_MEMORY ? VXM_FAIL_MEMORY(error) : VXM_OK;
}

static vxm_status merge_equal_files(vxm_ome *ome, vxm_error *error)
{
    if (ome->file_count < 2)
        return VXM_OK;
    vxm_ome_file *listed = ome->files, *sorted = malloc(ome->file_count * sizeof *sorted);
    if (!sorted)
        return VXM_FAIL_MEMORY(error);
    memcpy(sorted, listed, ome->file_count * sizeof *sorted);
    qsort(sorted, ome->file_count, sizeof *sorted, compare_files);
    /* The repeats gather at the end, since `listed` still needs their texts. */
    size_t kept = 1;
    for (size_t i = 1; i < ome->file_count; i++) {
        const vxm_ome_file file = sorted[i];
        if (compare_files(&file, &sorted[kept - 1]) != 0) {
            sorted[i] = sorted[kept];
            sorted[kept++] = file;
        }
    }
    for (vxm_ome_run *run = ome->runs; run < ome->runs + ome->run_count; run++) {
        const vxm_ome_file *found =
            bsearch(&listed[run->file], sorted, kept, sizeof *sorted, compare_files);
        run->file = (size_t)(found - sorted);
    }
    for (size_t i = kept; i < ome->file_count; i++) {
        free(sorted[i].name);
        free(sorted[i].uuid);
    }
    free(listed);
    ome->files = sorted;
    ome->file_count = kept;
    return VXM_OK;
}

static vxm_status read_xml(const vxm_file *file, bool uuid_only, vxm_ome *ome, vxm_error *error)
{
    vxm_tiff_span text = {0, file->size};
    if (vxm_tiff_has_header(file))
        VXM_TRY(vxm_tiff_find_description(file, &text, error));
    if (text.bytes > LONGEST_XML)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its description or OME-XML is over %s: export fewer images at a time",
                        file->name, vxm_size_string(LONGEST_XML).text);
    return text.bytes ? parse(file, text, NULL, uuid_only, ome, error) : VXM_OK;
}

vxm_status vxm_ome_read(const vxm_file *file, vxm_ome *ome, vxm_error *error)
{
    VXM_TRY(read_xml(file, false, ome, error));
    return merge_equal_files(ome, error);
}

vxm_status vxm_ome_read_uuid(const vxm_file *file, vxm_ome *ome, vxm_error *error)
{
    return read_xml(file, true, ome, error);
}

void vxm_ome_clear(vxm_ome *ome)
{
    for (size_t i = 0; i < ome->image_count; i++)
        clear_image(&ome->images[i]);
    for (size_t i = 0; i < ome->file_count; i++) {
        free(ome->files[i].name);
        free(ome->files[i].uuid);
    }
    free(ome->uuid);
    free(ome->metadata_file);
    free(ome->own_labels);
    free(ome->images);
    free(ome->runs);
    free(ome->files);
    *ome = (vxm_ome){0};
}
