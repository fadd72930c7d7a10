/* Between Python objects and the values of voxmill.h. */
#include "core.h"

#define DEFINE_HANDLE(kind)                                                               \
    static void free_##kind(PyObject *capsule)                                            \
    {                                                                                     \
        vxm_##kind##_free(PyCapsule_GetPointer(capsule, "voxmill." #kind));               \
    }                                                                                     \
    int as_##kind(PyObject *capsule, void *handle)                                        \
    {                                                                                     \
        *(vxm_##kind **)handle = PyCapsule_GetPointer(capsule, "voxmill." #kind);         \
        return *(vxm_##kind **)handle != NULL;                                            \
    }                                                                                     \
    PyObject *wrap_##kind(vxm_status status, vxm_##kind **handle, const vxm_error *error) \
    {                                                                                     \
        if (status != VXM_OK)                                                             \
            return raise_status(status, error);                                           \
        PyObject *capsule = PyCapsule_New(*handle, "voxmill." #kind, free_##kind);        \
        if (!capsule)                                                                     \
            vxm_##kind##_free(*handle);                                                   \
        return capsule;                                                                   \
    }

DEFINE_HANDLE(context)
DEFINE_HANDLE(source)
DEFINE_HANDLE(sink)
DEFINE_HANDLE(pipeline)
DEFINE_HANDLE(report)
DEFINE_HANDLE(table)

int as_integers(PyObject *tuple, void *integers)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count > VXM_MAX_AXES)
        PyErr_Format(PyExc_ValueError, "an image has at most %d axes, not %zd", VXM_MAX_AXES,
                     count);
    for (Py_ssize_t a = 0; a < count && !PyErr_Occurred(); a++)
        ((int64_t *)integers)[a] = PyLong_AsLongLong(PyTuple_GetItem(tuple, a));
    return !PyErr_Occurred();
}

int as_info(PyObject *description, void *info)
{
    vxm_image_info *made = info;
    *made = (vxm_image_info)VXM_INIT(vxm_image_info);
    int type;
    PyObject *shape, *spacing = NULL;
    const char *axes, *unit = NULL;
    if (!PyArg_ParseTuple(description, "iOs|Os", &type, &shape, &axes, &spacing, &unit) ||
        !as_integers(shape, made->shape))
        return 0;
    made->type = (vxm_type)type;
    made->ndim = (int)PyTuple_Size(shape);
    snprintf(made->axes, sizeof made->axes, "%s", axes);
    if (unit && snprintf(made->unit, sizeof made->unit, "%s", unit) >= (int)sizeof made->unit)
        PyErr_Format(PyExc_ValueError, "unit '%s' is too long", unit);
    for (int a = 0; spacing && a < made->ndim && !PyErr_Occurred(); a++) {
        PyObject *step = PyTuple_GetItem(spacing, a);
        made->spacing[a] = step ? PyFloat_AsDouble(step) : 0;
    }
    return !PyErr_Occurred();
}

int as_text(PyObject *bytes, void *text)
{
    *(char **)text = NULL;
    return bytes == Py_None || PyBytes_AsStringAndSize(bytes, text, NULL) == 0;
}

const char **texts_of(PyObject *tuple, size_t *count)
{
    const Py_ssize_t size = PyTuple_Size(tuple);
    if (size < 0)
        return NULL;
    const char **texts = PyMem_Calloc((size_t)size + 1, sizeof *texts);
    if (!texts)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts && i < size; i++) {
        if (!as_text(PyTuple_GetItem(tuple, i), &texts[i])) {
            PyMem_Free(texts);
            texts = NULL;
        }
    }
    *count = (size_t)size;
    return texts;
}

void append_to(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) != 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *from_integers(const int64_t *integers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(integers[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *from_text(const char *text)
{
    return text ? PyUnicode_DecodeFSDefault(text) : Py_NewRef(Py_None);
}

PyObject *from_utf8(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *from_info(const vxm_image_info *info)
{
    PyObject *spacing = PyList_New(0);
    for (int a = 0; a < info->ndim; a++)
        append_to(&spacing, PyFloat_FromDouble(info->spacing[a]));
    return Py_BuildValue("iNsNN", (int)info->type, from_integers(info->shape, info->ndim),
                         info->axes, spacing, from_utf8(info->unit));
}
