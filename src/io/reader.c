/* Opening an input: one file, or a series. */
#include <string.h>

#include "io/series.h"

vxm_status vxm_reader_open(const char *const *names, size_t count, char join, vxm_strings *warnings,
                           vxm_reader **reader, vxm_error *error)
{
    if (join >= 'A' && join <= 'Z')
        join = (char)(join - 'A' + 'a');
    if (join && !strchr("ptczyx", join))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "cannot join files along '%c': use one of p, t, c, z, y and x", join);
    vxm_input_files files = {0};
    vxm_status status = vxm_expand_inputs(names, count, warnings, &files, error);
    if (status == VXM_OK && files.images.count == 1 && files.lists.count == 0) {
        vxm_opened_file opened;
        status = vxm_format_open(files.images.items[0], warnings, &opened, error);
        if (status == VXM_OK)
            *reader = opened.reader;
    } else if (status == VXM_OK) {
        status = vxm_series_reader_open(&files, join, warnings, reader, error);
    }
    vxm_strings_clear(&files.images);
    vxm_strings_clear(&files.lists);
    return status;
}
