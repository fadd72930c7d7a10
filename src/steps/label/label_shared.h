/* Connected components by union-find on runs. Rows are packed into words of 32 voxels, and runs are
 * numbered in raster order. A component's root is its lowest run, so counting the roots numbers the
 * components by their first voxels, whatever the order of the unions.
 *
 * A volume that does not fit takes two sweeps. The backward one leaves for each slab a face: which
 * runs of its first plane are joined through the planes after it, and how large they are there. The
 * forward one then knows every component that starts in a slab, and hands on the values
 * of the runs of its last plane. */
#ifndef VXM_STEPS_LABEL_SHARED_H
#define VXM_STEPS_LABEL_SHARED_H

#include "kernel/shared.h"

/* Numbers; the mask of the components that are kept; or that of the background's, and all else. */
enum { VXM_NUMBER_COMPONENTS, VXM_KEEP_COMPONENTS, VXM_FILL_COMPONENTS };

typedef struct vxm_labelling {
    double background; /* a value of the input's type, or NaN */
    double tolerance;
    /* A component is kept if its size is within these, and it touches none of `faces`. Those are
     * the two ends of depth (1), height (2) and width (4). */
    uint64_t least, most;
    int32_t faces, has_sizes;
    int32_t result, connectivity, by_value, unused;
} vxm_labelling;

/* Offsets in the scratch buffer. The first four have an entry for each word and one more, and the
 * last three one for each run. */
typedef struct vxm_label_places {
    int64_t bits, starts, first_runs, first_roots;
    int64_t totals; /* of the prefix sums */
    int64_t parents, values, sizes, end;
} vxm_label_places;

/* For each run, a first face has a root, and with sizes a gap and a size too. */
enum { VXM_SIZED_FACE_WORDS = 4 };

typedef struct vxm_label_arguments {
    vxm_items items;
    vxm_labelling labelling;
    vxm_label_places places;
    vxm_layout in, out;
    int64_t row_step; /* from each of the input's rows to the next, or 0 if that varies */
    int64_t first_face, last_face; /* offsets in the output's buffer */
    uint32_t count[VXM_AXES], out_first[VXM_AXES], out_end[VXM_AXES]; /* the part that is wanted */
    uint32_t depth, height, width, row_words, words, first_word;
    uint32_t labels_before;
    int32_t in_type, has_before, has_after, holds_first_plane, unused;
} vxm_label_arguments;

#endif
