/* Finding the array that a store stands for. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/series/numbering.h"
#include "io/formats/zarr/zarr.h"
#include "io/storage/probe.h"

enum { DEEPEST = 5, MAX_LISTED = 8 };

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
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: there is no Zarr array or group there: check the path, or copy the "
                        "store again with its hidden files",
                        folder);
    if (strcmp(marker, ".zgroup") != 0)
        VXM_TRY(vxm_json_load(vxm_path_join(folder, marker).text, &node->array, error));
    if (*marker == '.') {
        const vxm_path path = vxm_path_join(folder, ".zattrs");
        struct stat facts;
        return vxm_stat(path.text, &facts) == 0 ? vxm_json_load(path.text, &node->attributes, error)
                                                : VXM_OK;
    }
    node->version = 3;
    node->attributes = json_incref(json_object_get(node->array, "attributes"));
    if (strcmp(vxm_json_string(node->array, "node_type"), "array") != 0) {
        json_decref(node->array);
        node->array = NULL;
    }
    return VXM_OK;
}

/* Adds the images and lone arrays below a folder, by their paths from `skipped` characters on. */
static vxm_status list_images(const char *folder, size_t skipped, int depth, vxm_strings *found,
                              vxm_error *error)
{
    DIR *listing = vxm_opendir(folder);
    vxm_status status = VXM_OK;
    for (const struct dirent *entry;
         listing && status == VXM_OK && (entry = vxm_readdir(listing, folder));) {
        const vxm_path path = vxm_path_join(folder, entry->d_name);
        if (*entry->d_name == '.' || !vxm_zarr_marker(path.text))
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
    if (listing)
        closedir(listing);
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

/* For a level that was named directly. */
static void find_parent(const vxm_zarr_node *array, vxm_zarr_node *image)
{
    vxm_path path = array->folder;
    for (int up = 0; up < 2; up++) {
        path = vxm_path_join(path.text, "..");
        if (vxm_zarr_load(path.text, image, NULL) == VXM_OK &&
            vxm_ngff_level(image, array->folder.text))
            return;
        vxm_zarr_clear(image);
    }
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
    if (node->array) {
        find_parent(node, image);
        return vxm_ngff_check_version(image, error);
    }
    *image = *node;
    node->attributes = NULL;
    VXM_TRY(descend(
        node,
        vxm_json_string(json_array_get(json_object_get(vxm_ngff_multiscale(image), "datasets"), 0),
                        "path"),
        error));
    return node->array ? VXM_OK
                       : VXM_FAIL_DAMAGED(error, image->folder.text, "its list of resolutions");
}
