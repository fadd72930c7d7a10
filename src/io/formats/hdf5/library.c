#include "io/formats/hdf5/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/driver.h"

/* Not every build of the library can take several threads. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void give_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void renew_lock(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static void guard_forks(void)
{
    pthread_atfork(take_lock, give_lock, renew_lock);
}

vxm_hdf5_turn vxm_hdf5_enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_lock();
    vxm_hdf5_turn turn = {NULL, NULL};
    H5Eget_auto2(H5E_DEFAULT, &turn.printer, &turn.printer_data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return turn;
}

static void hush(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static void hush_at_exit(void)
{
    atexit(hush);
}

void vxm_hdf5_leave(const vxm_hdf5_turn *turn)
{
    /* After a failed read or a damaged file the library may lose a block, and then prints "infinite
     * loop" at exit. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hush_at_exit);
    /* A thread that ends with failures on its stack makes the library complain at exit. */
    H5Eclear2(H5E_DEFAULT);
    H5Eset_auto2(H5E_DEFAULT, turn->printer, turn->printer_data);
    give_lock();
}

void vxm_hdf5_release(const hid_t *handle)
{
    if (*handle <= 0)
        return;
    /* Any call forgets the last failure, which the caller may yet want to word. */
    const hid_t failures = H5Eget_current_stack();
    H5Idec_ref(*handle);
    H5Eset_current_stack(failures);
}

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *failure, void *words)
{
    if (depth == 0 && failure->desc)
        snprintf(((vxm_string *)words)->text, sizeof(vxm_string), "%s", failure->desc);
    return 0;
}

vxm_string vxm_hdf5_reason(void)
{
    vxm_string why = {"no reason given"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &why);
    return why;
}

void vxm_set_hdf5_message(vxm_error *error, const char *name, const char *doing)
{
    const vxm_string why = vxm_hdf5_reason();
    if (strstr(why.text, "truncated file"))
        (void)VXM_FAIL_TRUNCATED(error, name);
    else if (strstr(why.text, "already open"))
        (void)VXM_FAIL_IN_USE(error, name);
    else
        vxm_set_message(error, "%s: HDF5 cannot %s it (%s): check the file and the disk", name,
                        doing, why.text);
}

hid_t vxm_hdf5_file(const char *path, unsigned access, bool locks)
{
    VXM_HANDLE settings = H5Pcreate(H5P_FILE_ACCESS);
    if (H5Pset_driver(settings, vxm_hdf5_driver(), &(vxm_driver_settings){vxm_host_of(path)}) < 0 ||
        H5Pset_file_locking(settings, locks, true) < 0)
        return H5I_INVALID_HID;
    if (access != H5F_ACC_TRUNC)
        return H5Fopen(path, access, settings);
    H5Pset_alignment(settings, 4 * VXM_MIB, 4 * VXM_KIB);
    return H5Fcreate(path, access, H5P_DEFAULT, settings);
}

vxm_hdf5_text vxm_hdf5_join(const char *group, const char *name)
{
    vxm_hdf5_text path;
    /* A path that is too long must name nothing, and not what its start names. */
    if (snprintf(path.text, sizeof path.text, "/%s/%s", group, name) >= (int)sizeof path.text)
        memcpy(path.text + sizeof path.text - sizeof "...", "...", sizeof "...");
    char *to = path.text + 1;
    for (const char *from = to; *from; from++)
        if (*from != '/' || to[-1] != '/')
            *to++ = *from;
    to[to > path.text + 1 && to[-1] == '/' ? -1 : 0] = '\0';
    return path;
}

vxm_hdf5_text vxm_hdf5_parent(const char *path)
{
    vxm_hdf5_text parent = vxm_hdf5_join(path, "");
    char *slash = strrchr(parent.text, '/');
    slash[slash == parent.text] = '\0';
    return parent;
}

vxm_hdf5_text vxm_hdf5_file_name(hid_t object)
{
    vxm_hdf5_text name = {""};
    H5Fget_name(object, name.text, sizeof name.text);
    return name;
}

bool vxm_hdf5_has_link(hid_t file, const char *path)
{
    return H5Lexists(file, path, H5P_DEFAULT) > 0;
}

vxm_hdf5_text vxm_hdf5_find_above(hid_t file, const char *group, const char *name)
{
    for (vxm_hdf5_text at = vxm_hdf5_join(group, "");; at = vxm_hdf5_parent(at.text)) {
        const vxm_hdf5_text path = vxm_hdf5_join(at.text, name);
        if (H5Oexists_by_name(file, path.text, H5P_DEFAULT) > 0)
            return path;
        if (!at.text[1])
            return (vxm_hdf5_text){""};
    }
}

bool vxm_hdf5_is_class(hid_t group, const char *nexus_class)
{
    return !strcmp(vxm_hdf5_get_text(group, "NX_class", 0).text, nexus_class);
}

int vxm_hdf5_shape(hid_t object, int64_t *shape)
{
    if (object < 0 || H5Iget_type(object) != H5I_DATASET)
        return -1;
    VXM_HANDLE type = H5Dget_type(object);
    VXM_HANDLE space = H5Dget_space(object);
    const H5T_class_t kind = H5Tget_class(type);
    hsize_t extents[H5S_MAX_RANK];
    const int ndim = H5Sget_simple_extent_dims(space, extents, NULL);
    if ((kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM) ||
        H5Sget_simple_extent_type(space) == H5S_NULL)
        return -1;
    for (int a = 0; a < ndim && ndim <= VXM_MAX_AXES; a++)
        shape[a] = (int64_t)extents[a];
    return ndim;
}

