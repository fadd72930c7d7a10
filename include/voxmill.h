/* voxmill: stream image stacks of any size through a pipeline of steps, on GPUs or the CPU.
 *
 * Conventions
 * - A call that can fail returns a vxm_status and, if `error` is not NULL, one line saying why.
 * - A struct whose first member is `size` may grow in later releases. Start from VXM_INIT(type),
 *   which sets the size and leaves every other member at zero, its default. A NULL options
 *   pointer means all defaults.
 * - Every function may be called from any thread. Runs on one context take turns; runs on
 *   different contexts overlap, and may share pipelines and sources.
 * - Functions named *_free accept NULL. */
#ifndef VOXMILL_H
#define VOXMILL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VXM_VERSION "0.2.0"
#define VXM_MAX_AXES 6
#define VXM_MAX_RESULTS 8
#define VXM_API __attribute__((visibility("default")))
// clang-format off
#ifdef __cplusplus
#define VXM_INIT(type) ([] { type made{}; made.size = sizeof made; return made; }())
#else
#define VXM_INIT(type) {.size = sizeof(type)}
#endif
// clang-format on

typedef enum vxm_status {
    VXM_OK = 0,
    VXM_ERROR_ARGUMENT = 1, /* a wrong option or pipeline, or one that does not suit the image */
    VXM_ERROR_IO = 2,
    VXM_ERROR_DEVICE = 3,
    VXM_ERROR_MEMORY = 4, /* an allocation failed, or a cap is too small for one tile */
    VXM_CANCELLED = 5,
    VXM_ERROR_MISMATCH = 6 /* what was to be resumed is of another pipeline or other inputs */
} vxm_status;

typedef struct vxm_error {
    char message[1024];
} vxm_error;

/* The version of the library in use; VXM_VERSION is that of the header. */
VXM_API const char *vxm_version(void);

/* Frees a string that the library handed over as `char **`. */
VXM_API void vxm_free(void *text);

/* Reads a size such as "64M", "2G" or "1.5GiB". Every suffix is binary. */
VXM_API vxm_status vxm_parse_size(const char *text, uint64_t *bytes, vxm_error *error);

/* The name in a NULL-terminated list that `word` is probably a misspelling of, or NULL. */
VXM_API const char *vxm_nearest_name(const char *word, const char *const *names);

/* ---- Images ---- */

typedef enum vxm_type {
    VXM_UINT8 = 0,
    VXM_INT8 = 1,
    VXM_UINT16 = 2,
    VXM_INT16 = 3,
    VXM_UINT32 = 4,
    VXM_INT32 = 5,
    VXM_FLOAT32 = 6,
    VXM_FLOAT64 = 7
} vxm_type;

/* "uint16" and 2 for VXM_UINT16; NULL and 0 for a value that is no type. */
VXM_API const char *vxm_type_name(vxm_type type);
VXM_API size_t vxm_type_size(vxm_type type);

typedef struct vxm_image_info {
    size_t size;
    vxm_type type;
    int ndim;
    /* One of "ptczyx" for each axis, slowest first. Left empty in a description given to the
     * library, it means x, yx, zyx, tzyx, tczyx or ptczyx. */
    char axes[VXM_MAX_AXES + 2];
    int64_t shape[VXM_MAX_AXES];
    double spacing[VXM_MAX_AXES]; /* 0 where unknown; in `unit`, and in seconds for t */
    char unit[32];                /* UTF-8, empty where unknown; micrometres are "um" */
} vxm_image_info;

typedef enum vxm_memory_kind { VXM_MEMORY_HOST = 0, VXM_MEMORY_CUDA = 1 } vxm_memory_kind;

/* Where the voxels of an array lie. */
typedef struct vxm_array {
    size_t size;
    void *data;                    /* the voxel at index 0 of every axis */
    int64_t strides[VXM_MAX_AXES]; /* in bytes, of any sign; all zero means C order */
    vxm_memory_kind memory;        /* CUDA pointers belong to their device's primary context */
    void *stream;                  /* the CUDA stream whose queued work a run waits for */
} vxm_array;

