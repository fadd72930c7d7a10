/* A step is what users write in a pipeline: a name, parameters, and a function that adds nodes to
 * the graph. */
#ifndef VXM_STEPS_STEP_H
#define VXM_STEPS_STEP_H

#include "graph/lineage.h"
#include "io/meta/units.h"

enum { VXM_MAX_PARAMETERS = 16, VXM_MAX_NUMBERS = 32 };

typedef enum vxm_kind {
    VXM_NUMBER,
    VXM_SIGMAS, /* one, two or three numbers */
    VXM_SIZES,  /* one, two or three integers */
    VXM_CHOICE,
    VXM_AXIS,
    VXM_SLICE,
    VXM_CHANNELS, /* a slice, a name, or a list of indices and names */
    VXM_OPERAND,  /* a number or an image; or one of its choices, with `choice` counted from 1 */
    VXM_INTEGER,
    VXM_NUMBERS, /* a list */
    VXM_FLAG,
    VXM_NUMBER_OR_CHOICE,
    VXM_LETTERS, /* some of ptcz, or none */
    VXM_TEXT     /* the step reads it */
} vxm_kind;

/* A length may be given with a unit. The step gets it in voxels, rounded as it declares here. */
typedef enum vxm_length {
    VXM_NO_LENGTH,
    VXM_EXACT_LENGTH, /* a sigma, or the radius of a ball */
    VXM_WHOLE_LENGTH, /* to the nearest whole number, at least 1 */
    VXM_ODD_LENGTH    /* the size of a centred box: to the nearest odd number */
} vxm_length;

typedef struct vxm_parameter {
    const char *name;
    const char *help;
    const char *default_text;
    const char *const *choices;
    double lowest, highest; /* of each number; both 0 for any at all */
    vxm_kind kind;
    vxm_length length;
    bool required, bare;
    /* An operand that is flats or darks. Several files are joined along z even if they are stacks,
     * a scan gives its own of that kind, and the default is the input's. */
    enum { VXM_NO_FIELD, VXM_FLATS, VXM_DARKS } field;
    /* An operand whose voxels pair with the data's. If both files say where theirs lie, it is
     * turned to lie as the data does, or refused. */
    bool is_placed;
    bool is_map; /* an operand with a value for each signal */
    /* An operand of one row or column, which the step gets as numbers while it builds. The numbers
     * may also stand in the text, as 1,2,3 or 1:2. */
    bool is_column;
    bool passes_unit; /* a column whose unit, whichever it is, becomes the result's */
    /* With `is_column`: it may have several columns. If those have names, or the job computes the
     * table, the step gets no numbers, and reads the table itself. */
    bool is_table;
    bool takes_several; /* an operand that may be names of results with commas between them */
} vxm_parameter;

typedef struct vxm_slice {
    int64_t start, stop, step;
    bool has_start, has_stop, is_index;
} vxm_slice;

typedef struct vxm_argument {
    const char *text; /* as given, or the default; NULL if there is neither */
    int count;        /* of numbers; 0 for an image or a choice */
    double numbers[VXM_MAX_NUMBERS];
    int choice; /* its position, an axis letter, 1 for true, or what parts a column's numbers */
    vxm_slice slice;
    vxm_value *image;          /* of an operand that is no number */
    struct vxm_argument *next; /* the next image, if the parameter takes several */
    const double *column;      /* all the values of that image, if the parameter is a column */
    bool is_own;               /* flats or darks that came with the input */
    /* vxm_apply resolves these two, so a step's functions never see them set. */
    bool is_list;              /* of VXM_CHANNELS: `text` is no slice, but names or a list */
    char unit[VXM_UNIT_BYTES]; /* of a length's numbers; empty for voxels */
} vxm_argument;

/* Checks one of an argument's numbers against the parameter's range. `text` is for the message. */
vxm_status vxm_check_number(const vxm_parameter *parameter, const char *text, double number,
                            vxm_error *error);

typedef struct vxm_step {
    const char *name, *summary, *help, *example;
    const vxm_parameter *parameters;
    int parameter_count;
    /* Checks the arguments against each other: before any image is opened or, if one has a unit,
     * once that is in voxels. May be NULL. */
    vxm_status (*check)(const vxm_argument *values, vxm_error *error);
    /* Adds the step's nodes, and replaces `*image` by its result. */
    vxm_status (*build)(vxm_value **image, const vxm_argument *values, vxm_error *error);
    /* Cuts the arguments down to what the step, whose input is `data`, does to each frame, so that
     * it can do the same to `frames`. False if it mixes frames or changes their scale. NULL for a
     * step that flats and darks never go through. */
    bool (*for_frames)(vxm_argument *values, const vxm_image *data, const vxm_image *frames);
    /* Whether its values are on the scale of its input's, as a mean's are and a sum's are not, so
     * that display ranges still hold. NULL if they never are. */
    bool (*keeps_scale)(const vxm_argument *values);
    /* Its kernels work on y and x alone, so a side view such as zx is moved to those places. */
    bool filters_frames;
    bool takes_tables; /* its input may be a table as well as an image */
} vxm_step;

/* For `keeps_scale`. */
bool vxm_always(const vxm_argument *values);

/* One use of a step in a graph. */
typedef struct vxm_application {
    const vxm_step *step;
    vxm_value *input, *result;
    struct vxm_application *next;
    vxm_argument values[];
} vxm_application;

/* Builds the step on `*image`. If the graph has the same step with the same arguments on that image
 * already, it returns that result instead. */
vxm_status vxm_apply(const vxm_step *step, vxm_value **image, const vxm_argument *values,
                     vxm_error *error);

bool vxm_has_units(const vxm_step *step, const vxm_argument *values);

#define VXM_PARAMETERS(array) .parameters = (array), .parameter_count = (int)VXM_COUNT_OF(array)

extern const char *const vxm_border_names[];

// clang-format off
#define VXM_BORDER_PARAMETER                                                                     \
    {.name = "border", .kind = VXM_CHOICE, .choices = vxm_border_names, .default_text = "reflect", \
     .help = "What lies outside the volume. Left of a b c d: reflect gives c b a, mirror d c b, "  \
             "nearest a a a, wrap b c d and constant 0 0 0."}
// clang-format on

/* Spreads numbers over z, y and x. Three are for those axes, and one or two for the image's last
 * two space axes. An axis that they leave out, or that the image lacks, gets `neutral`. */
void vxm_spread_numbers(const vxm_image *image, const vxm_argument *value, double neutral,
                        double *zyx);
/* The same for the node's input, but it refuses a number for a z that the input lacks. */
vxm_status vxm_spread_zyx(const vxm_node *node, const vxm_argument *value, double neutral,
                          double *zyx, vxm_error *error);
/* Keeps what the numbers do to y and x of `data`; false if they also did something along z. */
bool vxm_drop_z(vxm_argument *value, const vxm_image *data, double neutral);

/* The operator of every node that is just a program. */
extern const vxm_operator vxm_per_voxel;

/* NULL-terminated. */
extern const vxm_step *const vxm_steps[];

#endif
