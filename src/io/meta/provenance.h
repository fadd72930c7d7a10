/* The texts in which an output records the numbers that its pipeline found. */
#ifndef VXM_IO_META_PROVENANCE_H
#define VXM_IO_META_PROVENANCE_H

#include "base/found.h"

/* Both take NULL for an empty list, and give an empty text if there is nothing to record. The
 * caller frees the text. */

/* voxmill_found: a JSON list of {step, name, value}, without the numbers that the user gave. */
vxm_status vxm_found_json(const vxm_found_list *found, char **json, vxm_error *error);
/* voxmill_rescale: the limits of each `rescale`, as docs/formats.md describes them. */
vxm_status vxm_rescale_limits(const vxm_found_list *found, char **limits, vxm_error *error);

#endif