/* Indices start[a] + i * step[a] for i below count[a], on each axis a of an image. */
typedef struct vxm_box {
    int64_t start[VXM_MAX_AXES];
    int64_t count[VXM_MAX_AXES];
    int64_t step[VXM_MAX_AXES]; /* at least 1; always 1 when writing */
} vxm_box;

/* Fills (for a source) or takes (for a sink) one box, dense and in C order at `data`. It is called
 * from the library's threads, one call at a time. It returns 0, or else fails the run and may say
 * why in `error`. */
typedef int (*vxm_box_fn)(void *user, const vxm_box *box, void *data, vxm_error *error);

/* ---- Sources ---- */

typedef struct vxm_source vxm_source;

typedef struct vxm_open_options {
    size_t size;
    const char *axes; /* new names for the axes, such as "tyx" */
    const char *join; /* the axis letter along which several files are joined */
    const char *raw;  /* "TYPE:Z,Y,X" or "TYPE:Z,Y,X:OFFSET", for files without a header */
    /* The axes that a TIFF's pages stand for, slowest first, such as "t=6,c=2". */
    const char *pages;
    /* For frames that an HDF5 dataset lacks: "refuse" (default) or "fill", its fill value. */
    const char *missing;
    const char *spacing; /* the voxel size, such as "2,0.5,0.5um" (z,y,x) or "0.5,0.5um" (y,x) */
    double interval;     /* the seconds between time points */
} vxm_open_options;

/* Takes "file.h5::/path", or one of silx's forms of it, apart. `part` is empty for a plain name.
 * Free both with vxm_free. */
VXM_API vxm_status vxm_split_name(const char *name, char **path, char **part, vxm_error *error);
/* Removes the password and the query from each URL in the text, so that it may be shown. */
VXM_API void vxm_redact(char *text);
/* Opening a remote image may wait for its server, before any progress is reported. Meanwhile the
 * waiting thread calls `check`, and gives up with VXM_CANCELLED if that returns nonzero. It holds
 * for the whole process, and may be NULL. */
VXM_API void vxm_set_interrupt_check(int (*check)(void));
/* Opens one image from `count` names: files, URLs, folders, glob patterns or "@list.txt". After
 * "::" a name may choose an HDF5 dataset, a Zarr array or an OME-TIFF series. */
VXM_API vxm_status vxm_source_open(const char *const *names, size_t count,
                                   const vxm_open_options *options, vxm_source **source,
                                   vxm_error *error);
/* Sets the program, with its first arguments, in which reader plug-ins run from now on. By default,
 * and after a count of 0, it is voxmill-readers beside the running program or on the PATH. */
VXM_API vxm_status vxm_set_readers_command(const char *const *words, size_t count,
                                           vxm_error *error);
/* Takes one name from a list file. Unless `found`, it names no file and matches none. */
typedef vxm_status (*vxm_listed_fn)(void *user, const char *name, size_t line, int found,
                                    vxm_error *error);
/* Passes on the names that "@path" stands for, resolved but not expanded, up to the first failure.
 */
VXM_API vxm_status vxm_read_list(const char *path, vxm_listed_fn take, void *user,
                                 vxm_error *error);
/* The array is not copied, and must outlive the source. */
VXM_API vxm_status vxm_source_from_array(const vxm_image_info *info, const vxm_array *array,
                                         vxm_source **source, vxm_error *error);
VXM_API vxm_status vxm_source_from_callback(const vxm_image_info *info, vxm_box_fn read, void *user,
                                            vxm_source **source, vxm_error *error);
/* Tells the planner that a callback source fetches whole chunks of these extents, and decompresses
 * them, so that tiles are aligned to them. No run may be in progress. */
VXM_API vxm_status vxm_source_set_chunks(vxm_source *source, const int64_t *chunk,
                                         vxm_error *error);
/* Names the channels of an array or a callback source: one for each. No run may be in progress. */
VXM_API vxm_status vxm_source_set_channels(vxm_source *source, const char *const *names,
                                           size_t count, vxm_error *error);
