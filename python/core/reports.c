/* What a run reports: its summary, its measurements and their tables. */
#include "core.h"

#include <math.h>

PyObject *from_warnings(const vxm_report *report)
{
    PyObject *warnings = PyList_New(0);
    const char *text;
    for (size_t i = 0; (text = vxm_report_warning(report, i)); i++)
        append_to(&warnings, from_text(text));
    return warnings;
}

/* None unless it is finite, since a report goes to JSON. */
static PyObject *from_finite(double number)
{
    return isfinite(number) ? PyFloat_FromDouble(number) : Py_NewRef(Py_None);
}

/* `value` is a number, or a list with one for each group. */
static PyObject *from_found(const vxm_report *report, size_t index)
{
    vxm_found found = VXM_INIT(vxm_found);
    vxm_report_found(report, index, &found, NULL);
    PyObject *value = found.count == 1 ? from_finite(found.values[0]) : PyList_New(0);
    for (size_t i = 0; found.count > 1 && i < found.count; i++)
        append_to(&value, from_finite(found.values[i]));
    return Py_BuildValue("{ss ss sN}", "step", found.step, "name", found.name, "value", value);
}

/* The report as the command writes it. */
static PyObject *report_summary(PyObject *module, PyObject *capsule)
{
    vxm_report *report;
    if (!as_report(capsule, &report))
        return NULL;
    PyObject *devices = PyList_New(0), *found = PyList_New(0);
    const char *name;
    int64_t tiles;
    for (size_t i = 0; (name = vxm_report_device(report, i, &tiles)); i++)
        append_to(&devices,
                  Py_BuildValue("{ss si sL sd}", "name", name, "rank", 0, "tiles", (long long)tiles,
                                "compute_seconds", vxm_report_compute_seconds(report, i)));
    for (size_t i = 0; i < vxm_report_found_count(report); i++)
        append_to(&found, from_found(report, i));
    return Py_BuildValue("{sd si si sN sN sN}", "seconds", vxm_report_seconds(report), "passes",
                         vxm_report_passes(report), "skipped", vxm_report_skipped(report),
                         "devices", devices, "warnings", from_warnings(report), "found", found);
}

/* Takes (report, name), and gives the report of `write NAME`, or the run's own for None. */
static const vxm_report *named_report(PyObject *arguments)
{
    vxm_report *report;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&z", as_report, &report, &name))
        return NULL;
    const vxm_report *named = name ? vxm_report_named(report, name) : report;
    if (!named)
        PyErr_Format(PyExc_KeyError, "no table was written to %s", name);
    return named;
}

static PyObject *from_measurement(const vxm_report *report, size_t group)
{
    typedef unsigned long long count;
    vxm_measurement found = VXM_INIT(vxm_measurement);
    vxm_report_measurement(report, group, &found, NULL);
    if (found.kind == VXM_HISTOGRAM)
        return Py_BuildValue("{sL sd sd sd sN sN sN sK sK sK}", "bins", (long long)found.bins,
                             "low", found.low, "step", found.step, "high", found.high, "counts",
                             PyByteArray_FromStringAndSize((const char *)found.counts,
                                                           found.counts ? 8 * found.bins : 0),
                             "edges",
                             PyByteArray_FromStringAndSize((const char *)found.edges,
                                                           found.edges ? 8 * (found.bins + 1) : 0),
                             "density",
                             PyByteArray_FromStringAndSize((const char *)found.densities,
                                                           found.densities ? 8 * found.bins : 0),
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

static PyObject *report_measurements(PyObject *module, PyObject *arguments)
{
    const vxm_report *report = named_report(arguments);
    PyObject *groups = report ? PyList_New(0) : NULL;
    for (size_t group = 0; groups && group < vxm_report_measurement_count(report); group++)
        append_to(&groups, from_measurement(report, group));
    return groups;
}

/* (name, NumPy's name of the type, cells). Numbers come as their address and count, and text as a
 * list. */
static PyObject *from_column(const vxm_table *table, size_t index)
{
    vxm_column column = VXM_INIT(vxm_column);
    vxm_table_column(table, index, &column, NULL);
    if (column.type != VXM_COLUMN_TEXT)
        return Py_BuildValue(
            "NsN", from_utf8(column.name), column.type == VXM_COLUMN_INT64 ? "int64" : "float64",
            Py_BuildValue("NL", PyLong_FromVoidPtr((void *)column.data), (long long)column.rows));
    PyObject *cells = PyList_New(0);
    for (int64_t row = 0; cells && row < column.rows; row++)
        append_to(&cells, from_utf8(((const char *const *)column.data)[row]));
    return Py_BuildValue("NsN", from_utf8(column.name), "str", cells);
}

/* What owns the cells, and the columns. */
static PyObject *report_table(PyObject *module, PyObject *arguments)
{
    const vxm_report *report = named_report(arguments);
    if (!report)
        return NULL;
    vxm_table *table;
    vxm_error error;
    vxm_status status;
    WITHOUT_GIL(status, vxm_report_table(report, &table, &error));
    PyObject *owner = wrap_table(status, &table, &error);
    if (!owner)
        return NULL;
    PyObject *columns = PyList_New(0);
    for (size_t c = 0; columns && c < vxm_table_column_count(table); c++)
        append_to(&columns, from_column(table, c));
    return Py_BuildValue("NN", owner, columns);
}

PyMethodDef report_functions[] = {{"report_summary", report_summary, METH_O, NULL},
                                  {"report_measurements", report_measurements, METH_VARARGS, NULL},
                                  {"report_table", report_table, METH_VARARGS, NULL},
                                  {NULL, NULL, 0, NULL}};
