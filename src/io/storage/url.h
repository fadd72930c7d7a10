/* Names of remote files. What a user types is admitted once, which moves its secrets (the query,
 * a password, S3's keys) into a vxm_host. The name that is left is handled like a path: it ends
 * in its extension, takes further components, and is safe to show. */
#ifndef VXM_IO_STORAGE_URL_H
#define VXM_IO_STORAGE_URL_H

#include "io/storage/aws.h"
#include "io/storage/pending.h"

/* A host or a bucket, with what requests to it carry. It lasts as long as the process. */
typedef struct vxm_host {
    struct vxm_host *next;
    /* How its names start: "https://host". If one host is admitted with several queries or
     * credentials, the later ones are numbered: "https://2@host". */
    char *prefix;
    char *origin; /* the prefix without that number */
    char *login;  /* "user:password", or empty */
    char *query;
    char *authorities; /* the file of certificates to trust, or empty for the system's */
    bool is_s3;
    vxm_aws_settings aws;
    /* These belong to the thread that makes the requests. */
    vxm_string region; /* of the bucket, which may prove to be another than the settings say */
    bool has_answered, is_http_1_0;
} vxm_host;

/* Whether it starts with http://, https:// or s3://. */
bool vxm_is_url(const char *name);
/* The length of a URL's scheme and host; 0 for a path. */
size_t vxm_url_root_length(const char *name);
/* Whether both are local, or both of one server. Metadata may name no other file. */
bool vxm_same_host(const char *one, const char *other);

/* Only for a URL that the user gave: requests go to no other hosts. The caller frees the name. */
vxm_status vxm_url_admit(const char *url, char **name, vxm_error *error);
/* NULL unless the name is of an admitted server. */
vxm_host *vxm_host_of(const char *name);

/* What follows the host, without "." and "..". It never leaves the host or the bucket. */
vxm_path vxm_url_path(const char *name);
/* Adds that path, percent-encoded as its server needs it. */
void vxm_add_url_path(vxm_text *text, const char *name);
/* Percent-encodes all but letters, digits, "-._~" and the characters of `kept`. */
void vxm_add_url_encoded(vxm_text *text, const char *plain, const char *kept);
/* The same for any spelling of a path, and for a bucket and the URL of its endpoint. */
uint64_t vxm_url_hash(const char *name);

#endif