VXM_API vxm_status vxm_source_info(const vxm_source *source, vxm_image_info *info,
                                   vxm_error *error);
/* "tiff", "ome-tiff", "hdf5", "bdv", "zarr", "ome-zarr", "nifti", "png", "npy", "mrc", "raw",
 * "csv", "array" or "callback". */
VXM_API const char *vxm_source_format(const vxm_source *source);
/* Whether the image is read from the file at `path`, under any name. */
VXM_API int vxm_source_uses_file(const vxm_source *source, const char *path);
/* A hash of its files' sizes and times of change, as they were when opened; 0 if it has none. */
VXM_API uint64_t vxm_source_fingerprint(const vxm_source *source);
/* What was noticed while opening; NULL past the last one. */
VXM_API const char *vxm_source_warning(const vxm_source *source, size_t index);
VXM_API void vxm_source_free(vxm_source *source);

/* ---- Sinks ---- */

typedef struct vxm_sink vxm_sink;

typedef struct vxm_file_options {
    size_t size;
    int overwrite;
    const char *compress;       /* "NAME" or "NAME:LEVEL" */
    const char *format_version; /* "2" or "3" for Zarr, "1" or "2" for NIfTI */
    /* Continues an unfinished Zarr store or series, and leaves an output alone that the same
     * pipeline has already made of the same files. All inputs must be files. */
    int resume;
    /* Lets `resume` know the finished output even on a file system without extended attributes, by
     * a hidden file beside it. `resume` implies this. */
    int keep_receipt;
    /* "auto", or the number of resolutions with the full one, for OME-Zarr and OME-TIFF. Default:
     * "auto" for a name that ends in .ome.zarr, and otherwise "1". */
    const char *levels;
    const char *chunks; /* of a Zarr store, along its last axes: "64,64,64" is z, y and x */
} vxm_file_options;

/* Checks the name and options; nothing is created until a run. "f_{z:04d}.tif" is a series, and
 * "{name}" stands for each of several results. A measurement goes to .json, .csv, .h5, .svg or
 * .png. */
VXM_API vxm_status vxm_sink_to_file(const char *path, const vxm_file_options *options,
                                    vxm_sink **sink, vxm_error *error);
/* The array must have the result's shape and type (see vxm_result_info), and share no memory with
 * an input. */
VXM_API vxm_status vxm_sink_to_array(const vxm_image_info *info, const vxm_array *array,
                                     vxm_sink **sink, vxm_error *error);
/* Every voxel of the result is delivered once, in no fixed order. */
VXM_API vxm_status vxm_sink_to_callback(vxm_box_fn write, void *user, vxm_sink **sink,
                                        vxm_error *error);
/* For a pipeline with several results: one sink for each, in order. They must outlive this one. */
VXM_API vxm_status vxm_sink_to_several(const vxm_sink *const *sinks, size_t count, vxm_sink **sink,
                                       vxm_error *error);
/* For a pipeline that has `write NAME`: the sink to use for each name, in place of that file. The
 * name NULL is for the pipeline's last result, and may be left out if a `write` ends the pipeline.
 * A `write` with no sink here makes its file with the `overwrite` and `resume` of the first file
 * sink. The sinks must outlive this one. */
VXM_API vxm_status vxm_sink_to_named(const char *const *names, const vxm_sink *const *sinks,
                                     size_t count, vxm_sink **sink, vxm_error *error);
/* For a measurement, which then is only in the run's report. `counts` may be NULL, or a dense array
 * of `capacity` uint64 that takes a histogram's counts, group after group, in the report's stead.
 */
VXM_API vxm_status vxm_sink_to_report(const vxm_array *counts, int64_t capacity, vxm_sink **sink,
                                      vxm_error *error);
VXM_API void vxm_sink_free(vxm_sink *sink);

/* ---- Pipelines ---- */

typedef struct vxm_pipeline vxm_pipeline;

/* From text such as "subtract-background 1,5,5 ! project max". Empty text copies the image. */
VXM_API vxm_status vxm_pipeline_parse(const char *text, vxm_pipeline **pipeline, vxm_error *error);
/* From shell words, each one token; a lone word is split as text. */
VXM_API vxm_status vxm_pipeline_from_words(const char *const *words, size_t count,
                                           vxm_pipeline **pipeline, vxm_error *error);
