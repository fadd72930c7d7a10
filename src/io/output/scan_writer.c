#include "io/output/scan_writer.h"

#include <stdlib.h>
#include <string.h>

#include "io/output/output.h"

enum { KINDS = VXM_DARK_KEY + 1 };

typedef struct part_writer {
    vxm_writer writer;
    vxm_writer *file;
    int axes[3];     /* the positions of z, y and x in the part's boxes; -1 for an absent z */
    int64_t *places; /* of its frames in the file */
} part_writer;

typedef struct scan_writer {
    part_writer parts[KINDS];
    vxm_metadata metadata; /* the projections', but for the angles and the monitor, which it owns */
    int *keys;
    int64_t *places; /* those of all the parts, one after another */
} scan_writer;

typedef struct frame {
    double number;
    int key;
    int64_t index;
} frame;

bool vxm_is_scan_name(const char *path)
{
    vxm_output_name name = {.file = NULL};
    const bool is_one_file = vxm_output_name_parse(path, &name, NULL) == VXM_OK &&
                             !name.pattern.field_count && !*name.part;
    const bool is_scan =
        is_one_file && (vxm_ends_with(name.file, ".nx") || vxm_ends_with(name.file, ".nxs") ||
                        vxm_ends_with(name.file, ".nx5"));
    vxm_output_name_clear(&name);
    return is_scan;
}

/* Frames that are neighbours in the file are one write. */
static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const part_writer *self = (part_writer *)writer;
    vxm_box run = {.count = {1}, .step = {1, 1, 1, 1, 1, 1}};
    int64_t steps[VXM_MAX_AXES] = {0};
    for (int a = self->axes[0] < 0; a < 3; a++) {
        run.start[a] = box->start[self->axes[a]];
        run.count[a] = box->count[self->axes[a]];
        steps[a] = strides[self->axes[a]];
    }
    const int64_t *places = self->places + run.start[0], count = run.count[0];
    for (int64_t done = 0; done < count; done += run.count[0]) {
        run.start[0] = places[done];
        run.count[0] = 1;
        while (done + run.count[0] < count &&
               places[done + run.count[0]] == run.start[0] + run.count[0])
            run.count[0]++;
        VXM_TRY(self->file->ops->write(self->file, &run, (const char *)data + done * steps[0],
                                       steps, threads, error));
    }
    return VXM_OK;
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    vxm_writer *file = ((part_writer *)writer)->file;
    return file->ops->commit(file, threads, error);
}

static void close_scan(vxm_writer *writer)
{
    scan_writer *self = (scan_writer *)writer;
    if (self->parts->file)
        self->parts->file->ops->close(self->parts->file);
    free(self->places);
    free(self->metadata.angles);
    free(self->metadata.monitor);
    free(self->keys);
    free(self);
}

static void close_field(vxm_writer *writer)
{
}

static const vxm_writer_ops scan_ops = {write_box, commit, close_scan},
                            field_ops = {.write = write_box, .close = close_field};

static int64_t frame_count(const vxm_scan_part *part)
{
    return part->info.ndim ? vxm_length_along(&part->info, 'z') : 0;
}

static int compare_frames(const void *left, const void *right)
{
    const frame *a = left, *b = right;
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number)
           : a->key != b->key     ? a->key - b->key
                                  : (a->index > b->index) - (a->index < b->index);
}

/* The projections keep their own order, so a scan that was cropped backwards is reversed whole. */
static void order_frames(const vxm_scan_part *parts, frame *frames)
{
    const double *numbers = parts[VXM_PROJECTION_KEY].numbers;
    const double direction = numbers && numbers[0] > numbers[frame_count(parts) - 1] ? -1 : 1;
    size_t count = 0;
    for (int key = 0; key < KINDS; key++)
        for (int64_t i = 0; i < frame_count(&parts[key]); i++)
            frames[count++] = (frame){numbers ? direction * parts[key].numbers[i] : -key, key, i};
    qsort(frames, count, sizeof *frames, compare_frames);
}

