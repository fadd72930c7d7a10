/* JSON metadata, through jansson. */
#ifndef VXM_IO_META_JSON_H
#define VXM_IO_META_JSON_H

#include <jansson.h>

#include "base/text.h"

/* Takes any usual encoding, and the bare NaN and Infinity that Python writes, as null. */
vxm_status vxm_json_load(const char *path, json_t **root, vxm_error *error);
/* As json_loads, but a lack of memory is noted as a deferred error. */
json_t *vxm_json_parse(const char *text, size_t flags, json_error_t *why);
/* Takes over `root`, which is NULL if making it ran out of memory. The caller frees the text. */
vxm_status vxm_json_dump(json_t *root, size_t flags, char **text, vxm_error *error);

/* A string, also of text that is no valid UTF-8. */
json_t *vxm_json_text(const char *text);
/* Empty where the object has no such string. */
const char *vxm_json_string(const json_t *object, const char *key);
json_t *vxm_json_numbers(const double *numbers, int64_t count);
/* False unless it is a list of that many numbers. */
bool vxm_json_read_numbers(const json_t *list, double *numbers, int64_t count);

#endif
