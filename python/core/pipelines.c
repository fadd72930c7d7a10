/* Pipelines, and what they make of a source without running. */
#include "core.h"

static PyObject *pipeline_from_words(PyObject *module, PyObject *tuple)
{
    size_t count;
    const char **words = texts_of(tuple, &count);
    if (!words)
        return NULL;
    vxm_pipeline *pipeline;
    vxm_error error;
    const vxm_status status = vxm_pipeline_from_words(words, count, &pipeline, &error);
    PyMem_Free(words);
    return wrap_pipeline(status, &pipeline, &error);
}

static PyObject *pipeline_load(PyObject *module, PyObject *arguments)
{
    const char *path;
    vxm_pipeline *pipeline;
    vxm_error error;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    return wrap_pipeline(vxm_pipeline_load(path, &pipeline, &error), &pipeline, &error);
}

static PyObject *pipeline_bind(PyObject *module, PyObject *arguments)
{
    vxm_pipeline *pipeline;
    const char *name;
    vxm_source *source;
    vxm_error error;
    if (!PyArg_ParseTuple(arguments, "O&sO&", as_pipeline, &pipeline, &name, as_source, &source))
        return NULL;
    const vxm_status status = vxm_pipeline_bind(pipeline, name, source, &error);
    return status == VXM_OK ? Py_NewRef(Py_None) : raise_status(status, &error);
}

static PyObject *pipeline_set_answers(PyObject *module, PyObject *arguments)
{
    vxm_pipeline *pipeline;
    const char *answers;
    vxm_error error;
    if (!PyArg_ParseTuple(arguments, "O&s", as_pipeline, &pipeline, &answers))
        return NULL;
    const vxm_status status = vxm_pipeline_set_answers(pipeline, answers, &error);
    return status == VXM_OK ? Py_NewRef(Py_None) : raise_status(status, &error);
}

static PyObject *pipeline_text(PyObject *module, PyObject *capsule)
{
    vxm_pipeline *pipeline;
    return as_pipeline(capsule, &pipeline) ? from_text(vxm_pipeline_text(pipeline)) : NULL;
}

static PyObject *pipeline_steps(PyObject *module, PyObject *capsule)
{
    vxm_pipeline *pipeline;
    if (!as_pipeline(capsule, &pipeline))
        return NULL;
    PyObject *steps = PyList_New(0);
    vxm_step_info step = VXM_INIT(vxm_step_info);
    for (size_t at = 0;
         steps && vxm_step_describe(vxm_pipeline_step(pipeline, at), &step, NULL) == VXM_OK; at++) {
        PyObject *values = PyList_New(0);
        for (size_t p = 0; values && p < step.parameter_count; p++)
            append_to(&values, from_text(vxm_pipeline_value(pipeline, at, p)));
        append_to(&steps, Py_BuildValue("sN", step.name, values));
    }
    return steps;
}

static PyObject *result_info(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    vxm_pipeline *pipeline;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_source, &source, as_pipeline, &pipeline))
        return NULL;
    vxm_image_info info = VXM_INIT(vxm_image_info);
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_result_info(source, pipeline, &info, &error));
    return status == VXM_OK ? from_info(&info) : raise_status(status, &error);
}

static PyObject *result_metadata(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    vxm_pipeline *pipeline;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_source, &source, as_pipeline, &pipeline))
        return NULL;
    char *json = NULL;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_result_metadata(source, pipeline, &json, &error));
    PyObject *text = status == VXM_OK ? from_utf8(json) : raise_status(status, &error);
    vxm_free(json);
    return text;
}

/* (flats, darks, the angles' bytes or None, energy, distance, has_monitor) */
static PyObject *result_scan(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    vxm_pipeline *pipeline;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_source, &source, as_pipeline, &pipeline))
        return NULL;
    vxm_scan_info scan = VXM_INIT(vxm_scan_info);
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_result_scan(source, pipeline, &scan, &error));
    if (status != VXM_OK)
        return raise_status(status, &error);
    PyObject *made = Py_BuildValue("LLy#ddN", (long long)scan.flats, (long long)scan.darks,
                                   (const char *)scan.angles,
                                   (Py_ssize_t)(scan.angle_count * (int64_t)sizeof(double)),
                                   scan.energy, scan.distance, PyBool_FromLong(scan.has_monitor));
    vxm_free(scan.angles);
    return made;
}

/* (kind, [(name, type)], bins, is_global, searches, has_provisional_shape) */
static PyObject *describe_results(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    vxm_pipeline *pipeline;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_source, &source, as_pipeline, &pipeline))
        return NULL;
    vxm_results results = VXM_INIT(vxm_results);
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_describe_results(source, pipeline, &results, &error));
    if (status != VXM_OK)
        return raise_status(status, &error);
    PyObject *images = PyList_New(0);
    for (int r = 0; r < results.count; r++)
        append_to(&images, Py_BuildValue("zi", results.names[r], (int)results.types[r]));
    return Py_BuildValue("iNLNiNNN", (int)results.kind, images, (long long)results.bins,
                         PyBool_FromLong(results.is_global), results.searches,
                         PyBool_FromLong(results.has_provisional_shape),
                         PyBool_FromLong(results.holds_objects), from_info(&results.info));
}

static PyObject *needed_ranges(PyObject *module, PyObject *arguments)
{
    vxm_source *source;
    vxm_pipeline *pipeline;
    const char *operand;
    if (!PyArg_ParseTuple(arguments, "O&O&z", as_source, &source, as_pipeline, &pipeline, &operand))
        return NULL;
    vxm_ranges ranges = VXM_INIT(vxm_ranges);
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_needed_ranges(source, pipeline, operand, &ranges, &error));
    if (status != VXM_OK)
        return raise_status(status, &error);
    PyObject *axes = PyList_New(0);
    for (int a = 0; axes && a < VXM_MAX_AXES && ranges.count[a]; a++)
        append_to(&axes, Py_BuildValue("NN", from_integers(ranges.start[a], ranges.count[a]),
                                       from_integers(ranges.stop[a], ranges.count[a])));
    return axes;
}

PyMethodDef pipeline_functions[] = {
    {"pipeline_from_words", pipeline_from_words, METH_O, NULL},
    {"pipeline_load", pipeline_load, METH_VARARGS, NULL},
    {"pipeline_bind", pipeline_bind, METH_VARARGS, NULL},
    {"pipeline_set_answers", pipeline_set_answers, METH_VARARGS, NULL},
    {"pipeline_text", pipeline_text, METH_O, NULL},
    {"pipeline_steps", pipeline_steps, METH_O, NULL},
    {"result_info", result_info, METH_VARARGS, NULL},
    {"result_metadata", result_metadata, METH_VARARGS, NULL},
    {"result_scan", result_scan, METH_VARARGS, NULL},
    {"describe_results", describe_results, METH_VARARGS, NULL},
    {"needed_ranges", needed_ranges, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL}};
