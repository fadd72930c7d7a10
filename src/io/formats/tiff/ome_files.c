#include "io/formats/tiff/ome_files.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/formats/registry.h"
#include "io/formats/series/numbering.h"

const char *vxm_tiff_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static vxm_status path_beside(const char *neighbour, const char *name, char **path,
                              vxm_error *error)
{
    vxm_text text = {0};
    vxm_text_add(&text, "%.*s%s", (int)(vxm_tiff_base_name(neighbour) - neighbour), neighbour,
                 name);
    VXM_TRY(vxm_text_finish(&text, path, error));
    if (vxm_same_host(neighbour, *path))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: its metadata point at another host, which is never followed: keep all "
                    "files of the set together",
                    neighbour);
}

vxm_status vxm_tiff_list_neighbours(const char *path, size_t length, vxm_strings *paths,
                                    vxm_error *error)
{
    const char *base = vxm_tiff_base_name(path);
    const vxm_format *tiff = vxm_format_of_name(".tif");
    char *folder = vxm_folder_of(path);
    vxm_strings names = {0};
    vxm_status status = folder ? vxm_list_names(folder, &names, error) : VXM_FAIL_MEMORY(error);
    for (size_t i = 0; i < names.count && status == VXM_OK; i++) {
        const char *name = names.items[i];
        if (*name != '.' && !strncmp(name, base, length) && vxm_format_of_name(name) == tiff)
            status = vxm_strings_add(paths, error, "%.*s%s", (int)(base - path), path, name);
    }
    vxm_strings_clear(&names);
    free(folder);
    if (paths->count)
        vxm_sort_naturally(paths, 0);
    return status;
}

/* A file that cannot be looked at counts, so that opening it gives the cause. */
static bool exists(const char *path)
{
    vxm_entry entry;
    return vxm_look_up(path, &entry, NULL) != VXM_OK || entry.kind;
}

static bool same_uuid(const char *a, const char *b)
{
    return a && b && *a && !strcasecmp(a, b);
}

static vxm_status read_holder(vxm_ome_files *files, bool required, vxm_error *error)
{
    const char *own = files->own->name;
    VXM_TRY(path_beside(own, files->ome.metadata_file, &files->holder, error));
    vxm_ome_clear(&files->ome);
    if (!exists(files->holder))
        return required ? VXM_FAIL(error, VXM_ERROR_IO,
                                   "%s: its metadata are in %s, which is missing: put that file "
                                   "back under that name",
                                   own, files->holder)
                        : VXM_OK;
    vxm_file holder = {0};
    vxm_status status = vxm_file_open(files->holder, &holder, error);
    if (status == VXM_OK)
        status = vxm_ome_read(&holder, &files->ome, error);
    vxm_file_close(&holder);
    if (status == VXM_OK && required && !files->ome.image_count)
        return VXM_FAIL_DAMAGED(error, files->holder, "its OME-XML");
    return required ? status : VXM_OK;
}

vxm_status vxm_ome_files_read(const vxm_file *own, bool required, vxm_ome_files *files,
                              vxm_error *error)
{
    vxm_ome *ome = &files->ome;
    files->own = own;
    VXM_TRY(vxm_ome_read(own, ome, error));
    files->own_uuid = ome->uuid;
    ome->uuid = NULL;
    if (!ome->image_count && ome->metadata_file && *ome->metadata_file)
        VXM_TRY(read_holder(files, required, error));
    for (size_t i = 0; i < ome->file_count; i++)
        files->names_own |= !strcmp(ome->files[i].name, vxm_tiff_base_name(own->name));
    return VXM_OK;
}

void vxm_ome_files_clear(vxm_ome_files *files)
{
    for (size_t i = 0; files->by_uuid && i < files->ome.file_count; i++)
        free(files->by_uuid[i]);
    free(files->by_uuid);
    free(files->own_uuid);
    free(files->holder);
    vxm_ome_clear(&files->ome);
    *files = (vxm_ome_files){0};
}

