/* The step descriptor. A step says what it needs and computes the views that it is given; it does
 * not allocate, synchronise or do I/O, and never learns how the image was cut. */
#ifndef VXM_STEPS_STEP_H
#define VXM_STEPS_STEP_H

#include "base/measurements.h"
#include "base/text.h"
#include "steps/image.h"

enum {
    VXM_MAX_OPERANDS = 3,
    VXM_MAX_FIGURES = 4,
    VXM_MAX_PARAMETERS = 16,
    VXM_MAX_NODE_RESULTS = 4,
    VXM_MAX_OPS = 16,
    VXM_MAX_NUMBERS = 32
};

/* ---- Parameters ---- */

typedef enum vxm_kind {
    VXM_NUMBER,
    VXM_SIGMAS, /* one, two or three numbers */
    VXM_SIZES,  /* one, two or three integers */
    VXM_CHOICE,
    VXM_AXIS,
    VXM_SLICE,
    VXM_OPERAND, /* a number or an image */
    VXM_INTEGER,
    VXM_NUMBERS, /* a list */
    VXM_FLAG,
    VXM_NUMBER_OR_CHOICE,
    VXM_LETTERS /* some of ptcz, or none */
} vxm_kind;

typedef struct vxm_parameter {
    const char *name;
    const char *help;
    const char *default_text;
    const char *const *choices;
    double lowest, highest; /* of each number; both 0 for any at all */
    vxm_kind kind;
    bool required, bare;
    /* An operand that is flats or darks. Several files are joined along z even if they are stacks,
     * a scan gives its own of that kind, and the default is the input's. */
    enum { VXM_NO_FIELD, VXM_FLATS, VXM_DARKS } field;
    /* An operand whose voxels pair with the data's. If both files say where theirs lie, it is
     * turned to lie as the data does, or refused. */
    bool is_placed;
    bool is_map; /* an operand with a value for each signal */
} vxm_parameter;

typedef struct vxm_slice {
    int64_t start, stop, step;
    bool has_start, has_stop, is_index;
} vxm_slice;

typedef struct vxm_argument {
    const char *text; /* as given, or the default; NULL if there is neither */
    int count;        /* of numbers; 0 for an image or a choice */
    double numbers[VXM_MAX_NUMBERS];
    int choice; /* its position, an axis letter, or 1 for true */
    vxm_slice slice;
    /* An operand image is opened before the step is bound. */
    const vxm_image_info *image;
    int input;             /* its number among the job's inputs */
    bool axes_are_guessed; /* nothing has named them */
    bool is_own;           /* it came with the input */
    const int64_t *frames; /* then the number in the scan of each flat, if the file says */
} vxm_argument;

/* ---- A step bound to an image ---- */

enum { VXM_NO_BORDER = -1 };

/* Along one axis, output i needs `width` inputs from origin + i * step. Only a window, which has
 * step 1 and is centred, has a border; a whole axis has step 0. */
typedef struct vxm_footprint {
    int64_t origin, step, width;
    int border;
} vxm_footprint;

/* A further input, read for the same box as the output, except that it repeats along the axes
 * where its length is 1. It stays on the device for as long as that box does not change. */
typedef struct vxm_operand {
    int input;
    vxm_image image;
    unsigned whole; /* a bit for each axis that is read whole, whatever the box */
    bool listed;    /* its y has a reduction's entries, and is read a slab at a time */
} vxm_operand;

/* A reduction along one axis that takes its input in slabs, in order, so that the axis need not
 * fit in memory. Its state is `planes` images of `type`, shaped like the output, zero at first. */
typedef struct vxm_reduction {
    int axis;
    int planes; /* 0 for a step that is no reduction */
    vxm_type type;
    int extremum; /* as in vxm_epilogue, if the step before may update the state itself */
    /* If not 0, each slab has the axis whole, and takes some of this many entries of a list. */
    int64_t entries;
} vxm_reduction;

typedef struct vxm_result {
    const char *name;
    vxm_type type;
} vxm_result;

typedef struct vxm_step vxm_step;

