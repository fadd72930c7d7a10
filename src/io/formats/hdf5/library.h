/* Calling libhdf5: one thread at a time, without its printing, and with handles that close
 * themselves. */
#ifndef VXM_IO_FORMATS_HDF5_LIBRARY_H
#define VXM_IO_FORMATS_HDF5_LIBRARY_H

/* Later releases keep this one's functions behind it. */
#define H5_USE_110_API
#include <hdf5.h>

#include "base/deferred_error.h"
#include "io/layout/direct.h"

typedef struct vxm_hdf5_turn {
    H5E_auto2_t printer; /* the host program's */
    void *printer_data;
} vxm_hdf5_turn;

vxm_hdf5_turn vxm_hdf5_enter(void);
void vxm_hdf5_leave(const vxm_hdf5_turn *turn);
/* The library is the caller's until the end of the block, which is a watch too. Turns may nest. */
#define VXM_HDF5_TURN \
    VXM_WATCH;        \
    __attribute__((cleanup(vxm_hdf5_leave))) const vxm_hdf5_turn turn_ = vxm_hdf5_enter()

/* Takes a failed handle too. */
void vxm_hdf5_release(const hid_t *handle);
/* Declares a handle that is closed at the end of the block. */
#define VXM_HANDLE __attribute__((cleanup(vxm_hdf5_release))) const hid_t

/* The library's own words for its last failure. */
vxm_string vxm_hdf5_reason(void);
/* Words the library's last failure, or the deferred error behind it. `doing` is a verb, such as
 * "read". */
void vxm_set_hdf5_message(vxm_error *error, const char *name, const char *doing);
#define VXM_FAIL_HDF5(error, name, doing)                                              \
    (vxm_set_hdf5_message(error, name, doing),                                         \
     vxm_deferred_error_or(VXM_ERROR_IO, error) == VXM_ERROR_MEMORY ? VXM_ERROR_MEMORY \
                                                                    : VXM_ERROR_IO)
#define VXM_FAIL_IN_USE(error, name)                                                    \
    VXM_FAIL(error, VXM_ERROR_IO,                                                       \
             "%s: a program has it open, or died while writing it: close it there, or " \
             "run h5clear -s on it",                                                    \
             name)

/* With H5F_ACC_TRUNC it makes the file. Only reading takes the library's lock on it, and only if
 * `locks`: we hold our own on files that we write. */
hid_t vxm_hdf5_file(const char *path, unsigned access, bool locks);

enum { VXM_HDF5_PATH_BYTES = 4096 };

/* The names are one attribute, and an attribute holds at most 64 KiB. */
enum { VXM_HDF5_MAX_CHANNEL_NAMES = 1024 };

typedef struct vxm_hdf5_text {
    char text[VXM_HDF5_PATH_BYTES];
} vxm_hdf5_text;

/* A path with single slashes, one of them first and none last. */
vxm_hdf5_text vxm_hdf5_join(const char *group, const char *name);
vxm_hdf5_text vxm_hdf5_parent(const char *path);
/* Of the file that holds the object, which a link may have led to. */
vxm_hdf5_text vxm_hdf5_file_name(hid_t object);
/* Whether there is a link, even a dangling one. */
bool vxm_hdf5_has_link(hid_t file, const char *path);
/* The path of `name` in the group or the nearest one above it; empty if none has it. */
vxm_hdf5_text vxm_hdf5_find_above(hid_t file, const char *group, const char *name);
bool vxm_hdf5_is_class(hid_t group, const char *nexus_class);
/* The number of axes of a dataset of numbers, with their extents if there are at most VXM_MAX_AXES;
 * -1 for anything else. */
int vxm_hdf5_shape(hid_t object, int64_t *shape);
/* False unless the dataset holds just one. */
bool vxm_hdf5_read_number(hid_t dataset, double *number);

/* Item `index` of a text attribute; empty if there is none. */
vxm_hdf5_text vxm_hdf5_get_text(hid_t object, const char *name, int index);
/* A text of any length, which may be stored as a list of characters; NULL if there is none. The
 * caller frees it. */
char *vxm_hdf5_get_whole_text(hid_t object, const char *name);
/* NeXus says `units`, but some programs write `unit`. */
vxm_hdf5_text vxm_hdf5_get_unit(hid_t object);
/* False unless the attribute holds just that many. */
bool vxm_hdf5_get_numbers(hid_t object, const char *name, double *numbers, int count);
/* One number, which may be written as text. */
bool vxm_hdf5_get_number(hid_t object, const char *name, double *number);
/* With a count of 0, one that is no list. */
bool vxm_hdf5_set_texts(hid_t object, const char *name, const char *const *texts, int count);
bool vxm_hdf5_set_text(hid_t object, const char *name, const char *text);
bool vxm_hdf5_set_numbers(hid_t object, const char *name, const double *numbers, int count);

/* As H5Dread of a whole small dataset. The library opens raw files by itself, and so only local
 * ones: in a remote file, this refuses a dataset that has them or may lead to them. */
bool vxm_hdf5_read_all(hid_t dataset, hid_t type, void *values);
#define VXM_FAIL_OUTSIDE(error, name)                                                          \
    VXM_FAIL(error, VXM_ERROR_IO,                                                              \
             "%s: keeps values in files that a remote file may not point at: download it and " \
             "them",                                                                           \
             name)

#endif
