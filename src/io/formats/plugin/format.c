/* How the formats of our own plug-ins are recognised without starting Python. The first extension
 * of each is the name of its entry point in pyproject.toml. */
#include "io/formats/plugin/plugin.h"

#define PROBE(name) \
    static bool is_##name(const vxm_file *file, const unsigned char *start, int64_t length)

PROBE(czi)
{
    return VXM_HOLDS(0, "ZISRAWFILE");
}

/* Old files start as JPEG 2000 does. */
PROBE(nd2)
{
    return VXM_HOLDS(0, "\xda\xce\xbe\x0a") ||
           (VXM_HOLDS(4, "jP  ") && vxm_ends_with(file->name, ".nd2"));
}

/* A block of XML in UTF-16. */
PROBE(lif)
{
    return VXM_HOLDS(0, "\x70\0\0\0") && VXM_HOLDS(8, "\x2a") && VXM_HOLDS(13, "<\0L\0");
}

PROBE(nrrd)
{
    return VXM_HOLDS(0, "NRRD000");
}

/* The keys of its header may come in any order. */
PROBE(metaimage)
{
    return (VXM_HOLDS(0, "ObjectType") || vxm_ends_with(file->name, ".mha") ||
            vxm_ends_with(file->name, ".mhd")) &&
           memmem(start, (size_t)length, "NDims", strlen("NDims"));
}

/* The version, a length, the byte order, and the flag of a sorted group. */
PROBE(dm)
{
    return (VXM_HOLDS(0, "\0\0\0\3") &&
            (VXM_HOLDS(8, "\0\0\0\1\1") || vxm_ends_with(file->name, ".dm3"))) ||
           (VXM_HOLDS(0, "\0\0\0\4") &&
            (VXM_HOLDS(12, "\0\0\0\1\1") || vxm_ends_with(file->name, ".dm4")));
}

PROBE(jpeg)
{
    return VXM_HOLDS(0, "\xff\xd8\xff");
}

PROBE(avi)
{
    return VXM_HOLDS(0, "RIFF") && VXM_HOLDS(8, "AVI ");
}

/* Old QuickTime files have no ftyp. */
PROBE(mp4)
{
    return VXM_HOLDS(4, "ftyp") || VXM_HOLDS(4, "moov") || VXM_HOLDS(4, "mdat") ||
           VXM_HOLDS(4, "wide");
}

static const vxm_format_ops ops = {.open = vxm_plugin_open,
                                   .opens_at_once = vxm_plugin_opens_at_once};

#define FORMAT(name, its_title, ...)                                              \
    const vxm_format vxm_##name##_format = {.title = its_title,                   \
                                            .extensions = VXM_WORDS(__VA_ARGS__), \
                                            .probe = is_##name,                   \
                                            .ops = &ops,                          \
                                            .is_read_only = true,                 \
                                            .reads_parts = true}

FORMAT(czi, "CZI", ".czi");
FORMAT(nd2, "ND2", ".nd2");
FORMAT(lif, "LIF", ".lif");
FORMAT(nrrd, "NRRD", ".nrrd", ".nhdr");
FORMAT(metaimage, "MetaImage", ".mha", ".mhd");
FORMAT(dm, "DigitalMicrograph", ".dm3", ".dm4");
FORMAT(jpeg, "JPEG", ".jpg", ".jpeg");
FORMAT(avi, "AVI", ".avi");
FORMAT(mp4, "MP4", ".mp4", ".mov", ".m4v");

const vxm_format vxm_plugin_format = {
    .title = "its format", .extensions = VXM_WORDS(NULL), .ops = &ops, .reads_parts = true};
