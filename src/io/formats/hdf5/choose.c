/* Finding the image in a file that names none. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/reading.h"
#include "io/storage/storage.h"

enum { DEEPEST = 24, MAX_LISTED = 8 };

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
    vxm_hdf5_text unopened; /* of all that cannot be opened, what is most likely the image */
    vxm_hdf5_text blocks;   /* the first group with the blocks of a Dectris master */
    int block_groups;
    vxm_strings lost_scans; /* the data of scans that cannot be opened */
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
    H5Oget_info2(handle, &about, H5O_INFO_BASIC);
    const vxm_file_id file = vxm_entry_at(vxm_hdf5_file_name(handle).text).id;
    object *made = malloc(sizeof *made);
    if (made)
        *made = (object){.device = file.device, .inode = file.inode, .address = about.addr};
    object **held = made ? tsearch(made, &self->seen, compare_objects) : NULL;
    *is_new = held && *held == made;
    if (!*is_new)
        free(made);
    return held ? *held : NULL;
}

/* Our images name their axes, and our tables do not. */
static bool is_table(hid_t handle)
{
    return H5Aexists(handle, "voxmill_version") > 0 && H5Aexists(handle, "axes") <= 0;
}

static bool is_image(hid_t handle)
{
    int64_t shape[VXM_MAX_AXES];
    const int ndim = vxm_hdf5_shape(handle, shape);
    if (ndim < 2 || ndim > VXM_MAX_AXES || is_table(handle))
        return false;
    if (vxm_product(shape, ndim))
        return vxm_product(shape, ndim) > 1;
    /* A virtual dataset that may grow is empty while its first source is missing. */
    VXM_HANDLE settings = H5Dget_create_plist(handle);
    return H5Pget_layout(settings) == H5D_VIRTUAL;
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
    if (handle < 0 && vxm_hdf5_has_link(file, data.text))
        return vxm_strings_add(&self->lost_scans, self->error, "%s", data.text);
    return vxm_hdf5_shape(handle, shape) == 3 ? add_image(self, handle, data.text, path) : VXM_OK;
}

static vxm_status visit(search *self, hid_t handle, const char *path);

static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    search *self = user;
    if (vxm_ends_with(name, ".voxmill-partial"))
        return 0;
    const vxm_hdf5_text path = vxm_hdf5_join(self->group, name);
    VXM_HANDLE handle = H5Oopen(group, name, H5P_DEFAULT);
    if (handle >= 0)
        self->status = visit(self, handle, path.text);
    else if (!*self->unopened.text ||
             (!strncmp(name, "data", 4) && !strstr(self->unopened.text, "/data")))
        self->unopened = path;
    return self->status != VXM_OK;
}

static vxm_status visit(search *self, hid_t handle, const char *path)
{
    if (H5Iget_type(handle) != H5I_GROUP)
        return is_image(handle) && !vxm_is_bdv_table(path) &&
                       !vxm_is_velox_record(self->input->file, path, handle)
                   ? add_image(self, handle, path, NULL)
                   : VXM_OK;
    bool is_new;
    if (!recall(self, handle, &is_new))
        return VXM_FAIL_MEMORY(self->error);
    if (!is_new || self->depth == DEEPEST)
        return VXM_OK;
    VXM_TRY(look_for_scan(self, handle, path));
    /* A virtual `data` beside the blocks may join them in another way. */
    if (vxm_is_dectris_group(self->input->file, path) && !vxm_hdf5_has_link(handle, "data") &&
        !self->block_groups++)
        self->blocks = vxm_hdf5_join(path, "");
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
    /* The entry that we made for a histogram must not hide the file's own. */
    if (!strcmp(vxm_hdf5_get_text(child, "default", 0).text, "histogram") &&
        H5Aexists_by_name(child, "histogram/results/data", "voxmill_version", H5P_DEFAULT) > 0)
        return 0;
    const vxm_hdf5_text kind = vxm_hdf5_get_text(child, "NX_class", 0);
    if ((!strcmp(kind.text, "NXentry") || !strcmp(kind.text, "NXdata")) && !found->count++)
        snprintf(found->name.text, sizeof found->name.text, "%s", name);
    return 0;
}

