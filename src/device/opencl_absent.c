/* Stands in for the OpenCL back end in a build without its headers. */
#include "device/catalog.h"

#ifndef VXM_HAVE_OPENCL

static vxm_status list_devices(vxm_device_list *list, vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_DEVICE,
                    "this build has no OpenCL: install opencl-c-headers and build again");
}

const vxm_backend vxm_opencl_backend = {"opencl", list_devices, NULL};

#endif
