#include "io/meta/provenance.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

vxm_status vxm_found_json(const vxm_found_list *found, char **json, vxm_error *error)
{
    vxm_text text = {0};
    for (size_t e = 0; found && e < found->count; e++) {
        const vxm_found_entry *entry = &found->entries[e];
        if (entry->is_given)
            continue;
        /* The names are the steps' own identifiers, which need no escapes. */
        vxm_text_add(&text, "%s{\"step\": \"%s\", \"name\": \"%s\", \"value\": %s",
                     text.length ? ", " : "[", entry->step, entry->name,
                     entry->count == 1 ? "" : "[");
        for (size_t i = 0; i < entry->count; i++) {
            const vxm_string number = vxm_number_string(entry->values[i]);
            vxm_text_add(&text, "%s%s", i ? ", " : "",
                         isfinite(entry->values[i]) ? number.text : "null");
        }
        vxm_text_add(&text, entry->count == 1 ? "}" : "]}");
    }
    vxm_text_add(&text, "%s", text.length ? "]" : "");
    return vxm_text_finish(&text, json, error);
}

static bool is_rescale_limit(const vxm_found_entry *entry, const char *name)
{
    return !strcmp(entry->step, "rescale") && !strcmp(entry->name, name);
}

static void add_limits(vxm_text *text, const vxm_found_list *found, bool of_given_limits)
{
    for (size_t e = 0; found && e + 1 < found->count; e++) {
        const vxm_found_entry *min = &found->entries[e], *max = min + 1;
        if (!is_rescale_limit(min, "min") || !is_rescale_limit(max, "max") ||
            (min->is_given && max->is_given) != of_given_limits)
            continue;
        for (size_t group = 0; group < min->count; group++)
            vxm_text_add(text, "%s%s,%s",
                         group          ? ";"
                         : text->length ? " ! "
                                        : "",
                         vxm_number_string(min->values[group]).text,
                         vxm_number_string(max->values[group]).text);
    }
}

vxm_status vxm_rescale_limits(const vxm_found_list *found, char **limits, vxm_error *error)
{
    vxm_text text = {0};
    add_limits(&text, found, true);
    add_limits(&text, found, false);
    return vxm_text_finish(&text, limits, error);
}
