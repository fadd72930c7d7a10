/* The temporary folder in which an input becomes files.
 *
 * An input is a head, and then any number of files, each after a line "\n==> NAME\n". */
#ifndef FUZZ_FOLDER_H
#define FUZZ_FOLDER_H

#include <stddef.h>

typedef struct bytes {
    const char *data;
    size_t size;
} bytes;

/* It is removed at exit. */
void make_folder(void);
/* Makes it the working folder, until it is left empty again. */
void enter_folder(void);
void leave_folder(void);

/* Makes the folders on the way. Does nothing for a name that no file there can have. */
void write_file(const char *name, bytes content);
/* Writes the input's files, and returns its head. */
bytes unpack_files(bytes input);

#endif
