/* What a file says of each index of an axis: a channel's name, colour and display range, a time
 * point's stamp, a position's place on the stage, or the name of a table's column. */
#ifndef VXM_IO_META_LABELS_H
#define VXM_IO_META_LABELS_H

#include "base/text.h"
#include "io/meta/stage.h"

typedef struct vxm_index_label {
    char *name; /* valid UTF-8; NULL if the index has none */
    bool has_colour, has_range, has_time;
    uint32_t colour; /* 0xRRGGBB */
    double range[2]; /* the values that are shown as black and as the full colour */
    double seconds;
    vxm_stage_position stage;
} vxm_index_label;

/* One for each index of the axis, or none at all. Start from {0}. */
typedef struct vxm_labels {
    vxm_index_label *items;
    int64_t count;
} vxm_labels;

/* Appends the label with a copy of its name. An empty name counts as none, and so does a range that
 * is empty or endless. */
vxm_status vxm_labels_add(vxm_labels *labels, vxm_index_label label, vxm_error *error);
/* Keeps the first `count` labels. */
void vxm_labels_truncate(vxm_labels *labels, int64_t count);
void vxm_labels_clear(vxm_labels *labels);

/* Empty for an index without a name, or beyond the labels. */
const char *vxm_label_name(const vxm_labels *labels, int64_t index);
bool vxm_labels_have_names(const vxm_labels *labels);
bool vxm_labels_have_colours(const vxm_labels *labels);
/* Whether there are labels, and every one has a time stamp. */
bool vxm_labels_have_times(const vxm_labels *labels);

/* The index that has this name. Case counts only if a name matches exactly. The message of a
 * failure calls an index a `what`, such as "channel", and lists the names. */
vxm_status vxm_labels_find(const vxm_labels *labels, const char *what, const char *name,
                           int64_t *index, vxm_error *error);

/* Appends the labels of the indices that the grid takes. Where it blends several into one, as `bin`
 * does, only a time stamp is left: that of their middle. */
vxm_status vxm_labels_regrid(const vxm_labels *from, const vxm_grid *grid, vxm_labels *to,
                             vxm_error *error);
/* Keeps the display ranges only if `keeps`, and they lie within these limits. */
void vxm_labels_limit_ranges(vxm_labels *labels, bool keeps, double lowest, double highest);
/* Continues the labels of an axis of `length` indices with those of `next_length` more. */
vxm_status vxm_labels_append(vxm_labels *labels, int64_t length, const vxm_labels *next,
                             int64_t next_length, vxm_error *error);
/* Removes what `other`, which describes the same indices, does not say too. Returns whether it gave
 * an index another name. Stages are left to vxm_stage_compare. */
bool vxm_labels_intersect(vxm_labels *labels, const vxm_labels *other);

#endif
