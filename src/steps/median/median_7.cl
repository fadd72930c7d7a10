#define WINDOW(prefix, PACKED) NETWORK(prefix##_7, 7, 1, 7, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"
