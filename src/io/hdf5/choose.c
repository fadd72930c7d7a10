/* Finding the image in a file that names none. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/hdf5/reading.h"

enum { DEEPEST = 24, MOST_LISTED = 8 };

/* Links may lead to one object by many paths, and round in circles. */
typedef struct object {
    uint64_t device, inode, address;
    vxm_strings paths; /* only of an image */
    char *scan;        /* the group that makes it the data of a scan */
    struct object *next_image;
} object;

typedef struct search {
    const vxm_hdf5_input *input;
    void *seen;
    object *images, **end;
    vxm_hdf5_text dangling; /* the link that most likely led to the image */
    bool lost_a_scan;
    const char *group;
    int depth;
    vxm_status status;
    vxm_error *error;
} search;

static int compare_objects(const void *left, const void *right)
{
    return memcmp(left, right, 3 * sizeof(uint64_t));
}

static void free_object(void *held)
{
    vxm_strings_clear(&((object *)held)->paths);
    free(((object *)held)->scan);
    free(held);
}

/* NULL if memory is short. */
static object *recall(search *self, hid_t handle, bool *is_new)
{
    H5O_info_t about = {0};
    struct stat file = {0};
    H5Oget_info2(handle, &about, H5O_INFO_BASIC);
    stat(vxm_hdf5_file_name(handle).text, &file);
    object *made = malloc(sizeof *made);
    if (made)
        *made = (object){.device = file.st_dev, .inode = file.st_ino, .address = about.addr};
    object **held = made ? tsearch(made, &self->seen, compare_objects) : NULL;
    *is_new = held && *held == made;
    if (!*is_new)
        free(made);
    return held ? *held : NULL;
}

static bool is_image(hid_t handle)
{
    int64_t shape[VXM_MAX_AXES];
    const int ndim = vxm_hdf5_shape(handle, shape);
    return ndim >= 2 && ndim <= VXM_MAX_AXES && vxm_product(shape, ndim) > 1;
}

static vxm_status add_image(search *self, hid_t handle, const char *path, const char *scan)
{
    bool is_new;
    object *image = recall(self, handle, &is_new);
    if (!image)
        return VXM_FAIL_MEMORY(self->error);
    if (is_new) {
        *self->end = image;
        self->end = &image->next_image;
    }
    if (scan && !image->scan && !(image->scan = strdup(scan)))
        return VXM_FAIL_MEMORY(self->error);
    return vxm_strings_add(&image->paths, self->error, "%s", path);
}

/* NXtomo has image_key beside the data, or else in the detector of the entry that has the data. */
static vxm_status look_for_scan(search *self, hid_t group, const char *path)
{
    const hid_t file = self->input->file;
    const bool has_key = vxm_hdf5_has_link(group, "image_key");
    if (!has_key && !vxm_ends_with(path, "/exchange") && !vxm_hdf5_has_link(group, "data_white") &&
        !vxm_hdf5_has_link(group, "data_dark"))
        return VXM_OK;
    vxm_hdf5_text data = vxm_hdf5_join(path, "data");
    if (has_key && !vxm_hdf5_has_link(group, "data"))
        data = vxm_hdf5_join(vxm_hdf5_parent(vxm_hdf5_parent(path).text).text, "data/data");
    VXM_HANDLE handle = H5Oopen(file, data.text, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    if (handle < 0 && vxm_hdf5_has_link(file, data.text)) {
        self->dangling = data;
        self->lost_a_scan = true;
    }
    return vxm_hdf5_shape(handle, shape) == 3 ? add_image(self, handle, data.text, path) : VXM_OK;
}

static vxm_status visit(search *self, hid_t handle, const char *path);

static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    search *self = user;
    const vxm_hdf5_text path = vxm_hdf5_join(self->group, name);
    VXM_HANDLE handle = H5Oopen(group, name, H5P_DEFAULT);
    if (handle < 0 && !self->lost_a_scan && (!*self->dangling.text || !strncmp(name, "data", 4)))
        self->dangling = path;
    if (handle >= 0 && !vxm_ends_with(name, ".voxmill-partial"))
        self->status = visit(self, handle, path.text);
    return self->status != VXM_OK;
}

