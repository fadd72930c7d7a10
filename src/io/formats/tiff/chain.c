#include "io/formats/tiff/chain.h"

#include <string.h>
#include <tiff.h>

#include "base/arrays.h"

enum { MAX_ENTRIES = 4096, ENTRIES_A_READ = 32, LARGEST_ENTRY = 20 };

typedef struct header {
    const vxm_file *file;
    bool big_endian;
    int word; /* the bytes of an offset or of an entry's count */
    int count_size, entry_size;
} header;

static bool read_header(const vxm_file *file, header *found)
{
    unsigned char start[4];
    if (vxm_file_read_some(file, start, sizeof start, 0) != sizeof start ||
        (memcmp(start, "II", 2) != 0 && memcmp(start, "MM", 2) != 0))
        return false;
    const bool big_endian = start[0] == 'M';
    const int64_t version = vxm_load_unsigned(start + 2, 2, big_endian);
    *found = version == TIFF_VERSION_BIG ? (header){file, big_endian, 8, 8, 20}
                                         : (header){file, big_endian, 4, 2, 12};
    return version == TIFF_VERSION_BIG || version == TIFF_VERSION_CLASSIC;
}

bool vxm_tiff_has_header(const vxm_file *file)
{
    header found;
    return read_header(file, &found);
}

/* 0 beyond the end of the file. */
static vxm_status read_number(const header *from, int64_t at, int size, int64_t *number,
                              vxm_error *error)
{
    unsigned char bytes[8] = {0};
    if (at + size <= from->file->size)
        VXM_TRY(vxm_file_read(from->file, bytes, size, at, error));
    *number = vxm_load_unsigned(bytes, size, from->big_endian);
    return VXM_OK;
}

/* Finds no entries unless all of them are in the file. */
static vxm_status follow_link(const header *from, int64_t link, int64_t *directory,
                              int64_t *entries, vxm_error *error)
{
    *entries = 0;
    VXM_TRY(read_number(from, link, from->word, directory, error));
    if (*directory)
        VXM_TRY(read_number(from, *directory, from->count_size, entries, error));
    if (*entries > MAX_ENTRIES ||
        *directory + from->count_size + *entries * from->entry_size > from->file->size)
        *entries = 0;
    return VXM_OK;
}

static vxm_status begin(const vxm_file *file, header *from, int64_t *directory, int64_t *entries,
                        vxm_error *error)
{
    if (!read_header(file, from))
        return VXM_FAIL_DAMAGED(error, file->name, "its TIFF header");
    return follow_link(from, from->word, directory, entries, error);
}

vxm_status vxm_tiff_find_description(const vxm_file *file, vxm_tiff_span *description,
                                     vxm_error *error)
{
    header from;
    int64_t directory, entries;
    *description = (vxm_tiff_span){0, 0};
    VXM_TRY(begin(file, &from, &directory, &entries, error));
    /* Every file of a series is searched, so a read for each entry would slow long ones. */
    unsigned char block[ENTRIES_A_READ * LARGEST_ENTRY];
    for (int64_t i = 0; i < entries; i++) {
        if (i % ENTRIES_A_READ == 0)
            VXM_TRY(vxm_file_read(file, block,
                                  vxm_min(ENTRIES_A_READ, entries - i) * from.entry_size,
                                  directory + from.count_size + i * from.entry_size, error));
        const unsigned char *entry = block + i % ENTRIES_A_READ * from.entry_size;
        if (vxm_load_unsigned(entry, 2, from.big_endian) != TIFFTAG_IMAGEDESCRIPTION)
            continue;
        const int64_t bytes = vxm_load_unsigned(entry + 4, from.word, from.big_endian);
        const int64_t at = vxm_load_unsigned(entry + 4 + from.word, from.word, from.big_endian);
        if (bytes > from.word && at + bytes <= file->size)
            *description = (vxm_tiff_span){at, bytes};
        break;
    }
    return VXM_OK;
}

vxm_status vxm_tiff_follow_chain(const vxm_file *file, vxm_tiff_chain *chain, vxm_error *error)
{
    header from;
    int64_t directory, entries;
    VXM_TRY(begin(file, &from, &directory, &entries, error));
    while (entries) {
        /* In a loop, some directory is the same as the one half as far along. */
        if (chain->count && chain->offsets[chain->count / 2] == directory)
            return VXM_FAIL_DAMAGED(error, file->name, "its chain of pages");
        int64_t *offsets = VXM_GROWN(chain->offsets, chain->count);
        if (!offsets)
            return VXM_FAIL_MEMORY(error);
        chain->offsets = offsets;
        offsets[chain->count++] = directory;
        VXM_TRY(follow_link(&from, directory + from.count_size + entries * from.entry_size,
                            &directory, &entries, error));
    }
    return VXM_OK;
}
