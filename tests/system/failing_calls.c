#include "system/failing_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool armed;
static int64_t failing_number;
static bool fails_for_good;
static fault seen;
static bool dies;
static const char *deadly_call;

void fail_call(int64_t number, bool for_good)
{
    failing_number = number;
    fails_for_good = for_good;
    seen = (fault){.call = NULL};
    armed = true;
}

void die_at_call(const char *call, int64_t number)
{
    dies = true;
    deadly_call = call;
    fail_call(number, false);
}

static bool may_be_deadly(const char *call, call_kind kind)
{
    static const char *const changing[] = {"create",   "rename", "renameat2", "link",    "unlink",
                                           "unlinkat", "remove", "rmdir",     "setxattr"};
    if (deadly_call)
        return !strcmp(call, deadly_call);
    for (size_t c = 0; c < COUNT_OF(changing); c++)
        if (!strcmp(call, changing[c]))
            return true;
    return kind == WRITING;
}

fault stop_failing(void)
{
    armed = false;
    return seen;
}

bool calls_may_fail(void)
{
    return armed;
}

static bool decide(const char *call, call_kind kind, bool may_repeat)
{
    if (!armed || (dies && !may_be_deadly(call, kind)))
        return false;
    pthread_mutex_lock(&lock);
    bool fails = may_repeat && fails_for_good && seen.call && kind == seen.kind &&
                 (kind != OTHER_FILE_CALL || !strcmp(call, seen.call));
    if (++seen.calls == failing_number) {
        if (dies)
            _exit(KILLED);
        seen.call = call;
        seen.kind = kind;
        fails = true;
    }
    pthread_mutex_unlock(&lock);
    if (fails)
        errno = kind == ALLOCATION ? ENOMEM : kind == WRITING ? ENOSPC : EIO;
    return fails;
}

bool call_fails(const char *call, call_kind kind)
{
    return decide(call, kind, true);
}

bool overwriting_fails(const char *call)
{
    return decide(call, WRITING, false);
}

int open_descriptors(void)
{
    /* The lowest free number is always taken first. */
    enum { HIGHEST = 64 };
    int count = 0;
    for (int fd = 0; fd < HIGHEST; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}