/* Where surveys leave what the user is to see. */
typedef struct vxm_findings {
    vxm_strings *warnings;
    vxm_text note; /* stored in the output */
    vxm_measurements measurements;
    void *state;      /* the survey's; `finish` may take it over, and then sets this to NULL */
    bool counts_left; /* on the device: the state ends before its survey_counts */
} vxm_findings;

enum { VXM_OWN_INPUT = -1 };

/* Lets `bind` have a side input made for it by other steps, in a pass before its own. */
typedef struct vxm_binder {
    /* Starts it as one of the job's inputs, or as the node's own. With `replays` it goes through
     * what the steps so far do to each frame, or if `whole` to the whole image. */
    vxm_status (*derive)(struct vxm_binder *binder, int from, bool replays, bool whole,
                         vxm_operand *side, vxm_error *error);
    /* Takes it through a pipeline. */
    vxm_status (*extend)(struct vxm_binder *binder, vxm_operand *side, const char *steps,
                         vxm_error *error);
    /* Makes the last side derived, a frame, one more along the z of `all`, whose input starts as
     * -1. */
    vxm_status (*stack)(struct vxm_binder *binder, vxm_operand *all, const vxm_operand *frame,
                        vxm_error *error);
    /* The number in the scan of a frame of the node's input, if its own flats have numbers. */
    double (*frame_number)(const struct vxm_binder *binder, int64_t z);
    /* Whether the scan has a projection between two frames of those numbers. */
    bool (*has_projection)(const struct vxm_binder *binder, int64_t after, int64_t before);
    /* As `extend`, with one step whose values are ready. */
    vxm_status (*extend_by)(struct vxm_binder *binder, vxm_operand *side, const vxm_step *step,
                            const vxm_argument *values, vxm_error *error);
    /* Makes an operand of a function. `user` must last as long as the node. */
    vxm_status (*generate)(struct vxm_binder *binder, const vxm_image_info *info, vxm_box_fn make,
                           void *user, vxm_argument *operand, vxm_error *error);
    /* Reads a small operand whole, in C order. */
    vxm_status (*fetch)(struct vxm_binder *binder, const vxm_argument *operand, double *values,
                        vxm_error *error);
    /* The number or numbers that the input's sidecar has under that key, as the steps so far have
     * left them. `count` is 0 if there are none. The caller frees them. */
    vxm_status (*sidecar_numbers)(struct vxm_binder *binder, const char *key, double **numbers,
                                  int64_t *count, vxm_error *error);
    /* Whether the steps so far have left that axis of the input as it was, but for its end. */
    bool (*keeps_start)(const struct vxm_binder *binder, int axis);
    const vxm_image_info *input; /* the job's */
    /* The value of an opaque pixel, if the input's file calls its last channel alpha; else 0. */
    double opaque;
    bool doubts_alpha;          /* the channel may hold data all the same */
    bool has_changed_constants; /* a step so far would change a frame that holds one number */
    bool axes_are_guessed;      /* nothing has named the input's */
    bool reads_nifti;           /* whose z is always a direction in space */
    int steps_before;
    vxm_findings *findings;
} vxm_binder;