static vxm_status visit(search *self, hid_t handle, const char *path)
{
    if (H5Iget_type(handle) != H5I_GROUP)
        return is_image(handle) ? add_image(self, handle, path, NULL) : VXM_OK;
    bool is_new;
    if (!recall(self, handle, &is_new))
        return VXM_FAIL_MEMORY(self->error);
    if (!is_new || self->depth == DEEPEST)
        return VXM_OK;
    VXM_TRY(look_for_scan(self, handle, path));
    const char *outer = self->group;
    self->group = path;
    self->depth++;
    const herr_t code = H5Literate(handle, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_link, self);
    self->depth--;
    self->group = outer;
    return code < 0 ? VXM_FAIL_HDF5(self->error, self->input->name, "list") : self->status;
}

typedef struct only_child {
    vxm_hdf5_text name;
    int count;
} only_child;

static herr_t count_child(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    only_child *found = user;
    VXM_HANDLE child = H5Oopen(group, name, H5P_DEFAULT);
    const vxm_hdf5_text kind = vxm_hdf5_get_text(child, "NX_class", 0);
    if ((!strcmp(kind.text, "NXentry") || !strcmp(kind.text, "NXdata")) && !found->count++)
        snprintf(found->name.text, sizeof found->name.text, "%s", name);
    return 0;
}

/* Follows NeXus's `default` attributes, or an only entry or data group, to a `signal`. */
static vxm_hdf5_text default_signal(hid_t file, const char *start)
{
    vxm_hdf5_text path = vxm_hdf5_join(start, "");
    for (int depth = 0; depth < DEEPEST; depth++) {
        VXM_HANDLE group = H5Gopen2(file, path.text, H5P_DEFAULT);
        only_child next = {vxm_hdf5_get_text(group, "signal", 0), 0};
        if (*next.name.text)
            return vxm_hdf5_join(path.text, next.name.text);
        next.name = vxm_hdf5_get_text(group, "default", 0);
        if (!*next.name.text &&
            (H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, count_child, &next) < 0 ||
             next.count != 1))
            break;
        path = vxm_hdf5_join(*next.name.text == '/' ? "" : path.text, next.name.text);
    }
    return (vxm_hdf5_text){""};
}

void vxm_set_missing_message(vxm_error *error, const vxm_hdf5_input *input, const char *path)
{
    /* The link that fails may be a group's on the way, or the one that a soft link leads to. */
    vxm_hdf5_text at = vxm_hdf5_join(path, "");
    for (int turn = 0; turn < 2 * DEEPEST && at.text[1]; turn++) {
        H5L_info_t link;
        vxm_hdf5_text value = {""};
        const char *file, *inside;
        if (H5Lget_info(input->file, at.text, &link, H5P_DEFAULT) < 0) {
            at = vxm_hdf5_parent(at.text);
            continue;
        }
        if (H5Oexists_by_name(input->file, at.text, H5P_DEFAULT) > 0 ||
            H5Lget_val(input->file, at.text, value.text, sizeof value.text - 1, H5P_DEFAULT) < 0)
            break;
        if (link.type == H5L_TYPE_EXTERNAL && link.u.val_size < sizeof value.text &&
            H5Lunpack_elink_val(value.text, link.u.val_size, NULL, &file, &inside) >= 0) {
            vxm_set_message(error,
                            "%s: %s is a link to %s::%s, which cannot be opened: put that file "
                            "back, or close it where it is being written",
                            input->name, at.text, file, inside);
            return;
        }
        at = vxm_hdf5_join(*value.text == '/' ? "" : vxm_hdf5_parent(at.text).text, value.text);
    }
    vxm_set_message(error, "%s: has no dataset %s: check the path, or leave it out", input->name,
                    path);
}

