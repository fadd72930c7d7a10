/* The step registry, for the several forms in which it is printed. */
#ifndef CLI_REGISTRY_H
#define CLI_REGISTRY_H

#include <voxmill.h>

/* Walks the steps from 0, and then the words as, from and write. SIZE_MAX follows the last. */
size_t next_step_or_word(size_t step);
vxm_step_info step_at(size_t step);
vxm_parameter_info parameter_at(size_t step, size_t parameter);
/* One line, such as "bin FACTOR [op=mean]". */
void print_signature(size_t step);
/* A parameter's choices, each between quotes, or else its kind. */
void print_values(const vxm_parameter_info *parameter, const char *quote);

#endif
