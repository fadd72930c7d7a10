/* The list of the finished files in a folder where an output grows: a grid of files that each hold
 * one box of the image. Boxes follow the image's own axis order. */
#ifndef VXM_IO_STORAGE_JOURNAL_H
#define VXM_IO_STORAGE_JOURNAL_H

#include "base/image.h"
#include "io/storage/marker.h"
#include "io/storage/pending.h"

/* Marks a folder as unfinished, and says which job it is of. */
#define VXM_JOB_FILE ".voxmill-job"

/* A file's checksum is vxm_hash_bytes of one such block after the other. */
#define VXM_CHECKSUM_BLOCK (128 * VXM_KIB)

#define VXM_FAIL_REMOVED(error, path) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: removed while it was written: run the job again", path)

typedef struct vxm_journal_request {
    const char *folder, *name; /* the latter is the output's; both outlive the journal */
    const vxm_resumption *job;
    const vxm_image_info *info;
    const int64_t *unit;   /* the extents of one file */
    const char *encoding;  /* one word for whatever else the files must have in common */
    int64_t further_count; /* of files that are not in the grid, such as a pyramid's */
    /* Files are numbered in C order, and the further ones after them. */
    vxm_path (*path_of)(const void *user, int64_t number);
    const void *user;
    /* If set, finished files are offered to it, and an empty one counts as uploaded. */
    struct vxm_upload *upload;
} vxm_journal_request;

typedef struct vxm_journal vxm_journal;

/* Takes up the finished files in the folder unless the job starts afresh, and fails if they are
 * another job's. Unless it `continues`, the caller empties the folder and calls vxm_journal_begin.
 */
vxm_status vxm_journal_open(const vxm_journal_request *request, vxm_strings *warnings,
                            vxm_journal **journal, bool *continues, vxm_error *error);
vxm_status vxm_journal_begin(const vxm_journal *journal, vxm_error *error);
/* If the folder's journal is of the request's job and encoding, gives the extents of its files. */
bool vxm_journal_find_unit(const vxm_journal_request *request, int64_t *unit);
/* Takes NULL too. */
void vxm_journal_free(vxm_journal *journal);
const char *vxm_journal_folder(const vxm_journal *journal);

/* Notes a file that has been written and closed. Without `data`, it reads the file. */
vxm_status vxm_journal_add(vxm_journal *journal, int64_t number, const void *data, int64_t bytes,
                           vxm_error *error);
/* The same for a caller that has taken the checksum, from vxm_journal_first_checksum on. It need
 * not do so unless vxm_journal_keeps_checksums. */
vxm_status vxm_journal_note(vxm_journal *journal, int64_t number, uint64_t checksum,
                            vxm_error *error);
uint64_t vxm_journal_first_checksum(const vxm_journal *journal);
bool vxm_journal_keeps_checksums(const vxm_journal *journal);
/* Closes its own list until the next file is noted. */
vxm_status vxm_journal_rest(vxm_journal *journal, vxm_error *error);
/* Learns of the files that the other ranks have finished since it was opened. */
vxm_status vxm_journal_reload(vxm_journal *journal, vxm_error *error);

/* Whether an earlier run has finished all the files that the box touches. Each is checked against
 * its checksum, since a machine that goes down takes unsaved data with it. */
vxm_status vxm_journal_holds(vxm_journal *journal, const vxm_box *box, const vxm_threads *threads,
                             bool *holds, vxm_error *error);
/* Whether that has been found of this file, which then must not be written. */
bool vxm_journal_has(const vxm_journal *journal, int64_t number);
/* The same, but it checks the file first if need be. Of the further files, it also has those that
 * this run has finished. */
vxm_status vxm_journal_check(vxm_journal *journal, int64_t number, bool *has, vxm_error *error);

/* Whether any run has finished a file in the folder. */
bool vxm_folder_has_work(const char *folder);
/* Whether the folder is that of another job than this. */
bool vxm_folder_is_of_another(const char *folder, const vxm_resumption *job);
void vxm_remove_journal(const char *folder);

#endif
