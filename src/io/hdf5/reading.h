/* The parts of opening an HDF5 file. All but the first are called within a turn. */
#ifndef VXM_IO_HDF5_READING_H
#define VXM_IO_HDF5_READING_H

#include "io/codec.h"
#include "io/hdf5/library.h"

/* A scan's keys and angles are held in memory, and a tiny file can claim any number of them. */
enum { VXM_MOST_SCAN_FRAMES = 1 << 24 };

vxm_open_fn vxm_hdf5_open;

typedef struct vxm_hdf5_input {
    hid_t file;
    const char *name;
    vxm_strings *warnings;
} vxm_hdf5_input;

/* The image that a file or a group stands for. Start from {0}, and clear `aliases`. */
typedef struct vxm_hdf5_choice {
    vxm_hdf5_text data;
    vxm_hdf5_text scan;  /* the group with its image_key, or its flats; empty for a plain image */
    vxm_strings aliases; /* all the paths to it */
} vxm_hdf5_choice;

vxm_status vxm_hdf5_choose(const vxm_hdf5_input *input, const char *group, vxm_hdf5_choice *choice,
                           vxm_error *error);
/* Says why nothing can be opened at `path`. */
void vxm_set_missing_message(vxm_error *error, const vxm_hdf5_input *input, const char *path);

vxm_status vxm_hdf5_open_dataset(const vxm_hdf5_input *input, const char *path, vxm_reader **reader,
                                 vxm_error *error);
/* Gives an image the names and spacing of its axes, from its attributes. */
void vxm_hdf5_read_axes(const vxm_hdf5_input *input, const char *path, hid_t dataset,
                        vxm_reader *reader);
/* Gives it what we store besides: its place in the world, and its angles. */
vxm_status vxm_hdf5_read_metadata(const vxm_hdf5_input *input, const char *path, vxm_reader *reader,
                                  vxm_error *error);
/* In degrees; left NULL unless the dataset is a list of that many numbers. The caller frees them.
 */
vxm_status vxm_hdf5_read_angles(hid_t file, const char *path, int64_t count, double **angles,
                                vxm_error *error);

/* Our codec for one of HDF5's filters, or VXM_NO_CODEC. */
vxm_codec vxm_codec_of_filter(H5Z_filter_t filter);
H5Z_filter_t vxm_filter_of_codec(vxm_codec codec);
/* For a dataset that the library is to read: fails if it lacks a filter or a source, and
 * tells the reader of the chunks, their memory and the files behind it. */
vxm_status vxm_hdf5_check_sources(hid_t dataset, const char *name, vxm_reader *reader,
                                  vxm_error *error);

/* Opens the projections of a scan, with its flats, darks and angles. */
vxm_status vxm_hdf5_open_scan(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              vxm_reader **reader, vxm_error *error);

#endif
