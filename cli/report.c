#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interrupt.h"
#include "paths.h"
#include "text.h"

#define OTHER_DATA "a file that is no report"

static bool names_file(const char *name, const struct stat *file)
{
    struct stat named;
    return name && stat(name, &named) == 0 && named.st_dev == file->st_dev &&
           named.st_ino == file->st_ino;
}

static bool is_report(const char *path)
{
    json_t *found = json_load_file(path, 0, NULL);
    const bool has_keys = json_object_get(found, "seconds") && json_object_get(found, "passes") &&
                          json_object_get(found, "devices") && json_object_get(found, "warnings");
    json_decref(found);
    return has_keys;
}

/* stdout or stderr, if that is the file, as /dev/stdout is under a redirection. */
static FILE *stream_of(const struct stat *file)
{
    struct stat opened;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &opened) == 0 && opened.st_dev == file->st_dev &&
            opened.st_ino == file->st_ino)
            return fd == STDOUT_FILENO ? stdout : stderr;
    return NULL;
}

static bool holds_other_data(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size && !stream_of(&file) &&
           !is_report(path);
}

static bool is_input(const arguments *given, const struct stat *file)
{
    for (size_t i = 0; i < given->operand_count; i++) {
        const char *name = given->operands[i];
        if (names_file(name, file) || (name[0] == '@' && names_file(name + 1, file)))
            return true;
    }
    return names_file(given->values[OPTION_PIPELINE], file);
}

static bool is_output(const char *path, const text_list *outputs)
{
    char *resolved = path_resolve(path);
    bool found = false;
    for (size_t i = 0; i < outputs->count && !found; i++) {
        char *pattern = path_pattern(outputs->items[i]);
        found = path_matches(pattern, resolved);
        free(pattern);
    }
    free(resolved);
    return found;
}

/* Tries it in the nearest folder that exists, since permissions say little for root or on NFS.
 * Returns an errno value. */
static int try_creating(const char *path)
{
    char *copy = allocated(strdup(path)), *folder = dirname(copy);
    while (access(folder, F_OK) != 0 && errno == ENOENT && strcmp(folder, ".") != 0)
        folder = dirname(folder);
    char *probe = text_format("%s/.voxmill-XXXXXX", folder);
    interrupt_defer();
    const int file = mkstemp(probe), code = file < 0 ? errno : 0;
    if (file >= 0) {
        unlink(probe);
        close(file);
    }
    interrupt_resume();
    free(probe);
    free(copy);
    return code;
}

/* A pipe, a device, or an empty file, which the caller may hold open. */
static bool is_written_in_place(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && (!S_ISREG(file.st_mode) || !file.st_size || stream_of(&file));
}

static int why_unwritable(const char *path)
{
    if (path_is_folder(path) || path[strlen(path) - 1] == '/')
        return EISDIR;
    if (access(path, W_OK) != 0 && errno != ENOENT)
        return errno;
    if (is_written_in_place(path))
        return 0;
    char *target = path_resolve(path);
    const int code = try_creating(target);
    free(target);
    return code;
}

static exit_status fail_to_write(const char *path, int code)
{
    return FAIL(EXIT_FAILED, "%s: cannot write the report: %s", path, strerror(code));
}

static exit_status refuse(exit_status status, const char *path, const char *taken)
{
    return FAIL(status, "%s: the report would replace %s: give --report another name", path, taken);
}

exit_status report_check(const arguments *given, const text_list *outputs)
{
    const char *path = given->values[OPTION_REPORT], *taken = NULL;
    if (!path || !strcmp(path, "-"))
        return EXIT_DONE;
    struct stat file;
    const bool exists = stat(path, &file) == 0 && S_ISREG(file.st_mode);
    if (exists && is_input(given, &file))
        taken = "an input";
    else if (is_output(path, outputs))
        taken = "the output";
    else if (holds_other_data(path))
        taken = OTHER_DATA;
    if (taken)
        return refuse(EXIT_USAGE, path, taken);
    const int code = why_unwritable(path);
    return code ? fail_to_write(path, code) : EXIT_DONE;
}

