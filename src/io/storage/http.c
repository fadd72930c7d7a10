#include "io/storage/http.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/deferred_error.h"
#include "base/pool.h"
#include "io/storage/response_buffers.h"
#include "io/storage/transfer.h"

#define RETRY_SECONDS 30.0

enum { TICK_MS = 20, IDLE_MS = 60 * 1000, NS_PER_MS = 1000 * 1000, NS_PER_SECOND = 1000000000 };

struct vxm_request {
    vxm_transfer transfer; /* only the engine's thread touches it until `is_done` */
    vxm_request *next;
    int holders; /* not counting the engine */
    bool is_done;
};

/* `lock` guards the list, and each request's `holders` and `is_done`. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t finished;
    CURLM *multi; /* NULL until the thread runs */
    pthread_t thread;
    bool is_stopping;
    vxm_request *first, **end;
    int active;
} engine = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .end = &engine.first};

static void close_file(vxm_request_options *options)
{
    if ((options->method == VXM_GET_FILE || options->method == VXM_PUT) && options->fd >= 0)
        close(options->fd);
    options->fd = -1;
}

static void free_request(vxm_request *request)
{
    vxm_transfer *transfer = &request->transfer;
    close_file(&transfer->options);
    free(transfer->name);
    free((char *)transfer->options.query);
    free((char *)transfer->options.marker);
    vxm_return_response_buffer(transfer->response.data, transfer->capacity);
    free(transfer->location);
    free(request);
}

static void stop_attempt(vxm_request *request)
{
    if (!request->transfer.attempt.handle)
        return;
    curl_multi_remove_handle(engine.multi, request->transfer.attempt.handle);
    vxm_attempt_clear(&request->transfer.attempt);
    engine.active--;
}

static void end_attempt(vxm_request *request, CURLcode result)
{
    /* The file of an abandoned upload may be in use again, and must not be emptied. */
    request->is_done = !request->holders || !vxm_attempt_judge(&request->transfer, result);
    stop_attempt(request);
}

static void start_attempt(vxm_request *request)
{
    vxm_transfer *transfer = &request->transfer;
    if (vxm_attempt_begin(transfer) &&
        curl_multi_add_handle(engine.multi, transfer->attempt.handle) == CURLM_OK) {
        engine.active++;
        return;
    }
    vxm_attempt_clear(&transfer->attempt);
    transfer->status = VXM_FAIL_MEMORY(&transfer->error);
    request->is_done = true;
}

/* HTTP/1.0 takes a new connection for each request. Such a server, as Python's http.server, queues
 * only 5 of them, and each further one then waits a second or more. */
static int most_connections(const vxm_host *server)
{
    return server->is_http_1_0 ? 4 : VXM_MAX_CONNECTIONS;
}

/* Ends and starts attempts. Requests start in the order in which they came. */
static void attend(void)
{
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(engine.multi, &left));) {
        char *request;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
        end_attempt((vxm_request *)request, message->data.result);
    }
    const double now = vxm_now();
    bool has_news = false;
    for (engine.end = &engine.first; *engine.end;) {
        vxm_request *request = *engine.end;
        vxm_transfer *transfer = &request->transfer;
        if (!request->holders)
            stop_attempt(request);
        else if (transfer->attempt.handle && vxm_attempt_has_stalled(transfer, now))
            end_attempt(request, CURLE_OPERATION_TIMEDOUT);
        /* A retry does not wait for a place, which could take longer than its patience. */
        else if (!transfer->attempt.handle && !request->is_done && transfer->starts_at <= now &&
                 (engine.active < most_connections(transfer->server) || transfer->failures))
            start_attempt(request);
        if (request->holders && !request->is_done) {
            engine.end = &request->next;
            continue;
        }
        *engine.end = request->next;
        has_news = true;
        close_file(&transfer->options);
        if (!request->holders)
            free_request(request);
    }
    if (has_news)
        pthread_cond_broadcast(&engine.finished);
}

static void *run_engine(void *multi)
{
    for (int running;;) {
        curl_multi_perform(multi, &running);
        pthread_mutex_lock(&engine.lock);
        attend();
        const int timeout = engine.first ? TICK_MS : IDLE_MS;
        const bool stops = engine.is_stopping;
        pthread_mutex_unlock(&engine.lock);
        if (stops)
            return NULL;
        curl_multi_poll(multi, NULL, 0, timeout, NULL);
    }
}

