#define WINDOW_SIZE 3
#define WINDOW_DEPTH 3
#define WINDOW(prefix, PACKED) NETWORK(prefix##_333, 3, 3, 9, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"

/* Build only for: 32 bits. */
