/* OME-TIFF, and Micro-Manager's kind of it. */
#ifndef VXM_IO_FORMATS_TIFF_OME_H
#define VXM_IO_FORMATS_TIFF_OME_H

#include "io/formats/tiff/chain.h"
#include "io/formats/tiff/ome_files.h"
#include "io/formats/tiff/set.h"
#include "io/layout/format.h"

/* Both leave the stack without pages if the file is of another kind, or its description does not
 * fit it. The caller clears the set and the pages, also after a failure. */
vxm_status vxm_ome_open(const vxm_file *file, const char *part, vxm_strings *warnings,
                        vxm_tiff_set *set, vxm_tiff_stack *stack, vxm_error *error);
vxm_status vxm_micromanager_open(const vxm_file *file, const char *part, vxm_strings *warnings,
                                 vxm_tiff_set *set, vxm_tiff_stack *stack, vxm_error *error);
/* Whether it starts with Micro-Manager's plan and index. */
vxm_status vxm_micromanager_recognise(const vxm_file *file, bool *found, vxm_error *error);

/* Finds the one of `count` series that `part` stands for. They have names if the XML has as many.
 */
vxm_status vxm_ome_choose_series(const char *name, const vxm_ome *ome, size_t count,
                                 const char *part, size_t *chosen, vxm_error *error);

/* The images that are read together, as positions if there are several. Start from {0}; the caller
 * frees the numbers, also after a failure. */
typedef struct vxm_ome_choice {
    size_t *numbers;
    size_t count;
} vxm_ome_choice;

/* Chooses the series that `part` names or, if that is empty, those that have planes in the named
 * file, apart from thumbnails. `own_chain` is that file's. Fails if they are not alike. */
vxm_status vxm_ome_choose_images(const vxm_ome_files *files, const vxm_tiff_chain *own_chain,
                                 const char *part, vxm_ome_choice *choice, vxm_error *error);
/* The image's length along T, C or Z. */
int64_t vxm_ome_length(const vxm_ome_image *image, char letter);
/* Whether the image is well-formed, and each of its runs starts within it. */
bool vxm_ome_is_consistent(const vxm_ome *ome, const vxm_ome_image *image);

bool vxm_is_ome_name(const char *name);
/* The order of the axes in the file that we write, slowest first. */
void vxm_ome_axis_order(const vxm_image_info *info, char letters[VXM_MAX_AXES + 1]);
/* Fails if OME cannot hold the image. The caller frees the description. */
vxm_status vxm_ome_describe(const vxm_file_request *request, char **description, vxm_error *error);

#endif