/* The name comes first, since some programs give all files of a set one UUID. */
bool vxm_ome_file_is_own(const vxm_ome_files *files, size_t index)
{
    const vxm_ome_file *file = &files->ome.files[index];
    if (!files->holder && (files->ome.file_count == 1 || (!*file->name && !*file->uuid)))
        return true;
    return files->names_own && *file->name
               ? !strcmp(file->name, vxm_tiff_base_name(files->own->name))
               : same_uuid(file->uuid, files->own_uuid);
}

/* A file that cannot be read is not the one that we look for. */
static void note_uuid_of(vxm_ome_files *files, char **path)
{
    vxm_file file = {0};
    vxm_ome found = {0};
    if (vxm_file_open(*path, &file, NULL) == VXM_OK &&
        vxm_ome_read_uuid(&file, &found, NULL) == VXM_OK &&
        !same_uuid(found.uuid, files->own_uuid)) {
        for (size_t i = 0; i < files->ome.file_count && *path; i++) {
            if (!files->by_uuid[i] && same_uuid(found.uuid, files->ome.files[i].uuid)) {
                files->by_uuid[i] = *path;
                *path = NULL;
            }
        }
    }
    vxm_ome_clear(&found);
    vxm_file_close(&file);
}

static vxm_status search_folder(vxm_ome_files *files, vxm_error *error)
{
    files->by_uuid = calloc(files->ome.file_count, sizeof *files->by_uuid);
    if (!files->by_uuid)
        return VXM_FAIL_MEMORY(error);
    vxm_strings paths = {0};
    const vxm_status status = vxm_tiff_list_neighbours(files->own->name, 0, &paths, error);
    for (size_t i = 0; i < paths.count && status == VXM_OK; i++)
        note_uuid_of(files, &paths.items[i]);
    vxm_strings_clear(&paths);
    return status;
}

vxm_status vxm_ome_file_locate(vxm_ome_files *files, size_t index, char **path, bool *found,
                               vxm_error *error)
{
    const vxm_ome_file *file = &files->ome.files[index];
    const char *holder = files->holder ? files->holder : files->own->name;
    const char *name = *file->name   ? file->name
                       : *file->uuid ? file->uuid
                                     : vxm_tiff_base_name(holder);
    *path = NULL;
    VXM_TRY(path_beside(holder, name, path, error));
    *found = exists(*path);
    if (*found || !*file->uuid || vxm_is_url(*path))
        return VXM_OK;
    if (!files->by_uuid)
        VXM_TRY(search_folder(files, error));
    if (!files->by_uuid[index])
        return VXM_OK;
    free(*path);
    *path = strdup(files->by_uuid[index]);
    *found = true;
    return *path ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static vxm_status check_uuid(const vxm_ome_files *files, const char *meant, const vxm_file *file,
                             vxm_error *error)
{
    vxm_ome found = {0};
    vxm_status status = vxm_ome_read_uuid(file, &found, error);
    if (status == VXM_OK && *meant && found.uuid && *found.uuid && !same_uuid(found.uuid, meant) &&
        !same_uuid(found.uuid, files->own_uuid))
        status = VXM_FAIL(error, VXM_ERROR_IO,
                          "%s: has another UUID than the file of that name in the set of %s: put "
                          "the original back",
                          file->name, files->own->name);
    vxm_ome_clear(&found);
    return status;
}

vxm_status vxm_ome_file_open(vxm_ome_files *files, size_t index, vxm_file *file, vxm_error *error)
{
    char *path;
    bool found;
    vxm_status status = vxm_ome_file_locate(files, index, &path, &found, error);
    if (status == VXM_OK)
        status = found ? vxm_file_open(path, file, error)
                       : VXM_FAIL(error, VXM_ERROR_IO,
                                  "%s: part of its image is in %s, which is missing: keep all "
                                  "files of the set together",
                                  files->own->name, path);
    free(path);
    VXM_TRY(status);
    return check_uuid(files, files->ome.files[index].uuid, file, error);
}
