/* The report of a run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/tables/tables.h"
#include "run/job.h"

double vxm_report_seconds(const vxm_report *report)
{
    return report ? report->seconds : 0;
}

int vxm_report_passes(const vxm_report *report)
{
    return report ? report->passes : 0;
}

int vxm_report_skipped(const vxm_report *report)
{
    return report && report->skipped;
}

const char *vxm_report_device(const vxm_report *report, size_t index, int64_t *tiles)
{
    if (!report || index >= report->device_count)
        return NULL;
    if (tiles)
        *tiles = report->devices[index].tally.tiles;
    return report->devices[index].id;
}

int vxm_report_rank(const vxm_report *report, size_t index)
{
    return index < report->device_count ? report->devices[index].rank : 0;
}

vxm_status vxm_report_add_device(vxm_report *report, const char *id, int rank, vxm_tally tally,
                                 vxm_error *error)
{
    vxm_reported_device *devices =
        realloc(report->devices, (report->device_count + 1) * sizeof *devices);
    if (!devices)
        return VXM_FAIL_MEMORY(error);
    report->devices = devices;
    vxm_reported_device *added = &devices[report->device_count++];
    *added = (vxm_reported_device){.rank = rank, .tally = tally};
    snprintf(added->id, sizeof added->id, "%.*s", (int)sizeof added->id - 1, id);
    return VXM_OK;
}

double vxm_report_compute_seconds(const vxm_report *report, size_t index)
{
    return report && index < report->device_count ? report->devices[index].tally.compute_seconds
                                                  : 0;
}

const char *vxm_report_warning(const vxm_report *report, size_t index)
{
    return report && index < report->warnings.count ? report->warnings.items[index] : NULL;
}

/* Leaves out the entries that the user gave. NULL past the last one. */
static const vxm_found_entry *found_entry(const vxm_report *report, size_t index)
{
    for (size_t i = 0; report && i < report->found.count; i++)
        if (!report->found.entries[i].is_given && !index--)
            return &report->found.entries[i];
    return NULL;
}

size_t vxm_report_found_count(const vxm_report *report)
{
    size_t count = 0;
    while (found_entry(report, count))
        count++;
    return count;
}

vxm_status vxm_report_found(const vxm_report *report, size_t index, vxm_found *found,
                            vxm_error *error)
{
    const vxm_found_entry *entry = found_entry(report, index);
    if (!entry)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the report has no found number %zu", index);
    const vxm_found ours = {
        .step = entry->step, .name = entry->name, .count = entry->count, .values = entry->values};
    return vxm_export_struct(found, &ours, sizeof ours, error);
}

const vxm_report *vxm_report_named(const vxm_report *report, const char *name)
{
    while (report && name && (!report->name || strcmp(report->name, name) != 0))
        report = report->next;
    return report;
}

size_t vxm_report_measurement_count(const vxm_report *report)
{
    return report ? report->measurements.count : 0;
}

vxm_status vxm_report_measurement(const vxm_report *report, size_t group,
                                  vxm_measurement *measurement, vxm_error *error)
{
    if (group >= vxm_report_measurement_count(report))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the report has no measurement number %zu",
                        group);
    return vxm_export_struct(measurement, &report->measurements.each[group], sizeof *measurement,
                             error);
}

vxm_status vxm_report_measurement_json(const vxm_report *report, char **text, vxm_error *error)
{
    VXM_REQUIRE(report && text, error);
    const vxm_measurements *found = &report->measurements;
    if (!vxm_measurements_are_whole(found))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the report holds no whole measurement");
    return vxm_table_json(found, text, error);
}

void vxm_report_clear(vxm_report *report)
{
    free(report->devices);
    vxm_strings_clear(&report->warnings);
    vxm_found_clear(&report->found);
    vxm_measurements_clear(&report->measurements);
    free(report->name);
    vxm_report_free(report->next);
}

void vxm_report_free(vxm_report *report)
{
    if (report)
        vxm_report_clear(report);
    free(report);
}
