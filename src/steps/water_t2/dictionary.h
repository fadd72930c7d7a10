/* The dictionary of water-t2. It is never stored: its rows are mixed from a few simulated signals
 * as they are read. */
#ifndef VXM_STEPS_WATER_T2_DICTIONARY_H
#define VXM_STEPS_WATER_T2_DICTIONARY_H

#include "steps/match/match.h"
#include "steps/water_t2/echoes.h"

/* The node's table, of which devices get only the first member. */
typedef struct vxm_tissues {
    vxm_matching matching;
    vxm_sequence sequence;
    double fat_t2;
    bool is_simulated;
    double signals[]; /* for each B1: the fat's, and the water's at each T2 */
} vxm_tissues;

int64_t vxm_tissues_bytes(const vxm_matching *matching);
/* Sources of rows by fat fraction, then T2, then B1: the squared echoes as float32, and the
 * percentage of fat as int32. */
int vxm_read_entries(void *tissues, const vxm_box *box, void *data, vxm_error *error);
int vxm_read_keys(void *tissues, const vxm_box *box, void *data, vxm_error *error);

#endif
