/* The OpenCL loader, opened at run time, and what the back end's files share. */
#ifndef VXM_DEVICE_OPENCL_DRIVER_H
#define VXM_DEVICE_OPENCL_DRIVER_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "device/catalog.h"

// clang-format off
#define VXM_OPENCL_FUNCTIONS(X) \
    X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) \
    X(clCreateContext) X(clReleaseContext) \
    X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clFlush) X(clFinish) \
    X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) \
    X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer) \
    X(clEnqueueMarkerWithWaitList) X(clWaitForEvents) X(clReleaseEvent) \
    X(clGetEventProfilingInfo) \
    X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) \
    X(clGetProgramInfo) X(clGetProgramBuildInfo) X(clReleaseProgram) \
    X(clCreateKernel) X(clSetKernelArg) X(clEnqueueNDRangeKernel) X(clReleaseKernel)
// clang-format on

#define VXM_OPENCL_MEMBER(name) __typeof__(name) *(name);

typedef struct vxm_opencl_driver {
    VXM_OPENCL_FUNCTIONS(VXM_OPENCL_MEMBER)
} vxm_opencl_driver;

/* Filled once, before any device is listed. */
extern vxm_opencl_driver vxm_cl;

vxm_status vxm_opencl_open(const vxm_device_entry *entry, cl_device_id id, vxm_device **device,
                           vxm_error *error);
/* Gives the device's one context, which lasts until all who joined it have left. */
cl_int vxm_opencl_join(cl_device_id id, cl_context *context);
void vxm_opencl_leave(cl_device_id id);
/* For one who has joined. The program belongs to the context. */
vxm_status vxm_opencl_program(cl_device_id id, const vxm_gpu_module *module, cl_program *program,
                              vxm_error *error);
/* Compiles the module, or loads it from the cache on disk. */
vxm_status vxm_opencl_build(cl_context context, cl_device_id id, const vxm_gpu_module *module,
                            cl_program *program, vxm_error *error);

/* A property of up to 64 bits; 0 if the driver does not give it. */
uint64_t vxm_opencl_number(cl_device_id id, cl_device_info property);
bool vxm_opencl_is_pocl(cl_device_id id);
/* Or 64-bit atomics. For tests, VOXMILL_NO_FLOAT64 makes every device seem to. */
bool vxm_opencl_lacks_float64(cl_device_id id);

#endif
