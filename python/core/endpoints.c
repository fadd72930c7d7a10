/* Sources and sinks. */
#include "core.h"

#include <stdlib.h>

/* DLPack's DLTensor, which also starts the struct in a "dltensor" capsule. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_kind, device_number, ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in items; no strides means C order */
    uint64_t byte_offset;
} dlpack_tensor;

/* Leaves the capsule unconsumed, so that it keeps the memory alive, and releases it in the end. */
static PyObject *read_dlpack(PyObject *module, PyObject *capsule)
{
    const dlpack_tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor)
        return NULL;
    return Py_BuildValue("(iii)NKN", tensor->type_code, tensor->bits, tensor->lanes,
                         from_integers(tensor->shape, tensor->ndim),
                         (unsigned long long)((uintptr_t)tensor->data + tensor->byte_offset),
                         from_integers(tensor->strides, tensor->strides ? tensor->ndim : 0));
}

static PyObject *address_of(PyObject *module, PyObject *array)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) != 0)
        return NULL;
    PyObject *address = PyLong_FromVoidPtr(view.buf);
    PyBuffer_Release(&view);
    return address;
}

/* (address, strides, stream), where a stream other than None means CUDA memory. */
static int as_array(PyObject *place, void *array)
{
    vxm_array *made = array;
    *made = (vxm_array)VXM_INIT(vxm_array);
    PyObject *address, *stream;
    if (!PyArg_ParseTuple(place, "OO&O", &address, as_integers, made->strides, &stream))
        return 0;
    made->data = PyLong_AsVoidPtr(address);
    made->memory = stream == Py_None ? VXM_MEMORY_HOST : VXM_MEMORY_CUDA;
    made->stream = stream == Py_None ? NULL : PyLong_AsVoidPtr(stream);
    return !PyErr_Occurred();
}

/* The adapter has a `form`, (axes, bytes a voxel), and a method `move` that sees to its own
 * failures. Voxels are copied, since Python code could hold on to a view of the library's buffers.
 */
static bool call_back(PyObject *adapter, const vxm_box *box, void *data, bool writing)
{
    int ndim;
    Py_ssize_t bytes;
    PyObject *form = PyObject_GetAttrString(adapter, "form");
    const bool known = form && PyArg_ParseTuple(form, "in", &ndim, &bytes);
    Py_XDECREF(form);
    if (!known)
        return false;
    for (int a = 0; a < ndim; a++)
        bytes *= box->count[a];
    PyObject *answer = PyObject_CallMethod(
        adapter, "move", "NNNN", from_integers(box->start, ndim), from_integers(box->count, ndim),
        from_integers(box->step, ndim),
        writing ? PyByteArray_FromStringAndSize(data, bytes) : Py_NewRef(Py_None));
    bool done = answer != NULL;
    if (done && !writing) {
        Py_buffer voxels;
        done = PyObject_GetBuffer(answer, &voxels, PyBUF_SIMPLE) == 0;
        if (done) {
            done = voxels.len == bytes;
            WITHOUT_GIL(data, memcpy(data, voxels.buf, done ? (size_t)bytes : 0));
            PyBuffer_Release(&voxels);
        }
    }
    Py_XDECREF(answer);
    return done;
}

static int move_box(PyObject *adapter, const vxm_box *box, void *data, bool writing)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool done = call_back(adapter, box, data, writing);
    PyErr_Clear();
    PyGILState_Release(state);
    return !done;
}

static int read_box(void *adapter, const vxm_box *box, void *data, vxm_error *error)
{
    return move_box(adapter, box, data, false);
}

static int write_box(void *adapter, const vxm_box *box, void *data, vxm_error *error)
{
    return move_box(adapter, box, data, true);
}