/* From a file with one step a line and # comments. */
VXM_API vxm_status vxm_pipeline_load(const char *path, vxm_pipeline **pipeline, vxm_error *error);
/* Makes a parameter that names the image `name` read `source` rather than a file. The source must
 * outlive the pipeline's runs, and none may be in progress during this call. */
VXM_API vxm_status vxm_pipeline_bind(vxm_pipeline *pipeline, const char *name,
                                     const vxm_source *source, vxm_error *error);
/* Text that parses to the same pipeline. It lives as long as the pipeline. */
VXM_API const char *vxm_pipeline_text(const vxm_pipeline *pipeline);
/* The three words that stand where steps do. Parameter 0 of each is its name or path. vxm_step_find
 * and the two functions that describe a step take them too. */
#define VXM_WORD_AS (SIZE_MAX - 3)
#define VXM_WORD_FROM (SIZE_MAX - 2)
#define VXM_WORD_WRITE (SIZE_MAX - 1)
/* The number in the registry of the step at `position`, or a VXM_WORD; SIZE_MAX past the last. */
VXM_API size_t vxm_pipeline_step(const vxm_pipeline *pipeline, size_t position);
/* The text given for one of that step's parameters; NULL if it was left out. */
VXM_API const char *vxm_pipeline_value(const vxm_pipeline *pipeline, size_t position,
                                       size_t parameter);
VXM_API void vxm_pipeline_free(vxm_pipeline *pipeline);

/* The type, shape, axes and spacing that the pipeline makes of the source. For a measurement, the
 * axes are those that it is taken apart along, with one group for each index. If the shape depends
 * on a search (see vxm_run_searches), this runs it, on a context with the defaults. */
VXM_API vxm_status vxm_result_info(const vxm_source *source, const vxm_pipeline *pipeline,
                                   vxm_image_info *info, vxm_error *error);

/* The names of that result's channels, each followed by a newline; empty if it has none. A newline
 * within a name becomes a space. Free the text with vxm_free. */
VXM_API vxm_status vxm_result_channels(const vxm_source *source, const vxm_pipeline *pipeline,
                                       char **names, vxm_error *error);

/* What is known of that result's channels, time points and positions, as a JSON object. Each member
 * is a list with an item for each index, and is left out if nothing is known:
 *   "channels"         names, "" for none
 *   "colors"           such as "#00FF00", or null
 *   "display_ranges"   the values shown as black and as the full colour, or null
 *   "time_stamps"      in seconds
 *   "stage_positions"  objects with the first voxel's "x", "y" and "z" and their "unit", or null
 * Free the text with vxm_free. */
VXM_API vxm_status vxm_result_metadata(const vxm_source *source, const vxm_pipeline *pipeline,
                                       char **json, vxm_error *error);

/* What a tomography file holds besides its projections. Each member is 0 or NULL where unknown. */
typedef struct vxm_scan_info {
    size_t size;
    int64_t flats, darks; /* how many frames of each */
    int64_t angle_count;
    double *angles;  /* in degrees, one for each projection; free them with vxm_free */
    double energy;   /* in keV */
    double distance; /* from the sample to the detector, in metres */
    int has_monitor; /* the beam's intensity for each frame, which `flatfield` can divide by */
} vxm_scan_info;

/* The same for that result; with an empty pipeline, for the source. Angles follow a crop. Flats,
 * darks and the monitor count only if they could go through the steps, as through crop and bin. */
VXM_API vxm_status vxm_result_scan(const vxm_source *source, const vxm_pipeline *pipeline,
                                   vxm_scan_info *scan, vxm_error *error);

typedef enum vxm_result_kind {
    VXM_IMAGES = 0,
    VXM_HISTOGRAM = 1,
    VXM_STATS = 2,
    VXM_TABLE = 3 /* any other named columns */
} vxm_result_kind;

