#include "report.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "paths.h"
#include "text.h"

static bool names_file(const char *name, const struct stat *file)
{
    struct stat named;
    return name && stat(name, &named) == 0 && named.st_dev == file->st_dev &&
           named.st_ino == file->st_ino;
}

/* Refusing every image covers those that a folder, pattern, list or step brings in. */
static bool is_image(const char *path)
{
    vxm_source *source = NULL;
    const bool opened = vxm_source_open(&path, 1, NULL, &source, NULL) == VXM_OK;
    vxm_source_free(source);
    return opened;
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

static bool is_output(const char *path, const char *const *outputs, size_t count)
{
    char *resolved = path_resolve(path);
    bool found = false;
    for (size_t i = 0; i < count && !found; i++) {
        char *pattern = path_pattern(outputs[i]);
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
    const int file = mkstemp(probe), code = file < 0 ? errno : 0;
    if (file >= 0) {
        unlink(probe);
        close(file);
    }
    free(probe);
    free(copy);
    return code;
}

static int why_unwritable(const char *path)
{
    if (path_is_folder(path) || path[strlen(path) - 1] == '/')
        return EISDIR;
    if (access(path, W_OK) == 0)
        return 0;
    return errno == ENOENT ? try_creating(path) : errno;
}

static exit_status fail_to_write(const char *path, int code)
{
    return FAIL(EXIT_FAILED, "%s: cannot write the report: %s", path, strerror(code));
}

exit_status report_check(const arguments *given, const char *const *outputs, size_t output_count)
{
    const char *path = given->values[OPTION_REPORT], *taken = NULL;
    if (!path || !strcmp(path, "-"))
        return EXIT_DONE;
    struct stat file;
    const bool exists = stat(path, &file) == 0 && S_ISREG(file.st_mode);
    if (exists && is_input(given, &file))
        taken = "an input";
    else if (is_output(path, outputs, output_count))
        taken = "the output";
    else if (exists && is_image(path))
        taken = "an image";
    if (taken)
        return FAIL(EXIT_USAGE, "%s: the report would replace %s: give --report another name", path,
                    taken);
    const int code = why_unwritable(path);
    return code ? fail_to_write(path, code) : EXIT_DONE;
}

json_t *report_create(double seconds, int passes, int64_t skipped, json_t *devices,
                      json_t *warnings)
{
    return allocated(json_pack("{sf si sI so so}", "seconds", seconds, "passes", passes, "skipped",
                               (json_int_t)skipped, "devices", devices, "warnings", warnings));
}

json_t *report_device(const char *id, int rank, int64_t tiles, double compute_seconds)
{
    return json_pack("{ss si sI sf}", "name", id, "rank", rank, "tiles", (json_int_t)tiles,
                     "compute_seconds", compute_seconds);
}

/* A failure here shows when the file is opened. */
static void create_parents(const char *path)
{
    char *copy = allocated(strdup(path));
    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(copy, 0777);
        *slash = '/';
    }
    free(copy);
}

/* In place, so that pipes and /dev/stderr work. */
static exit_status write_file(const char *path, json_t *report)
{
    create_parents(path);
    FILE *file = fopen(path, "we");
    if (!file)
        return fail_to_write(path, errno);
    print_json(json_incref(report), file);
    const bool failed_early = ferror(file);
    if (fclose(file) == 0 && !failed_early)
        return EXIT_DONE;
    const int code = errno;
    struct stat written;
    if (lstat(path, &written) == 0 && S_ISREG(written.st_mode))
        unlink(path);
    return fail_to_write(path, code);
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
