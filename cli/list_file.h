/* The @list of a batch, whose lines are separate jobs rather than parts of one image. */
#ifndef CLI_LIST_FILE_H
#define CLI_LIST_FILE_H

#include "console.h"
#include "text.h"

/* Appends the names in the file, of which there must be at least one. */
exit_status list_file_read(const char *path, text_list *names);

#endif
