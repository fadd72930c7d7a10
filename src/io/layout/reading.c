#include "io/layout/reading.h"

#include <stdio.h>
#include <string.h>

#define PAGES "pages="
#define MISSING "missing="

static bool is_option(const char *text)
{
    return vxm_starts_with(text, PAGES) || vxm_starts_with(text, MISSING);
}

/* The length of the suffix without its options. */
static int part_length(const char *suffix)
{
    if (is_option(suffix))
        return 0;
    const char *colons = strstr(suffix, "::");
    while (colons && !is_option(colons + 2))
        colons = strstr(colons + 1, "::");
    return (int)(colons ? (size_t)(colons - suffix) : strlen(suffix));
}

static const char *options_of(const char *suffix)
{
    const int length = part_length(suffix);
    return suffix + length + (length && suffix[length] ? 2 : 0);
}

static void append(vxm_text *text, const char *key, const char *value)
{
    if (value && (*key || *value))
        vxm_text_add(text, "%s%s%s", text->length ? "::" : "", key, value);
}

vxm_status vxm_suffix_of_options(const vxm_open_options *options, char **suffix, vxm_error *error)
{
    vxm_text text = {0};
    if (options) {
        append(&text, VXM_RAW_PART, options->raw);
        append(&text, PAGES, options->pages);
        append(&text, MISSING, options->missing);
    }
    return vxm_text_finish(&text, suffix, error);
}

vxm_status vxm_merge_suffixes(const char *own, const char *defaults, char **suffix,
                              vxm_error *error)
{
    const char *part = part_length(own) ? own : defaults;
    vxm_text text = {0};
    vxm_text_add(&text, "%.*s", part_length(part), part);
    append(&text, "", options_of(own));
    append(&text, "", options_of(defaults));
    return vxm_text_finish(&text, suffix, error);
}

static vxm_status parse_option(const char *option, vxm_reading *reading, vxm_error *error)
{
    static const char *const policies[] = {"refuse", "fill", NULL};
    const char *value = strchr(option, '=') + 1;
    if (vxm_starts_with(option, MISSING)) {
        const int policy = vxm_find_name(value, policies);
        reading->fills_missing = policy == 1;
        return policy < 0 ? VXM_FAIL_UNKNOWN(error, "value of --missing", value, policies) : VXM_OK;
    }
    if (!*value || strlen(value) >= sizeof reading->pages)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "--pages %s: give axes and their lengths, slowest first, as in t=6,c=2",
                        value);
    snprintf(reading->pages, sizeof reading->pages, "%s", value);
    return VXM_OK;
}

vxm_status vxm_take_reading(char *suffix, vxm_reading *reading, vxm_error *error)
{
    *reading = (vxm_reading){.pages = ""};
    for (size_t at = strlen(suffix); at-- > 0;) {
        const bool after_colons = at >= 2 && vxm_starts_with(suffix + at - 2, "::");
        if ((at == 0 || after_colons) && is_option(suffix + at)) {
            VXM_TRY(parse_option(suffix + at, reading, error));
            at -= after_colons ? 2 : 0;
            suffix[at] = '\0';
        }
    }
    return VXM_OK;
}
