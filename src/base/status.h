/* Failing with a message. */
#ifndef VXM_BASE_STATUS_H
#define VXM_BASE_STATUS_H

#include "voxmill.h"

#define VXM_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Control characters become '?', so that a message stays one line whatever a name holds, and
 * URLs lose their secrets. */
void vxm_set_message(vxm_error *error, const char *format, ...) VXM_PRINTF(2);
/* The same, followed by ": " and the system's words for the errno value `code`. */
void vxm_set_system_message(vxm_error *error, int code, const char *format, ...) VXM_PRINTF(3);
/* Both this and the last may note a deferred error, even if `error` is NULL: see deferred error.h.
 */
void vxm_set_memory_message(vxm_error *error);
/* Puts "SUBJECT: " before the message. */
void vxm_prefix_message(vxm_error *error, const char *subject);

/* Macros, so that the compiler and the analyser see which status comes back. */
#define VXM_FAIL(error, status, ...) (vxm_set_message(error, __VA_ARGS__), (status))
#define VXM_FAIL_SYSTEM(error, code, ...) \
    (vxm_set_system_message(error, code, __VA_ARGS__), VXM_ERROR_IO)
#define VXM_FAIL_MEMORY(error) (vxm_set_memory_message(error), VXM_ERROR_MEMORY)
#define VXM_FAIL_CANCELLED(error) VXM_FAIL(error, VXM_CANCELLED, "interrupted")

#define VXM_TRY(call)                     \
    do {                                  \
        const vxm_status tried_ = (call); \
        if (tried_ != VXM_OK)             \
            return tried_;                \
    } while (0)

/* For the pointers that a public function cannot do without. */
#define VXM_REQUIRE(condition, error) \
    VXM_TRY((condition)               \
                ? VXM_OK              \
                : VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: an argument is NULL", __func__))

/* Copies a caller's size-prefixed struct, which may be NULL or from another release, into ours. */
vxm_status vxm_import_struct(void *ours, size_t our_size, const void *theirs, vxm_error *error);
/* Fills as much of a caller's size-prefixed struct as it has room for. */
vxm_status vxm_export_struct(void *theirs, const void *ours, size_t our_size, vxm_error *error);

#endif
