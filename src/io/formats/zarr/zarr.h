/* Zarr 2 and 3, and OME-Zarr on top of them. */
#ifndef VXM_IO_FORMATS_ZARR_ZARR_H
#define VXM_IO_FORMATS_ZARR_ZARR_H

#include "io/formats/file_set.h"
#include "io/layout/pyramid.h"
#include "io/meta/json.h"
#include "io/storage/folder_lock.h"
#include "io/storage/journal.h"

/* An array or a group. */
typedef struct vxm_zarr_node {
    vxm_path folder;
    int version;
    json_t *array;      /* its description; NULL for a group */
    json_t *attributes; /* may be NULL */
} vxm_zarr_node;

/* Clear it after a failure too. */
vxm_status vxm_zarr_load(const char *folder, vxm_zarr_node *node, vxm_error *error);
void vxm_zarr_clear(vxm_zarr_node *node);
/* Goes from a group to the array that it stands for. `image` becomes the OME-Zarr group that lists
 * that array, if there is one. For a group of several series, it only adds their names to `series`.
 */
vxm_status vxm_zarr_find_array(vxm_zarr_node *node, vxm_zarr_node *image, vxm_strings *series,
                               vxm_error *error);

/* How an array's chunks are named and encoded. */
typedef struct vxm_zarr_layout {
    vxm_stored stored;
    vxm_chunk_grid grid;
    double fill;
    char separator;
    bool names_axes;
    bool has_prefix; /* names start with c */
    /* A file holds this many chunks along each axis. If it is a shard, an index says where. */
    int64_t per_file[VXM_MAX_AXES];
    int order[VXM_MAX_AXES]; /* of that index's axes */
    bool is_sharded, index_comes_first, index_has_checksum;
} vxm_zarr_layout;

vxm_status vxm_zarr_describe(const vxm_zarr_node *node, vxm_image_info *info,
                             vxm_zarr_layout *layout, vxm_error *error);
/* The name of the file with these indices, in the array's folder. */
vxm_path vxm_zarr_chunk_path(const char *folder, bool has_prefix, char separator, int ndim,
                             const int64_t *index);

/* The OME-Zarr multiscales of a group; NULL if it has none. */
const json_t *vxm_ngff_multiscale(const vxm_zarr_node *group);
/* Fails if the group is of a version of OME-Zarr that we do not know. */
vxm_status vxm_ngff_check_version(const vxm_zarr_node *group, vxm_error *error);
/* The entry of its `datasets` that is the array in `folder`, or NULL. */
const json_t *vxm_ngff_level(const vxm_zarr_node *group, const char *folder);
vxm_status vxm_ngff_read(const vxm_zarr_node *group, const json_t *level, vxm_reader *reader,
                         vxm_error *error);
/* Lists the axes of the image in OME-Zarr's order, or fails if that cannot hold it. */
vxm_status vxm_ngff_order(const vxm_file_request *request, int *order, int *ndim,
                          vxm_strings *warnings, vxm_error *error);
/* The group's attributes; NULL if memory is short. */
json_t *vxm_ngff_attributes(const vxm_file_request *request, const vxm_levels *levels,
                            const int *order, int ndim, int zarr_version);

/* The folder NAME.partial, in which a store grows. Start from {0}. */
typedef struct vxm_partial_store {
    vxm_path path;
    vxm_folder_lock lock;
    vxm_strings made_folders;
    const vxm_resumption *job;
    vxm_journal *journal;
    bool continues; /* what an earlier run began */
    /* Once this is set, the folder is gone or holds the older store. */
    const char *published_as;
    bool is_older_aside; /* under vxm_aside_of, since the two could not be exchanged */
    /* The rest is for a store in S3, as in bucket.h. */
    char *prefix;
    struct vxm_upload *upload;
    bool holds_prefix, has_removed_older;
} vxm_partial_store;

vxm_status vxm_zarr_check_target(const vxm_file_request *request, const vxm_output_request *output,
                                 vxm_strings *warnings, vxm_error *error);
/* `files` are the chunks that the store of the request's name must have. */
vxm_status vxm_zarr_is_finished(const vxm_file_request *request, const vxm_file_set *files,
                                bool *finished, vxm_error *error);
/* Fills in the request's folder. */
vxm_status vxm_partial_store_open(vxm_partial_store *store, vxm_journal_request request,
                                  vxm_strings *warnings, vxm_error *error);
bool vxm_partial_store_is_there(const vxm_partial_store *store);
/* Where to read an array of the store whose files and description are all written. Those of a
 * remote store may have left its folder. */
vxm_status vxm_partial_store_locate(vxm_partial_store *store, vxm_path *array, vxm_error *error);
/* The stages of a commit, as in vxm_naming_ops. `sizes` is for the marker, from vxm_hash_sizes. */
vxm_status vxm_partial_store_sync(vxm_partial_store *store, const char *name, int64_t file_count,
                                  uint64_t sizes, vxm_error *error);
vxm_status vxm_zarr_check_older(const char *name, bool overwrite, vxm_error *error);
vxm_status vxm_partial_store_publish(vxm_partial_store *store, const vxm_file_request *request,
                                     vxm_error *error);
bool vxm_partial_store_withdraw(vxm_partial_store *store);
/* Removes the older store that it replaced, or an unfinished one with nothing to resume. */
void vxm_partial_store_close(vxm_partial_store *store);

vxm_open_fn vxm_zarr_open;
/* Joins the series of the store `name` along p, or fails if they are not alike. */
vxm_status vxm_zarr_join_series(const char *name, vxm_strings *series, vxm_strings *warnings,
                                vxm_reader **reader, vxm_error *error);

/* Gives the reader the labels of its channels, time points and position. It has its origin already.
 */
vxm_status vxm_ngff_read_labels(const vxm_zarr_node *group, vxm_reader *reader, vxm_error *error);
/* Adds "omero", and our own members to "voxmill". Like jansson, it returns 0 unless memory is
 * short. */
int vxm_ngff_add_labels(json_t *attributes, const vxm_file_request *request);

#endif
