/* Olympus FluoView, whose header Andor iQ writes too. It lists up to ten axes, fastest first. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/formats/tiff/makers.h"

enum { AXES_AT = 284, AXES = 10 };
/* Offsets in an axis's record, which starts with its name. */
enum { LENGTH = 16, STEP = 28, UNIT = 36, AXIS_BYTES = 100 };

static vxm_string text_at(const unsigned char *bytes, int size)
{
    vxm_string words;
    /* The micro sign is Latin-1. */
    const bool is_micro = *bytes == 0xb5;
    snprintf(words.text, sizeof words.text, "%s%.*s", is_micro ? "u" : "", size - is_micro,
             (const char *)bytes + is_micro);
    words.text[strcspn(words.text, " ")] = '\0';
    return words;
}

/* 0 for an axis that we have no letter for. */
static char letter_of(const unsigned char *axis)
{
    static const char *const names[] = {"X",  "Y",          "Z",  "T",       "Time",
                                        "Ch", "Wavelength", "XY", "Montage", NULL};
    const int found = vxm_find_name(text_at(axis, LENGTH).text, names);
    if (found < 0)
        return 0;
    return "XYZTTCCPP"[found];
}

static void read_step(const unsigned char *axis, char letter, vxm_tiff_metadata *metadata)
{
    const double step = fabs(vxm_tiff_double_at(axis + STEP));
    const vxm_string unit = text_at(axis + UNIT, AXIS_BYTES - UNIT);
    if (letter == 'T')
        metadata->t_spacing = step * vxm_seconds_in(unit.text);
    else if (letter >= 'X')
        vxm_tiff_set_spacing(metadata, "xyz"[letter - 'X'], step, unit.text);
}

vxm_status vxm_fluoview_read(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                             const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata,
                             vxm_error *error)
{
    unsigned char axes[AXES][AXIS_BYTES];
    const int64_t at = tags->fluoview.at + AXES_AT;
    if (at + (int64_t)sizeof axes > handle->file->size)
        return VXM_OK;
    VXM_TRY(vxm_file_read(handle->file, axes, sizeof axes, at, error));
    const char rows = letter_of(axes[1]);
    bool is_settled = letter_of(axes[0]) == 'X' && rows && rows != 'X';
    for (int a = AXES - 1; a >= 0; a--) {
        const char letter = letter_of(axes[a]);
        const int64_t length = vxm_tiff_int32_at(axes[a] + LENGTH);
        if (length > 0)
            read_step(axes[a], letter, metadata);
        if (a < 2 || length <= 1)
            continue;
        is_settled &=
            letter && letter != rows && !strchr("XY", letter) && !strchr(metadata->letters, letter);
        vxm_tiff_add_dimension(metadata, letter, length);
    }
    vxm_tiff_end_dimensions(metadata, &pages->first);
    if (is_settled && metadata->promised_pages >= pages->count)
        *strchr(metadata->letters, 'Y') = rows;
    else
        vxm_tiff_clear_dimensions(metadata);
    return VXM_OK;
}
