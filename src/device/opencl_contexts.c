/* The workers on one OpenCL device share a context and its programs, since even loading a program
 * from its cached binary can take a good part of a second. */
#include <pthread.h>
#include <stdlib.h>

#include "device/opencl_driver.h"

typedef struct built_program {
    struct built_program *next;
    const vxm_gpu_module *module;
    cl_program program;
} built_program;

typedef struct shared_context {
    struct shared_context *next;
    cl_device_id id;
    cl_context context;
    int users;
    pthread_mutex_t lock; /* of `programs` */
    built_program *programs;
} shared_context;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static shared_context *contexts;

/* The link that points to the device's entry, or to NULL. The caller holds list_lock. */
static shared_context **link_to(cl_device_id id)
{
    shared_context **link = &contexts;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static cl_int create(cl_device_id id, shared_context **link)
{
    shared_context *made = calloc(1, sizeof *made);
    if (!made)
        return CL_OUT_OF_HOST_MEMORY;
    cl_int code;
    made->id = id;
    made->context = vxm_cl.clCreateContext(NULL, 1, &id, NULL, NULL, &code);
    if (code != CL_SUCCESS) {
        free(made);
        return code;
    }
    pthread_mutex_init(&made->lock, NULL);
    *link = made;
    return CL_SUCCESS;
}

cl_int vxm_opencl_join(cl_device_id id, cl_context *context)
{
    pthread_mutex_lock(&list_lock);
    shared_context **link = link_to(id);
    const cl_int code = *link ? CL_SUCCESS : create(id, link);
    if (*link) {
        (*link)->users++;
        *context = (*link)->context;
    }
    pthread_mutex_unlock(&list_lock);
    return code;
}

void vxm_opencl_leave(cl_device_id id)
{
    pthread_mutex_lock(&list_lock);
    shared_context **link = link_to(id), *shared = *link;
    if (shared && !--shared->users) {
        *link = shared->next;
        for (built_program *built = shared->programs, *next; built; built = next) {
            next = built->next;
            vxm_cl.clReleaseProgram(built->program);
            free(built);
        }
        vxm_cl.clReleaseContext(shared->context);
        pthread_mutex_destroy(&shared->lock);
        free(shared);
    }
    pthread_mutex_unlock(&list_lock);
}

static vxm_status find_or_build(shared_context *shared, const vxm_gpu_module *module,
                                cl_program *program, vxm_error *error)
{
    for (const built_program *built = shared->programs; built; built = built->next) {
        *program = built->program;
        if (built->module == module)
            return VXM_OK;
    }
    built_program *added = malloc(sizeof *added);
    const vxm_status status =
        added ? vxm_opencl_build(shared->context, shared->id, module, program, error)
              : VXM_FAIL_MEMORY(error);
    if (status != VXM_OK) {
        free(added);
        return status;
    }
    *added = (built_program){shared->programs, module, *program};
    shared->programs = added;
    return VXM_OK;
}

vxm_status vxm_opencl_program(cl_device_id id, const vxm_gpu_module *module, cl_program *program,
                              vxm_error *error)
{
    pthread_mutex_lock(&list_lock);
    shared_context *shared = *link_to(id);
    pthread_mutex_unlock(&list_lock);
    if (!shared)
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "the OpenCL device is not open");
    pthread_mutex_lock(&shared->lock);
    const vxm_status status = find_or_build(shared, module, program, error);
    pthread_mutex_unlock(&shared->lock);
    return status;
}
