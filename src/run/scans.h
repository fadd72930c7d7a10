/* Results that are a scan's projections, and the flats and darks that go along with them. */
#ifndef VXM_RUN_SCANS_H
#define VXM_RUN_SCANS_H

#include "run/execution.h"

/* If the job's last output is projections for an NXtomo file, marks it so, and adds one output for
 * its flats and one for its darks where they can go through the same steps. */
vxm_status vxm_job_complete_scan(vxm_job *job, vxm_error *error);
/* Opens such an output, which must have its metadata, as must those of its flats and darks. */
vxm_status vxm_open_scan_output(vxm_execution *self, int output, const vxm_output_request *request,
                                vxm_strings *warnings, vxm_error *error);

#endif
