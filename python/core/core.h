/* voxmill._core: the public header, call for call. Handles are capsules, and the Python modules
 * above keep alive whatever a handle borrows. */
#ifndef PYTHON_CORE_H
#define PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <voxmill.h>

/* Raises the exception that stands for the status, and returns NULL. */
PyObject *raise_status(vxm_status status, const vxm_error *error);

/* Evaluates a library call with the GIL released. */
#define WITHOUT_GIL(status, call)                    \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        (status) = (call);                           \
        PyEval_RestoreThread(thread);                \
    } while (0)

/* For each kind of handle: a converter for "O&", and a capsule that owns it unless `status` failed.
 */
#define DECLARE_HANDLE(kind)                        \
    int as_##kind(PyObject *capsule, void *handle); \
    PyObject *wrap_##kind(vxm_status status, vxm_##kind **handle, const vxm_error *error)

DECLARE_HANDLE(context);
DECLARE_HANDLE(source);
DECLARE_HANDLE(sink);
DECLARE_HANDLE(pipeline);
DECLARE_HANDLE(report);
DECLARE_HANDLE(table);

/* Converters for "O&". An image's description is (type, shape, axes), perhaps followed by
 * (spacing, unit). Text is bytes, or None. */
int as_info(PyObject *description, void *info);
int as_integers(PyObject *tuple, void *integers);
int as_text(PyObject *bytes, void *text);
/* The strings of a tuple of bytes, which they borrow from. Free the list with PyMem_Free. */
const char **texts_of(PyObject *tuple, size_t *count);

PyObject *from_integers(const int64_t *integers, int count);
/* (type, shape, axes, spacing, unit) */
PyObject *from_info(const vxm_image_info *info);
/* File names in messages need not be UTF-8. None for NULL. */
PyObject *from_text(const char *text);
/* Bytes that are not UTF-8 become U+FFFD. */
PyObject *from_utf8(const char *text);
PyObject *from_warnings(const vxm_report *report);
/* Appends a new reference, which may be NULL, and releases it. On failure `*list` becomes NULL. */
void append_to(PyObject **list, PyObject *item);

extern PyMethodDef end_functions[], pipeline_functions[], run_functions[], report_functions[];

#endif
