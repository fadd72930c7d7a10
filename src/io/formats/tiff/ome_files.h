/* Finding the files that OME-XML speaks of, by name or else by UUID. */
#ifndef VXM_IO_FORMATS_TIFF_OME_FILES_H
#define VXM_IO_FORMATS_TIFF_OME_FILES_H

#include "io/formats/tiff/ome_xml.h"

/* Start from {0}. */
typedef struct vxm_ome_files {
    const vxm_file *own; /* the one that was named */
    vxm_ome ome;
    char *own_uuid; /* NULL if it has no OME-XML */
    char *holder;   /* the path of the file that holds the XML, if that is another */
    bool names_own; /* the XML has the present name of `own` */
    char **by_uuid; /* for each of the XML's files, what a search of the folder found */
} vxm_ome_files;

/* Reads the file's XML or, if that only points to another file's, that one. A missing one is an
 * error if `required`. The caller clears the result, also after a failure. */
vxm_status vxm_ome_files_read(const vxm_file *own, bool required, vxm_ome_files *files,
                              vxm_error *error);
void vxm_ome_files_clear(vxm_ome_files *files);

bool vxm_ome_file_is_own(const vxm_ome_files *files, size_t index);
/* Where one of the others is or, failing that, should be. The caller frees the path, also after
 * a failure. */
vxm_status vxm_ome_file_locate(vxm_ome_files *files, size_t index, char **path, bool *found,
                               vxm_error *error);
/* Opens one of the others, and checks that it is the one meant. The caller closes it, also after a
 * failure. */
vxm_status vxm_ome_file_open(vxm_ome_files *files, size_t index, vxm_file *file, vxm_error *error);

const char *vxm_tiff_base_name(const char *path);
/* The paths of the TIFF files in the folder of `path` whose names start with the first `length`
 * bytes of its own, in natural order. */
vxm_status vxm_tiff_list_neighbours(const char *path, size_t length, vxm_strings *paths,
                                    vxm_error *error);

#endif
