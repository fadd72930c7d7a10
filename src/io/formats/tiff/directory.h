/* The header and directories of a file that we write. libtiff can only append a page's voxels and
 * directory in order, whereas boxes come in any order and from many threads. */
#ifndef VXM_IO_FORMATS_TIFF_DIRECTORY_H
#define VXM_IO_FORMATS_TIFF_DIRECTORY_H

#include "io/formats/tiff/imagej_tags.h"
#include "io/storage/file.h"

/* Room for either kind of header. */
enum { VXM_TIFF_HEADER_BYTES = 16 };

typedef struct vxm_tiff_form {
    bool big;
    vxm_type type;
    int64_t pages, height, width, samples;
    int64_t strip_height;
    int compression, predictor;
    uint32_t y_resolution[2], x_resolution[2]; /* fractions; 0 where unknown */
    char *description;
    vxm_imagej_tags imagej;
    vxm_display display; /* only marks that are valid for these pages */
    /* Strip s of the whole file runs from strip_offsets[s] to the next or, where that is NULL, each
     * page is one strip and they follow each other from `start`. */
    int64_t *strip_offsets;
    int64_t start;
    /* The forms of a pyramid's lower levels, whose directories are each page's SubIFDs. */
    const struct vxm_tiff_form *reduced;
    int reduced_count;
    bool is_reduced;
    int64_t directories_at; /* of a reduced form: they follow each other, page by page */
} vxm_tiff_form;

int64_t vxm_tiff_row_bytes(const vxm_tiff_form *form);
int64_t vxm_tiff_strips_a_page(const vxm_tiff_form *form);
/* Only the first directory holds the description; all later ones are of one size. */
int64_t vxm_tiff_directory_bytes(const vxm_tiff_form *form, int64_t page);

/* Writes the header and `count` directories: the first at `first_at`, the rest from `rest_at`.
 * Those of the reduced forms are written too. */
vxm_status vxm_tiff_write_directories(const vxm_file *file, const vxm_tiff_form *form,
                                      int64_t count, int64_t first_at, int64_t rest_at,
                                      vxm_error *error);

/* The nearest fraction to 1 / spacing that a resolution tag holds; false if none is near. */
bool vxm_tiff_resolution(double spacing, uint32_t fraction[2]);

#endif
