/* The Python processes in which reader plug-ins run. All readers share them, and each serves one
 * thread at a time. python/voxmill/readers/_server.py is the other end, and lists the requests. */
#ifndef VXM_IO_FORMATS_PLUGIN_SERVERS_H
#define VXM_IO_FORMATS_PLUGIN_SERVERS_H

#include "io/meta/json.h"
#include "io/storage/child.h"

typedef struct vxm_server {
    vxm_child child;
    uint64_t serial;  /* never used twice; 0 for a free slot */
    bool is_busy;     /* a thread has borrowed it */
    bool is_starting; /* its greeting has not been received */
    int owed;         /* replies that have not been received */
} vxm_server;

/* What a request is about. */
typedef struct vxm_server_client {
    const char *name, *title; /* of the file and its format, for messages */
    const char *extension;    /* whose plug-in a new server loads ahead; empty for none */
    _Atomic uint64_t home;    /* the serial of the server that it used last */
    bool stays_home;          /* it waits for that server, which has its place in a stream */
    unsigned slots_used;      /* a bit for each, under the servers' lock */
} vxm_server_client;

vxm_status vxm_server_borrow(vxm_server_client *client, const atomic_bool *cancel,
                             vxm_server **server, vxm_error *error);
/* Stops the server if it still owes a reply, as after a failure or an interruption. */
void vxm_server_give_back(vxm_server *server);

void vxm_server_ask(vxm_server *server, const char *request);
/* The reply to the oldest request, which the caller releases. `reply` may be NULL. A reply that
 * reports an error is a failure. */
vxm_status vxm_server_hear(vxm_server *server, const vxm_server_client *client,
                           const atomic_bool *cancel, json_t **reply, vxm_error *error);
/* All four, for one request. */
vxm_status vxm_server_call(vxm_server_client *client, const char *request, json_t **reply,
                           vxm_error *error);
/* Sends a request that has no reply to each idle server that the client has used since it last did
 * this. */
void vxm_servers_tell(vxm_server_client *client, const char *request);
/* Those that have started. */
int vxm_count_servers(void);

#endif
