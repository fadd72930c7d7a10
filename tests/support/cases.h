/* Cases of one step against its reference: type x border x shape x data x layout x back end. */
#ifndef SUPPORT_CASES_H
#define SUPPORT_CASES_H

#include "support/image.h"

/* Lists of shapes that several steps use. Each ends with NULL. */
extern const char *const frame_shapes[],
    *const volume_shapes[], *const few_frames[], *const few_volumes[],
                                                     *const few_shapes[],
                                                         *const hyperstacks[],
                                                             *const tiled_frames[],
                                                                 *const aligned_stacks[],
                                                                     *const small_frames[],
                                                                         *const wide_frames[],
                                                                             *const plain_frames[];

typedef enum coverage {
    EACH_ONCE = 0,   /* each type and each border */
    EACH_PAIR = 1,   /* each type with each border, on small shapes */
    EACH_KERNEL = 2, /* a quick run too takes each type that has a kernel of its own */
    ODD_FLOATS = 4,  /* ties, zeros and NaN in plenty, on small shapes */
    TAME_FLOATS = 8  /* none so far apart that the order of a long sum would show */
} coverage;

/* A quick run takes only the first and the last of a row's shapes. */
typedef struct row {
    const char *arguments; /* of several calls, separated by semicolons; image0 and image1 are
                              random operands */
    const char *const *shapes;
    unsigned coverage;
} row;

typedef struct step_case {
    const char *step;
    const char *shape;
    vxm_type type;
    fill fill;
} step_case;

/* A float32 input and its result, both in C order, that were worked out without the reference. */
typedef struct known_result {
    const char *step, *shape;
    double input[24], output[24], tolerance;
} known_result;

/* Each runs on every back end, and notes its failures. */
void check_case(const step_case *c);
void check_row(const char *step_name, const row *r);
void check_known_result(const known_result *known);

#endif
