#include "io/formats/bdv/xml.h"

#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"

#define SEQUENCE "/SpimData/SequenceDescription"
#define SETUP SEQUENCE "/ViewSetups/ViewSetup"
#define CHANNEL SEQUENCE "/ViewSetups/Attributes/Channel"

enum { PIECE_BYTES = 16384, LONGEST_TEXT = 1 << 20 };

typedef struct parser {
    XML_Parser expat;
    const char *name;
    vxm_bdv *bdv;
    char path[256];   /* of the open elements */
    int64_t too_deep; /* those that did not fit into it */
    vxm_text text;    /* since the last tag */
    vxm_bdv_setup setup;
    int32_t first_time, channel;
    vxm_string channel_name;
    vxm_status status;
    vxm_error *error;
} parser;

static void stop_unless_ok(parser *self, vxm_status status)
{
    if (status == VXM_OK)
        return;
    self->status = status;
    XML_StopParser(self->expat, XML_FALSE);
}

static vxm_status refuse(const parser *self)
{
    return VXM_FAIL(self->error, VXM_ERROR_IO,
                    "%s: line %lu has a value that BigDataViewer does not allow: correct it",
                    self->name, (unsigned long)XML_GetCurrentLineNumber(self->expat));
}

/* Returns where it ends, with any blanks after it; NULL if there is none. */
static const char *scan_id(const char *text, int32_t *id)
{
    char *end;
    const long number = strtol(text, &end, 10);
    *id = (int32_t)vxm_clamp(number, 0, INT32_MAX);
    return end > text && number == *id ? end + strspn(end, " \t\r\n") : NULL;
}

static vxm_status parse_id(const parser *self, const char *text, int32_t *id)
{
    const char *end = scan_id(text, id);
    return end && !*end ? VXM_OK : refuse(self);
}

static vxm_status parse_triple(const parser *self, const char *text, double *xyz)
{
    for (int i = 0; i < 3 && text; i++)
        text = vxm_scan_number(text + strspn(text, " \t\r\n"), &xyz[i]);
    for (int i = 0; i < 3; i++)
        xyz[i] = vxm_usable_spacing(xyz[i]);
    return text ? VXM_OK : refuse(self);
}

static vxm_status add_times(parser *self, int32_t first, int32_t last, int32_t step)
{
    vxm_bdv *bdv = self->bdv;
    if (last < first || step < 1)
        return refuse(self);
    if ((int64_t)bdv->time_count + (last - first) / step >= VXM_BDV_MAX_TIMES)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: claims more than 2^20 time points: correct it", self->name);
    for (int64_t t = first; t <= last; t += step) {
        int32_t *times = VXM_GROWN(bdv->times, bdv->time_count);
        if (!times)
            return VXM_FAIL_MEMORY(self->error);
        bdv->times = times;
        times[bdv->time_count++] = (int32_t)t;
    }
    return VXM_OK;
}

/* Such as "1, 5-20:5". */
static vxm_status add_pattern(parser *self, const char *at)
{
    while (*at) {
        int32_t first, last, step = 1;
        at = scan_id(at, &first);
        last = first;
        if (at && *at == '-')
            at = scan_id(at + 1, &last);
        if (at && *at == ':')
            at = scan_id(at + 1, &step);
        if (!at)
            return refuse(self);
        VXM_TRY(add_times(self, first, last, step));
        at += *at == ',';
    }
    return VXM_OK;
}

static vxm_status add_setup(parser *self)
{
    vxm_bdv *bdv = self->bdv;
    if (self->setup.id < 0)
        return refuse(self);
    if (bdv->setup_count == VXM_BDV_MAX_SETUPS)
        return VXM_FAIL(self->error, VXM_ERROR_IO, "%s: has more than 2^16 setups: split it",
                        self->name);
    vxm_bdv_setup *setups = VXM_GROWN(bdv->setups, bdv->setup_count);
    if (!setups)
        return VXM_FAIL_MEMORY(self->error);
    bdv->setups = setups;
    setups[bdv->setup_count++] = self->setup;
    return VXM_OK;
}

/* `inside` is the path from the ViewSetup on. */
static vxm_status take_of_setup(parser *self, const char *inside, const char *text)
{
    vxm_bdv_setup *setup = &self->setup;
    if (!*inside)
        return add_setup(self);
    if (!strcmp(inside, "/id"))
        return parse_id(self, text, &setup->id);
    if (!strcmp(inside, "/size"))
        return parse_triple(self, text, setup->size);
    if (!strcmp(inside, "/voxelSize/size"))
        return parse_triple(self, text, setup->spacing);
    if (!strcmp(inside, "/voxelSize/unit"))
        vxm_spell_unit(text, setup->unit);
    /* The first version had the attributes in the setup itself. */
    if (!strcmp(inside, "/attributes/channel") || !strcmp(inside, "/channel"))
        return parse_id(self, text, &setup->channel);
    /* Converters from other formats number each setup's colour, or its file, as an attribute too.
     */
    static const char *const views[VXM_BDV_VIEW_ATTRIBUTES + 1] = {
        "/attributes/tile", "/attributes/angle", "/attributes/illumination", "/tile",
        "/angle",           "/illumination"};
    const int view = vxm_find_name(inside, views);
    return view < 0 ? VXM_OK : parse_id(self, text, &setup->view[view]);
}

