/* The Exif chunk is a small TIFF file: a header, and a directory of 12-byte entries. */
#include "io/codec/stored.h"
#include "io/formats/png/frames.h"

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, VALUE_AT = 8, TAG_ORIENTATION = 274 };

static uint32_t number_at(const png_byte *exif, size_t at, size_t size)
{
    return (uint32_t)vxm_load_unsigned(exif + at, (int)size, *exif == 'M');
}

int vxm_png_get_orientation(png_structp png, png_infop about)
{
    png_uint_32 size;
    png_bytep exif;
    if (!png_get_eXIf_1(png, about, &size, &exif) || size < HEADER_BYTES)
        return 0;
    size_t at = (size_t)number_at(exif, 4, 4) + 2;
    for (uint32_t left = at <= size ? number_at(exif, at - 2, 2) : 0;
         left && at + ENTRY_BYTES <= size; left--, at += ENTRY_BYTES) {
        const uint32_t value = number_at(exif, at + VALUE_AT, 2);
        if (number_at(exif, at, 2) == TAG_ORIENTATION && value >= 2 && value <= 8)
            return (int)value;
    }
    return 0;
}

void vxm_png_set_orientation(png_structp png, png_infop about, int orientation)
{
    /* The header, a count of 1, the tag with one 16-bit value, and no link. */
    png_byte exif[] = "MM\0*\0\0\0\x08"
                      "\0\1"
                      "\1\x12\0\3\0\0\0\1\0\0\0\0"
                      "\0\0\0\0";
    exif[HEADER_BYTES + 2 + VALUE_AT + 1] = (png_byte)orientation;
    if (orientation)
        png_set_eXIf_1(png, about, sizeof exif - 1, exif);
}
