#define WINDOW_SIZE 5
#define WINDOW_DEPTH 1
#define WINDOW(prefix, PACKED) NETWORK(prefix##_5, 5, 1, 5, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"

/* Build only for: 32 bits. */
