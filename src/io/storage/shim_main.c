/* Linked into each shim, not into the library. The parent is on standard input. */
#include "io/storage/shim_main.h"

#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/sizes.h"

enum { PARENT = STDIN_FILENO, IDLE_MILLISECONDS = 10000, FIRST_READ = 1 << 14 };

static struct {
    char data[VXM_SHIM_MAX_READ];
    int64_t offset, bytes;
} window;
static int64_t loaded_bytes, data_bytes, fetched_bytes;

/* What a sound file needs is in proportion to the bytes that were read or are to be decoded. So a
 * length that is damaged makes an allocation fail, and an endless loop meets SIGPROF. */
static void set_limits(void)
{
    struct rlimit limit;
    const int64_t work = vxm_size_add(data_bytes, fetched_bytes);
    getrlimit(RLIMIT_AS, &limit);
    const rlim_t wanted = (rlim_t)vxm_size_add(loaded_bytes + 32 * VXM_MIB, vxm_size_mul(16, work));
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    setrlimit(RLIMIT_AS, &limit);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = 5 + work / VXM_MIB}, NULL);
}

int64_t vxm_shim_peek(int64_t offset, const char **data)
{
    if (offset < 0)
        return 0;
    if (offset < window.offset || offset - window.offset >= window.bytes) {
        const bool goes_on = window.bytes && offset - window.offset < window.bytes + FIRST_READ;
        vxm_shim_message message = {VXM_SHIM_READ, goes_on ? VXM_SHIM_MAX_READ : FIRST_READ,
                                    offset};
        if (!vxm_shim_send(PARENT, message, NULL) ||
            !vxm_shim_transfer(PARENT, false, &message, sizeof message) ||
            !vxm_shim_transfer(PARENT, false, window.data, message.bytes))
            _exit(1);
        window.offset = offset;
        window.bytes = message.bytes;
        fetched_bytes += message.bytes;
        if (message.bytes)
            set_limits();
    }
    *data = window.data + (offset - window.offset);
    return window.bytes - (offset - window.offset);
}

bool vxm_shim_read(void *data, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0, some; done < bytes; done += some) {
        const char *from = window.data;
        some = vxm_min(bytes - done, vxm_shim_peek(offset + done, &from));
        if (!some)
            return false;
        memcpy((char *)data + done, from, (size_t)some);
    }
    return true;
}

void vxm_shim_reply(const void *data, int64_t bytes)
{
    vxm_shim_send(PARENT, (vxm_shim_message){VXM_SHIM_REPLY, bytes, 0}, data);
}

void vxm_shim_refuse(const char *reason)
{
    const int64_t bytes = reason ? (int64_t)strlen(reason) : 0;
    vxm_shim_send(PARENT, (vxm_shim_message){VXM_SHIM_REFUSAL, bytes, 0}, reason);
    _exit(0);
}

static int64_t address_space_bytes(void)
{
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(pages, sizeof pages, file))
        _exit(1);
    fclose(file);
    return strtoll(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
}

int main(int count, char **words)
{
    /* A pipe of the host program must not stay open here, and a core dump would hold a patient's
     * data. */
    syscall(SYS_close_range, 3, ~0U, 0);
    loaded_bytes = address_space_bytes();
    prctl(PR_SET_NAME, words[0]);
    prctl(PR_SET_DUMPABLE, 0);
    /* The buffers of one frame are kept for the next, rather than faulted in again. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    vxm_shim_message message = {VXM_SHIM_READY, 0, 0};
    vxm_shim_send(PARENT, message, NULL);
    _Alignas(double) char request[VXM_SHIM_MAX_REQUEST];
    while (poll(&(struct pollfd){PARENT, POLLIN, 0}, 1, IDLE_MILLISECONDS) > 0 &&
           vxm_shim_transfer(PARENT, false, &message, sizeof message) &&
           vxm_shim_transfer(PARENT, false, request, message.bytes)) {
        window.bytes = fetched_bytes = 0;
        data_bytes = message.number;
        set_limits();
        vxm_shim_serve(request);
        if (!data_bytes && fetched_bytes > VXM_MIB)
            malloc_trim(0);
    }
    _exit(0);
}
