/* The module, its exceptions, and what needs no handle. */
#include "core.h"

#include <errno.h>

static PyObject *device_error;

/* The library's messages name command-line options. This puts Python's keywords in their place. */
static PyObject *in_python_words(const char *text)
{
    static const char *const phrases[][2] = {{" --overwrite", " overwrite=True"},
                                             {" --resume", " resume=True"},
                                             {" --memory", " memory="},
                                             {" --device-memory", " device_memory="},
                                             {"--axes ", "axes= "},
                                             {" --join ", " join="},
                                             {" --scratch", " scratch="},
                                             {" --spacing", " spacing="},
                                             {" --interval", " interval="},
                                             {"'voxmill devices'", "voxmill.devices()"}};
    PyObject *message = from_text(text);
    for (size_t i = 0; message && i < sizeof phrases / sizeof *phrases; i++) {
        PyObject *next =
            PyObject_CallMethod(message, "replace", "ss", phrases[i][0], phrases[i][1]);
        Py_DECREF(message);
        message = next;
    }
    return message;
}

static PyObject *kind_of_os_error(const char *message)
{
    if (strstr(message, strerror(ENOENT)))
        return PyExc_FileNotFoundError;
    if (strstr(message, strerror(EACCES)))
        return PyExc_PermissionError;
    return strstr(message, ": already exists") ? PyExc_FileExistsError : PyExc_OSError;
}

PyObject *raise_status(vxm_status status, const vxm_error *error)
{
    /* A signal's handler has raised while the library waited for a server. */
    if (PyErr_Occurred())
        return NULL;
    PyObject *const kinds[] = {[VXM_ERROR_ARGUMENT] = PyExc_ValueError,
                               [VXM_ERROR_IO] = kind_of_os_error(error->message),
                               [VXM_ERROR_DEVICE] = device_error,
                               [VXM_ERROR_MEMORY] = PyExc_MemoryError,
                               [VXM_CANCELLED] = PyExc_KeyboardInterrupt,
                               [VXM_ERROR_MISMATCH] = PyExc_FileExistsError};
    PyObject *message = in_python_words(error->message);
    if (message)
        PyErr_SetObject(kinds[status], message);
    Py_XDECREF(message);
    return NULL;
}

static PyObject *describe_parameter(size_t step, size_t parameter)
{
    vxm_parameter_info info = VXM_INIT(vxm_parameter_info);
    vxm_parameter_describe(step, parameter, &info, NULL);
    PyObject *choices = PyList_New(0);
    for (size_t i = 0; info.choices && info.choices[i]; i++)
        append_to(&choices, PyUnicode_FromString(info.choices[i]));
    return Py_BuildValue("{ss ss ss sz sN sN sN}", "name", info.name, "kind", info.kind, "help",
                         info.help, "default", info.default_text, "choices", choices, "required",
                         PyBool_FromLong(info.required), "broadcasts",
                         PyBool_FromLong(info.broadcasts));
}

static PyObject *describe_steps(size_t first, size_t last)
{
    PyObject *all = PyList_New(0);
    for (size_t step = first; all && step <= last; step++) {
        vxm_step_info info = VXM_INIT(vxm_step_info);
        vxm_step_describe(step, &info, NULL);
        PyObject *parameters = PyList_New(0);
        for (size_t p = 0; parameters && p < info.parameter_count; p++)
            append_to(&parameters, describe_parameter(step, p));
        append_to(&all, Py_BuildValue("{ss ss ss ss sN}", "name", info.name, "summary",
                                      info.summary, "help", info.help, "example", info.example,
                                      "parameters", parameters));
    }
    return all;
}

static PyObject *steps(PyObject *module, PyObject *nothing)
{
    return describe_steps(0, vxm_step_count() - 1);
}

static PyObject *words(PyObject *module, PyObject *nothing)
{
    return describe_steps(VXM_WORD_AS, VXM_WORD_WRITE);
}

static PyObject *devices(PyObject *module, PyObject *nothing)
{
    vxm_device_list *list;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_device_list_create(&list, &error));
    if (status != VXM_OK)
        return raise_status(status, &error);
    PyObject *all = PyList_New(0);
    for (size_t i = 0; all && i < vxm_device_list_count(list); i++) {
        vxm_device_info info = VXM_INIT(vxm_device_info);
        vxm_device_list_get(list, i, &info, NULL);
        append_to(&all, Py_BuildValue("ssNNNKN", info.id, info.backend, from_text(info.name),
                                      PyBool_FromLong(info.available), PyBool_FromLong(info.is_gpu),
                                      (unsigned long long)info.memory, from_text(info.note)));
    }
    vxm_device_list_free(list);
    return all;
}

static PyObject *parse_size(PyObject *module, PyObject *arguments)
{
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    uint64_t bytes;
    vxm_error error;
    const vxm_status status = vxm_parse_size(text, &bytes, &error);
    return status == VXM_OK ? PyLong_FromUnsignedLongLong(bytes) : raise_status(status, &error);
}

static PyObject *set_readers_command(PyObject *module, PyObject *tuple)
{
    size_t count;
    vxm_error error;
    const char **command = texts_of(tuple, &count);
    if (!command)
        return NULL;
    const vxm_status status = vxm_set_readers_command(command, count, &error);
    PyMem_Free((void *)command);
    return status == VXM_OK ? Py_NewRef(Py_None) : raise_status(status, &error);
}

static PyMethodDef functions[] = {{"steps", steps, METH_NOARGS, NULL},
                                  {"words", words, METH_NOARGS, NULL},
                                  {"devices", devices, METH_NOARGS, NULL},
                                  {"parse_size", parse_size, METH_VARARGS, NULL},
                                  {"set_readers_command", set_readers_command, METH_O, NULL},
                                  {NULL, NULL, 0, NULL}};

/* Only a thread of Python's own can have a signal to handle. */
static int is_interrupted(void)
{
    if (!PyGILState_GetThisThreadState())
        return 0;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return has_raised;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "voxmill._core", .m_size = -1,
                                     .m_methods = functions};
    vxm_set_interrupt_check(is_interrupted);
    device_error = PyErr_NewExceptionWithDoc(
        "voxmill.DeviceError", "A device is missing, or has failed.", PyExc_RuntimeError, NULL);
    PyObject *module = device_error ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, end_functions) ||
                   PyModule_AddFunctions(module, pipeline_functions) ||
                   PyModule_AddFunctions(module, run_functions) ||
                   PyModule_AddFunctions(module, report_functions) ||
                   PyModule_AddObjectRef(module, "DeviceError", device_error) ||
                   PyModule_AddStringConstant(module, "version", vxm_version())))
        Py_CLEAR(module);
    return module;
}