typedef struct vxm_results {
    size_t size;
    vxm_result_kind kind;
    int count;                          /* of images, which all have one shape */
    const char *names[VXM_MAX_RESULTS]; /* NULL for an only result that has no name */
    vxm_type types[VXM_MAX_RESULTS];
    int64_t bins;              /* of a histogram; 0 if that depends on the data */
    int is_global;             /* a step needs a figure of its whole input */
    int searches;              /* how many a run would start with: see vxm_run_searches */
    int has_provisional_shape; /* the shape depends on one of them */
    /* As from vxm_result_info, but that shape is provisional unless a later step refuses it. */
    vxm_image_info info;
    int holds_objects; /* the first image is known to be labels or a mask */
} vxm_results;

VXM_API vxm_status vxm_describe_results(const vxm_source *source, const vxm_pipeline *pipeline,
                                        vxm_results *results, vxm_error *error);

#define VXM_MAX_RANGES 4

/* On each axis a of an image, the indices from start[a][r] up to stop[a][r], for r below count[a].
 * The ranges rise, and do not overlap. */
typedef struct vxm_ranges {
    size_t size;
    int count[VXM_MAX_AXES];
    int64_t start[VXM_MAX_AXES][VXM_MAX_RANGES];
    int64_t stop[VXM_MAX_AXES][VXM_MAX_RANGES];
} vxm_ranges;

/* The part of the source, or of the image that the pipeline names `operand` if that is not NULL,
 * on which the result depends. For a part of the result, end the pipeline with a crop: so a job can
 * be shared among machines, each with just the input that it needs. */
VXM_API vxm_status vxm_needed_ranges(const vxm_source *source, const vxm_pipeline *pipeline,
                                     const char *operand, vxm_ranges *ranges, vxm_error *error);

/* ---- The step registry ---- */

typedef struct vxm_step_info {
    size_t size;
    const char *name;
    const char *summary; /* one line */
    const char *help;    /* one paragraph */
    const char *example; /* a pipeline */
    size_t parameter_count;
} vxm_step_info;

typedef struct vxm_parameter_info {
    size_t size;
    const char *name;
    /* "number", "integer", "numbers", "sigmas", "sizes", "choice", "number-or-choice", "flag",
     * "axis", "axes", "slice", "operand", "column" (an operand or a range of numbers) or "text" */
    const char *kind;
    const char *help;
    const char *default_text;   /* NULL where there is no default */
    const char *const *choices; /* NULL-terminated; NULL where there are none */
    int required;
    int bare; /* may be given without its key */
    /* An operand whose axes pair with those of the step's input. Others, such as a dictionary, are
     * laid out as the step's help says. */
    int broadcasts;
} vxm_parameter_info;

VXM_API size_t vxm_step_count(void);
/* Ignores case, takes _ for -, and suggests the nearest name on failure. */
VXM_API vxm_status vxm_step_find(const char *name, size_t *step, vxm_error *error);
VXM_API vxm_status vxm_step_describe(size_t step, vxm_step_info *info, vxm_error *error);
VXM_API vxm_status vxm_parameter_describe(size_t step, size_t parameter, vxm_parameter_info *info,
                                          vxm_error *error);

/* ---- Devices ---- */

typedef struct vxm_device_list vxm_device_list;

typedef struct vxm_device_info {
    size_t size;
    const char *id;      /* "cpu", "cuda:0", "opencl:1"; for a missing back end, its name */
    const char *backend; /* "cpu", "cuda" or "opencl" */
    const char *name;    /* the model; empty for a missing back end */
    const char *note;    /* if unavailable, why and what to install; else a remark, or empty */
    uint64_t memory;     /* in bytes */
    int available;
    int is_gpu;
} vxm_device_info;

/* Every device found, and one unavailable entry for each back end that found none. */
VXM_API vxm_status vxm_device_list_create(vxm_device_list **list, vxm_error *error);
VXM_API size_t vxm_device_list_count(const vxm_device_list *list);
/* The strings live as long as the list. */
VXM_API vxm_status vxm_device_list_get(const vxm_device_list *list, size_t index,
                                       vxm_device_info *info, vxm_error *error);
