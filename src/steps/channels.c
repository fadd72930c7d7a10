#include "steps/channels.h"

#include <stdlib.h>
#include <string.h>

typedef struct channel_list {
    const vxm_labels *labels;
    int64_t length; /* of the axis */
    const char *text;
    char *item; /* room for any part of the text */
} channel_list;

static bool is_name(const channel_list *self, const char *name)
{
    for (int64_t c = 0; c < self->labels->count; c++)
        if (*name && !strcmp(vxm_label_name(self->labels, c), name))
            return true;
    return false;
}

static bool is_index(const channel_list *self, const char *text, int64_t *index)
{
    double number;
    if (!vxm_parse_number(text, &number) || number != floor(number) ||
        number < (double)-self->length || number >= (double)self->length)
        return false;
    *index = (int64_t)number + (number < 0 ? self->length : 0);
    return true;
}

static void copy_item(const channel_list *self, const char *start, const char *end)
{
    memcpy(self->item, start, (size_t)(end - start));
    self->item[end - start] = '\0';
}

/* Copies the name in double quotes at `at`, in which "" is one quote, and returns where it ends.
 * NULL if the item is no such name. */
static const char *take_quoted(const channel_list *self, const char *at)
{
    char *to = self->item;
    if (*at != '"')
        return NULL;
    for (at++; *at && (*at != '"' || at[1] == '"'); at++) {
        at += *at == '"';
        *to++ = *at;
    }
    *to = '\0';
    return *at && (!at[1] || at[1] == ',') ? at + 1 : NULL;
}

/* Splitting the pipeline, or the shell, has already removed the quotes from c="a,b". So an item
 * runs over commas as far as that makes a channel's name. */
static vxm_status take_plain(const channel_list *self, const char **at, vxm_error *error)
{
    const char *start = *at, *first_end = start + strcspn(start, ",");
    *at = first_end;
    for (const char *end = first_end; *end;) {
        end += 1 + strcspn(end + 1, ",");
        copy_item(self, start, end);
        if (is_name(self, self->item))
            *at = end;
    }
    int64_t index;
    copy_item(self, start, first_end);
    if (*at != first_end && (is_name(self, self->item) || is_index(self, self->item, &index)))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "c=%s: '%.*s' is one channel's name, but also a list: give indices",
                        self->text, (int)(*at - start), start);
    copy_item(self, start, *at);
    return VXM_OK;
}

/* A number is an index if there is such a channel, and otherwise a name such as 488. */
static vxm_status take_channel(const channel_list *self, const char **at, int64_t *index,
                               vxm_error *error)
{
    const char *end = take_quoted(self, *at);
    if (end) {
        *at = end;
    } else {
        VXM_TRY(take_plain(self, at, error));
        if (is_index(self, self->item, index))
            return VXM_OK;
        if (vxm_parse_number(self->item, &(double){0}) && !vxm_labels_have_names(self->labels))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "c=%s: there is no channel %s: indices run from 0 to %lld", self->text,
                            self->item, (long long)self->length - 1);
    }
    return vxm_labels_find(self->labels, "channel", self->item, index, error);
}

static vxm_status read_list(const channel_list *self, vxm_argument *value, vxm_error *error)
{
    bool has_comma = false;
    for (const char *at = self->text; *at; at += *at == ',') {
        int64_t index;
        if (value->count == VXM_MAX_NUMBERS)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "c takes a list of at most %d channels: use a slice", VXM_MAX_NUMBERS);
        VXM_TRY(take_channel(self, &at, &index, error));
        value->numbers[value->count++] = (double)index;
        has_comma |= *at == ',';
    }
    value->is_list = false;
    value->slice = (vxm_slice){.step = 0};
    if (!has_comma) {
        value->slice = (vxm_slice){
            .start = (int64_t)value->numbers[0], .step = 1, .has_start = true, .is_index = true};
        value->count = 0;
    }
    return VXM_OK;
}

vxm_status vxm_resolve_channels(const vxm_value *image, vxm_argument *value, vxm_error *error)
{
    const int64_t length = image->image->shape[VXM_C];
    /* Without the axis, the step says so. */
    if (!value->text || !image->image->letter[VXM_C] ||
        (!value->is_list && value->slice.start < length))
        return VXM_OK;
    vxm_metadata metadata = {.angles = NULL};
    const vxm_image_info info = vxm_info_of(image);
    channel_list self = {.length = length, .text = value->text, .item = strdup(value->text)};
    vxm_status status =
        self.item ? vxm_metadata_of(image, &metadata, error) : VXM_FAIL_MEMORY(error);
    self.labels = vxm_labels_along(&metadata, &info, 'c');
    if (status == VXM_OK &&
        (value->is_list || (value->slice.is_index && vxm_labels_have_names(self.labels))))
        status = read_list(&self, value, error);
    vxm_metadata_clear(&metadata);
    free(self.item);
    return status;
}