bool vxm_hdf5_read_all(hid_t dataset, hid_t type, void *values)
{
    const vxm_hdf5_text file = vxm_hdf5_file_name(dataset);
    VXM_HANDLE settings = vxm_is_url(file.text) ? H5Dget_create_plist(dataset) : 0;
    if (settings && (H5Pget_external_count(settings) || H5Pget_layout(settings) == H5D_VIRTUAL)) {
        vxm_error error;
        vxm_defer_error(VXM_FAIL_OUTSIDE(&error, file.text), &error);
        return false;
    }
    return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
}

bool vxm_hdf5_read_number(hid_t dataset, double *number)
{
    int64_t shape[VXM_MAX_AXES];
    const int ndim = vxm_hdf5_shape(dataset, shape);
    return ndim >= 0 && ndim <= VXM_MAX_AXES && vxm_product(shape, ndim) == 1 &&
           vxm_hdf5_read_all(dataset, H5T_NATIVE_DOUBLE, number);
}

static hid_t open_attribute(hid_t object, const char *name, int64_t *count)
{
    const hid_t attribute = object > 0 && H5Aexists(object, name) > 0
                                ? H5Aopen(object, name, H5P_DEFAULT)
                                : H5I_INVALID_HID;
    VXM_HANDLE space = attribute < 0 ? attribute : H5Aget_space(attribute);
    *count = space < 0 ? 0 : H5Sget_simple_extent_npoints(space);
    return attribute;
}

/* Item `index` or, if that is -1, all the characters of a list of texts of a fixed size. */
static char *copy_text(hid_t object, const char *name, int index)
{
    int64_t count;
    VXM_HANDLE attribute = open_attribute(object, name, &count);
    if (vxm_max(index, 0) >= count)
        return NULL;
    VXM_HANDLE stored = H5Aget_type(attribute);
    VXM_HANDLE type = H5Tget_class(stored) == H5T_STRING
                          ? H5Tget_native_type(stored, H5T_DIR_DEFAULT)
                          : H5I_INVALID_HID;
    const size_t size = type < 0 ? 0 : H5Tget_size(type), first = (size_t)vxm_max(index, 0);
    char *items = size ? calloc((size_t)count, size) : NULL, *text = NULL;
    const bool is_read = items && H5Aread(attribute, type, items) >= 0;
    if (is_read && H5Tis_variable_str(type) > 0) {
        text = strdup(((char **)items)[first] ? ((char **)items)[first] : "");
        for (int64_t i = 0; i < count; i++)
            H5free_memory(((char **)items)[i]);
    } else if (is_read) {
        text = strndup(items + first * size, index < 0 ? (size_t)count * size : size);
    }
    if ((size && !items) || (is_read && !text))
        (void)VXM_FAIL_MEMORY(NULL);
    free(items);
    for (size_t length = text ? strlen(text) : 0; length && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

vxm_hdf5_text vxm_hdf5_get_text(hid_t object, const char *name, int index)
{
    char *text = copy_text(object, name, index);
    vxm_hdf5_text found;
    snprintf(found.text, sizeof found.text, "%s", text ? text : "");
    free(text);
    return found;
}

char *vxm_hdf5_get_whole_text(hid_t object, const char *name)
{
    return copy_text(object, name, -1);
}

vxm_hdf5_text vxm_hdf5_get_unit(hid_t object)
{
    const vxm_hdf5_text unit = vxm_hdf5_get_text(object, "units", 0);
    return *unit.text ? unit : vxm_hdf5_get_text(object, "unit", 0);
}

bool vxm_hdf5_get_numbers(hid_t object, const char *name, double *numbers, int count)
{
    int64_t held;
    VXM_HANDLE attribute = open_attribute(object, name, &held);
    return held == count && count && H5Aread(attribute, H5T_NATIVE_DOUBLE, numbers) >= 0;
}

bool vxm_hdf5_get_number(hid_t object, const char *name, double *number)
{
    return vxm_hdf5_get_numbers(object, name, number, 1) ||
           vxm_parse_number(vxm_hdf5_get_text(object, name, 0).text, number);
}

static bool set_attribute(hid_t object, const char *name, hid_t type, const void *values, int count)
{
    VXM_HANDLE space = count ? H5Screate_simple(1, (const hsize_t[]){(hsize_t)count}, NULL)
                             : H5Screate(H5S_SCALAR);
    VXM_HANDLE attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    return attribute >= 0 && H5Awrite(attribute, type, values) >= 0;
}

bool vxm_hdf5_set_texts(hid_t object, const char *name, const char *const *texts, int count)
{
    VXM_HANDLE type = H5Tcopy(H5T_C_S1);
    return H5Tset_size(type, H5T_VARIABLE) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0 &&
           set_attribute(object, name, type, texts, count);
}

bool vxm_hdf5_set_text(hid_t object, const char *name, const char *text)
{
    char *valid = vxm_valid_utf8(text);
    if (!valid)
        (void)VXM_FAIL_MEMORY(NULL);
    const bool done = valid && vxm_hdf5_set_texts(object, name, (const char *const *)&valid, 0);
    free(valid);
    return done;
}

bool vxm_hdf5_set_numbers(hid_t object, const char *name, const double *numbers, int count)
{
    return set_attribute(object, name, H5T_NATIVE_DOUBLE, numbers, count);
}
