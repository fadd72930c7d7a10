/* What the host offers this process. */
#ifndef VXM_DEVICE_MACHINE_H
#define VXM_DEVICE_MACHINE_H

#include <stdbool.h>

#include "base/status.h"

typedef enum vxm_isa { VXM_ISA_BASELINE, VXM_ISA_AVX2, VXM_ISA_AVX512 } vxm_isa;

/* The instruction set of that name, or for NULL that of $VOXMILL_SIMD, or else the best. */
vxm_status vxm_machine_isa(const char *name, vxm_isa *isa, vxm_error *error);
const char *vxm_isa_name(vxm_isa isa);

/* Both heed the process's cgroup. */
int vxm_machine_threads(void);
int64_t vxm_machine_free_bytes(void);
/* The same for the limits of one cgroup of version 2; INT64_MAX if it has none. */
int64_t vxm_cgroup_free_bytes(const char *folder);

void vxm_machine_cpu_name(char *name, size_t size);

/* Whether there is a device node that a GPU driver would use. */
bool vxm_machine_may_have_gpu(bool besides_nvidia);

#endif
