#include "support/backends.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

backend backends[MAX_BACKENDS];
size_t backend_count;

static vxm_status add_backend(const char *device, const char *simd, vxm_error *error)
{
    if (backend_count == MAX_BACKENDS)
        give_up("too many devices to test");
    backend *added = &backends[backend_count];
    *added = (backend){.name = simd ? simd : added->device,
                       .simd = simd,
                       .has_fma = !simd || strcmp(simd, "sse2") != 0,
                       .cuda_ordinal = -1};
    snprintf(added->device, sizeof added->device, "%s", device);
    if (strncmp(device, "cuda", 4) == 0)
        added->cuda_ordinal = device[4] == ':' ? (int)strtol(device + 5, NULL, 10) : 0;
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = device;
    options.simd = simd;
    const vxm_status status = vxm_context_create(&options, &added->context, error);
    backend_count += status == VXM_OK;
    return status;
}

static void add_device(const char *device)
{
    static const char *const instruction_sets[] = {"sse2", "avx2", "avx512", "neon"};
    const size_t count_before = backend_count;
    vxm_error error = {""};
    if (strcmp(device, "cpu") != 0) {
        add_backend(device, NULL, &error);
    } else {
        for (size_t i = 0; i < COUNT_OF(instruction_sets); i++) {
            const vxm_status status = add_backend(device, instruction_sets[i], &error);
            if (status != VXM_OK && status != VXM_ERROR_DEVICE)
                give_up("%s: %s", instruction_sets[i], error.message);
        }
    }
    if (backend_count == count_before)
        give_up("%s: %s", device, error.message);
}

static void add_first_device(const vxm_device_list *list, const char *kind, bool required)
{
    const char *reason = "it is not listed";
    for (size_t i = 0; i < vxm_device_list_count(list); i++) {
        vxm_device_info info = VXM_INIT(vxm_device_info);
        if (vxm_device_list_get(list, i, &info, NULL) != VXM_OK || strcmp(info.backend, kind) != 0)
            continue;
        if (info.available) {
            add_device(info.id);
            return;
        }
        reason = info.note;
    }
    if (required)
        give_up("%s must be tested here: %s", kind, reason);
    printf("Skipped %s: %s\n", kind, reason);
}

static void add_default_devices(void)
{
    const char *ci = getenv("CI");
    vxm_device_list *list;
    vxm_error error;
    if (vxm_device_list_create(&list, &error) != VXM_OK)
        give_up("%s", error.message);
    add_first_device(list, "cpu", true);
    add_first_device(list, "opencl", ci && strcmp(ci, "true") == 0);
    add_first_device(list, "cuda", false);
    vxm_device_list_free(list);
}

int open_backends(void **state)
{
    const char *chosen = getenv("VOXMILL_TEST_DEVICES");
    phrase devices = phrase_of("%s", chosen ? chosen : "");
    char *rest;
    for (char *id = strtok_r(devices.text, ",", &rest); id; id = strtok_r(NULL, ",", &rest))
        add_device(id);
    if (backend_count == 0)
        add_default_devices();
    printf("Back ends:");
    for (size_t b = 0; b < backend_count; b++)
        printf(" %s", backends[b].name);
    printf("\n");
    return 0;
}

int close_backends(void **state)
{
    while (backend_count > 0)
        vxm_context_free(backends[--backend_count].context);
    return 0;
}
