/* Choosing one of the images that an OME-TIFF file holds. */
#include <stdlib.h>
#include <string.h>

#include "io/tiff/ome.h"

enum { MOST_LISTED = 6, LONGEST_LISTED_NAME = 48 };

static void add_name(vxm_text *text, const char *name)
{
    vxm_text_add(text, " '");
    const char *at = name;
    for (uint32_t code; *at && at - name < LONGEST_LISTED_NAME;) {
        const int length = vxm_utf8_decode(at, &code);
        const bool printable = length && code >= ' ';
        vxm_text_add(text, "%.*s", printable ? length : 1, printable ? at : "?");
        at += length ? length : 1;
    }
    vxm_text_add(text, *at ? "...'" : "'");
}

/* The caller frees the list. */
static vxm_status list_series(const vxm_ome *ome, size_t count, char **list, vxm_error *error)
{
    vxm_text text = {0};
    for (size_t i = 0; i < count; i++) {
        if (i == MOST_LISTED - 1 && count > MOST_LISTED) {
            vxm_text_add(&text, ", ...");
            i = count - 1;
        }
        vxm_text_add(&text, "%s%zu", i ? ", " : "", i);
        if (ome->image_count == count && *ome->images[i].name)
            add_name(&text, ome->images[i].name);
    }
    return vxm_text_finish(&text, list, error);
}

vxm_status vxm_ome_choose_series(const char *name, const vxm_ome *ome, size_t count,
                                 const char *part, size_t *chosen, vxm_error *error)
{
    if (!part[strspn(part, "0123456789")] && strtoull(part, NULL, 10) < count) {
        *chosen = (size_t)strtoull(part, NULL, 10);
        return VXM_OK;
    }
    size_t matches = 0;
    for (size_t i = 0; i < count && ome->image_count == count; i++) {
        if (!strcmp(part, ome->images[i].name)) {
            *chosen = i;
            matches++;
        }
    }
    if (matches == 1)
        return VXM_OK;
    char *list;
    VXM_TRY(list_series(ome, count, &list, error));
    vxm_set_message(error, "%s: has %s series '%s': after :: give the %s of one of %s", name,
                    matches ? "more than one" : "no", part, matches ? "number" : "number or name",
                    list);
    free(list);
    return VXM_ERROR_ARGUMENT;
}

vxm_status vxm_ome_warn_of_series(const char *name, const vxm_ome *ome, vxm_strings *warnings,
                                  vxm_error *error)
{
    char *list;
    VXM_TRY(list_series(ome, ome->image_count, &list, error));
    const vxm_status status =
        vxm_strings_add(warnings, error,
                        "%s: holds %zu series (%s), and only the first is read: choose one by "
                        "adding ::NUMBER or ::NAME to the file's name",
                        name, ome->image_count, list);
    free(list);
    return status;
}
