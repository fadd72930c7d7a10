/* The master file of a Dectris detector links to its frames in blocks: data_000001, data_000002 and
 * so on. The links are made before the scan, so those of an aborted one dangle. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/reading.h"
#include "io/formats/series/series.h"
#include "io/layout/frames.h"

bool vxm_is_dectris_block(const char *name)
{
    return strlen(name) == strlen("data_000001") && !strncmp(name, "data_", strlen("data_")) &&
           !name[strlen("data_") + strspn(name + strlen("data_"), "0123456789")];
}

bool vxm_is_dectris_group(hid_t file, const char *path)
{
    if (!vxm_hdf5_has_link(file, vxm_hdf5_join(path, "data_000001").text))
        return false;
    VXM_HANDLE group = H5Gopen2(file, path, H5P_DEFAULT);
    VXM_HANDLE first = H5Oopen(group, "data_000001", H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    /* The earliest masters have the blocks in the entry itself. */
    return (first < 0 || vxm_hdf5_shape(first, shape) >= 3) &&
           (vxm_hdf5_is_class(group, "NXdata") || vxm_hdf5_is_class(group, "NXentry") ||
            !strcmp(path, "/entry/data"));
}

typedef struct block {
    long number;
    int64_t frames;   /* that can be read; 0 if it is missing */
    int64_t declared; /* by its shape */
    int64_t start;    /* the number in the scan of its first frame, from any base; -1 if unknown */
} block;

typedef struct master {
    const vxm_hdf5_input *input;
    const char *group;
    vxm_strings paths; /* of the links */
    vxm_strings names; /* of the blocks that have frames, as an input names them */
    block *blocks;
    char axis;
    vxm_error lost; /* why the first missing block cannot be opened */
    vxm_status status;
    vxm_error *error;
} master;

static herr_t list_block(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    master *self = user;
    if (vxm_is_dectris_block(name))
        self->status =
            vxm_strings_add(&self->paths, self->error, "%s", vxm_hdf5_join(self->group, name).text);
    return self->status != VXM_OK;
}

/* False if it cannot be opened. */
static bool describe_block(master *self, const char *path, block *found)
{
    VXM_HANDLE dataset = H5Dopen2(self->input->file, path, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES] = {0};
    double start;
    *found = (block){.number = strtol(strrchr(path, '_') + 1, NULL, 10), .start = -1};
    if (dataset < 0 && !*self->lost.message)
        vxm_set_missing_message(&self->lost, self->input, path);
    if (dataset < 0)
        return false;
    found->declared = vxm_hdf5_shape(dataset, shape) > 0 ? shape[0] : 1;
    if (vxm_hdf5_get_number(dataset, "image_nr_low", &start) && start >= 0 && start < 0x1p40)
        found->start = (int64_t)start;
    return true;
}

static vxm_status count_frames(master *self, const char *path, block *found)
{
    if (!describe_block(self, path, found) || !found->declared)
        return VXM_OK;
    vxm_strings unwanted = {0};
    vxm_hdf5_input quiet = *self->input;
    quiet.warnings = &unwanted;
    vxm_reader *reader;
    const vxm_status status = vxm_hdf5_open_dataset(&quiet, path, &reader, self->error);
    vxm_strings_clear(&unwanted);
    VXM_TRY(status);
    found->frames = vxm_hdf5_is_unwritten(reader) ? 0 : reader->info.shape[0];
    self->axis = reader->info.axes[0];
    vxm_reader_free(reader);
    if (!found->frames)
        return VXM_OK;
    return vxm_strings_add(&self->names, self->error, "%s::%s%s", quiet.name, path,
                           quiet.fills_missing ? "::missing=fill" : "");
}

/* The frames that are missing between two blocks that have some. `before` is NULL for the first. */
static int64_t gap_between(const master *self, const block *before, const block *after)
{
    if (!before)
        return (after->number - vxm_min(1, self->blocks[0].number)) *
               (after->start > 1 ? vxm_ceil_div(after->start - 1, vxm_max(1, after->number - 1))
                                 : after->declared);
    if (before->start >= 0 && after->start >= before->start + before->declared)
        return after->start - before->start - before->frames;
    return vxm_size_mul(after->number - before->number, before->declared) - before->frames;
}

/* What the detector was set to take; 0 if the file does not say. */
static int64_t planned_frames(const master *self)
{
    static const char *const places[] = {"instrument/detector/detectorSpecific/nimages",
                                         "instrument/detector/detectorSpecific/ntrigger"};
    double counts[] = {0, 1};
    for (int i = 0; i < 2; i++) {
        const hid_t file = self->input->file;
        VXM_HANDLE dataset =
            H5Dopen2(file, vxm_hdf5_find_above(file, self->group, places[i]).text, H5P_DEFAULT);
        vxm_hdf5_read_number(dataset, &counts[i]);
    }
    const double planned = counts[0] * counts[1];
    return planned > 0 && planned < 0x1p56 ? (int64_t)planned : 0;
}

