/* Run-length coding of voxels of 1, 2 or 4 bytes, for masks and labels in scratch files. */
#ifndef VXM_IO_CODEC_RUNS_H
#define VXM_IO_CODEC_RUNS_H

#include <stdint.h>

/* Both functions may touch this many bytes behind the voxels. */
enum { VXM_RUN_SLACK = 64 };

typedef struct vxm_voxel_run {
    uint32_t start;   /* in bytes */
    uint32_t pattern; /* the voxel, repeated */
} vxm_voxel_run;

/* Returns the number of runs, or 0 if there are more than `most`. */
int64_t vxm_find_runs(char *voxels, int64_t bytes, int item, vxm_voxel_run *runs, int64_t most);
/* Writes only the voxels between those two bytes. */
void vxm_expand_runs(const vxm_voxel_run *runs, int64_t count, char *voxels, int64_t first,
                     int64_t end);

#endif
