/* The pages of a TIFF file: what each holds, and where they lie. */
#ifndef VXM_IO_FORMATS_TIFF_PAGES_H
#define VXM_IO_FORMATS_TIFF_PAGES_H

#include "io/formats/tiff/handle.h"
#include "io/meta/metadata.h"

/* A chunk is a strip or a tile. */
typedef struct vxm_tiff_page {
    int64_t height, width, samples;
    bool planar; /* each sample has chunks of its own */
    int bits;
    vxm_type type;  /* once unpacked */
    char wide_kind; /* 'i' or 'u' for 64-bit integers, whose type is float64; otherwise 0 */
    int compression;
    bool tiled;
    int64_t chunk_height, chunk_width;
    int64_t row_bytes; /* of a chunk, after decompression */
    bool plain_bytes;  /* the file holds the rows as they are, with no need of libtiff */
    bool by_scanline;  /* the strips are too large to decompress whole */
} vxm_tiff_page;

/* Start from {0}. */
typedef struct vxm_tiff_pages {
    vxm_tiff_page first;
    int64_t count;
    int64_t *directories;
    bool share_directory; /* there is only the first */
    bool direct;          /* every page is one run of bytes in its final type */
    /* If so, page p lies at voxels[p] or, where that is NULL, at start + p * pitch. */
    int64_t *voxels;
    int64_t start, pitch;
    bool swapped;
    bool compressed;
    bool truncated;        /* `count` pages were whole before the file ended */
    int64_t tallest_chunk; /* the most rows that must be decoded together */
    int64_t thread_bytes;
    vxm_display display; /* what all the pages agree on */
    bool has_preview;    /* a page was left out as a picture of the others */
} vxm_tiff_pages;

/* What the first directory says of the pages. */
typedef struct vxm_tiff_promise {
    int64_t pages;
    bool may_share_directory; /* they may all follow the first one's voxels, */
    int64_t room_end;         /* up to here */
    bool ends_at_other_page;  /* those of another size or type are no part of the image */
} vxm_tiff_promise;

/* Decoded a band at a time where a strip need not or cannot be held whole. */
#define VXM_TIFF_BAND_BYTES (256 * VXM_KIB)

/* Describes the handle's directory, and prepares the handle to decode it. */
vxm_status vxm_tiff_describe_page(vxm_tiff_handle *handle, int64_t index, vxm_tiff_page *page,
                                  vxm_error *error);
int64_t vxm_tiff_page_bytes(const vxm_tiff_page *page);
/* Whether they can be frames of one stack, however each is cut up and compressed. */
bool vxm_tiff_pages_match(const vxm_tiff_page *a, const vxm_tiff_page *b);
/* "512 x 512 uint16" */
vxm_string vxm_tiff_page_string(const vxm_tiff_page *page);
bool vxm_tiff_is_thumbnail_or_mask(TIFF *tiff);
/* Refuses a page of which libtiff would return wrong voxels without a word. */
vxm_status vxm_tiff_check_decodable(const vxm_tiff_handle *handle, const vxm_tiff_page *page,
                                    vxm_error *error);
/* Checks that every chunk of the handle's page is in the file, and notes in `pages` how they lie.
 */
vxm_status vxm_tiff_inspect_chunks(vxm_tiff_handle *handle, int64_t index,
                                   const vxm_tiff_page *page, vxm_tiff_pages *pages,
                                   vxm_error *error);
/* Notes how the handle's page is to be shown. A mark in which the pages differ is dropped. */
void vxm_tiff_note_display(TIFF *tiff, const vxm_tiff_page *page, bool is_first,
                           vxm_display *display);
/* Completes a list that was not made by vxm_tiff_list_pages. */
void vxm_tiff_end_list(vxm_tiff_pages *pages);
/* Skips thumbnails and masks at the start of the file, unless there is nothing else. */
vxm_status vxm_tiff_find_first_page(vxm_tiff_handle *handle, vxm_error *error);
/* Lists the pages from the handle's directory on. If the first is a preview, it lists none, sets
 * `has_preview` and leaves the handle at the second. The caller clears the list, also after a
 * failure. */
vxm_status vxm_tiff_list_pages(vxm_tiff_handle *handle, const vxm_tiff_promise *promise,
                               vxm_tiff_pages *pages, vxm_error *error);
void vxm_tiff_clear_pages(vxm_tiff_pages *pages);

#endif
