/* Reading the headers of DICOM files, and choosing one series among them. */
#include <math.h>
#include <stdlib.h>

#include "io/formats/dicom/dicom.h"

static const vxm_dicom_frame *frames_of(const vxm_dicom_file *file)
{
    return (const vxm_dicom_frame *)(file->header + 1);
}

static vxm_status read_header(const char *path, vxm_dicom_file *made, vxm_reader *reader,
                              vxm_error *error)
{
    vxm_file file = {0};
    made->path = strdup(path);
    VXM_TRY(made->path ? vxm_file_open(path, &file, error) : VXM_FAIL_MEMORY(error));
    const vxm_dicom_request request = {.file_bytes = file.size};
    vxm_shim_call call = {&file, "its DICOM header", &request, .request_bytes = sizeof request};
    vxm_status status = vxm_call_shim(&vxm_dicom_shim, &call, error);
    made->header = call.reply;
    made->fingerprint = file.fingerprint;
    if (status == VXM_OK)
        status = vxm_reader_note_id(reader, file.id, error);
    vxm_file_close(&file);
    return status;
}

/* One series number may cover images that make no volume together: magnitude and phase, or a
 * localiser among the slices. Each kind counts as a series. */
static int compare_kinds(const vxm_dicom_image *a, const vxm_dicom_image *b)
{
    const vxm_dicom_header *ours = a->file->header, *theirs = b->file->header;
    const vxm_dicom_pixels *p = &ours->pixels, *q = &theirs->pixels;
    const int orders[] = {VXM_COMPARE(ours->series_number, theirs->series_number),
                          VXM_COMPARE(ours->series_hash, theirs->series_hash),
                          (*b->frame->component == 'm') - (*a->frame->component == 'm'),
                          strcmp(a->frame->component, b->frame->component),
                          p->rows - q->rows,
                          p->columns - q->columns,
                          p->samples - q->samples,
                          p->mosaic_slices - q->mosaic_slices,
                          b->frame->has_position - a->frame->has_position};
    for (size_t i = 0; i < VXM_COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static int compare_images(const void *left, const void *right)
{
    const vxm_dicom_image *a = left, *b = right;
    const int order = a->group != b->group ? VXM_COMPARE(a->group, b->group) : compare_kinds(a, b);
    return order ? order
           : a->frame->instance != b->frame->instance
               ? VXM_COMPARE(a->frame->instance, b->frame->instance)
           : a->file != b->file ? VXM_COMPARE(a->file, b->file)
                                : VXM_COMPARE(a->frame, b->frame);
}

/* A scanner that corrects for motion turns each mosaic a little. */
static bool lie_alike(const vxm_dicom_image *a, const vxm_dicom_image *b)
{
    const double tolerance = vxm_dicom_pixels_of(a)->mosaic_slices ? 0.2 : 1e-3;
    for (int i = 0; i < 6; i++)
        if (fabs(a->frame->orientation[i] - b->frame->orientation[i]) > tolerance ||
            fabs(a->frame->pixel_spacing[i % 2] - b->frame->pixel_spacing[i % 2]) >
                1e-3 * fabs(a->frame->pixel_spacing[i % 2]))
            return false;
    return true;
}

/* Numbers the series from 0, sorts the images by them, and returns how many there are. */
static int64_t group_images(vxm_dicom_image *images, int64_t count)
{
    qsort(images, (size_t)count, sizeof *images, compare_images);
    int64_t groups = 0;
    for (int64_t first = 0; first < count; first++) {
        if (images[first].group >= 0)
            continue;
        for (int64_t i = first; i < count && !compare_kinds(&images[first], &images[i]); i++)
            if (images[i].group < 0 && lie_alike(&images[first], &images[i]))
                images[i].group = groups;
        groups++;
    }
    qsort(images, (size_t)count, sizeof *images, compare_images);
    return groups;
}

static int64_t group_length(const vxm_dicom_series *all, int64_t first)
{
    int64_t end = first;
    while (end < all->count && all->images[end].group == all->images[first].group)
        end++;
    return end - first;
}

/* Descriptions are left out, since they are free text and a report may store the message. */
static vxm_status refuse_with_list(const vxm_dicom_series *all, int64_t groups, vxm_error *error)
{
    vxm_text list = {0};
    int64_t first = 0;
    for (int64_t count; first < all->count && list.length < 700; first += count) {
        const vxm_dicom_image *image = &all->images[first];
        const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(image);
        count = group_length(all, first);
        vxm_text_add(&list, "%s::%lld is series %.0f", first ? ", " : "", (long long)image->group,
                     image->file->header->series_number);
        if (!*image->file->header->refusal)
            vxm_text_add(&list, " (%s%s%lld x %d x %d)", image->frame->component,
                         *image->frame->component ? ", " : "", (long long)count, pixels->rows,
                         pixels->columns);
    }
    if (first < all->count)
        vxm_text_add(&list, ", and so on to ::%lld", (long long)groups - 1);
    char *text;
    VXM_TRY(vxm_text_finish(&list, &text, error));
    vxm_set_message(error, "%s: holds %lld DICOM series: pick one by adding ::N to the name: %s",
                    all->name, (long long)groups, text);
    free(text);
    return VXM_ERROR_ARGUMENT;
}

static vxm_status choose(vxm_dicom_series *series, const char *part, vxm_error *error)
{
    const int64_t groups = group_images(series->images, series->count);
    char *end;
    const int64_t chosen = strtoll(part, &end, 10);
    if (*end || chosen < 0 || chosen >= groups || (!*part && groups > 1))
        return refuse_with_list(series, groups, error);
    int64_t first = 0;
    while (series->images[first].group != chosen)
        first++;
    series->count = group_length(series, first);
    memmove(series->images, series->images + first, (size_t)series->count * sizeof *series->images);
    return VXM_OK;
}

vxm_status vxm_dicom_find_series(const vxm_strings *paths, const char *part, vxm_dicom_file *files,
                                 vxm_dicom_series *series, vxm_reader *reader, vxm_error *error)
{
    int64_t count = 0;
    for (size_t i = 0; i < paths->count; i++) {
        VXM_TRY(read_header(paths->items[i], &files[i], reader, error));
        count += files[i].header->frame_count;
    }
    if (!count)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: is DICOM without images, as a report or a DICOMDIR is: give the "
                        "folder that holds the scan",
                        series->name);
    series->images = calloc((size_t)count, sizeof *series->images);
    if (!series->images)
        return VXM_FAIL_MEMORY(error);
    for (const vxm_dicom_file *file = files; file < files + paths->count; file++)
        for (int64_t f = 0; f < file->header->frame_count; f++)
            series->images[series->count++] =
                (vxm_dicom_image){file, &frames_of(file)[f], .group = -1};
    VXM_TRY(choose(series, part, error));
    reader->fingerprint = (uint64_t)series->images->group;
    for (int64_t i = 0; i < series->count; i++) {
        const vxm_dicom_file *file = series->images[i].file;
        if (*file->header->refusal)
            return VXM_FAIL(error, VXM_ERROR_IO, "%s: %s", file->path, file->header->refusal);
        reader->fingerprint = vxm_mix_hash(reader->fingerprint, file->fingerprint);
    }
    return VXM_OK;
}
