/* Finding the array that a store stands for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/series/numbering.h"
#include "io/formats/zarr/zarr.h"

enum { DEEPEST = 5, MAX_LISTED = 8, MAX_NUMBERED = 4096 };

void vxm_zarr_clear(vxm_zarr_node *node)
{
    json_decref(node->array);
    json_decref(node->attributes);
    node->array = node->attributes = NULL;
}

vxm_status vxm_zarr_load(const char *folder, vxm_zarr_node *node, vxm_error *error)
{
    *node = (vxm_zarr_node){.folder = vxm_path_join(folder, ""), .version = 2};
    const char *marker = vxm_zarr_marker(folder);
    if (!marker)
        return vxm_refuse_unmarked(folder, error);
    if (strcmp(marker, ".zgroup") != 0)
        VXM_TRY(vxm_json_load(vxm_path_join(folder, marker).text, &node->array, error));
    if (*marker == '.') {
        const vxm_path path = vxm_path_join(folder, ".zattrs");
        vxm_entry entry;
        VXM_TRY(vxm_look_up(path.text, &entry, error));
        return entry.kind ? vxm_json_load(path.text, &node->attributes, error) : VXM_OK;
    }
    node->version = 3;
    node->attributes = json_incref(json_object_get(node->array, "attributes"));
    if (strcmp(vxm_json_string(node->array, "node_type"), "array") != 0) {
        json_decref(node->array);
        node->array = NULL;
    }
    return VXM_OK;
}

/* Where a server gives no listing, the children that are numbered from 0 are still found. */
static vxm_status list_children(const char *folder, vxm_strings *children, vxm_error *error)
{
    if (vxm_list_names(folder, children, NULL) == VXM_OK || !vxm_is_url(folder))
        return VXM_OK;
    vxm_strings_clear(children);
    vxm_path child = vxm_path_join(folder, "0");
    while (children->count <= MAX_NUMBERED && vxm_zarr_marker(child.text)) {
        VXM_TRY(vxm_strings_add(children, error, "%zu", children->count));
        char number[24];
        snprintf(number, sizeof number, "%zu", children->count);
        child = vxm_path_join(folder, number);
    }
    /* A refusal does not show that the last has been found. */
    if (children->count)
        VXM_TRY(vxm_check_unmarked(child.text, error));
    if (children->count && children->count <= MAX_NUMBERED)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: the server does not list this Zarr group: name an image in it, as in "
                    "%s::A/1/0",
                    folder, folder);
}

/* Adds the images and lone arrays below a folder, by their paths from `skipped` characters on. */
static vxm_status list_images(const char *folder, size_t skipped, int depth, vxm_strings *found,
                              vxm_error *error)
{
    vxm_strings children = {0};
    vxm_status status = list_children(folder, &children, error);
    for (size_t i = 0; i < children.count && status == VXM_OK; i++) {
        const vxm_path path = vxm_path_join(folder, children.items[i]);
        if (*children.items[i] == '.' || !vxm_zarr_marker(path.text))
            continue;
        vxm_zarr_node child;
        status = vxm_zarr_load(path.text, &child, error);
        if (status == VXM_OK && (vxm_ngff_multiscale(&child) ||
                                 json_array_size(json_object_get(child.array, "shape")) > 1))
            status = vxm_strings_add(found, error, "%s", path.text + skipped);
        else if (status == VXM_OK && !child.array && depth < DEEPEST)
            status = list_images(path.text, skipped, depth + 1, found, error);
        vxm_zarr_clear(&child);
    }
    vxm_strings_clear(&children);
    return status;
}

