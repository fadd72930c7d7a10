#include "io/meta/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* So that the list in a message leaves room for the rest of it. */
enum { MAX_LISTED_BYTES = 600, MAX_SHOWN_NAME_BYTES = 64 };

vxm_status vxm_labels_add(vxm_labels *labels, vxm_index_label label, vxm_error *error)
{
    /* The list is full whenever its length is a power of two. */
    if (!(labels->count & (labels->count - 1))) {
        vxm_index_label *grown =
            realloc(labels->items, (size_t)vxm_max(1, 2 * labels->count) * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        labels->items = grown;
    }
    label.has_range &= label.range[0] < label.range[1] && isfinite(label.range[1] - label.range[0]);
    const bool is_named = label.name && *label.name;
    label.name = is_named ? vxm_valid_utf8(label.name) : NULL;
    if (is_named && !label.name)
        return VXM_FAIL_MEMORY(error);
    labels->items[labels->count++] = label;
    return VXM_OK;
}

void vxm_labels_truncate(vxm_labels *labels, int64_t count)
{
    while (labels->count > count)
        free(labels->items[--labels->count].name);
}

void vxm_labels_clear(vxm_labels *labels)
{
    vxm_labels_truncate(labels, 0);
    free(labels->items);
    labels->items = NULL;
}

const char *vxm_label_name(const vxm_labels *labels, int64_t index)
{
    return index < labels->count && labels->items[index].name ? labels->items[index].name : "";
}

bool vxm_labels_have_names(const vxm_labels *labels)
{
    for (int64_t i = 0; i < labels->count; i++)
        if (labels->items[i].name)
            return true;
    return false;
}

bool vxm_labels_have_colours(const vxm_labels *labels)
{
    for (int64_t i = 0; i < labels->count; i++)
        if (labels->items[i].has_colour)
            return true;
    return false;
}

bool vxm_labels_have_times(const vxm_labels *labels)
{
    for (int64_t i = 0; i < labels->count; i++)
        if (!labels->items[i].has_time)
            return false;
    return labels->count > 0;
}

/* Shortened, and with a space for each control character, so that a message stays one line. */
static void add_shown_name(vxm_text *text, const char *name)
{
    const char *at = name;
    vxm_text_add(text, "'");
    for (uint32_t code; *at && at - name < MAX_SHOWN_NAME_BYTES;) {
        const int length = vxm_utf8_decode(at, &code);
        const bool is_printable = length && code >= ' ' && (code < 0x7f || code >= 0xa0);
        vxm_text_add(text, "%.*s", is_printable ? length : 1, is_printable ? at : " ");
        at += length ? length : 1;
    }
    vxm_text_add(text, *at ? "...'" : "'");
}

static vxm_status fail_to_find(const vxm_labels *labels, const char *what, const char *name,
                               bool is_ambiguous, vxm_error *error)
{
    vxm_text text = {0};
    vxm_text_add(&text, "%s %s is named ", is_ambiguous ? "more than one" : "no", what);
    add_shown_name(&text, name);
    if (!vxm_labels_have_names(labels)) {
        vxm_text_add(&text, ", since the %ss have no names: give an index", what);
    } else {
        vxm_text_add(&text, ": give the index%s of one of ", is_ambiguous ? "" : " or name");
        int64_t i = 0;
        for (; i < labels->count && text.length < MAX_LISTED_BYTES; i++) {
            vxm_text_add(&text, "%s%lld ", i ? ", " : "", (long long)i);
            add_shown_name(&text, vxm_label_name(labels, i));
        }
        vxm_text_add(&text, "%s", i < labels->count ? ", ..." : "");
    }
    char *message;
    VXM_TRY(vxm_text_finish(&text, &message, error));
    vxm_set_message(error, "%s", message);
    free(message);
    return VXM_ERROR_ARGUMENT;
}

vxm_status vxm_labels_find(const vxm_labels *labels, const char *what, const char *name,
                           int64_t *index, vxm_error *error)
{
    int64_t matches = 0;
    for (int ignores_case = 0; ignores_case < 2 && !matches; ignores_case++) {
        for (int64_t i = 0; i < labels->count; i++) {
            const char *own = labels->items[i].name;
            if (own && !(ignores_case ? strcasecmp : strcmp)(own, name)) {
                *index = i;
                matches++;
            }
        }
    }
    return matches == 1 ? VXM_OK : fail_to_find(labels, what, name, matches > 1, error);
}

vxm_status vxm_labels_regrid(const vxm_labels *from, const vxm_grid *grid, vxm_labels *to,
                             vxm_error *error)
{
    if (!from->count || !vxm_grid_is_within(grid, from->count) ||
        (grid->blends && (grid->dropped || !vxm_labels_have_times(from))))
        return VXM_OK;
    for (int64_t i = 0; i < grid->count; i++) {
        const double at = vxm_grid_index(grid, i), beyond = at - floor(at);
        const vxm_index_label *own = &from->items[(int64_t)at];
        vxm_index_label label =
            grid->blends ? (vxm_index_label){.has_time = true, .seconds = own->seconds} : *own;
        if (beyond > 0)
            label.seconds += beyond * (own[1].seconds - own->seconds);
        VXM_TRY(vxm_labels_add(to, label, error));
    }
    return VXM_OK;
}

void vxm_labels_limit_ranges(vxm_labels *labels, bool keeps, double lowest, double highest)
{
    for (int64_t i = 0; i < labels->count; i++) {
        vxm_index_label *label = &labels->items[i];
        label->has_range &= keeps && label->range[0] >= lowest && label->range[1] <= highest;
    }
}

vxm_status vxm_labels_append(vxm_labels *labels, int64_t length, const vxm_labels *next,
                             int64_t next_length, vxm_error *error)
{
    static const vxm_index_label blank;
    if (!labels->count && !next->count)
        return VXM_OK;
    while (labels->count < length)
        VXM_TRY(vxm_labels_add(labels, blank, error));
    /* Files that each count time from their own start have no common clock. */
    const bool continues = next->count && labels->items[length - 1].has_time &&
                           next->items[0].seconds > labels->items[length - 1].seconds;
    for (int64_t i = 0; i < next_length; i++) {
        vxm_index_label label = i < next->count ? next->items[i] : blank;
        label.has_time &= continues;
        VXM_TRY(vxm_labels_add(labels, label, error));
    }
    return VXM_OK;
}

bool vxm_labels_intersect(vxm_labels *labels, const vxm_labels *other)
{
    bool is_renamed = false;
    for (int64_t i = 0; i < labels->count; i++) {
        vxm_index_label *ours = &labels->items[i];
        const vxm_index_label theirs =
            i < other->count ? other->items[i] : (vxm_index_label){.name = NULL};
        ours->has_colour &= theirs.has_colour && theirs.colour == ours->colour;
        ours->has_range &= theirs.has_range && theirs.range[0] == ours->range[0] &&
                           theirs.range[1] == ours->range[1];
        ours->has_time &= theirs.has_time && theirs.seconds == ours->seconds;
        if (ours->name && strcmp(ours->name, vxm_label_name(other, i)) != 0) {
            is_renamed |= theirs.name != NULL;
            free(ours->name);
            ours->name = NULL;
        }
    }
    return is_renamed;
}
