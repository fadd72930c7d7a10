#include "io/storage/unfinished.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/storage/journal.h"
#include "io/storage/pending.h"
#include "io/storage/probe.h"
#include "io/storage/storage.h"

/* One name for all series, so that a reader need not list the folders above its files. */
#define MARKS ".voxmill-placing"

enum { MAX_ATTEMPTS = 100 };

static vxm_path mark_path(const char *partial, bool of_folder)
{
    const char *leaf = basename(partial);
    return vxm_path_format("%.*s" MARKS "/%s", (int)(leaf - partial), partial,
                           of_folder ? "" : leaf);
}

vxm_status vxm_mark_placing(const char *partial, const char *name, vxm_error *error)
{
    /* A job beside this one removes the folder once its own mark is gone. */
    int code = ENOENT;
    for (int i = 0; i < MAX_ATTEMPTS && code == ENOENT; i++) {
        if (mkdir(mark_path(partial, true).text, 0777) != 0 && errno != EEXIST)
            return VXM_FAIL_WRITE(error, errno, name);
        const int fd =
            open(mark_path(partial, false).text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        code = fd < 0 ? errno : 0;
        if (fd >= 0)
            close(fd);
    }
    if (code)
        rmdir(mark_path(partial, true).text);
    return code ? VXM_FAIL_WRITE(error, code, name) : VXM_OK;
}

bool vxm_is_placing(const char *partial)
{
    return vxm_exists(mark_path(partial, false).text);
}

vxm_status vxm_unmark_placing(const char *partial, vxm_error *error)
{
    const vxm_path mark = mark_path(partial, false);
    if (unlink(mark.text) != 0 && errno != ENOENT)
        return VXM_FAIL_WRITE(error, errno, mark.text);
    rmdir(mark_path(partial, true).text);
    return VXM_OK;
}

vxm_status vxm_refuse_partial(const char *path, vxm_error *error)
{
    static const char suffix[] = ".partial";
    bool unfinished = vxm_ends_with(path, VXM_PARTIAL_SUFFIX);
    for (const char *at = path; !unfinished && (at = strstr(at, suffix));) {
        at += strlen(suffix);
        const vxm_path job = vxm_path_format("%.*s/" VXM_JOB_FILE, (int)(at - path), path);
        unfinished = (!*at || *at == '/') && vxm_exists(job.text);
    }
    if (!unfinished)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: an unfinished output: let its job end, or run that again with --resume",
                    path);
}

/* A mark is named like its series, up to the first field. */
static bool is_marked(const char *marks, const char *rest)
{
    DIR *listing = vxm_opendir(marks);
    bool marked = false;
    for (const struct dirent *mark; listing && !marked && (mark = vxm_readdir(listing, marks));) {
        size_t same = 0;
        while (rest[same] && (rest[same] == ':' ? '_' : rest[same]) == mark->d_name[same])
            same++;
        marked = mark->d_name[same] == '{' && isdigit((unsigned char)rest[same]);
    }
    if (listing)
        closedir(listing);
    return marked;
}

vxm_status vxm_refuse_half_placed(const char *path, vxm_error *error)
{
    char full[PATH_MAX];
    if (!realpath(path, full)) {
        vxm_note_failed_read(path);
        return VXM_OK;
    }
    for (const char *slash = full; slash; slash = strchr(slash + 1, '/')) {
        const vxm_path marks = vxm_path_format("%.*s/" MARKS, (int)(slash - full), full);
        if (is_marked(marks.text, slash + 1))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: of an unfinished series, as %s shows: let its job end, or run "
                            "that again with --resume",
                            path, marks.text);
    }
    return VXM_OK;
}