static vxm_status choose_among(const vxm_zarr_node *group, vxm_strings *found, vxm_strings *series,
                               vxm_error *error)
{
    const char *name = group->folder.text;
    if (!found->count)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the Zarr group holds no image: check the path",
                        name);
    if (found->count == 1)
        return VXM_OK;
    vxm_sort_naturally(found, 0);
    /* The series of one file, as bioformats2raw writes them, have an order. A plate's wells do not.
     */
    if (!strcmp(found->items[0], "0") &&
        (json_object_get(group->attributes, "bioformats2raw.layout") ||
         json_object_get(json_object_get(group->attributes, "ome"), "bioformats2raw.layout"))) {
        for (size_t i = 0; i < found->count; i++)
            VXM_TRY(vxm_strings_add(series, error, "%s::%s", name, found->items[i]));
        return VXM_OK;
    }
    vxm_text text = {0};
    vxm_text_add(&text, "%s: holds %zu images (", name, found->count);
    for (size_t i = 0; i < found->count && i < MAX_LISTED; i++)
        vxm_text_add(&text, "%s%s", i ? ", " : "", found->items[i]);
    vxm_text_add(&text, "%s)", found->count > MAX_LISTED ? ", ..." : "");
    char *list;
    VXM_TRY(vxm_text_finish(&text, &list, error));
    vxm_set_message(error, "%s: choose one, as in %s::%s", list, name, found->items[0]);
    free(list);
    return VXM_ERROR_IO;
}

static vxm_status descend(vxm_zarr_node *node, const char *child, vxm_error *error)
{
    const vxm_path path = vxm_path_join(node->folder.text, child);
    vxm_zarr_clear(node);
    return vxm_zarr_load(path.text, node, error);
}

/* A server may decode %2e and %2f, or take a backslash for a slash. */
static bool leaves_group(const char *path)
{
    const vxm_path opened = vxm_path_with_suffix("/", path),
                   closed = vxm_path_with_suffix(opened.text, "/");
    return strstr(closed.text, "/../") || strstr(path, "://") || strchr(path, '\\') ||
           strcasestr(path, "%2e") || strcasestr(path, "%2f") || strcasestr(path, "%5c");
}

/* For a level that was named directly. */
static vxm_status find_parent(const vxm_zarr_node *array, vxm_zarr_node *image, vxm_error *error)
{
    vxm_path path = array->folder;
    if (vxm_is_url(path.text) && vxm_ends_with(path.text, ".zarr"))
        return VXM_OK;
    vxm_expect_zarr(vxm_path_join(path.text, "..").text);
    vxm_expect_zarr(vxm_path_join(path.text, "../..").text);
    for (int up = 0; up < 2; up++) {
        path = vxm_path_join(path.text, "..");
        if (vxm_zarr_load(path.text, image, NULL) == VXM_OK &&
            vxm_ngff_level(image, array->folder.text))
            return vxm_ngff_check_version(image, error);
        vxm_zarr_clear(image);
    }
    return VXM_OK;
}

vxm_status vxm_zarr_find_array(vxm_zarr_node *node, vxm_zarr_node *image, vxm_strings *series,
                               vxm_error *error)
{
    VXM_TRY(vxm_ngff_check_version(node, error));
    if (!node->array && !vxm_ngff_multiscale(node)) {
        vxm_strings found = {0};
        vxm_status status =
            list_images(node->folder.text, strlen(node->folder.text) + 1, 1, &found, error);
        if (status == VXM_OK)
            status = choose_among(node, &found, series, error);
        if (status == VXM_OK && !series->count)
            status = descend(node, found.items[0], error);
        vxm_strings_clear(&found);
        if (status != VXM_OK || series->count)
            return status;
        VXM_TRY(vxm_ngff_check_version(node, error));
    }
    if (node->array)
        return find_parent(node, image, error);
    *image = *node;
    node->attributes = NULL;
    const char *level = vxm_json_string(
        json_array_get(json_object_get(vxm_ngff_multiscale(image), "datasets"), 0), "path");
    if (leaves_group(level))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its metadata point outside the store, which is never followed: name "
                        "the array itself",
                        image->folder.text);
    VXM_TRY(descend(node, level, error));
    return node->array ? VXM_OK
                       : VXM_FAIL_DAMAGED(error, image->folder.text, "its list of resolutions");
}
