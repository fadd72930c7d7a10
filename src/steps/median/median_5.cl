#define WINDOW(prefix, PACKED) NETWORK(prefix##_5, 5, 1, 5, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"
