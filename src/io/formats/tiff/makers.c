#include "io/formats/tiff/makers.h"

#include <string.h>

/* Each full-size page of a slide scan is a channel. */
static vxm_status read_qptiff(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                              const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata,
                              vxm_error *error)
{
    vxm_tiff_add_dimension(metadata, 'C', pages->count);
    vxm_tiff_end_dimensions(metadata, &pages->first);
    return VXM_OK;
}

static bool xml_holds(const char *description, const char *text)
{
    return description && description[strspn(description, " \t\r\n\xef\xbb\xbf")] == '<' &&
           strstr(description, text);
}

const vxm_tiff_maker *vxm_tiff_find_maker(const vxm_tiff_tags *tags)
{
    static const vxm_tiff_maker lsm = {"LSM", vxm_lsm_read, false},
                                fluoview = {"FluoView", vxm_fluoview_read, false},
                                stk = {"MetaMorph", vxm_stk_read, false},
                                metaseries = {"MetaMorph", vxm_metaseries_read, false},
                                scanimage = {"ScanImage", vxm_scanimage_read, false},
                                qptiff = {"QPTIFF", read_qptiff, true},
                                ome = {"OME", vxm_ome_read_stale, false},
                                micromanager = {"Micro-Manager", NULL, false};
    const char *description = tags->descriptions[0];
    if (tags->lsm.count)
        return &lsm;
    if (tags->fluoview.count)
        return &fluoview;
    if (xml_holds(description, "<OME") || xml_holds(description, ":OME"))
        return &ome;
    if (xml_holds(description, "<MetaData>") && strstr(description, "<prop ") &&
        tags->stk_planes.count <= 1)
        return &metaseries;
    if (tags->stk_planes.count)
        return &stk;
    if (vxm_scanimage_header(tags))
        return &scanimage;
    if (xml_holds(description, "<PerkinElmer-QPI"))
        return &qptiff;
    return tags->is_micromanager ? &micromanager : NULL;
}