static vxm_status refuse_several(const search *self, bool scans, int count)
{
    vxm_text text = {0};
    vxm_hdf5_text example = {""};
    int listed = 0;
    for (const object *image = self->images; image && listed < MOST_LISTED;
         image = image->next_image) {
        if (scans && !image->scan)
            continue;
        const char *path = scans ? image->scan : image->paths.items[0];
        VXM_HANDLE handle = H5Oopen(self->input->file, image->paths.items[0], H5P_DEFAULT);
        int64_t shape[VXM_MAX_AXES];
        vxm_text_add(&text, "%s%s", listed ? ", " : "", path);
        for (int a = 0, ndim = vxm_hdf5_shape(handle, shape); a < ndim; a++)
            vxm_text_add(&text, "%s%lld%s", a ? " x " : " (", (long long)shape[a],
                         a + 1 == ndim ? ")" : "");
        if (!listed++)
            example = vxm_hdf5_join(path, "");
    }
    char *list;
    VXM_TRY(vxm_text_finish(&text, &list, self->error));
    vxm_set_message(self->error, "%s: holds %d %s: choose one, as in %s::%s, of %s%s",
                    self->input->name, count, scans ? "scans" : "images", self->input->name,
                    example.text, list, count > listed ? ", ..." : "");
    free(list);
    return VXM_ERROR_IO;
}

static vxm_status decide(search *self, const char *group, vxm_hdf5_choice *choice)
{
    const vxm_hdf5_input *input = self->input;
    int images = 0, scans = 0;
    object *chosen = self->images;
    for (object *image = self->images; image; image = image->next_image, images++)
        if (image->scan && !scans++)
            chosen = image;
    if (scans > 1)
        return refuse_several(self, true, scans);
    if (!scans && (self->lost_a_scan || (!images && *self->dangling.text)))
        return vxm_set_missing_message(self->error, input, self->dangling.text), VXM_ERROR_IO;
    if (!scans) {
        choice->data = default_signal(input->file, group);
        VXM_HANDLE signal = H5Oopen(input->file, choice->data.text, H5P_DEFAULT);
        if (is_image(signal))
            return VXM_OK;
        if (signal < 0 && vxm_hdf5_has_link(input->file, choice->data.text) && images == 1)
            VXM_TRY(vxm_strings_add(
                input->warnings, self->error,
                "%s: its default signal, %s, is a link that cannot be opened, so %s is read",
                input->name, choice->data.text, chosen->paths.items[0]));
    }
    if (!chosen)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: holds no image, which is a dataset of numbers with two to six axes: "
                        "name a dataset, as in %s::/data",
                        input->name, input->name);
    if (!scans && images > 1)
        return refuse_several(self, false, images);
    choice->data = vxm_hdf5_join(chosen->paths.items[0], "");
    if (chosen->scan)
        choice->scan = vxm_hdf5_join(chosen->scan, "");
    choice->aliases = chosen->paths;
    chosen->paths = (vxm_strings){0};
    return VXM_OK;
}

vxm_status vxm_hdf5_choose(const vxm_hdf5_input *input, const char *group, vxm_hdf5_choice *choice,
                           vxm_error *error)
{
    search self = {.input = input, .error = error};
    self.end = &self.images;
    VXM_HANDLE start = H5Oopen(input->file, group, H5P_DEFAULT);
    vxm_status status = visit(&self, start, group);
    if (status == VXM_OK)
        status = decide(&self, group, choice);
    /* A result of ours may have fewer axes than an image. */
    choice->data =
        status == VXM_ERROR_IO && !self.images ? vxm_hdf5_join(group, "data") : choice->data;
    VXM_HANDLE ours = status == VXM_ERROR_IO && !self.images
                          ? H5Dopen2(input->file, choice->data.text, H5P_DEFAULT)
                          : H5I_INVALID_HID;
    tdestroy(self.seen, free_object);
    return *vxm_hdf5_get_text(ours, "voxmill_version", 0).text ? VXM_OK : status;
}
