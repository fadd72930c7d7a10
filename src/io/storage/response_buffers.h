/* The memory for the bodies of responses. Large buffers are used again, since the one thread that
 * receives would otherwise spend more time on fresh pages than on filling them. */
#ifndef VXM_IO_STORAGE_RESPONSE_BUFFERS_H
#define VXM_IO_STORAGE_RESPONSE_BUFFERS_H

#include <stdint.h>

/* As malloc. It may raise `capacity`, by an eighth at most. */
char *vxm_take_response_buffer(int64_t *capacity);
/* As free. */
void vxm_return_response_buffer(char *data, int64_t capacity);
/* Sets how many bytes of idle buffers the process may keep, at first none, and frees the rest. */
void vxm_keep_response_buffers(int64_t bytes);

#endif
