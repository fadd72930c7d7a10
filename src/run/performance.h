/* A job under way, and the parts of the runner that share it. */
#ifndef VXM_RUN_PERFORMANCE_H
#define VXM_RUN_PERFORMANCE_H

#include "run/job.h"

typedef struct vxm_performance {
    vxm_job *job;
    vxm_context *context;
    vxm_text *explanation;
    vxm_report *report;
    vxm_team team;
    /* What passes read: the job's inputs or, once they are spilled, their files. */
    vxm_port inputs[VXM_MOST_FEEDS], spills[VXM_MOST_FEEDS], results[VXM_MOST_RESULTS];
    int first_node; /* those before it were done by the image's spill */
    vxm_allowance allowances[VXM_MOST_DEVICES];
    vxm_course course;
    vxm_plan plan;
} vxm_performance;

/* Plans a pass of `input` through the nodes from first_node to `end`; without results, a survey. */
vxm_status vxm_plan_pass(vxm_performance *self, const vxm_team *team, int input, int end,
                         const vxm_port *results, vxm_error *error);
/* Runs or explains the planned pass. */
vxm_status vxm_take_pass(vxm_performance *self, const vxm_team *team, const char *purpose,
                         vxm_error *error);
/* Spills each compressed input that the last pass would decode over and over. */
vxm_status vxm_spill_inputs(vxm_performance *self, vxm_error *error);

#endif
