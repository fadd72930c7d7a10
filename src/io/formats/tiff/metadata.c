#include "io/formats/tiff/metadata.h"

#include <string.h>

void vxm_tiff_add_dimension(vxm_tiff_metadata *metadata, char letter, int64_t length)
{
    metadata->letters[metadata->ndim] = letter;
    metadata->shape[metadata->ndim++] = length;
}

void vxm_tiff_end_dimensions(vxm_tiff_metadata *metadata, const vxm_tiff_page *page)
{
    metadata->promised_pages = vxm_product(metadata->shape, metadata->ndim);
    if (page->planar)
        vxm_tiff_add_dimension(metadata, 'S', page->samples);
    vxm_tiff_add_dimension(metadata, 'Y', page->height);
    vxm_tiff_add_dimension(metadata, 'X', page->width);
    if (!page->planar && page->samples > 1)
        vxm_tiff_add_dimension(metadata, 'S', page->samples);
}

void vxm_tiff_clear_dimensions(vxm_tiff_metadata *metadata)
{
    metadata->ndim = 0;
    metadata->promised_pages = metadata->spare_pages = 0;
    metadata->is_cut_off = false;
    memset(metadata->skipped, 0, sizeof metadata->skipped);
    memset(metadata->letters, 0, sizeof metadata->letters);
}