/* Before `bind` this describes a step that gives one voxel of the same type for each voxel. */
typedef struct vxm_node {
    const vxm_step *step;
    vxm_binder *binder; /* only during `bind` */
    /* A step is several nodes if `bind` sets `continues`; it is then called for the next part, and
     * finds the last one at node[-1]. */
    int part;
    bool continues;
    bool checkpoint;        /* its result is small, and is kept for the passes after it */
    bool changes_constants; /* it would change a frame that holds one number */
    bool takes_groups;      /* it takes each index of some axis on its own, as per=z asks */
    int revision; /* 1 if release 0.1.0 could give other bits for it; see vxm_resumption */
    bool varies;  /* its last bits depend on the back end */
    vxm_image in, out;
    /* For each axis of `in`: the axis of `out` that it follows, which is the same one unless the
     * node moves axes, and what it needs for an index there. */
    int follows[VXM_AXES];
    vxm_footprint footprint[VXM_AXES];
    int bits;          /* the precision of its kernels: 32 or 64 */
    double operations; /* roughly, for each input voxel */
    vxm_reduction reduction;
    vxm_operand operands[VXM_MAX_OPERANDS];
    int operand_count;
    /* Results after the first, which is `out`, with the same shape. They end the pipeline. */
    const char *name; /* of the first result; may be NULL */
    vxm_result more_results[VXM_MAX_NODE_RESULTS - 1];
    int more_result_count;
    /* What a per-voxel step does; on other steps, the per-voxel steps fused behind them. */
    vxm_op program[VXM_MAX_OPS];
    int op_count;
    /* The size, a multiple of 8, of the state of the survey that it needs before it can run; 0 once
     * it needs none. */
    int64_t survey_bytes;
    int64_t survey_counts; /* how many uint64 at the end of that state are a histogram's result */
    int surveys;           /* how many it expects, for the progress bar */
    /* The survey is of side 0, with side 1 alongside, and only words a warning. It is taken last,
     * and only if a kernel has raised the flag: the int32 that the table starts with. */
    bool surveys_sides;
    /* The warning for a job in which no kernel has raised the flag; may be NULL. */
    const char *unless_flag;
    /* Small derived images that the step's `settle` is to see before the node runs. */
    vxm_operand figures[VXM_MAX_FIGURES];
    int figure_count;
    /* A node that measures ends the pipeline, and `out` holds the axes of its groups. */
    vxm_result_kind measures;
    int64_t bins;
    /* Its settings, weights and the like, which are kept on the device as well. */
    void *table;
    int64_t table_bytes;
} vxm_node;

/* NULL if the node has none. */
static inline int32_t *vxm_flag_of(const vxm_node *node)
{
    return node->surveys_sides || node->unless_flag ? node->table : NULL;
}

/* The axis of the node's input that follows this axis of its output. */
static inline int vxm_input_axis(const vxm_node *node, int output_axis)
{
    int axis = 0;
    while (node->follows[axis] != output_axis)
        axis++;
    return axis;
}

static inline int64_t vxm_reduction_length(const vxm_node *node)
{
    return node->reduction.entries ? node->reduction.entries : node->in.shape[node->reduction.axis];
}

/* ---- One kernel call ---- */

typedef struct vxm_call {
    vxm_site site;
    const vxm_node *node;
    /* Along x, voxels are adjacent in every view but a side that repeats. `in` holds just what
     * `out` needs, except along an axis with a window wider than 1. `window` always says what lies
     * where. */
    vxm_view in, out[VXM_MAX_NODE_RESULTS], operand[VXM_MAX_OPERANDS];
    vxm_window window[VXM_AXES];
    /* The index in the whole result of out's first voxel; along a reduction's axis, of the slab's
     * first. */
    int64_t first[VXM_AXES];
    vxm_view state;      /* a reduction's first plane, or a survey's bytes */
    int64_t state_pitch; /* the bytes between planes */
    vxm_epilogue epilogue;
    void *scratch;
    void *table; /* the device's copy of node->table starts at table_offset in this */
    int64_t table_offset;
} vxm_call;

typedef vxm_status vxm_kernel(const vxm_call *call, vxm_error *error);

typedef struct vxm_kernels {
    vxm_kernel *cpu, *gpu;
} vxm_kernels;

/* A pass over the step's whole input for a global figure. Each worker gathers the tiles that it
 * takes into a state that starts as zeros, so the figure must not depend on their order. */
typedef struct vxm_survey {
    vxm_kernels gather;
    void (*merge)(const vxm_node *node, void *state, const void *other);
    /* Puts the figure into the node, and sets survey_bytes to 0 unless it wants another pass. */
    vxm_status (*finish)(vxm_node *node, vxm_findings *findings, vxm_error *error);
} vxm_survey;

