/* Boxes of voxels in a device's memory, and the operations on them that need no step. */
#ifndef VXM_KERNEL_VIEW_H
#define VXM_KERNEL_VIEW_H

#include "base/image.h"
#include "device/device.h"
#include "device/machine.h"
#include "kernel/shared.h"

/* GPU kernels count the voxels of a view in 32 bits. */
#define VXM_MAX_VIEW_VOXELS ((int64_t)1 << 30)

typedef struct vxm_view {
    void *memory;
    vxm_layout layout;
    int64_t count[VXM_AXES];
    vxm_type type;
} vxm_view;

/* The windows whose indices a GPU's scratch memory starts with, which spares a launch when they
 * come again. */
typedef struct vxm_held_indices {
    vxm_window windows[3];
    bool valid, used;
} vxm_held_indices;

/* Where kernels run. */
typedef struct vxm_site {
    vxm_device *device;
    vxm_queue queue;
    vxm_threads threads;
    vxm_isa isa;
    vxm_held_indices *held;
} vxm_site;

/* Declares, and picks from, the two precisions of an embedded NAME.cl. */
#define VXM_GPU_MODULES(name) \
    extern const vxm_gpu_module vxm_module_##name##_32, vxm_module_##name##_64
#define VXM_GPU_MODULE(name, bits) \
    ((bits) == 64 ? &vxm_module_##name##_64 : &vxm_module_##name##_32)

/* Declares, and picks from, the builds of a function that a *_simd.c defines as VXM_SIMD(name). */
#ifdef VXM_HAVE_AVX
#define VXM_SIMD_VERSIONS(type, name)                                                              \
    type name##_baseline_32, name##_baseline_64, name##_avx2_32, name##_avx2_64, name##_avx512_32, \
        name##_avx512_64
#define VXM_SIMD_OF(name, isa, bits)                \
    ((isa) == VXM_ISA_AVX512 ? name##_avx512_##bits \
     : (isa) == VXM_ISA_AVX2 ? name##_avx2_##bits   \
                             : name##_baseline_##bits)
#else
#define VXM_SIMD_VERSIONS(type, name) type name##_baseline_32, name##_baseline_64
#define VXM_SIMD_OF(name, isa, bits) name##_baseline_##bits
#endif
#define VXM_SIMD_PICK(name, isa, bits) \
    ((bits) == 64 ? VXM_SIMD_OF(name, isa, 64) : VXM_SIMD_OF(name, isa, 32))

static inline int64_t vxm_item_bytes(vxm_type type)
{
    return (int64_t)vxm_type_size(type);
}

static inline int64_t vxm_view_voxels(const vxm_view *view)
{
    return vxm_product(view->count, VXM_AXES);
}

/* Where a voxel lies in the view's buffer; a NULL index means its first. */
static inline int64_t vxm_view_offset(const vxm_view *view, const int64_t *index)
{
    int64_t offset = view->layout.offset;
    for (int a = 0; index && a < VXM_AXES; a++) {
        offset += index[a] * view->layout.stride[a];
        /* Keeps this scalar: a vector load of an index just stored waits for all earlier stores. */
        __asm__("" : "+r"(offset));
    }
    return offset;
}

/* Whether that column of every row starts at a multiple of `bytes`. */
static inline bool vxm_view_is_aligned(const vxm_view *view, int64_t column, int64_t bytes)
{
    int64_t bits = (int64_t)(uintptr_t)view->memory |
                   (view->layout.offset + column * view->layout.stride[VXM_X]);
    for (int a = 0; a < VXM_X; a++)
        bits |= view->count[a] > 1 ? view->layout.stride[a] : 0;
    return bits % bytes == 0;
}

/* For a view in host memory. */
static inline char *vxm_view_at(const vxm_view *view, const int64_t *index)
{
    return (char *)view->memory + vxm_view_offset(view, index);
}

static inline void vxm_view_narrow(vxm_view *view, int axis, int64_t first, int64_t count)
{
    view->layout.offset += first * view->layout.stride[axis];
    view->count[axis] = count;
}

vxm_view vxm_dense_view(void *memory, int64_t offset, vxm_type type, const int64_t *count);
/* Splits a flat index into one for each axis, last fastest. */
void vxm_unflatten(int64_t flat, const int64_t *count, int64_t *index);
/* Rewrites views of equal counts so that axes which continue each other in all of them are one,
 * which makes rows as long as they can be. The stride along x does not change. */
void vxm_merge_axes(vxm_view *const *views, int view_count);

/* Launches `threads_each` threads for each element of `count`, after copying that count to
 * `gpu_count` in the arguments. Unless the launch says otherwise, blocks have VXM_BLOCK_THREADS. */
vxm_status vxm_launch_over(const vxm_site *site, vxm_launch *launch, const int64_t *count,
                           int64_t threads_each, uint32_t *gpu_count, vxm_error *error);

/* Copies between views of equal counts and type, with any strides; from NULL, writes zeros. */
vxm_status vxm_copy_view(const vxm_site *site, const vxm_view *to, const vxm_view *from,
                         vxm_error *error);

/* Reads a few bytes that the kernels so far have written, for a loop that depends on the data. */
vxm_status vxm_peek(const vxm_site *site, void *host, void *memory, int64_t offset, int64_t bytes,
                    vxm_error *error);

/* Calls `take` on the site's threads for the items from 0 to `count`, `grain` at a time. */
typedef void vxm_range_fn(const void *user, int64_t first, int64_t end, int thread);
vxm_status vxm_for_ranges(const vxm_site *site, int64_t count, int64_t grain, vxm_range_fn *take,
                          const void *user, vxm_error *error);

/* The two forms of an item kernel: see kernel/items.h. */
typedef struct vxm_item_kernel {
    const char *name;
    vxm_range_fn *on_cpu;
} vxm_item_kernel;

/* Runs it for each element of `count`, after setting the vxm_items that start the launch's
 * arguments. `effort` is roughly the voxels of an item, or the taps of its windows. */
vxm_status vxm_run_items(const vxm_site *site, vxm_launch *launch, vxm_item_kernel kernel,
                         const int64_t *count, int64_t effort, vxm_error *error);
/* The same for the segments of the rows of that many voxels, each of which takes `effort`. */
vxm_status vxm_run_segments(const vxm_site *site, vxm_launch *launch, vxm_item_kernel kernel,
                            const int64_t *count, int64_t effort, vxm_error *error);
/* Zeroes a multiple of 4 bytes. */
vxm_status vxm_clear_bytes(const vxm_site *site, void *memory, int64_t offset, int64_t bytes,
                           vxm_error *error);

/* Tables of vxm_window_index for z, y and x, which spare a filter's inner loops the borders. Each
 * is padded with -1, so that kernels may read whole batches. */
typedef struct vxm_indices {
    int64_t offset[3]; /* in bytes from the start of the scratch buffer */
    int64_t bytes;
} vxm_indices;

vxm_indices vxm_place_indices(const int64_t *positions);
vxm_status vxm_write_indices(const vxm_site *site, const vxm_window *windows, void *scratch,
                             vxm_indices *indices, vxm_error *error);

#endif
