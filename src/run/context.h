/* A context: the options, and the devices, threads and buffers that runs share. */
#ifndef VXM_RUN_CONTEXT_H
#define VXM_RUN_CONTEXT_H

#include <sys/types.h>

#include "device/catalog.h"
#include "run/cluster.h"
#include "run/worker.h"

/* The workers of one pass. */
typedef struct vxm_device_set {
    vxm_worker *workers[VXM_MAX_DEVICES];
    int count;
} vxm_device_set;

struct vxm_context {
    pthread_mutex_t lock; /* held for the whole of a run */
    int64_t memory, device_memory;
    int threads;
    vxm_isa isa;
    char *scratch;
    vxm_pool *pool;
    /* With `automatic`, the devices are selected only when a job is long enough to want them. */
    bool automatic;
    double seconds_lost; /* by jobs that a GPU would have done sooner, had it been started */
    pid_t process;
    const vxm_cluster *cluster; /* NULL for a process on its own */
    vxm_device_list selected;
    vxm_worker *workers[VXM_MAX_DEVICES]; /* for each selected device, once it has been opened */
    /* An optional device that was busy or full is not tried again before this time. Its entry's
     * note says why. */
    double left_out_until[VXM_MAX_DEVICES];
    vxm_strings warnings; /* of the last choice of devices */
    bool keeps_responses; /* its last pass read from a server */
    vxm_worker *cpu;      /* for short jobs and spills, whatever is selected */
    /* Of the present pass or trial. Allocating one this large for each run would make the C library
     * give its heap back, and fault it in again. */
    vxm_plan plan;
};

/* What decides where a job runs. */
typedef struct vxm_workload {
    double operations, cpu_seconds, bytes;
    bool wants_gpu;   /* however short it is */
    int cuda_ordinal; /* of the device that holds its arrays, or -1 */
} vxm_workload;

/* Threads and drivers do not survive a fork. */
vxm_status vxm_context_check_process(const vxm_context *context, vxm_error *error);
/* Counts a job towards starting the GPUs: many short ones are worth it too. */
void vxm_context_note(vxm_context *context, const vxm_workload *workload);
bool vxm_cpu_ends_first(const vxm_workload *workload, bool gpu_started);
/* The ids of the devices that vxm_context_open_devices would take, parted by commas. Only optional
 * ones are opened for this. */
vxm_status vxm_context_name_devices(vxm_context *context, const vxm_workload *workload,
                                    vxm_text *ids, vxm_error *error);
/* Chooses the devices for a job, and opens those that are not open yet. Optional ones that are busy
 * or full are left out, with a warning, unless the job's arrays lie there. Without `workload` the
 * device set is the CPU. */
vxm_status vxm_context_open_devices(vxm_context *context, const vxm_workload *workload,
                                    vxm_device_set *device_set, vxm_error *error);
/* Whether a worker has so little memory that the device set is better off without it. */
bool vxm_is_crowded(const vxm_context *context, const vxm_device_set *device_set,
                    const vxm_worker *worker);
/* The memory that each worker may take on its device. */
void vxm_context_budgets(const vxm_context *context, const vxm_device_set *device_set,
                         vxm_budget *budgets);
void vxm_context_release_buffers(vxm_context *context);
/* Frees what earlier runs left, if keeping it beside this plan's buffers would exceed a cap. */
void vxm_context_make_room(vxm_context *context, const vxm_device_set *device_set,
                           const vxm_plan *plan);

#endif
