#include "device/machine.h"

#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#if defined(__x86_64__)
static const char *const isa_names[] = {"sse2", "avx2", "avx512", NULL};
#elif defined(__aarch64__)
static const char *const isa_names[] = {"neon", NULL};
#else
static const char *const isa_names[] = {"generic", NULL};
#endif

static vxm_isa best_isa(void)
{
#ifdef VXM_HAVE_AVX
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return VXM_ISA_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return VXM_ISA_AVX2;
#endif
    return VXM_ISA_BASELINE;
}

vxm_status vxm_machine_isa(const char *name, vxm_isa *isa, vxm_error *error)
{
    static const char *const all_names[] = {"sse2", "avx2", "avx512", "neon", "generic", NULL};
    if (!name)
        name = getenv("VOXMILL_SIMD");
    *isa = best_isa();
    if (!name || !*name)
        return VXM_OK;
    if (vxm_find_name(name, all_names) < 0)
        return VXM_FAIL_UNKNOWN(error, "instruction set", name, all_names);
    const int asked = vxm_find_name(name, isa_names);
    if (asked < 0 || asked > (int)*isa)
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "this CPU has no %s: its best is %s", name,
                        isa_names[*isa]);
    *isa = (vxm_isa)asked;
    return VXM_OK;
}

const char *vxm_isa_name(vxm_isa isa)
{
    return isa_names[isa];
}

/* Copies what follows `key` on the first line of the file that holds it. */
static bool read_field(const char *path, const char *key, char *value, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    const char *found = NULL;
    while (!found && fgets(line, sizeof line, file))
        found = strstr(line, key);
    fclose(file);
    if (found) {
        found += strlen(key);
        found += strspn(found, " \t:");
        snprintf(value, size, "%.*s", (int)strcspn(found, "\n"), found);
    }
    return found != NULL;
}

/* -1 where the file, the key or the number is missing. */
static int64_t read_count(const char *folder, const char *file, const char *key)
{
    char path[PATH_MAX + 64], value[64], *end;
    snprintf(path, sizeof path, "%s/%s", folder, file);
    if (!read_field(path, key, value, sizeof value))
        return -1;
    const int64_t count = strtoll(value, &end, 0);
    return end == value ? -1 : count;
}

typedef int64_t (*limit_fn)(const char *folder);

/* A scheduler such as Slurm sets its limits on an ancestor of the process's own group. */
static int64_t tightest_limit(const char *mount, const char *controller, limit_fn limit_in)
{
    char group[PATH_MAX / 2], folder[PATH_MAX];
    if (!read_field("/proc/self/cgroup", controller, group, sizeof group))
        return INT64_MAX;
    int64_t tightest = INT64_MAX;
    for (;;) {
        snprintf(folder, sizeof folder, "%s%s", mount, group);
        tightest = vxm_min(tightest, limit_in(folder));
        char *slash = strrchr(group, '/');
        if (!slash)
            return tightest;
        *slash = '\0';
    }
}

/* Cached files count as used, but give way. */
static int64_t headroom(const char *folder, const char *limit_file, const char *usage_file,
                        const char *cache_key)
{
    const int64_t limit = read_count(folder, limit_file, "");
    if (limit < 0)
        return INT64_MAX;
    const int64_t used = read_count(folder, usage_file, "");
    return limit - vxm_max(0, used - vxm_max(0, read_count(folder, "memory.stat", cache_key)));
}

/* Above memory.high, the kernel does not kill a process but all but stops it. */
int64_t vxm_cgroup_free_bytes(const char *folder)
{
    return vxm_min(headroom(folder, "memory.max", "memory.current", "file "),
                   headroom(folder, "memory.high", "memory.current", "file "));
}

static int64_t memory_limit_v1(const char *folder)
{
    return headroom(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache ");
}

static int64_t cpus_of_quota(int64_t quota, int64_t period)
{
    return quota > 0 && period > 0 ? vxm_ceil_div(quota, period) : INT64_MAX;
}

static int64_t cpu_limit_v2(const char *folder)
{
    return cpus_of_quota(read_count(folder, "cpu.max", ""), read_count(folder, "cpu.max", " "));
}

static int64_t cpu_limit_v1(const char *folder)
{
    return cpus_of_quota(read_count(folder, "cpu.cfs_quota_us", ""),
                         read_count(folder, "cpu.cfs_period_us", ""));
}

int vxm_machine_threads(void)
{
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : sysconf(_SC_NPROCESSORS_ONLN);
    cpus = vxm_min(cpus, tightest_limit("/sys/fs/cgroup", "0::", cpu_limit_v2));
    cpus = vxm_min(cpus, tightest_limit("/sys/fs/cgroup/cpu", "cpuacct:", cpu_limit_v1));
    return (int)vxm_max(cpus, 1);
}

int64_t vxm_machine_free_bytes(void)
{
    int64_t bytes = read_count("/proc", "meminfo", "MemAvailable") * VXM_KIB;
    if (bytes < 0)
        bytes = (int64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    bytes = vxm_min(bytes, tightest_limit("/sys/fs/cgroup", "0::", vxm_cgroup_free_bytes));
    bytes = vxm_min(bytes, tightest_limit("/sys/fs/cgroup/memory", ":memory:", memory_limit_v1));
    return vxm_max(bytes, 0);
}

void vxm_machine_cpu_name(char *name, size_t size)
{
    if (!read_field("/proc/cpuinfo", "model name", name, size))
        snprintf(name, size, "CPU");
}

bool vxm_machine_may_have_gpu(bool besides_nvidia)
{
    enum { NVIDIA_VENDOR = 0x10de };
    if ((!besides_nvidia && access("/dev/nvidiactl", F_OK) == 0) || access("/dev/kfd", F_OK) == 0 ||
        access("/dev/dxg", F_OK) == 0 || access("/dev/mali0", F_OK) == 0)
        return true;
    bool found = false;
    glob_t nodes = {0};
    if (glob("/sys/class/drm/renderD*", 0, NULL, &nodes) == 0)
        for (size_t i = 0; i < nodes.gl_pathc; i++)
            found |= !besides_nvidia ||
                     read_count(nodes.gl_pathv[i], "device/vendor", "") != NVIDIA_VENDOR;
    globfree(&nodes);
    return found;
}
