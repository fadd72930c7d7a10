/* The workers of a batch: one context for each device entry, within the caps of the whole. */
#ifndef CLI_BATCH_DEVICES_H
#define CLI_BATCH_DEVICES_H

#include "job.h"
#include "text.h"

typedef struct batch_devices {
    text_list ids;
    vxm_context **contexts; /* one for each id */
    vxm_context *chooser;   /* kept, so that the cards that it has started stay so */
} batch_devices;

/* Gives no more workers than inputs, except on a rank that has no list of them. `devices` starts
 * from {0}, and the caller closes it whatever the outcome. */
exit_status batch_devices_open(const job_settings *settings, const text_list *inputs,
                               batch_devices *devices);
void batch_devices_close(batch_devices *devices);

#endif
