/* voxmill devices --test */
#ifndef CLI_DEVICE_TEST_H
#define CLI_DEVICE_TEST_H

#include "console.h"
#include "text.h"

/* Runs a few pipelines on the CPU and on each of the devices named, and prints their rates. Fails
 * if a device does, or gives another result. */
exit_status test_devices(const text_list *names);

#endif