VXM_API void vxm_device_list_free(vxm_device_list *list);

/* ---- Running ---- */

/* Keeps devices, kernels, threads and buffers between runs. After a fork the child needs a new one,
 * and cannot use a GPU driver that the parent had started. */
typedef struct vxm_context vxm_context;
typedef struct vxm_report vxm_report;

typedef struct vxm_context_options {
    size_t size;
    const char *devices;    /* comma-separated: auto (default), all, cpu, cuda[:N], opencl[:N] */
    uint64_t memory;        /* cap on host memory for image data, in bytes */
    uint64_t device_memory; /* cap for each device, in bytes */
    int threads;
    const char *scratch; /* the folder for spilled data; default: beside the output */
    /* "sse2", "avx2", "avx512" or "neon"; default: $VOXMILL_SIMD, else the best the CPU has */
    const char *simd;
} vxm_context_options;

/* A device that is named but missing is an error here. */
VXM_API vxm_status vxm_context_create(const vxm_context_options *options, vxm_context **context,
                                      vxm_error *error);
/* Replaces each zero among `memory` and `threads` by the default that a context would take. */
VXM_API vxm_status vxm_context_defaults(vxm_context_options *options, vxm_error *error);
/* The devices, such as "cuda:0,cuda:1", that the context would take for `job_count` jobs like this
 * one. Without a source, the jobs count as long. GPUs among "auto" and "all" are started, to leave
 * out those that are busy or full. Free the text with vxm_free. */
VXM_API vxm_status vxm_context_choose_devices(vxm_context *context, const vxm_source *source,
                                              const vxm_pipeline *pipeline, size_t job_count,
                                              char **devices, vxm_error *error);
/* Why that call left a device out; NULL past the last one. It lives until the context's next use.
 */
VXM_API const char *vxm_context_warning(const vxm_context *context, size_t index);
VXM_API void vxm_context_free(vxm_context *context);

/* Called on the thread that called vxm_run, at the start, about ten times a second and at the
 * end, with the bytes of input dealt with so far and in all. Before the end, a result other than 0
 * cancels the run. */
typedef int (*vxm_progress_fn)(void *user, uint64_t done, uint64_t total);

typedef struct vxm_run_options {
    size_t size;
    vxm_progress_fn progress;
    void *progress_user;
} vxm_run_options;

/* Returns once the sink holds the whole result. After a failure a file sink has left nothing but,
 * of a Zarr store or a series, a folder NAME.partial to resume; an older file of its name is
 * intact. `report` may be NULL, and is set only on success. */
VXM_API vxm_status vxm_run(vxm_context *context, const vxm_source *source,
                           const vxm_pipeline *pipeline, const vxm_sink *sink,
                           const vxm_run_options *options, vxm_report **report, vxm_error *error);
/* Some steps search the data before the job can be planned, as `reconstruct` does for its centre.
 * vxm_run does that by itself. This runs only the searches, and gives their answers as text, which
 * is empty if there are none. Free it with vxm_free. */
VXM_API vxm_status vxm_run_searches(vxm_context *context, const vxm_source *source,
                                    const vxm_pipeline *pipeline, const vxm_run_options *options,
                                    char **answers, vxm_error *error);
/* Spares the pipeline those searches. The answers suit the same data and steps, with any further
 * steps behind. No run may be in progress. */
VXM_API vxm_status vxm_pipeline_set_answers(vxm_pipeline *pipeline, const char *answers,
                                            vxm_error *error);
/* Pays the set-up of runs on host arrays like `info`: it starts the devices, the GPUs among "auto"
 * too, and gets their kernels and buffers. */
VXM_API vxm_status vxm_warm_up(vxm_context *context, const vxm_image_info *info,
                               const vxm_pipeline *pipeline, vxm_error *error);
/* Describes the passes, tiles, memory, halo overhead and devices of that run. It runs nothing
 * but a search whose provisional shape a later step refuses. `sink` may be NULL. Free the text with
 * vxm_free. */
