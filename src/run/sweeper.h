/* What the parts of the runner of sweeps share: see graph/sweep.h. */
#ifndef VXM_RUN_SWEEPER_H
#define VXM_RUN_SWEEPER_H

#include "graph/sweep.h"
#include "run/execution.h"
#include "run/face_file.h"

/* An image that is read or written, and the index in its value of its first voxel. */
typedef struct vxm_placed_image {
    vxm_endpoint endpoint;
    int64_t origin[VXM_AXES];
} vxm_placed_image;

typedef struct vxm_swept_slab {
    /* Its own positions, and the end of those that a first visit can hold. */
    int64_t start, end, farthest;
    vxm_byte_range faces[VXM_GUESSED_FACE]; /* in the file */
    bool is_visited, is_settled;
} vxm_swept_slab;

typedef struct vxm_sweeper {
    vxm_execution *execution;
    const vxm_node *node;
    vxm_worker *worker;
    vxm_placed_image inputs[1 + VXM_MAX_OPERANDS], result;
    vxm_face_file faces;
    /* The positions that a slab full of entries can hold, and those of a piece. */
    int64_t depth, piece_depth;

    /* Of the present volume. */
    int64_t first[VXM_AXES], count[VXM_AXES];
    int64_t *entries_before; /* for each position and one more; NULL unless they are counted */
    vxm_swept_slab *slabs;
    int64_t slab_count;
} vxm_sweeper;

/* ---- slab_sizes.c ---- */

/* Gives the counts of so many positions. */
void vxm_count_positions(const vxm_sweeper *self, int64_t positions, int64_t *count);
/* Those that were counted there, or else the most that there can be. */
int64_t vxm_entries_within(const vxm_sweeper *self, int64_t start, int64_t end);
/* For VXM_FACES, the size of them all. */
int64_t vxm_face_offset(const vxm_sweeper *self, int face);
vxm_requirement vxm_sweep_requirement(const vxm_sweeper *self, int64_t depth);
/* Sets the depths, and gets the worker its buffers. `deepest` counts a slab's own positions. */
vxm_status vxm_provide_for_sweeps(vxm_sweeper *self, int64_t deepest, vxm_error *error);
/* Sets the depths for a cap of which nothing is taken yet, and gives the room that faces may need.
 */
vxm_status vxm_estimate_faces(vxm_sweeper *self, int64_t deepest, int64_t *bytes, vxm_error *error);
/* Lists the present volume's slabs. */
vxm_status vxm_cut_slabs(vxm_sweeper *self, vxm_error *error);

/* ---- visits.c ---- */

/* Fills in entries_before. */
vxm_status vxm_survey_volume(vxm_sweeper *self, vxm_error *error);
/* Takes the visit's `paints` and `carried`. It unsettles the neighbours whose faces it changes. */
vxm_status vxm_visit_slab(vxm_sweeper *self, vxm_swept_slab *slab, vxm_visit *visit,
                          vxm_error *error);

#endif
