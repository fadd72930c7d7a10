/* One request, through its redirects and retries. http.c schedules what transfer.c sets up and
 * judges. */
#ifndef VXM_IO_STORAGE_TRANSFER_H
#define VXM_IO_STORAGE_TRANSFER_H

#include <curl/curl.h>

#include "io/storage/http.h"

/* What the headers and the body of one attempt have shown so far. */
typedef struct vxm_attempt {
    CURL *handle;
    struct curl_slist *headers;
    long code;
    int64_t first, last, total; /* of Content-Range; `total` is 0 without it */
    int64_t moved;              /* bytes of the body */
    double progress_at;
    int64_t progress_bytes;
    bool has_enough, is_too_large, is_chunked;
    int system_error;
    double retry_after;
    vxm_string region;
    char complaint[512]; /* the start of an error's body */
} vxm_attempt;

typedef struct vxm_transfer {
    char *name;
    vxm_host *server;
    vxm_request_options options;
    double patience; /* the seconds for which it is retried */
    vxm_response response;
    int64_t capacity; /* of the response's data, with its null byte */
    vxm_status status;
    vxm_error error;
    bool is_refusal;
    char *location; /* of the last redirect, or NULL */
    int redirects, failures;
    int64_t longest_unsized;       /* of the bodies that only a hang-up has ended; -1 before one */
    double starts_at, gives_up_at; /* by vxm_now; the latter is 0 until a failure */
    vxm_attempt attempt;
} vxm_transfer;

/* Makes the attempt's handle. False, with the status set, if it cannot. */
bool vxm_attempt_begin(vxm_transfer *self);
bool vxm_attempt_has_stalled(const vxm_transfer *self, double now);
/* Returns whether another attempt is due, at `starts_at`. Otherwise the status is final. */
bool vxm_attempt_judge(vxm_transfer *self, CURLcode result);
void vxm_attempt_clear(vxm_attempt *attempt);

#endif
