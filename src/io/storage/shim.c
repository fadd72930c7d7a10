#include "io/storage/shim.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/storage/shim_main.h"

/* It ends by itself when its socket closes, or after some seconds without a request. */
typedef struct vxm_shim_process {
    pid_t id, parent;
    int socket;
    char buffer[VXM_SHIM_MAX_READ];
} process;

/* Returns the signal that killed it, or 0. After a fork it is still the parent's to use. */
static int stop(process *child)
{
    int status = 0;
    if (child->id && child->parent == getpid()) {
        shutdown(child->socket, SHUT_RDWR);
        while (waitpid(child->id, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    close(child->socket);
    free(child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

/* Returns an errno value. Signals are left to the host program, so that Ctrl-C does not look like a
 * crash of the library. */
static int spawn(int program, int socket, pid_t *id)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", program);
    sigset_t blocked, timer;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGPROF);
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    posix_spawnattr_t options;
    posix_spawnattr_init(&options);
    posix_spawnattr_setsigmask(&options, &blocked);
    posix_spawnattr_setsigdefault(&options, &timer);
    posix_spawnattr_setflags(&options, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int code = posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !code; fd++)
        code = posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_WRONLY, 0);
    if (!code)
        code = posix_spawn(id, path, &files, &options, (char *[]){"voxmill-shim", NULL}, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&options);
    return code;
}

/* The program runs from memory, so it needs no place among the installed files. */
static vxm_status start(const vxm_shim *shim, const char *name, process **started, vxm_error *error)
{
    process *child = malloc(sizeof *child);
    if (!child)
        return VXM_FAIL_MEMORY(error);
    int ends[2] = {-1, -1};
    const ssize_t bytes = shim->program_end - shim->program;
    /* The sockets come first and take any free standard descriptors, which `spawn` replaces. */
    const int program = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0
                            ? memfd_create("voxmill-shim", MFD_CLOEXEC)
                            : -1;
    child->id = 0;
    child->parent = getpid();
    child->socket = ends[0];
    errno = program < 0 ? errno : EFBIG;
    const int code = program >= 0 && write(program, shim->program, (size_t)bytes) == bytes
                         ? spawn(program, ends[1], &child->id)
                         : errno;
    close(program);
    close(ends[1]);
    vxm_shim_message ready;
    if (!code && vxm_shim_transfer(child->socket, false, &ready, sizeof ready)) {
        *started = child;
        return VXM_OK;
    }
    stop(child);
    if (code)
        return VXM_FAIL_SYSTEM(error, code, "%s: cannot start a process for %s", name,
                               shim->library);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: cannot load %s: install the version that voxmill was built with", name,
                    shim->library);
}

static vxm_status send_bytes(process *child, const vxm_file *file, vxm_shim_message asked,
                             vxm_error *error)
{
    const int64_t bytes = vxm_clamp(asked.bytes, 0, VXM_SHIM_MAX_READ),
                  offset = vxm_clamp(asked.number, 0, INT64_MAX / 2);
    asked.bytes = vxm_file_read_some(file, child->buffer, bytes, offset);
    if (asked.bytes < 0) {
        /* This words the failure. */
        VXM_TRY(vxm_file_read(file, child->buffer, bytes, offset, error));
        asked.bytes = bytes;
    }
    (void)vxm_shim_send(child->socket, asked, child->buffer);
    return VXM_OK;
}

/* Sets `died` if it fails because the process has gone. */
static vxm_status converse(process *child, vxm_shim_call *call, bool *died, vxm_error *error)
{
    const char *name = call->file->name;
    vxm_shim_message message = {VXM_SHIM_REQUEST, call->request_bytes, call->data_bytes};
    (void)vxm_shim_send(child->socket, message, call->request);
    while (!(*died = !vxm_shim_transfer(child->socket, false, &message, sizeof message)) &&
           message.kind == VXM_SHIM_READ)
        VXM_TRY(send_bytes(child, call->file, message, error));
    if (!*died && message.kind == VXM_SHIM_REFUSAL && message.bytes > 0 &&
        message.bytes < VXM_SHIM_MAX_READ &&
        vxm_shim_transfer(child->socket, false, child->buffer, message.bytes))
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: %.*s", name, (int)message.bytes, child->buffer);
    if (*died || message.kind != VXM_SHIM_REPLY || message.bytes < 0)
        return VXM_FAIL_DAMAGED(error, name, call->subject);
    if (!call->reply) {
        call->reply_bytes = message.bytes;
        call->reply = malloc((size_t)message.bytes + 1);
        if (!call->reply)
            return VXM_FAIL_MEMORY(error);
    }
    if (message.bytes != call->reply_bytes ||
        !vxm_shim_transfer(child->socket, false, call->reply, message.bytes))
        return VXM_FAIL_DAMAGED(error, name, call->subject);
    return VXM_OK;
}

static process *take_idle(vxm_shim *shim)
{
    for (size_t i = 0; i < VXM_COUNT_OF(shim->idle); i++) {
        process *child = atomic_exchange(&shim->idle[i], NULL);
        if (child && child->parent == getpid())
            return child;
        if (child)
            stop(child);
    }
    return NULL;
}

static void keep_idle(vxm_shim *shim, process *child)
{
    for (size_t i = 0; child && i < VXM_COUNT_OF(shim->idle); i++)
        child = atomic_exchange(&shim->idle[i], child);
    if (child)
        stop(child);
}

vxm_status vxm_call_shim(vxm_shim *shim, vxm_shim_call *call, vxm_error *error)
{
    /* A process that was idle may have ended meanwhile, so only a new one's death is the file's
     * fault. */
    for (process *idle = take_idle(shim);; idle = NULL) {
        process *child = idle;
        if (!child)
            VXM_TRY(start(shim, call->file->name, &child, error));
        bool died;
        const vxm_status status = converse(child, call, &died, error);
        if (status == VXM_OK) {
            keep_idle(shim, child);
            return VXM_OK;
        }
        const int killer = stop(child);
        if (died && idle)
            continue;
        if (killer == SIGKILL)
            return VXM_FAIL(error, VXM_ERROR_MEMORY,
                            "%s: the process that runs %s was killed: check the free memory",
                            call->file->name, shim->library);
        return status;
    }
}
