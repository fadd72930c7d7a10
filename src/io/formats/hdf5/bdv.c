/* BigDataViewer keeps each volume at /tTIME/sSETUP/LEVEL/cells. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "io/formats/hdf5/reading.h"

bool vxm_is_bdv_table(const char *path)
{
    int length = 0;
    (void)sscanf(path, "/s%*[0-9]/%n", &length);
    return length &&
           (!strcmp(path + length, "resolutions") || !strcmp(path + length, "subdivisions"));
}

/* BigDataViewer's Java library has no unsigned types. Recent versions name any type but uint16 on
 * the group of the setup. */
bool vxm_is_bdv_uint16(hid_t file, const char *path)
{
    char setup[32];
    int length = 0;
    if (sscanf(path, "/t%*[0-9]/%31[s0-9]/%*[0-9]/cells%n", setup, &length) != 1 || !length ||
        path[length])
        return false;
    VXM_HANDLE group = H5Gopen2(file, setup, H5P_DEFAULT);
    return strcasecmp(vxm_hdf5_get_text(group, "dataType", 0).text, "int16") != 0;
}
