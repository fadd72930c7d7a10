/* Sines and cosines for the tables that kernels read. The C library's last bits differ between
 * versions and processors, and ranks on different machines must build the same tables. */
#ifndef VXM_STEPS_FFT_CIRCLE_H
#define VXM_STEPS_FFT_CIRCLE_H

#define VXM_PI 3.14159265358979323846

typedef struct vxm_direction {
    double cos, sin;
} vxm_direction;

/* Of a finite angle in whole turns. Multiples of a quarter give exactly 0, 1 and -1. */
vxm_direction vxm_direction_of(double turns);

#endif
