#include "io/codec/compression.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CHOICES = 8 };

vxm_status vxm_parse_compression(const char *text, const vxm_compression *choices,
                                 const vxm_compression **chosen, int *level, vxm_error *error)
{
    const char *names[MAX_CHOICES + 1] = {NULL}, *colon = text + strcspn(text, ":");
    for (int i = 0; i < MAX_CHOICES && choices[i].name; i++)
        names[i] = choices[i].name;
    vxm_string name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)(colon - text), text);
    int found = *text ? vxm_find_name(name.text, names) : 0;
    if (found < 0 && (vxm_same_name(name.text, "gzip") || vxm_same_name(name.text, "deflate")))
        found = (int)vxm_max(vxm_find_name("gzip", names), vxm_find_name("deflate", names));
    if (found < 0)
        return VXM_FAIL_UNKNOWN(error, "compression", name.text, names);
    *chosen = &choices[found];
    *level = choices[found].default_level;
    if (!*colon)
        return VXM_OK;
    const int highest = choices[found].highest_level;
    if (!highest)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "compression '%s' has no levels: write just %s",
                        text, names[found]);
    char *end;
    const long given = strtol(colon + 1, &end, 10);
    if (*end || given < 1 || given > highest)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "compression '%s': give a level from 1 to %d",
                        text, highest);
    *level = (int)given;
    return VXM_OK;
}

int64_t vxm_zstd_bytes(int level)
{
    return (level <= 3 ? 1 : level <= 6 ? 4 : level <= 9 ? 12 : level <= 12 ? 48 : 96) * VXM_MIB;
}
