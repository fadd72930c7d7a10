/* A device: memory, three ordered queues, copies and launches. It knows no step.
 *
 * Each opened device serves one worker. Each queue is fed by one thread at a time, and different
 * queues by different threads at once. Only a fence orders work across queues. */
#ifndef VXM_DEVICE_DEVICE_H
#define VXM_DEVICE_DEVICE_H

#include <stdbool.h>

#include "base/status.h"

typedef struct vxm_device vxm_device;

typedef enum vxm_queue { VXM_UPLOAD, VXM_COMPUTE, VXM_DOWNLOAD, VXM_QUEUE_COUNT } vxm_queue;

/* One kernel source file at one precision, embedded by the build. */
typedef struct vxm_gpu_module {
    const char *name;
    const char *source; /* for OpenCL */
    const void *fatbin; /* for CUDA; NULL in a build without nvcc */
} vxm_gpu_module;

enum { VXM_LAUNCH_BUFFERS = 6 };

/* Every kernel takes VXM_LAUNCH_BUFFERS pointers, then one struct, on a one-dimensional grid. */
typedef struct vxm_launch {
    const vxm_gpu_module *module;
    const char *kernel;
    void *buffers[VXM_LAUNCH_BUFFERS]; /* NULL where unused */
    const void *arguments;
    size_t argument_bytes;
    int64_t blocks;
    int threads;
} vxm_launch;

/* Host memory that a device can copy from and to while the host goes on. */
typedef struct vxm_staging {
    char *host;
    void *handle;
} vxm_staging;

/* Device memory is a `void *`: an address on the CPU and CUDA, a handle on OpenCL. A failed
 * allocation gives VXM_ERROR_MEMORY. A device that is `in_host_memory` needs no staging or copies,
 * and one that is `runs_on_host` no launch. */
typedef struct vxm_device_ops {
    vxm_status (*allocate)(vxm_device *device, int64_t bytes, void **memory, vxm_error *error);
    void (*release)(vxm_device *device, void *memory, int64_t bytes);
    vxm_status (*allocate_staging)(vxm_device *device, int64_t bytes, vxm_staging *staging,
                                   vxm_error *error);
    void (*release_staging)(vxm_device *device, vxm_staging *staging);
    /* These go to the VXM_UPLOAD and VXM_DOWNLOAD queues, and may return before the copy. */
    vxm_status (*upload)(vxm_device *device, void *memory, int64_t offset, const void *host,
                         int64_t bytes, vxm_error *error);
    vxm_status (*download)(vxm_device *device, void *host, void *memory, int64_t offset,
                           int64_t bytes, vxm_error *error);
    /* Reads a few bytes once the compute queue has passed its present end. The thread that feeds
     * that queue calls it. NULL on a device that is `runs_on_host`. */
    vxm_status (*peek)(vxm_device *device, void *host, void *memory, int64_t offset, int64_t bytes,
                       vxm_error *error);
    vxm_status (*launch)(vxm_device *device, vxm_queue queue, const vxm_launch *launch,
                         vxm_error *error);
    /* Marks the present end of a queue. `*fence` is NULL or an earlier fence to reuse, and
     * may stay NULL if the queue is empty. */
    vxm_status (*mark)(vxm_device *device, vxm_queue queue, void **fence, vxm_error *error);
    /* Blocks the calling thread until the queue has passed the mark. */
    vxm_status (*wait)(vxm_device *device, void *fence, vxm_error *error);
    void (*release_fence)(vxm_device *device, void *fence);
    /* Blocks until the queue is empty. */
    vxm_status (*finish)(vxm_device *device, vxm_queue queue, vxm_error *error);
    /* The time in the compute queue's kernels since the last call, by the device's own clock, once
     * they have ended. May be NULL, where the host's clock tells it well enough. */
    double (*kernel_seconds)(vxm_device *device);
    /* The bytes that could be allocated now. */
    int64_t (*free_bytes)(vxm_device *device);
    void (*close)(vxm_device *device);
} vxm_device_ops;

/* Rough rates, which only steer the planner's choice of tiles. */
#define VXM_THREAD_OPERATIONS_PER_NS 15.0
#define VXM_GPU_OPERATIONS_PER_NS 10000.0 /* of the fastest */
/* On most consumer cards. */
enum { VXM_USUAL_FLOAT64_SLOWDOWN = 64 };

struct vxm_device {
    const vxm_device_ops *ops;
    char id[24];
    char name[128];
    /* Steps run their CPU kernels, synchronously, and take its memory for host addresses. */
    bool runs_on_host;
    /* Sources read straight into its memory, and sinks write from it. */
    bool in_host_memory;
    /* Its memory is the machine's, and so counts against the host's cap. */
    bool spends_host_memory;
    int cuda_ordinal;    /* -1 on other back ends */
    int multiprocessors; /* of a GPU */
    /* Kernels that fill 255 registers pay off. Through NVIDIA's OpenCL they are slower than smaller
     * ones, and take seconds to compile. */
    bool suits_large_kernels;
    /* It lacks float64 or 64-bit atomics, so its kernels are built with VXM_NO_FLOAT64. */
    bool lacks_float64;
    int64_t largest_allocation;
    double operations_per_ns; /* on the CPU, of one thread */
    /* How many times longer a GPU takes over float64; 0 for a device that drives no display, and so
     * may take any time over a launch. */
    int float64_slowdown;
};

#endif
