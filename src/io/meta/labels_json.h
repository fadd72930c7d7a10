/* The labels of an image as one JSON object, for formats that have no place of their own for some
 * of them. vxm_result_metadata in voxmill.h describes it. */
#ifndef VXM_IO_META_LABELS_JSON_H
#define VXM_IO_META_LABELS_JSON_H

#include "io/meta/json.h"
#include "io/meta/metadata.h"

/* Its name among a file's attributes. */
#define VXM_LABELS_KEY "voxmill_metadata"

/* Empty if there is nothing to say, as for a NULL `metadata`; NULL if memory is short. */
json_t *vxm_labels_to_json(const vxm_metadata *metadata, const vxm_image_info *info);
/* The same as ASCII text, which the caller frees; NULL if there is nothing to say. With a `key`, it
 * has only that member. */
vxm_status vxm_labels_to_text(const vxm_metadata *metadata, const vxm_image_info *info,
                              const char *key, char **text, vxm_error *error);

/* Both lay what the object says over the labels that `metadata` has. A list that does not fit the
 * image is ignored, and so is text that is NULL or no JSON. */
vxm_status vxm_labels_from_json(const json_t *object, const vxm_image_info *info,
                                vxm_metadata *metadata, vxm_error *error);
vxm_status vxm_labels_from_text(const char *text, const vxm_image_info *info,
                                vxm_metadata *metadata, vxm_error *error);

/* Six hexadecimal digits, with or without # before them. */
bool vxm_parse_colour(const char *text, uint32_t *colour);

#endif
