/* Reading the value of one parameter. */
#ifndef VXM_PLAN_ARGUMENTS_H
#define VXM_PLAN_ARGUMENTS_H

#include "steps/step.h"

/* The value keeps pointing to `text`. */
vxm_status vxm_parse_argument(const vxm_parameter *parameter, const char *text, vxm_argument *value,
                              vxm_error *error);

#endif
