#define WINDOW_SIZE 3
#define WINDOW_DEPTH 1
#define WINDOW(prefix, PACKED) NETWORK(prefix##_3, 3, 1, 3, PACKED, SHORTCUT_3)
#include "steps/median/network_gpu.h"