VXM_API vxm_status vxm_explain(vxm_context *context, const vxm_source *source,
                               const vxm_pipeline *pipeline, const vxm_sink *sink, char **text,
                               vxm_error *error);

VXM_API double vxm_report_seconds(const vxm_report *report);
VXM_API int vxm_report_passes(const vxm_report *report);
/* Whether `resume` found the output finished, so that nothing was run. */
VXM_API int vxm_report_skipped(const vxm_report *report);
/* The id of a worker's device and, if `tiles` is not NULL, how many it took; NULL past the last. */
VXM_API const char *vxm_report_device(const vxm_report *report, size_t index, int64_t *tiles);
/* The time that a worker spent in kernels, rather than waiting for data. */
VXM_API double vxm_report_compute_seconds(const vxm_report *report, size_t index);
/* The run's warnings, those of its sources among them; NULL past the last one. */
VXM_API const char *vxm_report_warning(const vxm_report *report, size_t index);

/* A number that a step has found in the data, such as a limit of `rescale`. */
typedef struct vxm_found {
    size_t size;
    const char *step, *name;
    size_t count; /* of values: one for each group, such as a channel */
    const double *values;
} vxm_found;

VXM_API size_t vxm_report_found_count(const vxm_report *report);
/* Pointers live as long as the report. */
VXM_API vxm_status vxm_report_found(const vxm_report *report, size_t index, vxm_found *found,
                                    vxm_error *error);

/* What `histogram` or `stats` found in one group, such as a channel. */
typedef struct vxm_measurement {
    size_t size;
    vxm_result_kind kind;
    uint64_t nan;
    /* Of a histogram. Edge i is i * step + low, rounded twice, but the last is `high`. A bin holds
     * its lower edge, and the last its upper one too. Infinities are below or above. */
    int64_t bins;
    double low, step, high;
    const uint64_t *counts; /* NULL if they went to the sink's array */
    uint64_t below, above;
    /* Of stats, over the finite values. Without any, all but the sum are NaN. */
    uint64_t count, infinite;
    double min, max, sum, mean, std;
    size_t percentile_count;
    const double *percents, *percentiles; /* as asked, and as found */
    /* Of a histogram with logarithmic bins, whose `step` is in decades; else NULL. The edges are
     * one more than the bins, and there are densities only if they were asked for. */
    const double *edges, *densities;
} vxm_measurement;

/* Groups are in C order over the axes of vxm_result_info. Pointers live as long as the report. */
VXM_API size_t vxm_report_measurement_count(const vxm_report *report);
VXM_API vxm_status vxm_report_measurement(const vxm_report *report, size_t group,
                                          vxm_measurement *measurement, vxm_error *error);
/* The text that a .json sink would get. Free it with vxm_free. */
VXM_API vxm_status vxm_report_measurement_json(const vxm_report *report, char **text,
                                               vxm_error *error);
/* The report of the table that went to `write NAME`, for the functions on measurements and tables;
 * NULL if there is none. It lives as long as `report`. */
VXM_API const vxm_report *vxm_report_named(const vxm_report *report, const char *name);

/* Named columns of equal length. */
typedef struct vxm_table vxm_table;

typedef enum vxm_column_type {
    VXM_COLUMN_FLOAT64 = 0,
    VXM_COLUMN_INT64 = 1,
    VXM_COLUMN_TEXT = 2 /* `const char *`, in UTF-8 */
} vxm_column_type;

typedef struct vxm_column {
    size_t size;
    const char *name;
    vxm_column_type type;
    int64_t rows;
    const void *data;
} vxm_column;

/* The report's measurement, with the columns that a .csv sink would get. */
VXM_API vxm_status vxm_report_table(const vxm_report *report, vxm_table **table, vxm_error *error);
VXM_API size_t vxm_table_column_count(const vxm_table *table);
/* Pointers live as long as the table. */
VXM_API vxm_status vxm_table_column(const vxm_table *table, size_t index, vxm_column *column,
                                    vxm_error *error);
VXM_API void vxm_table_free(vxm_table *table);

VXM_API void vxm_report_free(vxm_report *report);

#ifdef __cplusplus
}
#endif

#endif
