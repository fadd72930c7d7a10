/* An image that a plug-in has opened. */
#ifndef VXM_IO_FORMATS_PLUGIN_READING_H
#define VXM_IO_FORMATS_PLUGIN_READING_H

#include "io/formats/plugin/servers.h"
#include "io/layout/direct.h"

typedef struct vxm_plugin_reader {
    vxm_reader reader;
    vxm_stored stored;
    vxm_server_client client;
    char *name; /* as the user gave it */
    /* A server knows the image by `number`. Every request carries `subject`, by which a server that
     * does not have the image can open it. */
    uint64_t number;
    char *subject;
    atomic_bool is_held; /* a server may have it open */
    /* If the voxels lie uncompressed in a file, we read them from there without a server. */
    vxm_file file;
    vxm_raw_layout layout;
    int64_t *page_offsets;
    bool is_reversed[VXM_MAX_AXES]; /* against `layout`, as BGR is, or rows that run upwards */
} vxm_plugin_reader;

extern const vxm_reader_ops vxm_plugin_reader_ops;

/* Takes the axes, calibration and labels from a server's reply to "open". */
vxm_status vxm_plugin_describe(const json_t *description, vxm_plugin_reader *made,
                               vxm_error *error);
/* False unless it is a list of that many integers, none of them negative. */
bool vxm_plugin_read_integers(const json_t *list, int64_t *integers, size_t count);

#define VXM_FAIL_DESCRIPTION(error, made) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: its reader plug-in describes no valid image", (made)->name)

#endif
