#include "io/formats/hdf5/driver.h"

#include <stdlib.h>
#include <string.h>

#include "io/storage/editing.h"
#include "io/storage/locking.h"
#include "io/storage/remote.h"

typedef struct patch {
    struct patch *earlier;
    int64_t at, size;
    char bytes[];
} patch;

typedef struct driven_file {
    H5FD_t base;
    vxm_file file;
    int64_t addressed, size; /* as the library sees it */
    int64_t size_on_disk;
    bool is_writable, has_failed;
    patch *withheld; /* structures that were written after the failure, and may be read again */
} driven_file;

static uint64_t failed_opens;
static bool is_copying;
static const atomic_bool *copy_cancel;

uint64_t vxm_hdf5_failed_opens(void)
{
    return failed_opens;
}

bool vxm_hdf5_copy(hid_t from, const char *path, hid_t to, const char *new_path,
                   const atomic_bool *cancel)
{
    is_copying = true;
    copy_cancel = cancel;
    const bool done = H5Ocopy(from, path, to, new_path, H5P_DEFAULT, H5P_DEFAULT) >= 0;
    is_copying = false;
    return done && vxm_deferred_error_or(VXM_OK, NULL) == VXM_OK;
}

static herr_t refuse(const char *why)
{
    H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_VFL, H5E_BADFILE, "%s",
             why);
    return -1;
}

/* Whether all is well. */
static bool record(driven_file *self, vxm_status status, const vxm_error *error)
{
    if (status == VXM_OK)
        return true;
    self->has_failed |= self->is_writable;
    vxm_defer_error(status, error);
    return false;
}

/* A copy cannot be stopped, but it is soon over once no voxels are moved. */
static bool skips_voxels(driven_file *self, H5FD_mem_t kind)
{
    vxm_error error;
    return is_copying && kind == H5FD_MEM_DRAW && copy_cancel && atomic_load(copy_cancel) &&
           !record(self, VXM_FAIL_CANCELLED(&error), &error);
}

static patch *add_patch(patch **list, int64_t at, int64_t size)
{
    patch *made = malloc(sizeof *made + (size_t)size);
    if (made) {
        *made = (patch){*list, at, size};
        *list = made;
    }
    return made;
}

static void drop_patch(patch **list)
{
    patch *last = *list;
    *list = last->earlier;
    free(last);
}

/* The library opens a linked file with the settings of the file that holds the link. */
static void *get_settings(H5FD_t *base)
{
    const char *name = ((driven_file *)base)->file.name;
    vxm_driver_settings *settings = H5allocate_memory(sizeof *settings, true);
    if (settings)
        settings->server = vxm_host_of(name);
    return settings;
}

static H5FD_t *open_file(const char *name, unsigned flags, hid_t settings, haddr_t most)
{
    const vxm_driver_settings *given = H5Pget_driver_info(settings);
    const vxm_host *server = given ? given->server : NULL;
    if (!given || !vxm_same_host(server ? server->prefix : "", name)) {
        refuse("a link leads to another host, or from a server to a local file");
        return NULL;
    }
    VXM_OPENING;
    vxm_error error;
    vxm_file file = {0};
    const vxm_status status =
        flags & H5F_ACC_RDWR ? vxm_file_open_to_edit(name, flags & H5F_ACC_TRUNC, &file, &error)
                             : vxm_file_open(name, &file, &error);
    /* The library would take a file that the server refuses as a missing one. */
    vxm_entry entry;
    if (server && status != VXM_OK && (vxm_look_up(name, &entry, NULL) != VXM_OK || entry.kind))
        vxm_defer_error(status, &error);
    driven_file *self = status == VXM_OK ? malloc(sizeof *self) : NULL;
    if (!self) {
        if (status == VXM_OK)
            (void)VXM_FAIL_MEMORY(&error);
        vxm_file_close(&file);
        failed_opens++;
        refuse(error.message);
        return NULL;
    }
    *self = (driven_file){.file = file,
                          .size = file.size,
                          .size_on_disk = file.size,
                          .is_writable = flags & H5F_ACC_RDWR};
    return &self->base;
}

/* A close that fails would leave the library with a handle to freed memory. */
static herr_t close_file(H5FD_t *base)
{
    driven_file *self = (driven_file *)base;
    vxm_error error;
    while (self->withheld)
        drop_patch(&self->withheld);
    if (self->is_writable)
        record(self, vxm_file_finish(&self->file, &error), &error);
    vxm_file_close(&self->file);
    free(self);
    return 0;
}

static void lay_over(const patch *piece, char *data, int64_t at, int64_t size)
{
    const int64_t first = vxm_max(at, piece->at), end = vxm_min(at + size, piece->at + piece->size);
    if (first < end)
        memcpy(data + (first - at), piece->bytes + (first - piece->at), (size_t)(end - first));
}

static herr_t read_bytes(H5FD_t *base, H5FD_mem_t kind, hid_t transfer, haddr_t address,
                         size_t size, void *data)
{
    driven_file *self = (driven_file *)base;
    if (address > INT64_MAX || size > INT64_MAX - address)
        return refuse("an address is out of range");
    if (skips_voxels(self, kind)) {
        /* It may be a heap of texts, which is then refused by its start. */
        memset(data, 0, (size_t)vxm_min((int64_t)size, VXM_KIB));
        return 0;
    }
    /* The library reads ahead, also past the end. */
    const int64_t at = (int64_t)address,
                  held = vxm_clamp(self->size_on_disk - at, 0, (int64_t)size);
    vxm_error error;
    if (!record(self, vxm_file_read(&self->file, data, held, at, &error), &error)) {
        memset(data, 0, size);
        return is_copying && kind == H5FD_MEM_DRAW ? 0 : refuse(error.message);
    }
    memset((char *)data + held, 0, size - (size_t)held);
    /* The oldest first. */
    for (const patch *laid = NULL, *piece; laid != self->withheld; laid = piece) {
        for (piece = self->withheld; piece->earlier != laid;)
            piece = piece->earlier;
        lay_over(piece, data, at, (int64_t)size);
    }
    return 0;
}

