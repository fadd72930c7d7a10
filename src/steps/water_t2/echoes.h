/* The echoes of a multi-echo spin-echo scan, by extended phase graphs. Times are in ms, and angles
 * in degrees. */
#ifndef VXM_STEPS_WATER_T2_ECHOES_H
#define VXM_STEPS_WATER_T2_ECHOES_H

enum { VXM_MAX_ECHOES = 256, VXM_MAX_POSITIONS = 1024 };

#define VXM_WATER_T1 1400.0
#define VXM_FAT_T1 365.0

typedef struct vxm_sequence {
    int echoes, positions;
    double spacing;
    double excitation[VXM_MAX_POSITIONS], refocusing[VXM_MAX_POSITIONS]; /* across the slice */
} vxm_sequence;

void vxm_use_sinc_profile(vxm_sequence *sequence);
/* The mean over the slice of each echo. */
void vxm_simulate(const vxm_sequence *sequence, double t1, double t2, double b1, double *signal);
/* The T2 of the fat whose echoes, at the best amplitude and B1, are nearest these. */
double vxm_fit_fat_t2(const vxm_sequence *sequence, const double *signal);

#endif
