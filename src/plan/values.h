/* Reading the value of one parameter. */
#ifndef VXM_PLAN_VALUES_H
#define VXM_PLAN_VALUES_H

#include "steps/step.h"

/* The value keeps pointing to `text`. */
vxm_status vxm_parse_value(const vxm_parameter *parameter, const char *text, vxm_value *value,
                           vxm_error *error);

#endif
