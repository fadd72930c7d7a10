/* Finding and opening devices. */
#ifndef VXM_DEVICE_CATALOG_H
#define VXM_DEVICE_CATALOG_H

#include <unistd.h>

#include "device/device.h"

enum { VXM_MAX_DEVICES = 64 };

typedef struct vxm_backend vxm_backend;

typedef struct vxm_device_entry {
    const vxm_backend *backend;
    int index; /* within the back end; -1 for the entry that says why it has no device */
    char id[24];
    char name[128];
    char note[256];
    int64_t memory;
    double operations_per_ns; /* of a GPU */
    bool available, is_gpu, is_integrated;
    bool is_nvidia; /* on the entry of index -1: such a card seems to be there all the same */
    bool gives_other_bits; /* than the CPU, so that it is used only by name */
    bool is_optional;      /* "auto" or "all" chose it, so a job can do without it */
} vxm_device_entry;

struct vxm_device_list {
    vxm_device_entry entries[VXM_MAX_DEVICES];
    int count;
    /* Of a selection: why "auto" or "all" took none of the machine's GPUs; may be empty. */
    char warning[512];
};

struct vxm_backend {
    const char *name;
    /* Adds its devices with vxm_device_list_add, or fails with the reason why it has none. */
    vxm_status (*list)(vxm_device_list *list, vxm_error *error);
    vxm_status (*open)(const vxm_device_entry *entry, vxm_device **device, vxm_error *error);
};

extern const vxm_backend vxm_cpu_backend, vxm_cuda_backend, vxm_opencl_backend;

/* A blank entry, or NULL if the list is full. */
vxm_device_entry *vxm_device_list_add(vxm_device_list *list, const vxm_backend *backend, int index);

/* The rate of a GPU that does so many float32 operations a cycle. */
double vxm_gpu_rate(int64_t lanes, bool is_integrated);

/* Checks the spelling of a list such as "cuda:0,cpu", and touches no driver. */
vxm_status vxm_check_device_names(const char *names, vxm_error *error);
/* One entry for each worker that the names ask for. "auto" gives the GPUs, or else the CPU. */
vxm_status vxm_select_devices(const char *names, vxm_device_list *selected, vxm_error *error);

/* Adds the GPUs that "auto" means to `selected`: those that give the CPU's bits, each once, and
 * integrated ones only where there is no card. */
vxm_status vxm_take_best_gpus(const vxm_device_list *found, vxm_device_list *selected,
                              vxm_error *error);

/* The ordinal of the CUDA device whose memory holds `address`. */
vxm_status vxm_cuda_locate(const void *address, int *ordinal, vxm_error *error);
/* Blocks until a caller's stream on that CUDA device has done its queued work. */
vxm_status vxm_cuda_await_stream(int ordinal, void *stream, vxm_error *error);

/* Fails if this process has forked from `loader`, the one that loaded a driver. */
vxm_status vxm_check_not_forked(pid_t loader, vxm_error *error);
/* Opens a driver library, and looks up each name into consecutive function pointers. */
bool vxm_load_driver(const char *library, const char *const *names, void *functions);

#endif
