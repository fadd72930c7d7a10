/* Measurements as files: JSON, CSV and plots. */
#ifndef VXM_IO_TABLES_TABLES_H
#define VXM_IO_TABLES_TABLES_H

#include "base/measurements.h"
#include "io/layout/writer.h"

/* Whether the name's extension is that of a table or a plot. */
bool vxm_is_table_name(const char *path);
/* Fails, before any work is done, unless a measurement of this kind can go to the request's path.
 * The request's info has the axes of its groups. `has_plot` is for a general table. `finished`,
 * which may be NULL, tells a job that resumes to stop.
 */
vxm_status vxm_table_check(const vxm_output_request *request, vxm_result_kind kind, bool has_plot,
                           bool *finished, vxm_error *error);
/* Writes the file under its partial name. The writer takes no boxes: it is for vxm_commit_together,
 * and the caller closes it. `title` names the input, and may be empty. */
vxm_status vxm_table_stage(const vxm_output_request *request, const vxm_measurements *found,
                           const char *title, const atomic_bool *cancel, vxm_writer **writer,
                           vxm_error *error);
/* The caller frees the text. */
vxm_status vxm_table_json(const vxm_measurements *found, char **text, vxm_error *error);

#endif
