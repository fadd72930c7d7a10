/* OME-XML that does not fit the file, as after a program has cropped or converted the pages and
 * copied the description. It may still say which axes they stand for. */
#include "io/formats/tiff/makers.h"
#include "io/formats/tiff/ome.h"

static bool lists_pages_in_order(const vxm_ome *ome, const vxm_ome_image *image)
{
    for (size_t r = 0; r < image->run_count; r++) {
        const vxm_ome_run *run = &ome->runs[image->first_run + r];
        int64_t frame = 0;
        for (int a = 0; a < 3; a++)
            frame = vxm_size_add(vxm_size_mul(frame, image->shape[a]), run->first[a]);
        if (run->page != frame)
            return false;
    }
    return true;
}

static void take_image(const vxm_ome *ome, const vxm_tiff_page *page, vxm_tiff_metadata *metadata)
{
    const vxm_ome_image *image = ome->image_count ? ome->images : &ome->unlisted;
    if (!image->order[0] || !vxm_ome_is_consistent(ome, image))
        return;
    const vxm_tiff_metadata *sizes = &image->calibration;
    metadata->t_spacing = sizes->t_spacing;
    vxm_tiff_set_spacing(metadata, 'z', sizes->z_spacing, sizes->unit);
    if (image->height == page->height && image->width == page->width) {
        vxm_tiff_set_spacing(metadata, 'y', sizes->y_spacing, sizes->unit);
        vxm_tiff_set_spacing(metadata, 'x', sizes->x_spacing, sizes->unit);
    }
    if (ome->image_count > 1 || ome->folded[0] + ome->folded[1] + ome->folded[2] > 0 ||
        (ome->file_count == 1 && !lists_pages_in_order(ome, image)))
        return;
    for (int a = 0; a < 3; a++)
        vxm_tiff_add_dimension(metadata, image->order[a], image->shape[a]);
    vxm_tiff_end_dimensions(metadata, page);
}

vxm_status vxm_ome_read_stale(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                              const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata,
                              vxm_error *error)
{
    vxm_ome ome = {0};
    const vxm_status status = vxm_ome_read(handle->file, &ome, error);
    if (status == VXM_OK && (ome.image_count || ome.unlisted_count == 1))
        take_image(&ome, &pages->first, metadata);
    vxm_ome_clear(&ome);
    return status;
}
