/* DICOM. series.c finds the images of one series among files, arrange.c gives each its place along
 * the axes, and read.c reads them. */
#ifndef VXM_IO_FORMATS_DICOM_DICOM_H
#define VXM_IO_FORMATS_DICOM_DICOM_H

#include "io/formats/dicom/shim.h"
#include "io/layout/format.h"
#include "io/storage/shim.h"

extern vxm_shim vxm_dicom_shim;

typedef struct vxm_dicom_file {
    char *path;
    uint64_t fingerprint;
    vxm_dicom_header *header; /* followed by its frames */
} vxm_dicom_file;

/* One frame of one file. */
typedef struct vxm_dicom_image {
    const vxm_dicom_file *file;
    const vxm_dicom_frame *frame;
    double depth;        /* along the normal of the slices */
    int64_t group;       /* its series, as ::N counts them */
    int64_t echo, slice; /* its place, once that is known */
    bool is_after_midnight;
} vxm_dicom_image;

/* The images of a series by echo, then slice, then time point. A mosaic is one slice here. */
typedef struct vxm_dicom_series {
    const char *name; /* for errors; warnings go without, since a report stores them */
    vxm_dicom_image *images;
    int64_t count, echoes, slices, times;
} vxm_dicom_series;

static inline const vxm_dicom_pixels *vxm_dicom_pixels_of(const vxm_dicom_image *image)
{
    return &image->file->header->pixels;
}

static inline const vxm_dicom_image *vxm_dicom_image_at(const vxm_dicom_series *series,
                                                        int64_t time, int64_t echo, int64_t slice)
{
    return &series->images[(echo * series->slices + slice) * series->times + time];
}

/* The tiles along each side of a mosaic; 1 for other images. */
static inline int vxm_dicom_tiles_across(const vxm_dicom_pixels *pixels)
{
    int across = 1;
    while (across * across < pixels->mosaic_slices)
        across++;
    return across;
}

#define VXM_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

vxm_open_together_fn vxm_dicom_open;

/* `files` has room for one of each path. The caller frees their contents and the series' images,
 * also after a failure. Notes the files in `reader`. */
vxm_status vxm_dicom_find_series(const vxm_strings *paths, const char *part, vxm_dicom_file *files,
                                 vxm_dicom_series *series, vxm_reader *reader, vxm_error *error);
/* Sorts and counts the images, and gives `reader` its axes, geometry and timing. */
vxm_status vxm_dicom_arrange(vxm_dicom_series *series, vxm_strings *warnings, vxm_reader *reader,
                             vxm_error *error);

#endif
