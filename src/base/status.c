#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"

/* No struct of any release is this large: such a size was never initialised. */
enum { LARGEST_STRUCT = 4096 };

static void format_line(vxm_error *error, const char *format, va_list arguments)
{
    static const char elision[] = "...";
    const size_t room = sizeof error->message;
    char *whole = NULL;
    if (vasprintf(&whole, format, arguments) < 0) {
        strcpy(error->message, "out of memory");
        return;
    }
    vxm_redact(whole);
    const size_t length = strlen(whole);
    if (length < room) {
        memcpy(error->message, whole, length + 1);
    } else {
        /* The cause stands last, after the long name: cut the middle, between characters. */
        size_t head = room / 2 - sizeof elision, tail = length - room / 2;
        while (head > 0 && (whole[head] & 0xc0) == 0x80)
            head--;
        while ((whole[tail] & 0xc0) == 0x80)
            tail++;
        snprintf(error->message, room, "%.*s%s%s", (int)head, whole, elision, whole + tail);
    }
    free(whole);
    for (char *c = error->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
}

void vxm_set_message(vxm_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    format_line(error, format, arguments);
    va_end(arguments);
}

void vxm_set_system_message(vxm_error *error, int code, const char *format, ...)
{
    if (code == VXM_REMOTE_FAILURE) {
        (void)vxm_remote_failure(error);
        return;
    }
    vxm_error unasked;
    if (!error)
        error = &unasked;
    va_list arguments;
    va_start(arguments, format);
    format_line(error, format, arguments);
    va_end(arguments);
    char words[128];
    vxm_set_message(error, "%s: %s", error->message, strerror_r(code, words, sizeof words));
    if (vxm_is_deferrable(code))
        vxm_defer_error(VXM_ERROR_IO, error);
}

void vxm_set_memory_message(vxm_error *error)
{
    static const vxm_error no_memory = {"out of memory"};
    if (error)
        *error = no_memory;
    vxm_defer_error(VXM_ERROR_MEMORY, &no_memory);
}

void vxm_prefix_message(vxm_error *error, const char *subject)
{
    if (error)
        vxm_set_message(error, "%s: %s", subject, error->message);
}

static vxm_status stated_size(const void *theirs, size_t *size, vxm_error *error)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a struct's size member is not set: initialise it with VXM_INIT");
    return VXM_OK;
}

vxm_status vxm_import_struct(void *ours, size_t our_size, const void *theirs, vxm_error *error)
{
    memset(ours, 0, our_size);
    if (theirs) {
        size_t size;
        VXM_TRY(stated_size(theirs, &size, error));
        for (size_t i = our_size; i < size; i++)
            if (((const char *)theirs)[i])
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "an option is set that voxmill " VXM_VERSION " does not have");
        memcpy(ours, theirs, size < our_size ? size : our_size);
    }
    memcpy(ours, &our_size, sizeof our_size);
    return VXM_OK;
}

vxm_status vxm_export_struct(void *theirs, const void *ours, size_t our_size, vxm_error *error)
{
    if (!theirs)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the struct to fill is NULL");
    size_t size;
    VXM_TRY(stated_size(theirs, &size, error));
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_size ? size : our_size);
    memcpy(theirs, &size, sizeof size);
    return VXM_OK;
}

const char *vxm_version(void)
{
    return VXM_VERSION;
}

void vxm_free(void *text)
{
    free(text);
}
