/* The registry, as the public header shows it. */
#include "plan/pipeline.h"

size_t vxm_step_count(void)
{
    size_t count = 0;
    while (vxm_steps[count])
        count++;
    return count;
}

vxm_status vxm_step_find(const char *name, size_t *step, vxm_error *error)
{
    VXM_REQUIRE(name && step, error);
    return vxm_find_step(vxm_steps, name, step, error);
}

vxm_status vxm_step_describe(size_t step, vxm_step_info *info, vxm_error *error)
{
    const vxm_step *found = vxm_step_numbered(vxm_steps, step);
    if (!found)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "there is no step number %zu", step);
    const vxm_step_info ours = {.name = found->name,
                                .summary = found->summary,
                                .help = found->help,
                                .example = found->example,
                                .parameter_count = (size_t)found->parameter_count};
    return vxm_export_struct(info, &ours, sizeof ours, error);
}

vxm_status vxm_parameter_describe(size_t step, size_t parameter, vxm_parameter_info *info,
                                  vxm_error *error)
{
    static const char *const kinds[] = {
        [VXM_NUMBER] = "number",   [VXM_SIGMAS] = "sigmas",
        [VXM_SIZES] = "sizes",     [VXM_CHOICE] = "choice",
        [VXM_AXIS] = "axis",       [VXM_SLICE] = "slice",
        [VXM_CHANNELS] = "slice",  [VXM_OPERAND] = "operand",
        [VXM_INTEGER] = "integer", [VXM_NUMBERS] = "numbers",
        [VXM_FLAG] = "flag",       [VXM_NUMBER_OR_CHOICE] = "number-or-choice",
        [VXM_LETTERS] = "axes",    [VXM_TEXT] = "text"};
    const vxm_step *owner = vxm_step_numbered(vxm_steps, step);
    if (!owner || parameter >= (size_t)owner->parameter_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "step number %zu has no parameter number %zu",
                        step, parameter);
    const vxm_parameter *found = &owner->parameters[parameter];
    const vxm_parameter_info ours = {.name = found->name,
                                     .kind = found->is_column ? "column" : kinds[found->kind],
                                     .help = found->help,
                                     .default_text = found->default_text,
                                     .choices = found->choices,
                                     .required = found->required,
                                     .bare = found->bare,
                                     .broadcasts = found->is_placed && !found->is_map};
    return vxm_export_struct(info, &ours, sizeof ours, error);
}