static PyObject *split_name(PyObject *module, PyObject *name)
{
    const char *text = PyBytes_AsString(name);
    char *path, *part;
    if (!text)
        return NULL;
    if (vxm_split_name(text, &path, &part, NULL) != VXM_OK)
        return PyErr_NoMemory();
    PyObject *both = Py_BuildValue("yy", path, part);
    vxm_free(path);
    vxm_free(part);
    return both;
}

static PyObject *redact(PyObject *module, PyObject *bytes)
{
    const char *text = PyBytes_AsString(bytes);
    char *copy = text ? strdup(text) : NULL;
    if (!copy)
        return text ? PyErr_NoMemory() : NULL;
    vxm_redact(copy);
    PyObject *shown = PyBytes_FromString(copy);
    free(copy);
    return shown;
}

static PyObject *source_open(PyObject *module, PyObject *arguments)
{
    vxm_open_options options = VXM_INIT(vxm_open_options);
    PyObject *tuple;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "Ozz|zd", &tuple, &options.axes, &options.join,
                          &options.spacing, &options.interval))
        return NULL;
    const char **names = texts_of(tuple, &count);
    if (!names)
        return NULL;
    vxm_source *source;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_source_open(names, count, &options, &source, &error));
    PyMem_Free(names);
    return wrap_source(status, &source, &error);
}

static PyObject *source_from_array(PyObject *module, PyObject *arguments)
{
    vxm_image_info info;
    vxm_array array;
    vxm_source *source;
    vxm_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_info, &info, as_array, &array))
        return NULL;
    return wrap_source(vxm_source_from_array(&info, &array, &source, &error), &source, &error);
}

static PyObject *source_from_callback(PyObject *module, PyObject *arguments)
{
    vxm_image_info info;
    PyObject *adapter;
    int64_t chunk[VXM_MAX_AXES] = {0};
    if (!PyArg_ParseTuple(arguments, "O&OO&", as_info, &info, &adapter, as_integers, chunk))
        return NULL;
    vxm_source *source;
    vxm_error error;
    const vxm_status status = vxm_source_from_callback(&info, read_box, adapter, &source, &error);
    if (status == VXM_OK && chunk[0])
        vxm_source_set_chunks(source, chunk, NULL);
    return wrap_source(status, &source, &error);
}

static PyObject *source_set_channels(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    PyObject *tuple;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "O&O", as_source, &source, &tuple))
        return NULL;
    const char **names = texts_of(tuple, &count);
    if (!names)
        return NULL;
    vxm_error error;
    const vxm_status status = vxm_source_set_channels(source, names, count, &error);
    PyMem_Free(names);
    return status == VXM_OK ? Py_NewRef(Py_None) : raise_status(status, &error);
}

static PyObject *source_info(PyObject *module, PyObject *capsule)
{
    vxm_source *source;
    vxm_image_info info = VXM_INIT(vxm_image_info);
    if (!as_source(capsule, &source))
        return NULL;
    vxm_source_info(source, &info, NULL);
    PyObject *warnings = PyList_New(0);
    for (size_t i = 0; vxm_source_warning(source, i); i++)
        append_to(&warnings, from_text(vxm_source_warning(source, i)));
    return Py_BuildValue("NsNK", from_info(&info), vxm_source_format(source), warnings,
                         (unsigned long long)vxm_source_fingerprint(source));
}

static PyObject *source_uses_file(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", as_source, &source, &path))
        return NULL;
    return PyBool_FromLong(vxm_source_uses_file(source, path));
}

static PyObject *sink_to_file(PyObject *module, PyObject *arguments)
{
    vxm_file_options options = VXM_INIT(vxm_file_options);
    const char *path;
    vxm_sink *sink;
    vxm_error error;
    if (!PyArg_ParseTuple(arguments, "yppzzzz", &path, &options.overwrite, &options.resume,
                          &options.compress, &options.format_version, &options.levels,
                          &options.chunks))
        return NULL;
    return wrap_sink(vxm_sink_to_file(path, &options, &sink, &error), &sink, &error);
}

