#include "io/meta/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/storage/storage.h"

static void add_without_bare_words(vxm_text *strict, const char *text)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    const char *unsent = text;
    bool quoted = false;
    for (const char *at = text; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        for (size_t w = 0; w < VXM_COUNT_OF(words) && !quoted; w++) {
            if (strncmp(at, words[w], strlen(words[w])) != 0)
                continue;
            vxm_text_add(strict, "%.*snull", (int)(at - unsent), unsent);
            unsent = at + strlen(words[w]);
            at = unsent - 1;
        }
    }
    vxm_text_add(strict, "%s", unsent);
}

json_t *vxm_json_parse(const char *text, size_t flags, json_error_t *why)
{
    json_t *root = json_loads(text, flags, why);
    /* jansson gives a reason for every other failure. */
    if (!root && !*why->text)
        (void)VXM_FAIL_MEMORY(NULL);
    return root;
}

vxm_status vxm_json_load(const char *path, json_t **root, vxm_error *error)
{
    char *text;
    VXM_TRY(vxm_load_text(path, &text, error));
    vxm_text strict = {0};
    add_without_bare_words(&strict, text);
    free(text);
    VXM_TRY(vxm_text_finish(&strict, &text, error));
    json_error_t why;
    *root = vxm_json_parse(text, 0, &why);
    /* For integers beyond 64 bits. */
    if (!*root)
        *root = vxm_json_parse(text, JSON_DECODE_INT_AS_REAL, &why);
    free(text);
    if (json_is_object(*root))
        return VXM_OK;
    if (!*root)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: line %d is no valid JSON (%s): correct it", path,
                        why.line, why.text);
    json_decref(*root);
    *root = NULL;
    return VXM_FAIL(error, VXM_ERROR_IO, "%s: holds a list, not a JSON object: correct it", path);
}

vxm_status vxm_json_dump(json_t *root, size_t flags, char **text, vxm_error *error)
{
    /* Into memory of our own: a host program may have given jansson another allocator. */
    const size_t length = root ? json_dumpb(root, NULL, 0, flags | JSON_ENSURE_ASCII) : 0;
    *text = length ? calloc(length + 1, 1) : NULL;
    if (*text && json_dumpb(root, *text, length, flags | JSON_ENSURE_ASCII) != length) {
        free(*text);
        *text = NULL;
    }
    json_decref(root);
    return *text ? VXM_OK : VXM_FAIL_MEMORY(error);
}

json_t *vxm_json_text(const char *text)
{
    char *valid = vxm_valid_utf8(text);
    json_t *value = json_string(valid);
    free(valid);
    return value;
}

const char *vxm_json_string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_t *vxm_json_numbers(const double *numbers, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; list && i < count; i++) {
        if (json_array_append_new(list, isfinite(numbers[i]) ? json_real(numbers[i])
                                                             : json_null()) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

bool vxm_json_read_numbers(const json_t *list, double *numbers, int64_t count)
{
    if (!json_is_array(list) || json_array_size(list) != (size_t)count)
        return false;
    for (size_t i = 0; i < (size_t)count; i++) {
        if (!json_is_number(json_array_get(list, i)))
            return false;
        numbers[i] = json_number_value(json_array_get(list, i));
    }
    return true;
}
