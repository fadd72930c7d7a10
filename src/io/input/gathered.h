/* Opening an input whose names all stand for the files of formats/gather.h. */
#ifndef VXM_IO_INPUT_GATHERED_H
#define VXM_IO_INPUT_GATHERED_H

#include "io/layout/reader.h"

/* As vxm_reader_open. If the input is of another kind, it only clears `is_gathered`. URLs count
 * only if they `are_admitted`, as vxm_expand_inputs leaves them. */
vxm_status vxm_open_gathered(const char *const *names, size_t count, bool are_admitted, char join,
                             const vxm_open_options *options, vxm_strings *warnings,
                             bool *is_gathered, vxm_reader **reader, vxm_error *error);

#endif