struct vxm_step {
    const char *name, *summary, *help, *example;
    const vxm_parameter *parameters;
    int parameter_count;
    /* Checks the values against each other, before any image is opened. May be NULL. */
    vxm_status (*check)(const vxm_argument *values, vxm_error *error);
    /* Fills in the node for node->in. */
    vxm_status (*bind)(vxm_node *node, const vxm_argument *values, vxm_strings *warnings,
                       vxm_error *error);
    /* Cuts the values down to what the step, whose input is `data`, does to each frame, so that it
     * can do the same to `frames`. False if it mixes frames or changes their scale. NULL for a step
     * that flats and darks never go through. */
    bool (*for_frames)(vxm_argument *values, const vxm_image *data, const vxm_image *frames);
    /* For views of at most these counts, with that many CPU threads, or 0 on a GPU. Along the axis
     * of a reduction with entries, `in` counts those. May be NULL. */
    int64_t (*scratch_bytes)(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count);
    vxm_kernels run;    /* for a reduction: takes `in` into `state` */
    vxm_kernels finish; /* for a reduction: makes `out` of `state` */
    const vxm_survey *survey;
    /* Gets the voxels of each of the node's figures. */
    vxm_status (*settle)(vxm_node *node, double *const *figures, vxm_findings *findings,
                         vxm_error *error);
    bool per_voxel;    /* it is just its program */
    bool has_epilogue; /* its kernels hand on their results through call->epilogue */
    /* Its kernels work on y and x alone, so a side view such as zx is moved to those places. */
    bool filters_frames;
    bool selects; /* it only picks voxels, so at the head of a pipeline the reader can do it */
};

/* ---- Help for descriptors ---- */

#define VXM_PARAMETERS(array) .parameters = (array), .parameter_count = (int)VXM_COUNT_OF(array)

extern const char *const vxm_border_names[];

// clang-format off
#define VXM_BORDER_PARAMETER                                                                     \
    {.name = "border", .kind = VXM_CHOICE, .choices = vxm_border_names, .default_text = "reflect", \
     .help = "What lies outside the volume. Left of a b c d: reflect gives c b a, mirror d c b, "  \
             "nearest a a a, wrap b c d and constant 0 0 0."}
// clang-format on

/* Gives the node a zeroed table, which the engine frees. */
vxm_status vxm_node_table(vxm_node *node, int64_t bytes, vxm_error *error);
/* Spreads numbers over z, y and x. Three are for those axes, and one or two for the image's last
 * two space axes. An axis that they leave out, or that the image lacks, gets `neutral`. */
vxm_status vxm_spread_zyx(const vxm_node *node, const vxm_argument *value, double neutral,
                          double *zyx, vxm_error *error);
/* The scratch memory that vxm_write_indices takes for outputs of these counts. */
int64_t vxm_indices_bytes(const vxm_node *node, const int64_t *out);
/* Takes a derived side input to its float64 "mean" or "sum" over those of the axes that it has. */
vxm_status vxm_derive_projection(const vxm_node *node, vxm_operand *side, const char *op,
                                 const char *letters, vxm_error *error);
/* Keeps what the numbers do to y and x of `data`; false if they also did something along z. */
bool vxm_drop_z(vxm_argument *value, const vxm_image *data, double neutral);
/* Lines an operand up with the image by its axes' names; false unless it then has the image's
 * shape, or length 1 along axes other than y and x. */
bool vxm_align_operand(const vxm_image_info *info, const vxm_image *image, vxm_image *operand);
/* A launch with the call's buffers and these arguments. */
vxm_launch vxm_call_launch(const vxm_call *call, const vxm_gpu_module *module, const char *kernel,
                           const void *arguments, size_t argument_bytes);

/* The kernels of every per-voxel step. */
vxm_kernel vxm_map_cpu, vxm_map_gpu;
#define VXM_PER_VOXEL .run = {vxm_map_cpu, vxm_map_gpu}, .per_voxel = true

/* Moves each axis a to place numbers[a] of its one value. Users never name it. */
extern const vxm_step vxm_step_move_axes;

/* NULL-terminated. */
extern const vxm_step *const vxm_steps[];

#endif
