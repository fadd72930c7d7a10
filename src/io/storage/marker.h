/* Which job an output is of. docs/resuming.md has the formats, which every release must read. */
#ifndef VXM_IO_STORAGE_MARKER_H
#define VXM_IO_STORAGE_MARKER_H

#include "base/pool.h"
#include "base/sizes.h"

typedef struct vxm_resumption {
    /* Hashes of the steps and output options, and of the inputs; both 0 if those are no files. */
    uint64_t pipeline, inputs;
    /* Rises when a release corrects what the job computes. The checksums of its files start from
     * it, so those that an earlier release made do not hold, and the files are made again. */
    int revision;
    bool resumes;       /* a finished output of this job is left alone */
    bool starts_afresh; /* an unfinished output of any job is discarded */
    bool keeps_marker;  /* even if that takes a file of its own */
    int rank;           /* all but 0 only add files to the folder that 0 has begun */
    const atomic_bool *cancel;
    const char *scratch; /* where a remote output grows; NULL for the working folder */
} vxm_resumption;

static inline bool vxm_is_identified(const vxm_resumption *job)
{
    return job->pipeline || job->inputs;
}

/* The record of a job, which starts a marker or a journal. */
vxm_string vxm_job_record(const vxm_resumption *job);
/* NULL if the text starts with this job's record; otherwise what differs, as in "of another
 * pipeline". */
const char *vxm_record_differs(const char *text, const vxm_resumption *job);

/* Gives the finished file at `path`, which is about to be `name`, its marker. Without one it is
 * merely not skipped, so a failure is no error. `sizes` is 0, or from vxm_hash_sizes if the file
 * stands for a store or a series. */
void vxm_leave_set_marker(const char *path, const char *name, const vxm_resumption *job,
                          uint64_t sizes);
/* 0 if the marker has none. */
uint64_t vxm_marker_sizes(const char *marker);
/* Empty if the file has none, or has changed since. */
vxm_string vxm_find_marker(const char *name);
/* Whether a job that resumes is done with the output that has this marker, which may be empty.
 * Fails if it is another job's, unless that is to be replaced. */
vxm_status vxm_judge_marker(const char *marker, const char *name, const vxm_resumption *job,
                            bool overwrite, bool *finished, vxm_error *error);

#endif
