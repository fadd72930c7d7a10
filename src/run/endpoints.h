/* Sources and sinks. Host arrays and callbacks are readers and writers like any file. */
#ifndef VXM_RUN_ENDPOINTS_H
#define VXM_RUN_ENDPOINTS_H

#include "io/io.h"
#include "plan/budget.h"

/* An array, with its strides filled in; `array.data` is NULL for an endpoint that is none. */
typedef struct vxm_resident {
    vxm_array array;
    int cuda_ordinal;
} vxm_resident;

struct vxm_source {
    vxm_image_info info; /* the reader's, with any new names for the axes */
    vxm_reader *reader;
    vxm_resident resident;
    bool axes_are_guessed;
    vxm_strings warnings;
    char name[256]; /* for messages; empty unless it comes from files */
};

struct vxm_sink {
    char *path, *compress, *version;
    vxm_layout_options layout;
    bool overwrite, resume, keep_receipt;
    vxm_image_info info;
    vxm_resident resident;
    vxm_box_fn write;
    void *user;
    const vxm_sink *several[VXM_MAX_RESULTS];
    int several_count;
    vxm_strings names; /* of `write` words, or empty for the last result */
    const vxm_sink **named;
    bool to_report;
    int64_t capacity; /* of the array, in counts */
};

/* A source, store or sink in the terms of a pass. */
typedef struct vxm_endpoint {
    vxm_reader *reader;
    vxm_writer *writer;
    const vxm_resident *resident;
    vxm_image image;
} vxm_endpoint;

vxm_endpoint_traits vxm_traits_of(const vxm_endpoint *endpoint);
/* The whole of an array. */
vxm_view vxm_endpoint_view(const vxm_endpoint *endpoint);

/* Checks that the sink can take this result, and that an array shares no memory with an input. */
vxm_status vxm_sink_check(const vxm_sink *sink, const vxm_image_info *result,
                          const vxm_source *const *inputs, int input_count, vxm_error *error);

vxm_status vxm_array_reader(const vxm_image_info *info, const vxm_array *array, vxm_reader **reader,
                            vxm_error *error);
vxm_status vxm_array_writer(const vxm_image_info *info, const vxm_array *array, vxm_writer **writer,
                            vxm_error *error);
vxm_status vxm_callback_reader(const vxm_image_info *info, vxm_box_fn read, void *user,
                               vxm_reader **reader, vxm_error *error);
vxm_status vxm_callback_writer(const vxm_image_info *info, vxm_box_fn write, void *user,
                               vxm_writer **writer, vxm_error *error);

/* Fails if any of their files has changed since they were opened. */
vxm_status vxm_check_sources(const vxm_source *const *sources, int count, vxm_error *error);
bool vxm_source_is_nifti(const vxm_source *source);

#endif