/* At exit, before the TLS library frees what a transfer may still be using. */
static void stop_engine(void)
{
    pthread_mutex_lock(&engine.lock);
    CURLM *multi = engine.multi;
    engine.is_stopping = true;
    pthread_mutex_unlock(&engine.lock);
    if (multi && curl_multi_wakeup(multi) == CURLM_OK)
        pthread_join(engine.thread, NULL);
}

/* The child of a fork has no engine thread, and must not speak on its parent's connections. */
static void forget_engine(void)
{
    pthread_mutex_init(&engine.lock, NULL);
    pthread_cond_init(&engine.finished, NULL);
    engine.multi = NULL;
    engine.first = NULL;
    engine.end = &engine.first;
    engine.active = 0;
}

static void set_up(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pthread_atfork(NULL, NULL, forget_engine);
    atexit(stop_engine);
}

static bool start_engine(void)
{
    if (!(engine.multi = curl_multi_init()))
        return false;
    curl_multi_setopt(engine.multi, CURLMOPT_MAXCONNECTS, 2L * VXM_MAX_CONNECTIONS);
    if (vxm_thread_start(&engine.thread, run_engine, engine.multi))
        return true;
    curl_multi_cleanup(engine.multi);
    engine.multi = NULL;
    return false;
}

static double patience(void)
{
    const char *text = getenv("VOXMILL_RETRY_SECONDS");
    double seconds;
    return text && vxm_parse_number(text, &seconds) && seconds > 0 ? seconds : RETRY_SECONDS;
}

static bool enqueue(vxm_request *request)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    pthread_mutex_lock(&engine.lock);
    CURLM *multi = !engine.is_stopping && (engine.multi || start_engine()) ? engine.multi : NULL;
    if (multi) {
        *engine.end = request;
        engine.end = &request->next;
    }
    pthread_mutex_unlock(&engine.lock);
    if (multi)
        curl_multi_wakeup(multi);
    return multi;
}

vxm_request *vxm_request_start(const char *name, vxm_request_options options)
{
    static atomic_uint_fast64_t serials;
    vxm_request *request = calloc(1, sizeof *request);
    if (!request) {
        close_file(&options);
        return NULL;
    }
    vxm_transfer *transfer = &request->transfer;
    *transfer = (vxm_transfer){
        strdup(name),         vxm_host_of(name), options, patience(), .response.serial = ++serials,
        .longest_unsized = -1};
    transfer->options.query = options.query ? strdup(options.query) : NULL;
    transfer->options.marker = options.marker ? strdup(options.marker) : NULL;
    request->holders = 1;
    if (!transfer->server) {
        transfer->status = VXM_FAIL(&transfer->error, VXM_ERROR_IO,
                                    "%s: a file's metadata may not point at another host", name);
        request->is_done = transfer->is_refusal = true;
        return request;
    }
    if (transfer->name && !options.query == !transfer->options.query &&
        !options.marker == !transfer->options.marker && enqueue(request))
        return request;
    free_request(request);
    return NULL;
}

static bool ends_soon(const vxm_request *request)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += (long)TICK_MS * NS_PER_MS;
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_mutex_lock(&engine.lock);
    while (!request->is_done && !pthread_cond_timedwait(&engine.finished, &engine.lock, &until))
        ;
    const bool is_done = request->is_done;
    pthread_mutex_unlock(&engine.lock);
    return is_done;
}

vxm_status vxm_request_wait(vxm_request *request, const vxm_response **response, vxm_error *error)
{
    static const vxm_error interrupted = {"interrupted"};
    if (!request)
        return VXM_FAIL_MEMORY(error);
    while (!ends_soon(request)) {
        if (vxm_work_is_cancelled()) {
            vxm_defer_error(VXM_CANCELLED, &interrupted);
            return VXM_FAIL_CANCELLED(error);
        }
    }
    const vxm_transfer *transfer = &request->transfer;
    *response = &transfer->response;
    if (transfer->status != VXM_OK && !transfer->is_refusal)
        vxm_defer_error(transfer->status, &transfer->error);
    if (transfer->status != VXM_OK && error)
        *error = transfer->error;
    return transfer->status;
}

vxm_request *vxm_request_retain(vxm_request *request)
{
    pthread_mutex_lock(&engine.lock);
    if (request)
        request->holders++;
    pthread_mutex_unlock(&engine.lock);
    return request;
}

void vxm_request_release(vxm_request *request)
{
    if (!request)
        return;
    pthread_mutex_lock(&engine.lock);
    const bool is_last = !--request->holders && request->is_done;
    pthread_mutex_unlock(&engine.lock);
    if (is_last)
        free_request(request);
}
