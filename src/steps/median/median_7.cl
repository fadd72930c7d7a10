#define WINDOW_SIZE 7
#define WINDOW_DEPTH 1
#define WINDOW(prefix, PACKED) NETWORK(prefix##_7, 7, 1, 7, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"

/* Build only for: 32 bits. */
