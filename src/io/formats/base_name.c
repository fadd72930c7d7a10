#include "io/formats/base_name.h"

#include <stdlib.h>
#include <string.h>

#include "io/formats/gather.h"
#include "io/formats/registry.h"

/* Cuts any slashes off the end of `path`. */
static const char *last_component(char *path)
{
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    return basename(path);
}

vxm_status vxm_base_name(const char *name, char **base, vxm_error *error)
{
    char *path, *part;
    VXM_TRY(vxm_split_name(name, &path, &part, error));
    vxm_strings files = {0};
    if (vxm_is_url(path))
        vxm_redact(path);
    /* A server is not asked, so there the extension alone shows a gathered format. */
    const vxm_format *gathered = vxm_format_of_name(path);
    gathered = gathered && gathered->is_gathered ? gathered : NULL;
    vxm_status status =
        vxm_is_url(path) ? VXM_OK : vxm_gather_files(path, &files, &gathered, error);
    vxm_strings_clear(&files);
    const char *file = gathered ? gathered->title : last_component(path),
               *leaf = last_component(part);
    const bool is_list = *path == '@' && file != path && !gathered, is_nested = leaf > part + 1;
    vxm_text text = {0};
    vxm_text_add(&text, "%s%s", is_list ? "@" : "", file);
    if (*part)
        vxm_text_add(&text, "::%s%s", is_nested ? ".../" : "", is_nested ? leaf : part);
    free(path);
    free(part);
    if (status == VXM_OK)
        status = vxm_text_finish(&text, base, error);
    free(text.data);
    return status;
}
