#include "io/storage/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/storage/probe.h"

vxm_path vxm_path_format(const char *format, ...)
{
    vxm_path path;
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path.text, sizeof path.text, format, arguments) >= PATH_MAX)
        *path.text = '\0';
    va_end(arguments);
    return path;
}

vxm_path vxm_path_join(const char *folder, const char *name)
{
    return vxm_path_format("%s%s%s", folder, *name ? "/" : "", name + (*name == '/'));
}

vxm_path vxm_path_with_suffix(const char *name, const char *suffix)
{
    return vxm_path_format("%s%s", name, suffix);
}

vxm_path vxm_path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? vxm_path_format("%.*s", slash == path ? 1 : (int)(slash - path), path)
                 : (vxm_path){"."};
}

char *vxm_folder_of(const char *path)
{
    return strdup(vxm_path_parent(path).text);
}

static bool resolve(const char *path, const char *name, vxm_path *resolved)
{
    if (realpath(path, resolved->text))
        return true;
    vxm_note_failed_read(name);
    return false;
}

vxm_path vxm_canonical_path(const char *path)
{
    const char *const name = path;
    vxm_path done = {""};
    if (*path != '/' && !resolve(".", name, &done))
        return vxm_path_join(path, "");
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        char *last = strrchr(done.text, '/');
        if (length == 2 && !strncmp(path, "..", 2) && last)
            *last = '\0';
        if (length <= 2 && !strncmp(path, "..", length))
            continue;
        const vxm_path longer =
            vxm_path_format("%s/%.*s", strcmp(done.text, "/") ? done.text : "", (int)length, path);
        if (!*longer.text)
            return longer;
        if (!resolve(longer.text, name, &done))
            done = longer;
    }
    return done;
}