/* Before 2014, NeXus marked the dataset itself. Higher numbers are for lesser signals. */
static bool has_signal_mark(hid_t dataset)
{
    double rank;
    return vxm_hdf5_get_number(dataset, "signal", &rank) && rank == 1;
}

bool vxm_hdf5_is_signal(hid_t file, const char *path)
{
    VXM_HANDLE group = H5Gopen2(file, vxm_hdf5_parent(path).text, H5P_DEFAULT);
    const vxm_hdf5_text signal = vxm_hdf5_get_text(group, "signal", 0);
    if (*signal.text)
        return !strcmp(signal.text, strrchr(path, '/') + 1);
    VXM_HANDLE dataset = H5Oopen(file, path, H5P_DEFAULT);
    return has_signal_mark(dataset);
}

static herr_t count_marked_signal(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    only_child *found = user;
    VXM_HANDLE child = H5Oopen(group, name, H5P_DEFAULT);
    if (has_signal_mark(child) && is_image(child) && !found->count++)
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
        if (vxm_hdf5_is_class(group, "NXdata") &&
            H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, count_marked_signal, &next) >= 0 &&
            next.count == 1)
            return vxm_hdf5_join(path.text, next.name.text);
        next = (only_child){vxm_hdf5_get_text(group, "default", 0), 0};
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
    vxm_hdf5_text at = vxm_hdf5_join(path, ""), soft = {""}, target = {""};
    for (int turn = 0; turn < 2 * DEEPEST && at.text[1]; turn++) {
        H5L_info_t link;
        vxm_hdf5_text value = {""};
        const char *file, *inside;
        if (H5Lget_info(input->file, at.text, &link, H5P_DEFAULT) < 0) {
            at = vxm_hdf5_parent(at.text);
            continue;
        }
        VXM_HANDLE handle = H5Oopen(input->file, at.text, H5P_DEFAULT);
        if (handle >= 0)
            break;
        const vxm_string why = vxm_hdf5_reason();
        if (link.type == H5L_TYPE_HARD || strstr(why.text, "bad version") ||
            H5Oexists_by_name(input->file, at.text, H5P_DEFAULT) > 0) {
            vxm_set_message(
                error,
                "%s: HDF5 %d.%d cannot open %s (%s), which is damaged or in the format of a "
                "later release: write it again in an earlier format",
                input->name, H5_VERS_MAJOR, H5_VERS_MINOR, at.text, why.text);
            return;
        }
        if (H5Lget_val(input->file, at.text, value.text, sizeof value.text - 1, H5P_DEFAULT) < 0)
            break;
        if (link.type == H5L_TYPE_EXTERNAL && link.u.val_size < sizeof value.text &&
            H5Lunpack_elink_val(value.text, link.u.val_size, NULL, &file, &inside) >= 0) {
            vxm_set_message(error,
                            "%s: %s is a link to %s::%s, which cannot be opened: put that file "
                            "back, or close it where it is being written",
                            input->name, at.text, file, inside);
            return;
        }
        soft = at;
        at = target =
            vxm_hdf5_join(*value.text == '/' ? "" : vxm_hdf5_parent(at.text).text, value.text);
    }
    if (*soft.text)
        vxm_set_message(error, "%s: %s is a link to %s, where there is nothing: correct the link",
                        input->name, soft.text, target.text);
    else
        vxm_set_message(error, "%s: has no dataset %s: check the path, or leave it out",
                        input->name, path);
}

/* What cannot be opened may be the image, so no other is taken in its place. */
static vxm_status refuse_to_guess(const search *self, const char *unopened)
{
    const object *other = self->images;
    for (const object *image = self->images; image; image = image->next_image)
        other = image->scan ? image : other;
    vxm_set_missing_message(self->error, self->input, unopened);
    if (other && self->error)
        vxm_set_message(self->error, "%s; to read something else, name it, as in %s::%s",
                        self->error->message, self->input->name,
                        other->scan ? other->scan : other->paths.items[0]);
    return VXM_ERROR_IO;
}

