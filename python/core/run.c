/* Contexts, and running. */
#include "core.h"

static PyObject *context_create(PyObject *module, PyObject *arguments)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    long long memory, device_memory;
    if (!PyArg_ParseTuple(arguments, "zLLiO&z", &options.devices, &memory, &device_memory,
                          &options.threads, as_text, &options.scratch, &options.simd))
        return NULL;
    options.memory = (uint64_t)memory;
    options.device_memory = (uint64_t)device_memory;
    vxm_context *context;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_context_create(&options, &context, &error));
    return wrap_context(status, &context, &error);
}

typedef struct watch {
    PyObject *progress;
    PyThreadState *thread;
    bool raised;
} watch;

/* On the caller's thread, where signal handlers run. An exception waits there for the run's end. */
static int on_progress(void *user, uint64_t done, uint64_t total)
{
    watch *self = user;
    if (self->raised)
        return 1;
    PyEval_RestoreThread(self->thread);
    self->raised = PyErr_CheckSignals() != 0;
    if (!self->raised && self->progress != Py_None) {
        PyObject *answer = PyObject_CallFunction(self->progress, "KK", (unsigned long long)done,
                                                 (unsigned long long)total);
        self->raised = !answer;
        Py_XDECREF(answer);
    }
    self->thread = PyEval_SaveThread();
    return self->raised;
}

/* Returns the report and its warnings. */
static PyObject *run(PyObject *module, PyObject *arguments)
{
    vxm_context *context;
    vxm_source *source;
    vxm_pipeline *pipeline;
    vxm_sink *sink;
    watch watcher = {.raised = false};
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O", as_context, &context, as_source, &source,
                          as_pipeline, &pipeline, as_sink, &sink, &watcher.progress))
        return NULL;
    const vxm_run_options options = {sizeof options, on_progress, &watcher};
    vxm_report *report = NULL;
    vxm_error error;
    watcher.thread = PyEval_SaveThread();
    const vxm_status status = vxm_run(context, source, pipeline, sink, &options, &report, &error);
    PyEval_RestoreThread(watcher.thread);
    if (watcher.raised) {
        vxm_report_free(report);
        return NULL;
    }
    PyObject *capsule = wrap_report(status, &report, &error);
    return capsule ? Py_BuildValue("NN", capsule, from_warnings(report)) : NULL;
}

static PyObject *search(PyObject *module, PyObject *arguments)
{
    vxm_context *context;
    vxm_source *source;
    vxm_pipeline *pipeline;
    watch watcher = {.raised = false};
    if (!PyArg_ParseTuple(arguments, "O&O&O&O", as_context, &context, as_source, &source,
                          as_pipeline, &pipeline, &watcher.progress))
        return NULL;
    const vxm_run_options options = {sizeof options, on_progress, &watcher};
    char *text = NULL;
    vxm_error error;
    watcher.thread = PyEval_SaveThread();
    const vxm_status status = vxm_run_searches(context, source, pipeline, &options, &text, &error);
    PyEval_RestoreThread(watcher.thread);
    PyObject *answers = watcher.raised     ? NULL
                        : status == VXM_OK ? from_text(text)
                                           : raise_status(status, &error);
    vxm_free(text);
    return answers;
}

static PyObject *explain(PyObject *module, PyObject *arguments)
{
    vxm_context *context;
    vxm_source *source;
    vxm_pipeline *pipeline;
    vxm_sink *sink;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", as_context, &context, as_source, &source,
                          as_pipeline, &pipeline, as_sink, &sink))
        return NULL;
    char *text = NULL;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_explain(context, source, pipeline, sink, &text, &error));
    PyObject *answer = status == VXM_OK ? from_text(text) : raise_status(status, &error);
    vxm_free(text);
    return answer;
}

static PyObject *warm_up(PyObject *module, PyObject *arguments)
{
    vxm_context *context;
    vxm_image_info info;
    vxm_pipeline *pipeline;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_context, &context, as_info, &info, as_pipeline,
                          &pipeline))
        return NULL;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_warm_up(context, &info, pipeline, &error));
    return status == VXM_OK ? Py_NewRef(Py_None) : raise_status(status, &error);
}

PyMethodDef run_functions[] = {{"context_create", context_create, METH_VARARGS, NULL},
                               {"run", run, METH_VARARGS, NULL},
                               {"search", search, METH_VARARGS, NULL},
                               {"explain", explain, METH_VARARGS, NULL},
                               {"warm_up", warm_up, METH_VARARGS, NULL},
                               {NULL, NULL, 0, NULL}};
