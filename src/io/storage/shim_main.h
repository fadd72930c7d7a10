/* The other end of storage/shim.h: what a shim's program is built from. */
#ifndef VXM_IO_STORAGE_SHIM_MAIN_H
#define VXM_IO_STORAGE_SHIM_MAIN_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* Each shim defines this. It ends by calling vxm_shim_reply or vxm_shim_refuse. */
void vxm_shim_serve(const void *asked);

/* Points `data` at some of the file's bytes from `offset` on, until the next call. Returns their
 * number, which is 0 at the end of the file. */
int64_t vxm_shim_peek(int64_t offset, const char **data);
/* Returns whether the file has all those bytes. */
bool vxm_shim_read(void *data, int64_t bytes, int64_t offset);
void vxm_shim_reply(const void *data, int64_t bytes);
/* Ends the process, since the library's state may be broken. NULL means "damaged". */
__attribute__((noreturn)) void vxm_shim_refuse(const char *reason);

#define VXM_SHIM_TRUNCATED "the file is truncated: copy or export it again"

/* ---- On the socket ---- */

enum { VXM_SHIM_READY, VXM_SHIM_REQUEST, VXM_SHIM_READ, VXM_SHIM_REPLY, VXM_SHIM_REFUSAL };
enum { VXM_SHIM_MAX_REQUEST = 1024, VXM_SHIM_MAX_READ = 1 << 17 };

/* `bytes` follow it, except that a shim's VXM_SHIM_READ asks for that many. */
typedef struct vxm_shim_message {
    int64_t kind, bytes;
    int64_t number; /* a read's offset, or a request's `data_bytes` */
} vxm_shim_message;

static inline bool vxm_shim_transfer(int peer, bool sends, const void *data, int64_t bytes)
{
    for (int64_t done = 0; done < bytes;) {
        char *at = (char *)data + done;
        const ssize_t moved = sends ? send(peer, at, (size_t)(bytes - done), MSG_NOSIGNAL)
                                    : recv(peer, at, (size_t)(bytes - done), 0);
        if (moved > 0)
            done += moved;
        else if (moved == 0 || errno != EINTR)
            return false;
    }
    return true;
}

static inline bool vxm_shim_send(int peer, vxm_shim_message message, const void *data)
{
    return vxm_shim_transfer(peer, true, &message, sizeof message) &&
           (!data || vxm_shim_transfer(peer, true, data, message.bytes));
}

#endif
