/* Memory in a CUDA device's primary context, as CuPy or PyTorch would hand it over. */
#ifndef SUPPORT_CUDA_MEMORY_H
#define SUPPORT_CUDA_MEMORY_H

#include <stddef.h>

/* A new allocation that holds a copy of these bytes. */
char *cuda_copy_of(int ordinal, const void *host, size_t bytes);
/* Copies the allocation back and frees it. It does not wait for other streams. */
void cuda_take_back(int ordinal, void *host, char *memory, size_t bytes);

#endif
