#include "folder.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "confinement.h"
#include "expect.h"

#define FILE_MARK "\n==> "
enum { LONGEST_NAME = 100, OPEN_FOLDERS = 16 };

static char folder[PATH_MAX];
static int previous_folder;

static int remove_below(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    return place->level ? remove(path) : 0;
}

static void empty_folder(void)
{
    EXPECT(nftw(folder, remove_below, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_folder(void)
{
    empty_folder();
    rmdir(folder);
}

void make_folder(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/voxmill-fuzz-XXXXXX",
             parent && *parent == '/' ? parent : "/tmp");
    previous_folder = open(".", O_PATH | O_CLOEXEC);
    EXPECT(previous_folder >= 0 && mkdtemp(folder) && atexit(remove_folder) == 0);
}

void enter_folder(void)
{
    EXPECT(chdir(folder) == 0);
}

void leave_folder(void)
{
    EXPECT(fchdir(previous_folder) == 0);
    empty_folder();
}

void write_file(const char *name, bytes content)
{
    char path[LONGEST_NAME + 1];
    snprintf(path, sizeof path, "%s", name);
    if (!stays_inside(path))
        return;
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0)
        EXPECT(write(fd, content.data, content.size) == (ssize_t)content.size && close(fd) == 0);
}

/* Returns what comes before the mark, and leaves what follows it. */
static bytes cut(bytes *rest, const char *mark)
{
    const char *found = memmem(rest->data, rest->size, mark, strlen(mark));
    const bytes before = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    const size_t used = before.size + (found ? strlen(mark) : 0);
    *rest = (bytes){rest->data + used, rest->size - used};
    return before;
}

bytes unpack_files(bytes input)
{
    const bytes head = cut(&input, FILE_MARK);
    while (input.size) {
        bytes file = cut(&input, FILE_MARK);
        const bytes line = cut(&file, "\n");
        char name[LONGEST_NAME + 1] = {0};
        memcpy(name, line.data, line.size < LONGEST_NAME ? line.size : LONGEST_NAME);
        write_file(name, file);
    }
    return head;
}
