/* A marker is an extended attribute, which costs no file and gets its name along with the output.
 * Where the file system has none, it is a hidden file beside the output. */
#include "io/storage/marker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "io/storage/pending.h"
#include "io/storage/probe.h"

#define ATTRIBUTE "user.voxmill"
#define SIZES_KEY " sizes="
#define RECORD_START "voxmill-job 1 "

vxm_string vxm_job_record(const vxm_resumption *job)
{
    vxm_string record;
    snprintf(record.text, sizeof record.text,
             RECORD_START "pipeline=%016" PRIx64 " inputs=%016" PRIx64, job->pipeline, job->inputs);
    return record;
}

const char *vxm_record_differs(const char *text, const vxm_resumption *job)
{
    const vxm_string ours = vxm_job_record(job);
    if (strncmp(text, RECORD_START, strlen(RECORD_START)) != 0)
        return "recorded in a way that this release of voxmill does not know";
    if (strncmp(text, ours.text, (size_t)(strstr(ours.text, " inputs") - ours.text)) != 0)
        return "of another pipeline, or other options for the output";
    if (strncmp(text, ours.text, strlen(ours.text)) != 0 || !vxm_is_identified(job))
        return "of other inputs, or they have been changed or moved since";
    return NULL;
}

/* How a marker ends, so that it is void once the file has changed. */
static vxm_string ending_for(const char *path)
{
    vxm_string ending = {""};
    struct stat facts;
    if (vxm_stat(path, &facts) == 0)
        snprintf(ending.text, sizeof ending.text, " output=%016" PRIx64 "\n",
                 vxm_fingerprint(&facts));
    return ending;
}

static vxm_path path_beside(const char *name)
{
    const char *leaf = basename(name);
    return vxm_path_format("%.*s.%s.voxmill-receipt", (int)(leaf - name), name, leaf);
}

static int open_beside(const char *name, int flags)
{
    return open(path_beside(name).text, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
}

void vxm_leave_set_marker(const char *path, const char *name, const vxm_resumption *job,
                          uint64_t sizes)
{
    if (!vxm_is_identified(job))
        return;
    char text[3 * sizeof(vxm_string)], field[32] = "";
    if (sizes)
        snprintf(field, sizeof field, SIZES_KEY "%016" PRIx64, sizes);
    const size_t length = (size_t)snprintf(text, sizeof text, "%s%s%s", vxm_job_record(job).text,
                                           field, ending_for(path).text);
    if (setxattr(path, ATTRIBUTE, text, length, 0) == 0 || !job->keeps_marker)
        return;
    const int fd = open_beside(name, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return;
    const bool is_written = pwrite(fd, text, length, 0) == (ssize_t)length;
    if (close(fd) != 0 || !is_written)
        unlink(path_beside(name).text);
}

uint64_t vxm_marker_sizes(const char *marker)
{
    const char *field = strstr(marker, SIZES_KEY);
    return field ? strtoull(field + strlen(SIZES_KEY), NULL, 16) : 0;
}

vxm_string vxm_find_marker(const char *name)
{
    const vxm_string ending = ending_for(name), none = {""};
    vxm_string found = none;
    if (!*ending.text)
        return none;
    if (getxattr(name, ATTRIBUTE, found.text, sizeof found.text - 1) < 0)
        vxm_note_failed_read(name);
    if (vxm_ends_with(found.text, ending.text))
        return found;
    found = none;
    const int fd = open_beside(name, O_RDONLY);
    if (fd < 0 || pread(fd, found.text, sizeof found.text - 1, 0) < 0)
        vxm_note_failed_read(name);
    if (fd >= 0)
        close(fd);
    return vxm_ends_with(found.text, ending.text) ? found : none;
}

vxm_status vxm_judge_marker(const char *marker, const char *name, const vxm_resumption *job,
                            bool overwrite, bool *finished, vxm_error *error)
{
    *finished = false;
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    const char *difference = vxm_record_differs(marker, job);
    *finished = !difference;
    if (!*marker || !difference || overwrite)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_MISMATCH,
                    "%s: cannot resume: this output is %s: use --overwrite to replace it, or "
                    "choose another name",
                    name, difference);
}
