#include "base/sizes.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/status.h"
#include "base/text.h"

vxm_string vxm_size_string(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    double value = (double)bytes;
    for (; value >= 1024; unit++)
        value /= 1024;
    const long tenths = (long)(value * 10 + 0.5);
    vxm_string words;
    if (tenths % 10)
        snprintf(words.text, sizeof words.text, "%ld.%ld %s", tenths / 10, tenths % 10,
                 units[unit]);
    else
        snprintf(words.text, sizeof words.text, "%ld %s", tenths / 10, units[unit]);
    return words;
}

vxm_status vxm_parse_size(const char *text, uint64_t *bytes, vxm_error *error)
{
    static const char prefixes[] = "KMGTP";
    if (!text || !bytes)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "vxm_parse_size: an argument is NULL");
    double value = 0;
    const char *suffix = vxm_scan_number(text, &value);
    if (suffix) {
        suffix += strspn(suffix, " ");
        const char *prefix = *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : NULL;
        if (prefix) {
            value *= (double)((int64_t)1 << (10 * (prefix - prefixes + 1)));
            suffix += 1 + (suffix[1] == 'i' || suffix[1] == 'I');
        }
    }
    if (!suffix || (*suffix && strcasecmp(suffix, "B") != 0) || !(value >= 1 && value < 0x1p62))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "'%s' is not a size: write a positive one such as 64M, 2G or 1.5GiB", text);
    *bytes = (uint64_t)value;
    return VXM_OK;
}
