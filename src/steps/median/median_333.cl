#define WINDOW(prefix, PACKED) NETWORK(prefix##_333, 3, 3, 9, PACKED, NO_SHORTCUT)
#include "steps/median/network_gpu.h"