static vxm_status refuse_several(const search *self, bool scans, int count)
{
    vxm_text text = {0};
    vxm_hdf5_text example = {""};
    int listed = 0;
    for (const object *image = self->images; image && listed < MAX_LISTED;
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
    if (count > listed)
        vxm_text_add(&text, ", ...");
    if (!scans && *self->unopened.text)
        vxm_text_add(&text, "; %s cannot be opened", self->unopened.text);
    char *list;
    VXM_TRY(vxm_text_finish(&text, &list, self->error));
    vxm_set_message(self->error, "%s: holds %d %s: choose one, as in %s::%s, of %s",
                    self->input->name, count, scans ? "scans" : "images", self->input->name,
                    example.text, list);
    free(list);
    return VXM_ERROR_IO;
}

static bool in_one_entry(const char *path, const char *other)
{
    const size_t length = 1 + strcspn(path + 1, "/");
    return !strncmp(path, other, length) && (!other[length] || other[length] == '/');
}

/* An older NeXus entry has no default among its NXdata groups, but often only one with an image.
 * NULL unless just one image has signal=1. */
static object *only_marked_signal(const search *self)
{
    object *found = NULL;
    for (object *image = self->images; image; image = image->next_image) {
        VXM_HANDLE dataset = H5Oopen(self->input->file, image->paths.items[0], H5P_DEFAULT);
        if (has_signal_mark(dataset) && found)
            return NULL;
        found = has_signal_mark(dataset) ? image : found;
    }
    return found;
}

/* NXdata's scaling lies beside only one of the links to a dataset. */
static const char *best_path(hid_t file, const object *image)
{
    for (size_t i = 0; i < image->paths.count; i++)
        if (vxm_hdf5_has_nexus_scaling(file, image->paths.items[i]))
            return image->paths.items[i];
    return image->paths.items[0];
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
    /* An entry may give keys to its lesser detectors too, whose files are often left behind. */
    for (size_t i = 0; i < self->lost_scans.count; i++)
        if (!scans || !in_one_entry(self->lost_scans.items[i], chosen->scan))
            return refuse_to_guess(self, self->lost_scans.items[i]);
    if (!scans) {
        choice->data = default_signal(input->file, group);
        VXM_HANDLE signal = H5Oopen(input->file, choice->data.text, H5P_DEFAULT);
        const vxm_hdf5_text plot = vxm_hdf5_parent(choice->data.text);
        if (*choice->data.text && vxm_is_dectris_block(strrchr(choice->data.text, '/') + 1) &&
            vxm_is_dectris_group(input->file, plot.text))
            choice->blocks = plot;
        else if (!is_image(signal) && self->block_groups == 1)
            choice->blocks = self->blocks;
        /* A stack without frames is an error, rather than a reason to read its mask instead. */
        int64_t shape[VXM_MAX_AXES];
        const bool is_empty = vxm_hdf5_shape(signal, shape) == 3 && !shape[0];
        if (*choice->blocks.text || is_image(signal) || is_empty)
            return VXM_OK;
        if (signal < 0 && vxm_hdf5_has_link(input->file, choice->data.text))
            return refuse_to_guess(self, choice->data.text);
        if (images <= 1 && *self->unopened.text)
            return refuse_to_guess(self, self->unopened.text);
        object *marked = *self->unopened.text ? NULL : only_marked_signal(self);
        chosen = marked ? marked : chosen;
        images = marked ? 1 : images;
    }
    if (!chosen)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: holds no image, which is a dataset of numbers with two to six axes: "
                        "name a dataset, as in %s::/data",
                        input->name, input->name);
    if (!scans && images > 1)
        return refuse_several(self, false, images);
    choice->data = vxm_hdf5_join(best_path(input->file, chosen), "");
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
    const bool has_none = status == VXM_ERROR_IO && !self.images && !*self.unopened.text;
    choice->data = has_none ? vxm_hdf5_join(group, "data") : choice->data;
    VXM_HANDLE ours =
        has_none ? H5Dopen2(input->file, choice->data.text, H5P_DEFAULT) : H5I_INVALID_HID;
    tdestroy(self.seen, free_object);
    vxm_strings_clear(&self.lost_scans);
    return *vxm_hdf5_get_text(ours, "voxmill_version", 0).text ? VXM_OK : status;
}
