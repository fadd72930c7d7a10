#define WINDOW_SIZE 9
#define WINDOW_DEPTH 1
#define WINDOW(prefix, PACKED) NETWORK(prefix##_9, 9, 1, 9, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"

/* Build only for: 32 bits. */