static PyObject *sink_to_array(PyObject *module, PyObject *arguments)
{
    vxm_image_info info;
    vxm_array array;
    vxm_sink *sink;
    vxm_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_info, &info, as_array, &array))
        return NULL;
    return wrap_sink(vxm_sink_to_array(&info, &array, &sink, &error), &sink, &error);
}

static PyObject *sink_to_callback(PyObject *module, PyObject *adapter)
{
    vxm_sink *sink;
    vxm_error error;
    return wrap_sink(vxm_sink_to_callback(write_box, adapter, &sink, &error), &sink, &error);
}

static PyObject *sink_to_several(PyObject *module, PyObject *tuple)
{
    const vxm_sink *sinks[VXM_MAX_RESULTS];
    const Py_ssize_t count = PyTuple_Size(tuple);
    for (Py_ssize_t r = 0; r < count && r < VXM_MAX_RESULTS; r++)
        if (!as_sink(PyTuple_GetItem(tuple, r), &sinks[r]))
            return NULL;
    vxm_sink *sink;
    vxm_error error;
    return count < 0
               ? NULL
               : wrap_sink(vxm_sink_to_several(sinks, (size_t)count, &sink, &error), &sink, &error);
}

/* Takes a tuple of names, each bytes or None, and a tuple with a sink for each. */
static PyObject *sink_to_named(PyObject *module, PyObject *arguments)
{
    PyObject *name_tuple, *sink_tuple;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "OO", &name_tuple, &sink_tuple))
        return NULL;
    const char **names = texts_of(name_tuple, &count);
    if (!names)
        return NULL;
    const vxm_sink **sinks = (const vxm_sink **)PyMem_Calloc(count + 1, sizeof(void *));
    bool converted = sinks || PyErr_NoMemory();
    for (size_t i = 0; sinks && converted && i < count; i++)
        converted = as_sink(PyTuple_GetItem(sink_tuple, (Py_ssize_t)i), &sinks[i]);
    vxm_sink *sink;
    vxm_error error;
    PyObject *made =
        converted ? wrap_sink(vxm_sink_to_named(names, sinks, count, &sink, &error), &sink, &error)
                  : NULL;
    PyMem_Free(names);
    PyMem_Free(sinks);
    return made;
}

static PyObject *sink_to_report(PyObject *module, PyObject *arguments)
{
    PyObject *place;
    long long capacity;
    vxm_array counts;
    if (!PyArg_ParseTuple(arguments, "OL", &place, &capacity) ||
        (place != Py_None && !as_array(place, &counts)))
        return NULL;
    vxm_sink *sink;
    vxm_error error;
    return wrap_sink(vxm_sink_to_report(place == Py_None ? NULL : &counts, capacity, &sink, &error),
                     &sink, &error);
}

PyMethodDef end_functions[] = {{"read_dlpack", read_dlpack, METH_O, NULL},
                               {"address_of", address_of, METH_O, NULL},
                               {"split_name", split_name, METH_O, NULL},
                               {"redact", redact, METH_O, NULL},
                               {"source_open", source_open, METH_VARARGS, NULL},
                               {"source_from_array", source_from_array, METH_VARARGS, NULL},
                               {"source_from_callback", source_from_callback, METH_VARARGS, NULL},
                               {"source_set_channels", source_set_channels, METH_VARARGS, NULL},
                               {"source_info", source_info, METH_O, NULL},
                               {"source_uses_file", source_uses_file, METH_VARARGS, NULL},
                               {"sink_to_file", sink_to_file, METH_VARARGS, NULL},
                               {"sink_to_array", sink_to_array, METH_VARARGS, NULL},
                               {"sink_to_several", sink_to_several, METH_O, NULL},
                               {"sink_to_named", sink_to_named, METH_VARARGS, NULL},
                               {"sink_to_report", sink_to_report, METH_VARARGS, NULL},
                               {"sink_to_callback", sink_to_callback, METH_O, NULL},
                               {NULL, NULL, 0, NULL}};
