/* Compiling OpenCL programs, with their binaries cached in the user's cache folder. The cache is
 * only a shortcut: whatever goes wrong with it, the source is compiled instead. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/opencl_driver.h"

#define FNV_OFFSET 0xcbf29ce484222325u

static uint64_t fnv1a(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3u;
    return hash;
}

static bool cache_path(cl_device_id id, const vxm_gpu_module *module, const char *options,
                       char *path, size_t size)
{
    static const cl_device_info identity[] = {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    uint64_t hash = fnv1a(FNV_OFFSET, module->source, strlen(module->source));
    hash = fnv1a(hash, options, strlen(options));
    for (int i = 0; i < 3; i++) {
        char text[512] = "";
        vxm_cl.clGetDeviceInfo(id, identity[i], sizeof text - 1, text, NULL);
        hash = fnv1a(hash, text, strlen(text));
    }
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    int length = -1;
    if (cache && *cache == '/')
        length = snprintf(path, size, "%s", cache);
    else if (home && *home == '/')
        length = snprintf(path, size, "%s/.cache", home);
    if (length < 0 || (size_t)length + strlen(module->name) + 64 > size)
        return false;
    mkdir(path, 0700);
    length += snprintf(path + length, size - (size_t)length, "/voxmill");
    mkdir(path, 0700);
    snprintf(path + length, size - (size_t)length, "/%s-%016llx.bin", module->name,
             (unsigned long long)hash);
    return true;
}

/* A cached file is a checksum and then the binary: drivers crash on a damaged one. */
static cl_program load_cached(cl_context context, cl_device_id id, const char *path,
                              const char *options)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    cl_program program = NULL;
    struct stat status;
    uint64_t checksum;
    if (fstat(fileno(file), &status) == 0 && status.st_size > (off_t)sizeof checksum) {
        const size_t length = (size_t)status.st_size - sizeof checksum;
        unsigned char *binary = malloc(length);
        const unsigned char *binaries[] = {binary};
        if (binary && fread(&checksum, sizeof checksum, 1, file) == 1 &&
            fread(binary, length, 1, file) == 1 && fnv1a(FNV_OFFSET, binary, length) == checksum)
            program =
                vxm_cl.clCreateProgramWithBinary(context, 1, &id, &length, binaries, NULL, NULL);
        free(binary);
    }
    fclose(file);
    if (program && vxm_cl.clBuildProgram(program, 1, &id, options, NULL, NULL) != CL_SUCCESS) {
        vxm_cl.clReleaseProgram(program);
        return NULL;
    }
    return program;
}

static void save_cached(cl_program program, const char *path)
{
    size_t length = 0;
    if (vxm_cl.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof length, &length, NULL) ||
        !length)
        return;
    unsigned char *binary = malloc(length);
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    int file = -1;
    if (binary &&
        !vxm_cl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL))
        file = mkstemp(temporary);
    if (file >= 0) {
        const uint64_t checksum = fnv1a(FNV_OFFSET, binary, length);
        const bool written = write(file, &checksum, sizeof checksum) == sizeof checksum &&
                             write(file, binary, length) == (ssize_t)length;
        if (close(file) != 0 || !written || rename(temporary, path) != 0)
            unlink(temporary);
    }
    free(binary);
}

static vxm_status fail_to_build(cl_program program, cl_device_id id, const char *name, cl_int code,
                                vxm_error *error)
{
    size_t length = 0;
    if (program)
        vxm_cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    char *log = calloc(length + 1, 1);
    if (log && length)
        vxm_cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, length, log, NULL);
    vxm_set_message(error, "compiling the %s kernels failed with OpenCL error %d: %.800s", name,
                    code, log ? log : "");
    free(log);
    if (program)
        vxm_cl.clReleaseProgram(program);
    return VXM_ERROR_DEVICE;
}

vxm_status vxm_opencl_build(cl_context context, cl_device_id id, const vxm_gpu_module *module,
                            cl_program *program, vxm_error *error)
{
    const bool exact_division =
        vxm_opencl_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    /* -w, because some compilers print their warnings. */
    char options[128];
    snprintf(options, sizeof options, "-cl-std=CL1.2 -w%s%s",
             exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             vxm_opencl_lacks_float64(id) ? " -DVXM_NO_FLOAT64" : "");
    char path[PATH_MAX];
    const bool cached = cache_path(id, module, options, path, sizeof path);
    *program = cached ? load_cached(context, id, path, options) : NULL;
    if (*program)
        return VXM_OK;
    cl_int code;
    const char *source = module->source;
    cl_program built = vxm_cl.clCreateProgramWithSource(context, 1, &source, NULL, &code);
    if (code == CL_SUCCESS)
        code = vxm_cl.clBuildProgram(built, 1, &id, options, NULL, NULL);
    if (code != CL_SUCCESS)
        return fail_to_build(built, id, module->name, code, error);
    if (cached)
        save_cached(built, path);
    *program = built;
    return VXM_OK;
}