/* A flat or a dark gets the angle of the projection before it, or else of the first. */
static void describe_frames(scan_writer *self, const vxm_scan_part *parts, const frame *frames,
                            int64_t count)
{
    int64_t firsts[KINDS + 1] = {0};
    for (int key = 0; key < KINDS; key++) {
        self->parts[key].places = self->places + firsts[key];
        firsts[key + 1] = firsts[key] + frame_count(&parts[key]);
    }
    int64_t projection = 0;
    for (int64_t place = 0; place < count; place++) {
        const frame *at = &frames[place];
        projection = at->key == VXM_PROJECTION_KEY ? at->index : projection;
        self->places[firsts[at->key] + at->index] = place;
        self->keys[place] = at->key;
        if (self->metadata.angles)
            self->metadata.angles[place] = parts->metadata->angles[projection];
        if (self->metadata.monitor)
            self->metadata.monitor[place] = parts[at->key].metadata->monitor[at->index];
    }
}

static vxm_status lay_out(scan_writer *self, const vxm_scan_part *parts, int64_t count,
                          vxm_error *error)
{
    /* A monitor is of use only with that of the flats. */
    bool has_monitor = frame_count(&parts[VXM_FLAT_KEY]) > 0;
    for (int key = 0; key < KINDS; key++)
        has_monitor &= !frame_count(&parts[key]) || parts[key].metadata->monitor;
    vxm_metadata *metadata = &self->metadata;
    *metadata = *parts->metadata;
    metadata->angles = metadata->angles ? malloc((size_t)count * sizeof(double)) : NULL;
    metadata->monitor = has_monitor ? malloc((size_t)count * sizeof(double)) : NULL;
    metadata->angle_count = metadata->monitor_count = count;
    self->keys = malloc((size_t)count * sizeof *self->keys);
    frame *frames = malloc((size_t)count * sizeof *frames);
    self->places = malloc((size_t)count * sizeof *self->places);
    const bool has_memory = frames && self->places && self->keys &&
                            (metadata->monitor || !has_monitor) &&
                            (metadata->angles || !parts->metadata->angles);
    if (has_memory) {
        order_frames(parts, frames);
        describe_frames(self, parts, frames, count);
    }
    free(frames);
    return has_memory ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static void connect_part(part_writer *part, const vxm_image_info *info, vxm_writer *file)
{
    part->file = file;
    part->writer = (vxm_writer){
        .ops = &field_ops, .codec_bytes = file->codec_bytes, .is_finished = file->is_finished};
    for (int a = 0; a < 3; a++) {
        part->axes[a] = vxm_axis_position(info, "zyx"[a]);
        if (part->axes[a] >= 0)
            part->writer.chunk[part->axes[a]] = file->chunk[a];
    }
}

vxm_status vxm_scan_writer_open(const vxm_output_request *request, const vxm_scan_part *parts,
                                vxm_strings *warnings, vxm_writer **writer, vxm_error *error)
{
    scan_writer *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    vxm_output_request whole = *request;
    whole.info = parts->info;
    memcpy(whole.info.axes, "zyx", 4);
    for (int a = 0; a < 3; a++) {
        const int position = vxm_axis_position(&parts->info, whole.info.axes[a]);
        whole.info.shape[a] = parts->info.shape[position];
        whole.info.spacing[a] = parts->info.spacing[position];
    }
    whole.info.shape[0] += frame_count(&parts[VXM_FLAT_KEY]) + frame_count(&parts[VXM_DARK_KEY]);
    vxm_status status = lay_out(self, parts, whole.info.shape[0], error);
    whole.metadata = &self->metadata;
    whole.image_keys = self->keys;
    vxm_writer *file = NULL;
    if (status == VXM_OK)
        status = vxm_writer_open(&whole, warnings, &file, error);
    if (status != VXM_OK) {
        close_scan(&self->parts->writer);
        return status;
    }
    for (int key = 0; key < KINDS; key++)
        connect_part(&self->parts[key], &parts[key].info, file);
    *writer = &self->parts->writer;
    (*writer)->ops = &scan_ops;
    (*writer)->naming = file->naming;
    return VXM_OK;
}

vxm_writer *vxm_scan_field_writer(vxm_writer *projections, int key)
{
    return &((scan_writer *)projections)->parts[key].writer;
}
