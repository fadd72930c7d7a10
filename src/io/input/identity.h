#ifndef VXM_IO_INPUT_IDENTITY_H
#define VXM_IO_INPUT_IDENTITY_H

#include "io/layout/reader.h"

/* Records the names from which a reader is opened. */
vxm_status vxm_reader_note_names(vxm_reader *reader, const vxm_strings *names, vxm_error *error);
/* Stands for the image: its files' full names, sizes and times of change. It looks at every file of
 * the reader's `stores`, which takes long for a large one. */
vxm_status vxm_reader_identity(const vxm_reader *reader, const atomic_bool *cancel,
                               uint64_t *identity, vxm_error *error);

#endif