json_t *report_create(double seconds, int passes, int64_t skipped, json_t *devices,
                      json_t *warnings, json_t *found)
{
    return allocated(json_pack("{sf si sI so so so}", "seconds", seconds, "passes", passes,
                               "skipped", (json_int_t)skipped, "devices", devices, "warnings",
                               warnings, "found", found));
}

json_t *report_device(const char *id, int rank, int64_t tiles, double compute_seconds)
{
    return json_pack("{ss si sI sf}", "name", id, "rank", rank, "tiles", (json_int_t)tiles,
                     "compute_seconds", compute_seconds);
}

/* These return an errno value. Pipes, and folders on some file systems, have nothing to sync. */
static int sync_descriptor(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
}

static int sync_parent(const char *path)
{
    char *copy = allocated(strdup(path));
    const int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int code = folder >= 0 ? sync_descriptor(folder) : errno == EACCES ? 0 : errno;
    if (folder >= 0)
        close(folder);
    free(copy);
    return code;
}

/* A folder that cannot be made shows when the file is opened. */
static int create_parents(const char *path)
{
    char *copy = allocated(strdup(path));
    int code = 0;
    for (char *slash = strchr(copy + 1, '/'); slash && !code; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(copy, 0777) == 0)
            code = sync_parent(copy);
        *slash = '/';
    }
    free(copy);
    return code;
}

static int print_and_close(json_t *report, FILE *file)
{
    if (!file)
        return errno;
    print_json(json_incref(report), file);
    const int code = fflush(file) != 0 || ferror(file) ? errno : sync_descriptor(fileno(file));
    return fclose(file) == 0 || code ? code : errno;
}

/* Some file systems have no owners or modes, and then the file stays private. */
static void copy_permissions(const struct stat *older, int fd)
{
    const bool same_group = fchown(fd, (uid_t)-1, older->st_gid) == 0;
    (void)fchmod(fd, older->st_mode & (same_group ? 0777 : 0707));
    (void)!fchown(fd, older->st_uid, (gid_t)-1);
}

/* An older report stays whole until the new one is on the disk. */
static int write_and_rename(const char *path, json_t *report)
{
    int code = create_parents(path);
    if (code)
        return code;
    struct stat older;
    const bool replaces = stat(path, &older) == 0;
    char *partial = text_format("%.*s/.voxmill-%d-%llx.partial", (int)(strrchr(path, '/') - path),
                                path, (int)getpid(), (long long)(clock_seconds() * 1e9));
    const int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
    if (fd >= 0 && replaces)
        copy_permissions(&older, fd);
    code = fd < 0 ? errno : print_and_close(report, allocated(fdopen(fd, "w")));
    if (!code && rename(partial, path) != 0)
        code = errno;
    if (code && fd >= 0)
        unlink(partial);
    free(partial);
    return code ? code : sync_parent(path);
}

static exit_status write_file(const char *path, json_t *report)
{
    /* The job itself may have made it, as the sidecar of its output. */
    if (holds_other_data(path))
        return refuse(EXIT_FAILED, path, OTHER_DATA);
    char *target = path_resolve(path);
    struct stat file;
    FILE *stream = stat(path, &file) == 0 ? stream_of(&file) : NULL;
    int code = 0;
    if (stream) {
        print_json(json_incref(report), stream);
        code = fflush(stream) == 0 ? 0 : errno;
    } else if (is_written_in_place(path)) {
        code = print_and_close(report, fopen(path, "we"));
    } else {
        code = write_and_rename(target, report);
    }
    free(target);
    return code ? fail_to_write(path, code) : EXIT_DONE;
}

exit_status report_write(const arguments *given, json_t *report)
{
    const char *path = given->values[OPTION_REPORT];
    exit_status status = EXIT_DONE;
    if (path && !strcmp(path, "-"))
        print_json(json_incref(report), stdout);
    else if (path)
        status = write_file(path, report);
    json_decref(report);
    return status;
}
