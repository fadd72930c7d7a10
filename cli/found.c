#include "found.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

enum { VALUES_PRINTED = 8 };

/* With enough digits to read back as the same number, so that it can be pasted into a pipeline. */
static void print_number(FILE *file, double value)
{
    short_text number;
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(number.text, sizeof number.text, "%.*g", digits, value);
        if (strtod(number.text, NULL) == value)
            break;
    }
    fprintf(file, "\t%s", isnan(value) ? "nan" : number.text);
}

void found_list(const vxm_report *report, text_list *entries)
{
    vxm_found found = VXM_INIT(vxm_found);
    for (size_t i = 0; i < vxm_report_found_count(report); i++) {
        vxm_report_found(report, i, &found, NULL);
        char *entry = NULL;
        size_t length;
        FILE *file = allocated(open_memstream(&entry, &length));
        fprintf(file, "%s\t%s", found.step, found.name);
        for (size_t v = 0; v < found.count; v++)
            print_number(file, found.values[v]);
        text_list_take(entries, allocated(fclose(file) == 0 ? entry : NULL));
    }
}

/* JSON has no NaN or infinity. */
static json_t *value_to_json(const char *text)
{
    const double value = strtod(text, NULL);
    return isfinite(value) ? json_real(value) : json_null();
}

static void announce(char *entry, const char *input, bool quiet, json_t *array)
{
    const char *step = strsep(&entry, "\t"), *name = strsep(&entry, "\t"), *first = entry;
    char shown[VALUES_PRINTED * sizeof(short_text)] = "", *end = shown;
    json_t *values = json_array();
    size_t count = 0;
    for (const char *value; (value = strsep(&entry, "\t")); count++) {
        json_array_append_new(values, value_to_json(value));
        if (count < VALUES_PRINTED)
            end = stpcpy(stpcpy(end, count ? "," : ""), value);
    }
    if (count > VALUES_PRINTED)
        snprintf(end, (size_t)(shown + sizeof shown - end), ",... (%zu values)", count);
    if (!quiet)
        console_message("%s%s%s found %s=%s", input ? input : "", input ? ": " : "", step, name,
                        shown);
    json_t *object = json_pack("{ss ss so}", "step", step, "name", name, "value",
                               count == 1 ? value_to_json(first) : json_incref(values));
    json_decref(values);
    if (input)
        json_object_set_new(object, "input", text_to_json(input));
    json_array_append_new(array, object);
}

void found_announce(const text_list *entries, const char *input, bool quiet, json_t *array)
{
    for (size_t i = 0; i < entries->count; i++) {
        char *entry = allocated(strdup(entries->items[i]));
        announce(entry, input, quiet, array);
        free(entry);
    }
}
