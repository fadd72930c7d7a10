/* The back ends under test: each instruction set of the CPU, and each device. */
#ifndef SUPPORT_BACKENDS_H
#define SUPPORT_BACKENDS_H

#include "support/common.h"
#include "voxmill.h"

enum { MAX_BACKENDS = 16 };

typedef struct backend {
    char device[24];
    const char *name;
    const char *simd; /* NULL but on the CPU */
    bool has_fma;
    int cuda_ordinal;     /* -1 on other back ends */
    vxm_context *context; /* with default options */
} backend;

extern backend backends[MAX_BACKENDS];
extern size_t backend_count;

/* A cmocka group's set-up and teardown. The devices are those of $VOXMILL_TEST_DEVICES, or else the
 * CPU and the first OpenCL and CUDA devices. */
int open_backends(void **state);
int close_backends(void **state);

#endif