/* Counts the frames up to the last that is there. `frames`, which may be NULL, gets the number of
 * each among those that are there, or -1. */
static vxm_status place_frames(const master *self, int64_t *frames, int64_t *count)
{
    const block *before = NULL;
    int64_t present = *count = 0;
    for (const block *at = self->blocks; at < self->blocks + self->paths.count; at++) {
        if (!at->frames)
            continue;
        const int64_t gap = gap_between(self, before, at);
        if (gap && !self->input->fills_missing)
            return VXM_FAIL(
                self->error, VXM_ERROR_IO,
                "%s%sframe %lld is missing, but data_%06ld has later ones: use --missing "
                "fill to read what is missing as 0",
                *self->lost.message ? self->lost.message : self->input->name,
                *self->lost.message ? "; " : ": ", (long long)*count, at->number);
        for (int64_t i = -gap; frames && i < at->frames; i++)
            frames[*count + gap + i] = i < 0 ? -1 : present + i;
        *count = vxm_size_add(*count, vxm_size_add(gap, at->frames));
        present = vxm_size_add(present, at->frames);
        before = at;
    }
    return VXM_OK;
}

/* Makes `*reader`, which has the frames that are there, one of all `count`. */
static vxm_status fill_gaps(const master *self, int64_t count, vxm_reader **reader)
{
    if (count > VXM_MAX_SCAN_FRAMES)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: has more than 2^24 frames, of which some are missing: name each block "
                        "after :: to read it",
                        self->input->name);
    int64_t *frames = calloc((size_t)count + 1, sizeof *frames);
    vxm_status status = frames ? place_frames(self, frames, &count) : VXM_FAIL_MEMORY(self->error);
    if (status == VXM_OK)
        status = vxm_frames_reader(*reader, frames, count, true, reader, self->error);
    free(frames);
    return status;
}

static vxm_status warn_if_short(const master *self, int64_t count)
{
    const block *last = &self->blocks[self->paths.count - 1];
    const int64_t planned = planned_frames(self);
    if (last->frames && last->frames == last->declared && count >= planned)
        return VXM_OK;
    vxm_string total = {""};
    if (planned > count)
        snprintf(total.text, sizeof total.text, " of its %lld", (long long)planned);
    return vxm_strings_add(self->input->warnings, self->error,
                           "%s: is cut short, so only the first %lld%s frames are read%s%s",
                           self->input->name, (long long)count, total.text,
                           *self->lost.message ? ": " : "", self->lost.message);
}

/* As a series, so that only some of the files are open at a time. */
static vxm_status join_blocks(master *self, vxm_reader **reader)
{
    vxm_strings unwanted = {0};
    vxm_hdf5_input quiet = *self->input;
    quiet.warnings = &unwanted;
    size_t first = 0;
    while (!self->blocks[first].frames)
        first++;
    const vxm_status status =
        self->names.count == 1
            ? vxm_hdf5_open_dataset(&quiet, self->paths.items[first], reader, self->error)
            : vxm_series_reader_open(&self->names, self->axis, &unwanted, reader, self->error);
    vxm_strings_clear(&unwanted);
    return status;
}

static vxm_status open_blocks(master *self, vxm_reader **reader)
{
    VXM_HANDLE group = H5Gopen2(self->input->file, self->group, H5P_DEFAULT);
    if (H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, list_block, self) < 0)
        return VXM_FAIL_HDF5(self->error, self->input->name, "list");
    VXM_TRY(self->status);
    self->blocks = calloc(self->paths.count + 1, sizeof *self->blocks);
    if (!self->blocks)
        return VXM_FAIL_MEMORY(self->error);
    for (size_t i = 0; i < self->paths.count; i++)
        VXM_TRY(count_frames(self, self->paths.items[i], &self->blocks[i]));
    if (!self->names.count && *self->lost.message)
        return VXM_FAIL(self->error, VXM_ERROR_IO, "%s", self->lost.message);
    if (!self->names.count)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: no frame was ever written to its blocks: check the detector's log",
                        self->input->name);
    int64_t count;
    VXM_TRY(place_frames(self, NULL, &count));
    VXM_TRY(join_blocks(self, reader));
    if (count > (*reader)->info.shape[0])
        VXM_TRY(fill_gaps(self, count, reader));
    return warn_if_short(self, count);
}

vxm_status vxm_dectris_open(const vxm_hdf5_input *input, const char *group, vxm_reader **reader,
                            vxm_error *error)
{
    master self = {.input = input, .group = group, .error = error};
    const vxm_status status = open_blocks(&self, reader);
    vxm_strings_clear(&self.paths);
    vxm_strings_clear(&self.names);
    free(self.blocks);
    return status;
}
