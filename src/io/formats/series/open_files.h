/* The few files of a long series that are kept open, for several threads to share. */
#ifndef VXM_IO_FORMATS_SERIES_OPEN_FILES_H
#define VXM_IO_FORMATS_SERIES_OPEN_FILES_H

#include "io/layout/format.h"

typedef struct vxm_open_files vxm_open_files;

/* NULL if memory is short. `paths` must outlive it. */
vxm_open_files *vxm_open_files_create(const vxm_strings *paths);
void vxm_open_files_free(vxm_open_files *files);

/* Takes over a file that was opened to be inspected, and keeps it if that costs little. */
void vxm_open_files_adopt(vxm_open_files *files, size_t index, const vxm_opened_file *file);

/* Lends the reader of one of the paths, until it is given back. */
vxm_status vxm_open_files_borrow(vxm_open_files *files, size_t index, vxm_reader **reader,
                                 vxm_error *error);
void vxm_open_files_give_back(vxm_open_files *files, vxm_reader *reader);

#endif
