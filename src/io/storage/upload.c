#include "io/storage/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/storage/http.h"

/* Writers wait while either is reached, which bounds the disk that waiting files take. */
enum { MAX_IN_FLIGHT = 32 };
#define MAX_BYTES_IN_FLIGHT (2 * VXM_GIB)

struct vxm_upload {
    const char *folder, *prefix;
    bool is_allowed;
    pthread_mutex_t lock; /* for the rest */
    struct sent {
        vxm_request *request;
        int64_t bytes;
    } ring[MAX_IN_FLIGHT];
    int64_t started, ended, bytes;
};

vxm_status vxm_upload_create(const char *folder, const char *prefix, vxm_upload **upload,
                             vxm_error *error)
{
    if (!(*upload = malloc(sizeof **upload)))
        return VXM_FAIL_MEMORY(error);
    **upload = (vxm_upload){folder, prefix, .lock = PTHREAD_MUTEX_INITIALIZER};
    return VXM_OK;
}

void vxm_upload_free(vxm_upload *upload)
{
    while (upload && upload->ended < upload->started)
        vxm_request_release(upload->ring[upload->ended++ % MAX_IN_FLIGHT].request);
    free(upload);
}

vxm_path vxm_upload_name(const vxm_upload *upload, const char *path)
{
    return vxm_path_with_suffix(upload->prefix, path + strlen(upload->folder));
}

/* A request that has failed stays the oldest, so that every later call fails too. */
static vxm_status end_oldest(vxm_upload *self, vxm_error *error)
{
    const struct sent *oldest = &self->ring[self->ended % MAX_IN_FLIGHT];
    const vxm_response *response;
    VXM_TRY(vxm_request_wait(oldest->request, &response, error));
    vxm_request_release(oldest->request);
    self->bytes -= oldest->bytes;
    self->ended++;
    return VXM_OK;
}

/* Takes over the descriptor of a PUT. */
static vxm_status send(vxm_upload *self, const char *name, vxm_request_options options,
                       vxm_error *error)
{
    vxm_status status = VXM_OK;
    pthread_mutex_lock(&self->lock);
    while (status == VXM_OK &&
           (self->started - self->ended == MAX_IN_FLIGHT || self->bytes > MAX_BYTES_IN_FLIGHT))
        status = end_oldest(self, error);
    if (status == VXM_OK) {
        self->ring[self->started++ % MAX_IN_FLIGHT] =
            (struct sent){vxm_request_start(name, options), options.bytes};
        self->bytes += options.bytes;
    } else if (options.method == VXM_PUT) {
        close(options.fd);
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

vxm_status vxm_upload_file(vxm_upload *upload, const char *path, const char *marker,
                           vxm_error *error)
{
    const int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    const off_t bytes = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (bytes < 0) {
        const vxm_status status = VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", path);
        if (fd >= 0)
            close(fd);
        return status;
    }
    const vxm_request_options put = {VXM_PUT, .bytes = bytes, .fd = fd, .empties_file = true,
                                     .marker = marker};
    return send(upload, vxm_upload_name(upload, path).text, put, error);
}

vxm_status vxm_upload_text(vxm_upload *upload, const char *name, const char *text, vxm_error *error)
{
    const int fd = memfd_create("voxmill", MFD_CLOEXEC);
    const ssize_t bytes = (ssize_t)strlen(text);
    if (fd >= 0 && write(fd, text, (size_t)bytes) == bytes)
        return send(upload, name, (vxm_request_options){VXM_PUT, .bytes = bytes, .fd = fd}, error);
    const vxm_status status = VXM_FAIL_SYSTEM(error, errno, "%s: cannot write", name);
    if (fd >= 0)
        close(fd);
    return status;
}

vxm_status vxm_upload_removal(vxm_upload *upload, const char *name, vxm_error *error)
{
    return send(upload, name, (vxm_request_options){.method = VXM_DELETE}, error);
}

vxm_status vxm_upload_wait(vxm_upload *upload, vxm_error *error)
{
    vxm_status status = VXM_OK;
    pthread_mutex_lock(&upload->lock);
    while (status == VXM_OK && upload->ended < upload->started)
        status = end_oldest(upload, error);
    pthread_mutex_unlock(&upload->lock);
    return status;
}

void vxm_upload_allow(vxm_upload *upload)
{
    upload->is_allowed = true;
}

vxm_status vxm_upload_offer(vxm_upload *upload, const char *path, vxm_error *error)
{
    return upload->is_allowed ? vxm_upload_file(upload, path, NULL, error) : VXM_OK;
}
