#include "io/storage/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SOCKET_FD = 3, SHARED_FD = 4, CANCEL_POLL_MS = 20 };

/* Moves a descriptor above those that the child is given, so that placing one replaces no other. */
static int lift(int fd)
{
    if (fd < 0 || fd > SHARED_FD)
        return fd;
    const int lifted = fcntl(fd, F_DUPFD_CLOEXEC, SHARED_FD + 1);
    close(fd);
    return lifted;
}

static bool find_beside_us(const char *program, char path[PATH_MAX])
{
    char own[PATH_MAX] = "";
    if (strchr(program, '/') || readlink("/proc/self/exe", own, sizeof own - 1) <= 0)
        return false;
    *strrchr(own, '/') = '\0';
    return snprintf(path, PATH_MAX, "%s/%s", own, program) < PATH_MAX && access(path, X_OK) == 0;
}

/* posix_spawn can change the folder only from glibc 2.29 on. Loading NumPy must not start a thread
 * for each core. */
#define PROLOGUE "cd / && OPENBLAS_NUM_THREADS=1 exec \"$0\" \"$@\""

static int spawn(const char *const *words, int socket, int shared, pid_t *process)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char beside[PATH_MAX];
    const char *command[VXM_CHILD_MAX_WORDS + 4] = {
        "/bin/sh", "-c", PROLOGUE, find_beside_us(words[0], beside) ? beside : words[0]};
    for (int w = 1; words[w]; w++)
        command[3 + w] = words[w];
    bool failed = posix_spawn_file_actions_adddup2(&actions, socket, SOCKET_FD) ||
                  posix_spawn_file_actions_adddup2(&actions, shared, SHARED_FD);
    for (int fd = 0; fd < SOCKET_FD && !failed; fd++)
        failed = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    const int code = failed ? ENOMEM
                            : posix_spawn(process, command[0], &actions, &attributes,
                                          (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

int vxm_child_start(const char *const *words, vxm_child *child)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    *child = (vxm_child){.socket = lift(ends[0])};
    const int theirs = lift(ends[1]), shared = lift(memfd_create("voxmill", MFD_CLOEXEC));
    void *memory = MAP_FAILED;
    if (child->socket >= 0 && theirs >= 0 && shared >= 0 &&
        ftruncate(shared, VXM_CHILD_SHARED_BYTES) == 0)
        memory = mmap(NULL, VXM_CHILD_SHARED_BYTES, PROT_READ, MAP_SHARED, shared, 0);
    const int code = memory == MAP_FAILED ? errno : spawn(words, theirs, shared, &child->process);
    child->shared = memory == MAP_FAILED ? NULL : memory;
    if (theirs >= 0)
        close(theirs);
    if (shared >= 0)
        close(shared);
    if (code)
        vxm_child_disown(child);
    return code;
}

void vxm_child_disown(vxm_child *child)
{
    if (child->socket >= 0)
        close(child->socket);
    if (child->shared)
        munmap(child->shared, VXM_CHILD_SHARED_BYTES);
    *child = (vxm_child){.socket = -1};
}

vxm_string vxm_child_stop(vxm_child *child)
{
    int how = 0;
    /* If the host program has reaped it, its number may be another process's by now. */
    if (waitpid(child->process, &how, WNOHANG) == 0) {
        kill(child->process, SIGKILL);
        while (waitpid(child->process, &how, 0) < 0 && errno == EINTR)
            continue;
    }
    vxm_child_disown(child);
    vxm_string words;
    if (WIFSIGNALED(how))
        snprintf(words.text, sizeof words.text, "%s",
                 WTERMSIG(how) == SIGPROF ? "it took too long" : strsignal(WTERMSIG(how)));
    else
        snprintf(words.text, sizeof words.text, "exit status %d", WEXITSTATUS(how));
    return words;
}

void vxm_child_send(const vxm_child *child, const char *request)
{
    for (size_t left = strlen(request); left;) {
        const ssize_t sent = send(child->socket, request, left, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0) {
            shutdown(child->socket, SHUT_RDWR);
            return;
        }
        request += sent;
        left -= (size_t)sent;
    }
}

static bool has_news_within(const vxm_child *child, int milliseconds)
{
    return poll(&(struct pollfd){child->socket, POLLIN, 0}, 1, milliseconds) > 0;
}

bool vxm_child_has_news(const vxm_child *child)
{
    return has_news_within(child, 0);
}

static bool receive_all(const vxm_child *child, const atomic_bool *cancel, char *to, size_t bytes)
{
    while (bytes && !(cancel && atomic_load(cancel))) {
        if (!has_news_within(child, CANCEL_POLL_MS))
            continue;
        const ssize_t got = recv(child->socket, to, bytes, 0);
        if (got <= 0)
            return false;
        to += got;
        bytes -= (size_t)got;
    }
    return !bytes;
}

vxm_status vxm_child_receive(const vxm_child *child, const atomic_bool *cancel, char **reply,
                             vxm_error *error)
{
    uint32_t length = 0;
    *reply = NULL;
    if (receive_all(child, cancel, (char *)&length, sizeof length)) {
        *reply = calloc((size_t)length + 1, 1);
        if (!*reply)
            return VXM_FAIL_MEMORY(error);
        if (receive_all(child, cancel, *reply, length))
            return VXM_OK;
        free(*reply);
        *reply = NULL;
    }
    return cancel && atomic_load(cancel) ? VXM_FAIL_CANCELLED(error) : VXM_OK;
}

vxm_status vxm_child_path(const char *name, char **path, vxm_error *error)
{
    char here[PATH_MAX] = "";
    if (*name != '/' && !getcwd(here, sizeof here))
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot find the current folder", name);
    vxm_text text = {0};
    vxm_text_add(&text, "%s%s%s", here, *here && here[1] ? "/" : "", name);
    return vxm_text_finish(&text, path, error);
}
