#include "system/folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "system/hdf5_files.h"

static phrase scratch;

bool keeps_markers(const char *folder)
{
    phrase trial = phrase_of("%s/voxmill-test-XXXXXX", folder);
    if (!mkdtemp(trial.text))
        return false;
    const bool keeps = setxattr(trial.text, "user.voxmill", "1", 1, 0) == 0;
    rmdir(trial.text);
    return keeps;
}

int enter_scratch_folder(void **state)
{
    const char *temporary = getenv("TMPDIR");
    /* Many small files take a third of the time there. */
    if (!temporary && keeps_markers("/dev/shm"))
        temporary = "/dev/shm";
    scratch = phrase_of("%s/voxmill-test-XXXXXX", temporary ? temporary : "/tmp");
    return mkdtemp(scratch.text) && chdir(scratch.text) == 0 ? 0 : -1;
}

int leave_scratch_folder(void **state)
{
    remove_tree(scratch.text);
    return 0;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        give_up("cannot write %s", path);
}

void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

static char *read_file(const char *path, size_t *size)
{
    struct stat facts;
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &facts) != 0)
        give_up("cannot read %s", path);
    char *bytes = allocate(facts.st_size, 1);
    *size = fread(bytes, 1, (size_t)facts.st_size, file);
    fclose(file);
    return bytes;
}

/* False unless it is a folder. */
static bool each_entry(const char *folder, void (*visit)(const char *path, void *user), void *user)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return false;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(phrase_of("%s/%s", folder, entry->d_name).text, user);
    closedir(entries);
    return true;
}

static void remove_entry(const char *path, void *user)
{
    if (unlink(path) != 0 && each_entry(path, remove_entry, NULL))
        rmdir(path);
}

void remove_tree(const char *path)
{
    remove_entry(path, NULL);
}

static void copy_entry(const char *path, void *folder)
{
    copy_tree(path, phrase_of("%s%s", (const char *)folder, strrchr(path, '/')).text);
}

void copy_tree(const char *from, const char *to)
{
    struct stat facts;
    if (stat(from, &facts) != 0)
        return;
    if (S_ISDIR(facts.st_mode)) {
        mkdir(to, 0777);
        each_entry(from, copy_entry, (void *)to);
        return;
    }
    size_t size;
    char *bytes = read_file(from, &size);
    write_file(to, bytes, size);
    free(bytes);
    char marker[256];
    const ssize_t length = getxattr(from, "user.voxmill", marker, sizeof marker);
    if ((length > 0 && setxattr(to, "user.voxmill", marker, (size_t)length, 0) != 0) ||
        utimensat(AT_FDCWD, to, (struct timespec[]){facts.st_atim, facts.st_mtim}, 0) != 0)
        give_up("cannot copy %s", from);
}

/* FNV-1a. */
uint64_t digest_of(uint64_t digest, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3 + 1;
    return digest;
}

static void list_entry(const char *path, void *user)
{
    listing *all = user;
    if (each_entry(path, list_entry, all))
        return;
    if (all->count == MAX_FILES)
        give_up("too many files beside %s", path);
    listed_file *file = &all->files[all->count++];
    snprintf(file->path, sizeof file->path, "%s", strchr(path, '/') + 1);
    size_t size;
    char *bytes = read_file(path, &size);
    if (size < 4 || memcmp(bytes, "\x89HDF", 4) != 0 || !digest_hdf5(path, &file->digest))
        file->digest = digest_of(0, bytes, size);
    free(bytes);
}

listing list_files(const char *folder)
{
    listing all = {.count = 0};
    each_entry(folder, list_entry, &all);
    return all;
}

bool listing_has(const listing *all, const listed_file *file)
{
    for (int f = 0; f < all->count; f++)
        if (all->files[f].digest == file->digest && !strcmp(all->files[f].path, file->path))
            return true;
    return false;
}