static vxm_status store(driven_file *self, const void *data, int64_t size, int64_t at,
                        vxm_error *error)
{
    VXM_TRY(vxm_file_write(&self->file, data, size, at, error));
    self->size_on_disk = vxm_max(self->size_on_disk, at + size);
    return VXM_OK;
}

/* The library hears of a failure only when it is asked to flush. */
static herr_t write_bytes(H5FD_t *base, H5FD_mem_t kind, hid_t transfer, haddr_t address,
                          size_t bytes, const void *data)
{
    driven_file *self = (driven_file *)base;
    const int64_t at = (int64_t)address, size = (int64_t)bytes;
    const bool is_raw = kind == H5FD_MEM_DRAW;
    vxm_error error;
    self->size = vxm_max(self->size, at + size);
    if (!self->has_failed && !skips_voxels(self, kind))
        record(self, store(self, data, size, at, &error), &error);
    if (self->has_failed && !is_raw && add_patch(&self->withheld, at, size))
        memcpy(self->withheld->bytes, data, bytes);
    return 0;
}

static herr_t flush(H5FD_t *base, hid_t transfer, hbool_t closing)
{
    return ((driven_file *)base)->has_failed && !closing ? refuse("an earlier write failed") : 0;
}

static herr_t fit_size(H5FD_t *base, hid_t transfer, hbool_t closing)
{
    driven_file *self = (driven_file *)base;
    vxm_error error;
    self->size = self->addressed;
    if (self->size != self->size_on_disk && !self->has_failed &&
        record(self, vxm_file_resize(&self->file, self->size, &error), &error))
        self->size_on_disk = self->size;
    return 0;
}

static herr_t lock(H5FD_t *base, hbool_t for_writing)
{
    driven_file *self = (driven_file *)base;
    if (vxm_is_url(self->file.name) || vxm_file_try_lock(&self->file, for_writing))
        return 0;
    vxm_error error;
    record(self, VXM_FAIL_IN_USE(&error, self->file.name), &error);
    return refuse(error.message);
}

static herr_t unlock(H5FD_t *base)
{
    vxm_file_unlock(&((driven_file *)base)->file);
    return 0;
}

/* The library shares what it has cached of a file with a later opening of the same. A remote file
 * has no lock, so its content may be another by then. */
static vxm_file_id identity_of(const H5FD_t *base)
{
    const vxm_file *file = &((const driven_file *)base)->file;
    const vxm_host *server = vxm_host_of(file->name);
    if (!server)
        return file->id;
    return (vxm_file_id){
        file->id.device,
        vxm_hash_text(vxm_mix_hash(file->id.inode, file->fingerprint), server->prefix)};
}

static int compare(const H5FD_t *one, const H5FD_t *other)
{
    const vxm_file_id a = identity_of(one), b = identity_of(other);
    if (a.device != b.device)
        return a.device < b.device ? -1 : 1;
    return (a.inode > b.inode) - (a.inode < b.inode);
}

static herr_t list_features(const H5FD_t *base, unsigned long *features)
{
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA |
                H5FD_FEAT_DATA_SIEVE | H5FD_FEAT_AGGREGATE_SMALLDATA |
                H5FD_FEAT_DEFAULT_VFD_COMPATIBLE;
    if (!base || !vxm_is_url(((const driven_file *)base)->file.name))
        *features |= H5FD_FEAT_POSIX_COMPAT_HANDLE;
    return 0;
}

static haddr_t get_addressed(const H5FD_t *base, H5FD_mem_t kind)
{
    return (haddr_t)((const driven_file *)base)->addressed;
}

static herr_t set_addressed(H5FD_t *base, H5FD_mem_t kind, haddr_t end)
{
    ((driven_file *)base)->addressed = (int64_t)end;
    return 0;
}

static haddr_t get_size(const H5FD_t *base, H5FD_mem_t kind)
{
    return (haddr_t)((const driven_file *)base)->size;
}

/* With it the library follows a symbolic link, to look for linked files beside its target. */
static herr_t get_descriptor(H5FD_t *base, hid_t settings, void **descriptor)
{
    *descriptor = &((driven_file *)base)->file.fd;
    return 0;
}

hid_t vxm_hdf5_driver(void)
{
    static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
        .version = H5FD_CLASS_VERSION,
        .value = 486, /* from 256 to 511, numbers need no registering */
#endif
        .name = "voxmill",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_WEAK,
        .fapl_size = sizeof(vxm_driver_settings),
        .fapl_get = get_settings,
        .open = open_file,
        .close = close_file,
        .cmp = compare,
        .query = list_features,
        .get_eoa = get_addressed,
        .set_eoa = set_addressed,
        .get_eof = get_size,
        .get_handle = get_descriptor,
        .read = read_bytes,
        .write = write_bytes,
        .flush = flush,
        .truncate = fit_size,
        .lock = lock,
        .unlock = unlock,
        .fl_map = H5FD_FLMAP_DICHOTOMY,
    };
    static hid_t registered = H5I_INVALID_HID;
    /* The host program may have closed the library since. */
    if (registered < 0 || H5Iis_valid(registered) <= 0)
        registered = H5FDregister(&driver);
    return registered;
}
