/* What the library asks of GDCM, and the answers. Nothing that names a person or a date is among
 * them but the time of acquisition, which only orders the frames. A number that the file does not
 * state is 0, unless noted. */
#ifndef VXM_IO_FORMATS_DICOM_SHIM_H
#define VXM_IO_FORMATS_DICOM_SHIM_H

#include <stdbool.h>
#include <stdint.h>

typedef enum vxm_dicom_storage {
    VXM_DICOM_PLAIN,     /* it can be read without the shim */
    VXM_DICOM_CONVERTED, /* uncompressed, but its colours must be converted */
    VXM_DICOM_FRAGMENTS, /* compressed frame by frame */
    VXM_DICOM_WHOLE_FILE /* only GDCM can find the frames, as in a deflated file */
} vxm_dicom_storage;

/* How the frames of a file are stored. A decoded frame has its samples interleaved. */
typedef struct vxm_dicom_pixels {
    int rows, columns, samples, bytes, bits_stored;
    char kind; /* u, i or f */
    bool is_planar, is_big_endian, min_is_white;
    int mosaic_slices;
    bool mosaic_runs_backwards; /* against the normal of its rows and columns */
    vxm_dicom_storage storage;
    int syntax, photometric; /* GDCM's numbers */
} vxm_dicom_pixels;

/* The keys that order the repeats of a slice, most significant first. */
enum {
    VXM_DICOM_TEMPORAL_POSITION,
    VXM_DICOM_DATE,
    VXM_DICOM_TIME,
    VXM_DICOM_ACQUISITION,
    VXM_DICOM_TRIGGER,
    VXM_DICOM_INSTANCE,
    VXM_DICOM_DIMENSIONS,
    VXM_DICOM_ORDER_KEYS = VXM_DICOM_DIMENSIONS + 4
};

typedef struct vxm_dicom_frame {
    int64_t offset, bytes;
    bool has_position, is_echo_planar;
    char component[12];                 /* such as "magnitude"; or empty */
    double position[3], orientation[6]; /* in mm, towards the left, the back and the head */
    double pixel_spacing[2];            /* between rows, and between columns */
    double thickness, slice_spacing;    /* in mm */
    double slope, intercept;            /* 1 and 0 by default */
    double echo_time, repetition_time, inversion_time, trigger_time, frame_time; /* in ms */
    double flip_angle;
    double instance;
    double order[VXM_DICOM_ORDER_KEYS];
} vxm_dicom_frame;

/* The reply to a request without `pixels.rows`. Its frames follow it. */
typedef struct vxm_dicom_header {
    int64_t frame_count; /* 0 for a file that is no image, such as a report */
    double series_number;
    uint64_t series_hash, instance_hash; /* of the UIDs */
    vxm_dicom_pixels pixels;
    char refusal[128]; /* why a sound file cannot be read, which matters only if it is chosen */
} vxm_dicom_header;

/* The reply to this is the frame at `offset`, decoded. */
typedef struct vxm_dicom_request {
    int64_t file_bytes;
    vxm_dicom_pixels pixels;
    int64_t offset, bytes;
    int64_t frame_count;
    uint64_t file_key; /* tells this file, as it is now, from any other */
} vxm_dicom_request;

static inline int64_t vxm_dicom_frame_bytes(const vxm_dicom_pixels *pixels)
{
    return (int64_t)pixels->rows * pixels->columns * pixels->samples * pixels->bytes;
}

#define VXM_KEEP_LOW_BITS(type)                                                 \
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(type); i++) {               \
        ((type *)data)[i] = (type)(((((type *)data)[i] & mask) ^ sign) - sign); \
    }

/* Replaces the bits above BitsStored, which may hold an overlay, by zeros or the sign. */
static inline void vxm_dicom_drop_unused_bits(const vxm_dicom_pixels *pixels, void *data,
                                              int64_t bytes)
{
    if (pixels->bits_stored >= 8 * pixels->bytes)
        return;
    const uint32_t mask = (1U << pixels->bits_stored) - 1,
                   sign = pixels->kind == 'i' ? mask / 2 + 1 : 0;
    if (pixels->bytes == 1) {
        VXM_KEEP_LOW_BITS(uint8_t)
    } else if (pixels->bytes == 2) {
        VXM_KEEP_LOW_BITS(uint16_t)
    } else {
        VXM_KEEP_LOW_BITS(uint32_t)
    }
}

#endif
