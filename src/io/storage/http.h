/* Requests to HTTP and S3 servers. One thread keeps them all in flight, on connections that it
 * reuses, and retries those that fail for a passing reason. */
#ifndef VXM_IO_STORAGE_HTTP_H
#define VXM_IO_STORAGE_HTTP_H

#include "io/storage/url.h"

enum { VXM_MAX_CONNECTIONS = 96 };

typedef enum vxm_http_method {
    VXM_GET,       /* the whole object, which may have at most `bytes` */
    VXM_GET_RANGE, /* `bytes` from `offset`, or fewer where the object ends */
    VXM_GET_TAIL,  /* its last `bytes`, or all of a shorter one */
    VXM_GET_FILE,  /* the whole object into `fd` */
    VXM_PUT,       /* the first `bytes` of `fd` */
    VXM_DELETE
} vxm_http_method;

typedef struct vxm_request_options {
    vxm_http_method method;
    int64_t offset, bytes;
    int fd;             /* the request takes it over */
    bool empties_file;  /* once it has been put */
    const char *query;  /* besides the server's; may be NULL */
    const char *marker; /* stored with an S3 object, as x-amz-meta-voxmill; may be NULL */
} vxm_request_options;

typedef struct vxm_response {
    bool is_absent; /* 404, which fails only a PUT */
    bool ignores_range;
    char *data; /* followed by a null byte */
    int64_t length;
    int64_t size;           /* of the object; -1 if unknown */
    uint64_t version;       /* a hash of its ETag and Last-Modified */
    int64_t modified, date; /* in seconds by the server's clock; 0 if not given */
    vxm_string marker;
    uint64_t serial; /* no other response has it */
} vxm_response;

typedef struct vxm_request vxm_request;

/* For an admitted name. NULL if memory is short; the functions below take that too. */
vxm_request *vxm_request_start(const char *name, vxm_request_options options);
/* The response lasts as long as the request. A failure is also a deferred error, unless it is a
 * refusal such as 403. Stops waiting if the thread's work is cancelled. */
vxm_status vxm_request_wait(vxm_request *request, const vxm_response **response, vxm_error *error);
vxm_request *vxm_request_retain(vxm_request *request);
/* The last release abandons a request that is still under way. */
void vxm_request_release(vxm_request *request);

#endif
