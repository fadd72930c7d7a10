/* A scratch folder to work in, and what lies in it. */
#ifndef SYSTEM_FOLDERS_H
#define SYSTEM_FOLDERS_H

#include "support/common.h"

/* A cmocka group's set-up and teardown: they make it the current folder, and remove it. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

/* Whether the folder's file system has extended attributes. */
bool keeps_markers(const char *folder);

void write_file(const char *path, const void *bytes, size_t size);
void write_text(const char *path, const char *text);
/* Takes a file too, or nothing. */
void remove_tree(const char *path);
/* Files keep their times and their markers. */
void copy_tree(const char *from, const char *to);

enum { MAX_FILES = 64 };

typedef struct listed_file {
    char path[160];
    uint64_t digest;
} listed_file;

typedef struct listing {
    int count;
    listed_file files[MAX_FILES];
} listing;

/* The files below a folder, by their paths within it. The digest is of the bytes or, for HDF5,
 * whose bytes hold the time, of all objects and attributes. */
listing list_files(const char *folder);
/* Whether it has a file of that path and content. */
bool listing_has(const listing *all, const listed_file *file);

uint64_t digest_of(uint64_t digest, const void *bytes, size_t size);

#endif
