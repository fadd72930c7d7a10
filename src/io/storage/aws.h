/* S3's settings, from the AWS_* variables and the files in ~/.aws, and from nowhere else. */
#ifndef VXM_IO_STORAGE_AWS_H
#define VXM_IO_STORAGE_AWS_H

#include "base/text.h"

enum {
    VXM_AWS_KEY, /* empty for requests that are not signed */
    VXM_AWS_SECRET,
    VXM_AWS_TOKEN,
    VXM_AWS_REGION,
    VXM_AWS_ENDPOINT, /* empty for Amazon's; has no slash at its end */
    VXM_AWS_CA_BUNDLE,
    VXM_AWS_COUNT
};

typedef struct vxm_aws_settings {
    char *values[VXM_AWS_COUNT]; /* empty where not set */
} vxm_aws_settings;

/* Start from {0}, and clear it after a failure too. */
vxm_status vxm_aws_settings_read(vxm_aws_settings *settings, vxm_error *error);
void vxm_aws_settings_clear(vxm_aws_settings *settings);
/* A region becomes part of a host's name, so it must be a plain word. */
bool vxm_is_aws_region(const char *text);

#endif
