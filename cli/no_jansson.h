/* In a build without jansson, --json and --report are refused, and values are made of nothing. */
#ifndef CLI_NO_JANSSON_H
#define CLI_NO_JANSSON_H

typedef char json_t;
typedef long long json_int_t;

static inline json_t *no_value(int unused, ...)
{
    static json_t nothing;
    return &nothing;
}

#define json_array() no_value(0)
#define json_null() no_value(0)
#define json_object() no_value(0)
#define json_array_append_new(...) no_value(0, __VA_ARGS__)
#define json_decref(...) no_value(0, __VA_ARGS__)
#define json_dumpf(value, file, flags) no_value(0, value, file)
#define json_incref(...) no_value(0, __VA_ARGS__)
#define json_integer(...) no_value(0, __VA_ARGS__)
#define json_load_file(...) no_value(0, __VA_ARGS__)
#define json_object_get(...) no_value(0, __VA_ARGS__)
#define json_object_set_new(...) no_value(0, __VA_ARGS__)
#define json_pack(...) no_value(0, __VA_ARGS__)
#define json_real(...) no_value(0, __VA_ARGS__)
#define json_string(...) no_value(0, __VA_ARGS__)
#define json_stringn(...) no_value(0, __VA_ARGS__)

#endif
