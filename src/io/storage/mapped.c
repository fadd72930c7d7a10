#include "io/storage/mapped.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

/* What is mapped counts as the process's memory. */
#define WINDOW_BYTES (16 * VXM_MIB)
#define TASK_BYTES (256 * VXM_KIB)

enum { FEWEST_LANES = 4 };

bool vxm_suits_mapping(const vxm_file *file, int64_t bytes, const vxm_threads *threads)
{
    struct statfs disk;
    return threads && threads->count >= FEWEST_LANES && bytes >= FEWEST_LANES * TASK_BYTES &&
           fstatfs(file->fd, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
}

typedef struct window {
    const vxm_file *file;
    const char *data;
    char *place; /* NULL if it could not be mapped */
    int64_t bytes, offset;
} window;

/* The system copies, so that a full or shortened file is an error and not SIGBUS. A plain write
 * then tells which. */
static vxm_status fill_part(void *user, int64_t task, int thread, vxm_error *error)
{
    const window *self = user;
    const int64_t at = task * TASK_BYTES, bytes = vxm_min(TASK_BYTES, self->bytes - at);
    if (self->place) {
        const struct iovec to = {self->place + at, (size_t)bytes},
                           from = {(char *)self->data + at, (size_t)bytes};
        if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == bytes)
            return VXM_OK;
    }
    return vxm_file_write(self->file, self->data + at, bytes, self->offset + at, error);
}

static vxm_status fill_window(window self, const vxm_threads *threads, vxm_error *error)
{
    const int64_t lead = self.offset % sysconf(_SC_PAGESIZE);
    const size_t length = (size_t)(lead + self.bytes);
    struct stat facts;
    /* Bytes beyond the end would be lost, and within its last page unnoticed. */
    const bool is_inside =
        fstat(self.file->fd, &facts) == 0 && self.offset + self.bytes <= facts.st_size;
    char *pages = is_inside ? mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, self.file->fd,
                                   self.offset - lead)
                            : MAP_FAILED;
    self.place = pages == MAP_FAILED ? NULL : pages + lead;
    const vxm_status status =
        vxm_parallel(threads, vxm_ceil_div(self.bytes, TASK_BYTES), fill_part, &self, error);
    if (self.place)
        munmap(pages, length);
    return status;
}

vxm_status vxm_write_mapped(const vxm_file *file, const char *data, int64_t bytes, int64_t offset,
                            const vxm_threads *threads, vxm_error *error)
{
    for (int64_t at = 0; at < bytes; at += WINDOW_BYTES)
        VXM_TRY(fill_window(
            (window){file, data + at, NULL, vxm_min(WINDOW_BYTES, bytes - at), offset + at},
            threads, error));
    return VXM_OK;
}
