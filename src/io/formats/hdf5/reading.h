/* The parts of opening an HDF5 file. All but the first are called within a turn. */
#ifndef VXM_IO_FORMATS_HDF5_READING_H
#define VXM_IO_FORMATS_HDF5_READING_H

#include "io/codec/codec.h"
#include "io/formats/hdf5/frame_map.h"

/* A scan's keys and angles are held in memory, and a tiny file can claim any number of them. */
enum { VXM_MAX_SCAN_FRAMES = 1 << 24 };

vxm_open_fn vxm_hdf5_open;

typedef struct vxm_hdf5_input {
    hid_t file;
    const char *name;
    vxm_strings *warnings;
    bool fills_missing;
    /* While a scan's dataset is opened: frames that it leaves out may be missing. May be NULL. */
    const int *keys;
    int64_t key_count;
} vxm_hdf5_input;

/* The image that a file or a group stands for. Start from {0}, and clear `aliases`. */
typedef struct vxm_hdf5_choice {
    vxm_hdf5_text data;
    vxm_hdf5_text scan;   /* the group with its image_key, or its flats; empty for a plain image */
    vxm_hdf5_text blocks; /* the group with the blocks of a Dectris master, or empty */
    vxm_strings aliases;  /* all the paths to it */
} vxm_hdf5_choice;

vxm_status vxm_hdf5_choose(const vxm_hdf5_input *input, const char *group, vxm_hdf5_choice *choice,
                           vxm_error *error);
/* Says why nothing can be opened at `path`. */
void vxm_set_missing_message(vxm_error *error, const vxm_hdf5_input *input, const char *path);

/* Whether NeXus marks the dataset as the one to plot, on its group or in the older way. */
bool vxm_hdf5_is_signal(hid_t file, const char *path);

vxm_status vxm_hdf5_open_dataset(const vxm_hdf5_input *input, const char *path, vxm_reader **reader,
                                 vxm_error *error);
/* Whether such a reader only describes its dataset, since nothing was ever written to it. */
bool vxm_hdf5_is_unwritten(const vxm_reader *reader);
/* Shortens the reader to the frames that were written, or fails if that would leave out later ones.
 * Sets `is_unwritten` if there is nothing to read. */
vxm_status vxm_hdf5_drop_missing_frames(const vxm_hdf5_input *input, const char *path,
                                        hid_t dataset, vxm_frame_map *frames, vxm_reader *reader,
                                        bool *is_unwritten, vxm_error *error);
/* Adds to `stored` what the file says of the values that the dataset's numbers stand for. */
vxm_status vxm_hdf5_read_packing(hid_t file, const char *path, hid_t dataset, vxm_stored *stored,
                                 vxm_error *error);
/* Whether the NXdata group that `path` leads through has a scale or an offset for the dataset. */
bool vxm_hdf5_has_nexus_scaling(hid_t file, const char *path);
/* Gives an image the names and spacing of its axes, from its attributes. */
void vxm_hdf5_read_axes(const vxm_hdf5_input *input, const char *path, hid_t dataset,
                        vxm_reader *reader);
/* Gives it what we store besides: its place in the world, and its angles. */
vxm_status vxm_hdf5_read_metadata(const vxm_hdf5_input *input, const char *path, vxm_reader *reader,
                                  vxm_error *error);
/* `*values` is left NULL unless the dataset is a list of that many numbers. The caller frees them,
 * also after a failure. */
vxm_status vxm_hdf5_read_list(hid_t file, const char *path, int64_t count, double **values,
                              vxm_error *error);
/* The same for angles, which it gives in degrees. */
vxm_status vxm_hdf5_read_angles(hid_t file, const char *path, int64_t count, double **angles,
                                vxm_error *error);

/* For a dataset that the library is to read: fails if it lacks a filter or a raw file, and tells
 * the reader of the chunks, their memory and the files behind it. Completes the frame map of a
 * virtual dataset. Unless `block_gap` is 0, the library sees all the sources only if `access` lets
 * it skip that many (H5Pset_virtual_printf_gap). */
vxm_status vxm_hdf5_check_sources(hid_t dataset, hid_t access, const char *name, vxm_reader *reader,
                                  vxm_frame_map *frames, int64_t *block_gap, vxm_error *error);

/* Whether the path is that of BigDataViewer's list of the levels' scales or chunks. */
bool vxm_is_bdv_table(const char *path);
/* Whether an int16 dataset there holds uint16. */
bool vxm_is_bdv_uint16(hid_t file, const char *path);
/* Whether the dataset is one of the texts or lists that Velox keeps as arrays of numbers. */
bool vxm_is_velox_record(hid_t file, const char *path, hid_t dataset);
bool vxm_is_velox_image(hid_t file, const char *path, hid_t dataset);
/* Crops an Imaris dataset to its stated size, and gives it its voxel size. Leaves any other alone.
 */
vxm_status vxm_imaris_crop(const vxm_hdf5_input *input, const char *path, vxm_reader *reader,
                           vxm_error *error);

/* The group of the Imaris resolution level that `part` stands for; empty if it is something else.
 */
vxm_string vxm_imaris_find_level(hid_t file, const char *part);
/* Opens all its time points and channels as one image. */
vxm_status vxm_imaris_open(const vxm_hdf5_input *input, const char *part, const char *level,
                           vxm_reader **reader, vxm_error *error);

/* Whether the name is that of a block of a Dectris master, such as data_000001. */
bool vxm_is_dectris_block(const char *name);
/* Whether the group holds such blocks. */
bool vxm_is_dectris_group(hid_t file, const char *group);
/* Opens all the blocks as one image. */
vxm_status vxm_dectris_open(const vxm_hdf5_input *input, const char *group, vxm_reader **reader,
                            vxm_error *error);

/* Gives the frames of a Dectris or NXmx detector its pixel size, unless they have one. `path` is
 * the dataset or group that was opened. */
void vxm_hdf5_read_detector(const vxm_hdf5_input *input, const char *path, vxm_image_info *info);

/* `group` is the scan's. */
vxm_beam vxm_hdf5_read_beam(hid_t file, const char *group);
/* Gives the sorted projections, flats and darks of a dataset of that many frames their monitor, if
 * the scan has one for each frame. `input` has the keys. */
vxm_status vxm_hdf5_read_monitor(const vxm_hdf5_input *input, const char *group, int64_t frames,
                                 vxm_reader *reader, vxm_error *error);

/* Opens the projections of a scan, with its flats, darks and angles. */
vxm_status vxm_hdf5_open_scan(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              vxm_reader **reader, vxm_error *error);

#endif
