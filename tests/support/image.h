/* Dense images that a test owns, and the data to put in them. Uses none of the library's code. */
#ifndef SUPPORT_IMAGE_H
#define SUPPORT_IMAGE_H

#include "support/common.h"
#include "voxmill.h"

enum { TYPE_COUNT = VXM_FLOAT64 + 1 };

typedef struct type_traits {
    const char *name;
    size_t bytes;
    bool is_float;
    double lowest, highest;
} type_traits;

extern const type_traits traits[TYPE_COUNT];

/* From text such as "z3 y5 x7". */
vxm_image_info info_of(vxm_type type, const char *shape);
/* "uint16 z3 y5 x7" */
phrase info_phrase(const vxm_image_info *info);
/* "z1 y0 x4", for the voxel at this offset in C order. */
phrase position_phrase(const vxm_image_info *info, int64_t offset);
int64_t voxel_count(const vxm_image_info *info);
int64_t byte_count(const vxm_image_info *info);
/* The position of an axis letter, or -1. */
int find_axis(const vxm_image_info *info, char letter);
void drop_axis(vxm_image_info *info, int axis);
/* Whether type, axes and shape agree. */
bool same_form(const vxm_image_info *a, const vxm_image_info *b);
/* Steps through the positions below `shape` in C order; false after the last. */
bool next_position(int ndim, const int64_t *shape, int64_t *position);

typedef enum fill {
    FILL_NOISE,          /* as from a camera */
    FILL_WIDE,           /* the type's whole range, with many values at its ends */
    FILL_TIES,           /* few distinct values, both zeros among them */
    FILL_EDGES,          /* halves, the limits of every type, subnormals, infinities and NaN */
    FILL_FEW_NON_FINITE, /* noise with up to three NaN or infinite voxels */
    FILL_COUNT
} fill;

extern const char *const fill_names[FILL_COUNT];

typedef struct image {
    vxm_image_info info;
    char *data;
} image;

image image_create(vxm_image_info info);
image image_random(vxm_image_info info, fill kind, dice *d);
void image_free(image *picture);
double image_get(const image *picture, int64_t offset);
/* The value must be one that the type can hold, but for rounding. */
void image_set(image *picture, int64_t offset, double value);

typedef enum nan_rule { NAN_BITS_COUNT, NANS_ARE_EQUAL } nan_rule;

/* Whether the images have the same form and bits; if not, `difference` says where. */
bool same_bits(const image *got, const image *wanted, nan_rule rule, phrase *difference);

#endif
