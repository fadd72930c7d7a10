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

static PyObject *from_measurement(const vxm_report *report, size_t group)
{
    typedef unsigned long long count;
    vxm_measurement found = VXM_INIT(vxm_measurement);
    vxm_report_measurement(report, group, &found, NULL);
    if (found.kind == VXM_HISTOGRAM)
        return Py_BuildValue("{sL sd sd sd sN sK sK sK}", "bins", (long long)found.bins, "low",
                             found.low, "step", found.step, "high", found.high, "counts",
                             PyByteArray_FromStringAndSize((const char *)found.counts,
                                                           found.counts ? 8 * found.bins : 0),
                             "below", (count)found.below, "above", (count)found.above, "nan",
                             (count)found.nan);
    PyObject *percentiles = PyList_New(0);
    for (size_t i = 0; i < found.percentile_count; i++)
        append_to(&percentiles, PyFloat_FromDouble(found.percentiles[i]));
    return Py_BuildValue("{sK sK sK sd sd sd sd sd sN}", "count", (count)found.count, "nan",
                         (count)found.nan, "infinite", (count)found.infinite, "min", found.min,
                         "max", found.max, "sum", found.sum, "mean", found.mean, "std", found.std,
                         "percentiles", percentiles);
}

/* (the report as the command writes it, the measurements) */
static PyObject *from_report(const vxm_report *report)
{
    PyObject *devices = PyList_New(0), *warnings = PyList_New(0);
    const char *text;
    int64_t tiles;
    for (size_t i = 0; (text = vxm_report_device(report, i, &tiles)); i++)
        append_to(&devices,
                  Py_BuildValue("{ss si sL sd}", "name", text, "rank", 0, "tiles", (long long)tiles,
                                "compute_seconds", vxm_report_compute_seconds(report, i)));
    for (size_t i = 0; (text = vxm_report_warning(report, i)); i++)
        append_to(&warnings, from_text(text));
    PyObject *measurements = PyList_New(0);
    for (size_t group = 0; measurements && group < vxm_report_measurement_count(report); group++)
        append_to(&measurements, from_measurement(report, group));
    return Py_BuildValue("{sd si si sN sN}N", "seconds", vxm_report_seconds(report), "passes",
                         vxm_report_passes(report), "skipped", vxm_report_skipped(report),
                         "devices", devices, "warnings", warnings, measurements);
}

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
    PyObject *answer = watcher.raised     ? NULL
                       : status == VXM_OK ? from_report(report)
                                          : raise_status(status, &error);
    vxm_report_free(report);
    return answer;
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
                               {"explain", explain, METH_VARARGS, NULL},
                               {"warm_up", warm_up, METH_VARARGS, NULL},
                               {NULL, NULL, 0, NULL}};