static vxm_status take_element(parser *self, const char *path, const char *text)
{
    vxm_bdv *bdv = self->bdv;
    int32_t last;
    if (!strncmp(path, SETUP, strlen(SETUP)))
        return take_of_setup(self, path + strlen(SETUP), text);
    if (!strcmp(path, "/SpimData/BasePath"))
        snprintf(bdv->base, sizeof bdv->base, "%s", text);
    if (!strcmp(path, SEQUENCE "/ImageLoader/hdf5"))
        snprintf(bdv->file, sizeof bdv->file, "%s", text);
    if (!strcmp(path, CHANNEL "/name"))
        snprintf(self->channel_name.text, sizeof self->channel_name.text, "%s", text);
    if (!strcmp(path, CHANNEL "/id"))
        return parse_id(self, text, &self->channel);
    if (!strcmp(path, CHANNEL) && bdv->channels.count < VXM_BDV_MAX_SETUPS)
        return vxm_strings_add(&bdv->channels, self->error, "%d %s", self->channel,
                               self->channel_name.text);
    if (!strcmp(path, SEQUENCE "/Timepoints/first"))
        return parse_id(self, text, &self->first_time);
    if (!strcmp(path, SEQUENCE "/Timepoints/last")) {
        VXM_TRY(parse_id(self, text, &last));
        return add_times(self, self->first_time, last, 1);
    }
    if (!strcmp(path, SEQUENCE "/Timepoints/integerpattern") ||
        !strcmp(path, SEQUENCE "/Timepoints/id") ||
        !strcmp(path, SEQUENCE "/Timepoints/TimePoint/id"))
        return add_pattern(self, text);
    return VXM_OK;
}

static void begin_element(void *user, const char *name, const char **attributes)
{
    parser *self = user;
    const size_t length = strlen(self->path);
    self->text.length = 0;
    if (self->too_deep || length + 1 + strlen(name) >= sizeof self->path) {
        self->too_deep++;
        return;
    }
    snprintf(self->path + length, sizeof self->path - length, "/%s", name);
    if (!strcmp(self->path, SETUP))
        self->setup = (vxm_bdv_setup){.id = -1, .channel = -1};
    if (!strcmp(self->path, CHANNEL))
        self->channel_name = (vxm_string){""};
    for (; *attributes && !strcmp(self->path, SEQUENCE "/ImageLoader"); attributes += 2)
        if (!strcmp(attributes[0], "format") || !strcmp(attributes[0], "class"))
            snprintf(self->bdv->loader.text, sizeof self->bdv->loader.text, "%s", attributes[1]);
}

static void end_element(void *user, const char *name)
{
    parser *self = user;
    vxm_text *text = &self->text;
    if (self->too_deep) {
        self->too_deep--;
        return;
    }
    while (text->length && strchr(" \t\r\n", text->data[text->length - 1]))
        text->data[--text->length] = '\0';
    if (self->status == VXM_OK)
        stop_unless_ok(
            self,
            text->failed
                ? VXM_FAIL_MEMORY(self->error)
                : take_element(self, self->path,
                               text->length ? text->data + strspn(text->data, " \t\r\n") : ""));
    text->length = 0;
    *strrchr(self->path, '/') = '\0';
}

static void add_characters(void *user, const char *text, int length)
{
    parser *self = user;
    if (self->text.length < LONGEST_TEXT)
        vxm_text_add(&self->text, "%.*s", length, text);
    else if (strstr(self->path, "/Timepoints/"))
        stop_unless_ok(self, refuse(self));
}

/* The XML has no document type, and without one there are no entities to fetch or expand. */
static void refuse_doctype(void *user, const char *name, const char *system_id,
                           const char *public_id, int has_subset)
{
    stop_unless_ok(user, refuse(user));
}

static vxm_status feed(parser *self, const vxm_file *file)
{
    char piece[PIECE_BYTES];
    for (int64_t done = 0; done < file->size; done += PIECE_BYTES) {
        const int64_t length = vxm_min(PIECE_BYTES, file->size - done);
        VXM_TRY(vxm_file_read(file, piece, length, done, self->error));
        /* expat holds an unfinished tag, and the names of all open elements. */
        if (done - XML_GetCurrentByteIndex(self->expat) > LONGEST_TEXT || self->too_deep > 1000)
            return refuse(self);
        if (XML_Parse(self->expat, piece, (int)length, done + length == file->size) ==
            XML_STATUS_OK)
            continue;
        VXM_TRY(self->status);
        if (XML_GetErrorCode(self->expat) == XML_ERROR_NO_MEMORY)
            return VXM_FAIL_MEMORY(self->error);
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: its XML is damaged or truncated at line %lu (%s): copy or export it "
                        "again",
                        self->name, (unsigned long)XML_GetCurrentLineNumber(self->expat),
                        XML_ErrorString(XML_GetErrorCode(self->expat)));
    }
    return VXM_OK;
}

vxm_status vxm_bdv_read(const vxm_file *file, vxm_bdv *bdv, vxm_error *error)
{
    parser self = {.expat = XML_ParserCreate(NULL), .name = file->name, .bdv = bdv, .error = error};
    if (!self.expat)
        return VXM_FAIL_MEMORY(error);
    XML_SetUserData(self.expat, &self);
    XML_SetElementHandler(self.expat, begin_element, end_element);
    XML_SetCharacterDataHandler(self.expat, add_characters);
    XML_SetStartDoctypeDeclHandler(self.expat, refuse_doctype);
    const vxm_status status = feed(&self, file);
    XML_ParserFree(self.expat);
    free(self.text.data);
    return status;
}

void vxm_bdv_clear(vxm_bdv *bdv)
{
    free(bdv->setups);
    free(bdv->times);
    vxm_strings_clear(&bdv->channels);
}
