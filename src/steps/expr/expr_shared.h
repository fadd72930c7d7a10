/* The instructions that expr's kernels interpret. The machine has an accumulator, a few slots for
 * results that must wait, and one condition for `where`. */
#ifndef VXM_STEPS_EXPR_SHARED_H
#define VXM_STEPS_EXPR_SHARED_H

#include "kernel/shared.h"

/* A node's sources are its input, its three operands, and the indices along x, y, z and t. */
enum { VXM_EXPR_IMAGES = 4, VXM_EXPR_INDICES = 4, VXM_EXPR_SOURCES = 8, VXM_EXPR_SLOTS = 4 };

/* A GPU thread's registers hold this many bytes of the accumulator, and as many of each slot. */
enum { VXM_EXPR_BATCH_BYTES = 32 };

typedef enum vxm_expr_code {
    /* Functions of the accumulator. */
    VXM_EXPR_NEGATE,
    VXM_EXPR_SQUARE,
    VXM_EXPR_ABS,
    VXM_EXPR_SQRT,
    VXM_EXPR_EXP,
    VXM_EXPR_LOG,
    VXM_EXPR_LOG10,
    VXM_EXPR_SIN,
    VXM_EXPR_COS,
    VXM_EXPR_FLOOR,
    VXM_EXPR_CEIL,
    VXM_EXPR_ROUND,
    VXM_EXPR_ISNAN,
    VXM_EXPR_ISFINITE,
    VXM_EXPR_NOT,
    /* Functions of the accumulator and the argument. */
    VXM_EXPR_ADD,
    VXM_EXPR_SUBTRACT,
    VXM_EXPR_MULTIPLY,
    VXM_EXPR_DIVIDE,
    VXM_EXPR_FLOOR_DIVIDE,
    VXM_EXPR_MODULO,
    VXM_EXPR_POWER,
    VXM_EXPR_ATAN2,
    VXM_EXPR_MIN,
    VXM_EXPR_MAX,
    VXM_EXPR_LESS,
    VXM_EXPR_AT_MOST,
    VXM_EXPR_EQUAL,
    VXM_EXPR_UNEQUAL,
    VXM_EXPR_AND,
    VXM_EXPR_OR,
    VXM_EXPR_WHERE, /* keeps the accumulator where the condition holds, else takes the argument */
    VXM_EXPR_LOAD,  /* puts the argument in the accumulator */
    VXM_EXPR_SAVE,  /* puts the accumulator in slot `place` */
    VXM_EXPR_TEST,  /* sets the condition where the accumulator is not 0 */
    VXM_EXPR_CODES
} vxm_expr_code;

/* Where an instruction finds its argument. */
enum { VXM_EXPR_NOTHING, VXM_EXPR_CONSTANT, VXM_EXPR_SOURCE, VXM_EXPR_SLOT };

typedef struct vxm_expr_instruction {
    /* The constant in both precisions, so that 32-bit kernels never touch a double. */
    double wide;
    float narrow;
    uint8_t code, argument;
    uint8_t place;   /* which source or slot */
    uint8_t swapped; /* the argument is the function's first, and the accumulator its second */
} vxm_expr_instruction;

/* An index is laid out like an image, whose offset at each voxel is the index itself. */
typedef struct vxm_expr_arguments {
    vxm_layout source[VXM_EXPR_SOURCES], out;
    vxm_epilogue epilogue;
    int64_t instructions;     /* their offset in the table buffer */
    uint32_t count[VXM_AXES]; /* with x in warps */
    int32_t type[VXM_EXPR_IMAGES];
    int32_t instruction_count, width;
} vxm_expr_arguments;

#endif
