#include "io/formats/plugin/servers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/pool.h"

#define PROGRAM "voxmill-readers"
#define PROTOCOL "1"

enum { MAX_SERVERS = 16, MAX_WORDS = VXM_CHILD_MAX_WORDS - 2, WAIT_NS = 10000000 };
/* Starting Python costs a few times this, so a short job is left to the servers that there are. */
#define WAIT_BEFORE_GROWING 0.1

static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    vxm_strings command; /* empty for PROGRAM */
    vxm_server servers[MAX_SERVERS];
    uint64_t serials;
    int waiting;   /* threads for which any server would do */
    double waited; /* seconds during which there were such threads, since the last start */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER};

static void unlock(void)
{
    pthread_mutex_unlock(&pool.lock);
}

static void lock_for_fork(void)
{
    pthread_mutex_lock(&pool.lock);
}

/* The servers stay the parent's, and the child starts its own. */
static void forget_after_fork(void)
{
    for (int s = 0; s < MAX_SERVERS; s++) {
        if (pool.servers[s].serial)
            vxm_child_disown(&pool.servers[s].child);
        pool.servers[s] = (vxm_server){.serial = 0};
    }
    pool.waiting = 0;
    pthread_cond_init(&pool.returned, NULL);
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock_for_fork, unlock, forget_after_fork);
}

static void lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&pool.lock);
}

vxm_status vxm_set_readers_command(const char *const *words, size_t count, vxm_error *error)
{
    VXM_REQUIRE(words || !count, error);
    if (count > MAX_WORDS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the readers' command has more than %d words",
                        MAX_WORDS);
    for (size_t i = 0; i < count; i++)
        VXM_REQUIRE(words[i], error);
    vxm_status status = VXM_OK;
    lock();
    vxm_strings_clear(&pool.command);
    for (size_t i = 0; i < count && status == VXM_OK; i++)
        status = vxm_strings_add(&pool.command, error, "%s", words[i]);
    if (status != VXM_OK)
        vxm_strings_clear(&pool.command);
    unlock();
    return status;
}

static int start(vxm_server *server, const char *extension)
{
    const char *words[MAX_WORDS + 3] = {PROGRAM};
    size_t count = 0;
    for (; count < pool.command.count; count++)
        words[count] = pool.command.items[count];
    count += !count;
    words[count++] = PROTOCOL;
    words[count] = extension;
    vxm_child child;
    const int code = vxm_child_start(words, &child);
    if (!code)
        *server = (vxm_server){child, ++pool.serials, .is_starting = true};
    pool.waited = 0;
    return code;
}

typedef struct overview {
    vxm_server *home, *ready, *starting, *free_slot;
    int busy_count, starting_count;
} overview;

/* Also clears away the idle servers that have died. */
static overview look_over_servers(uint64_t home)
{
    overview found = {.home = NULL};
    for (vxm_server *server = pool.servers + MAX_SERVERS; server-- > pool.servers;) {
        const bool has_news =
            server->serial && !server->is_busy && vxm_child_has_news(&server->child);
        if (has_news && !server->is_starting) {
            (void)vxm_child_stop(&server->child);
            server->serial = 0;
        }
        if (!server->serial) {
            found.free_slot = server;
        } else if (server->is_busy) {
            found.busy_count++;
        } else if (server->is_starting && !has_news) {
            found.starting = server;
            found.starting_count++;
        } else {
            found.ready = server;
        }
        if (home && server->serial == home)
            found.home = server;
    }
    return found;
}

static void wait_for_return(bool takes_any)
{
    struct timespec until;
    timespec_get(&until, TIME_UTC);
    until.tv_sec += (until.tv_nsec + WAIT_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + WAIT_NS) % 1000000000;
    const double since = vxm_now();
    pool.waiting += takes_any;
    pthread_cond_timedwait(&pool.returned, &pool.lock, &until);
    if (takes_any)
        pool.waited += (vxm_now() - since) / pool.waiting--;
}

/* Leaves `server` NULL after waiting a moment. No thread waits for a server that is starting while
 * another one may come back sooner. */
static vxm_status try_to_borrow(const vxm_server_client *client, vxm_server **server,
                                vxm_error *error)
{
    const overview found = look_over_servers(atomic_load(&client->home));
    const bool takes_any = !(found.home && client->stays_home);
    if (found.home && !found.home->is_busy) {
        *server = found.home;
    } else if (takes_any && found.ready) {
        *server = found.ready;
    } else if (!found.busy_count && found.starting) {
        *server = found.starting;
    } else if (!found.busy_count && found.free_slot) {
        const int code = start(found.free_slot, client->extension);
        if (code)
            return VXM_FAIL_SYSTEM(error, code, "%s: cannot start " PROGRAM, client->name);
        *server = found.free_slot;
    } else {
        /* If it cannot start, the others do the work. */
        if (takes_any && found.free_slot && pool.waited > WAIT_BEFORE_GROWING &&
            found.starting_count <= pool.waiting)
            (void)start(found.free_slot, client->extension);
        wait_for_return(takes_any);
    }
    return VXM_OK;
}

vxm_status vxm_server_borrow(vxm_server_client *client, const atomic_bool *cancel,
                             vxm_server **server, vxm_error *error)
{
    vxm_status status = VXM_OK;
    *server = NULL;
    lock();
    while (status == VXM_OK && !*server)
        status = cancel && atomic_load(cancel) ? VXM_FAIL_CANCELLED(error)
                                               : try_to_borrow(client, server, error);
    if (status == VXM_OK) {
        (*server)->is_busy = true;
        atomic_store(&client->home, (*server)->serial);
        client->slots_used |= 1U << (*server - pool.servers);
    }
    unlock();
    return status;
}

/* The slot stays busy until it is given back. */
static vxm_string stop(vxm_server *server)
{
    lock();
    const vxm_string how = vxm_child_stop(&server->child);
    server->owed = 0;
    unlock();
    return how;
}

void vxm_server_give_back(vxm_server *server)
{
    if (server->owed)
        (void)stop(server);
    lock();
    server->is_busy = false;
    if (!server->child.process)
        server->serial = 0;
    pthread_cond_broadcast(&pool.returned);
    unlock();
}

void vxm_server_ask(vxm_server *server, const char *request)
{
    vxm_child_send(&server->child, request);
    server->owed++;
}

static vxm_status refuse_start(const vxm_server_client *client, vxm_string how, vxm_error *error)
{
    if (!strcmp(how.text, VXM_CHILD_NOT_FOUND))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: reading %s takes a reader plug-in: pip install 'voxmill[formats]', "
                        "and have its " PROGRAM " on the PATH",
                        client->name, client->title);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: " PROGRAM " failed to start (%s): pip install 'voxmill[formats]' again",
                    client->name, how.text);
}

static vxm_status receive(vxm_server *server, const vxm_server_client *client,
                          const atomic_bool *cancel, json_t **reply, vxm_error *error)
{
    char *text;
    VXM_TRY(vxm_child_receive(&server->child, cancel, &text, error));
    if (!text && server->is_starting)
        return refuse_start(client, stop(server), error);
    if (!text)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the library that reads %s ended on it (%s), so the file may be "
                        "damaged: copy or export it again",
                        client->name, client->title, stop(server).text);
    json_error_t why;
    *reply = vxm_json_parse(text, 0, &why);
    free(text);
    if (!*reply)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: cannot follow its reader plug-in: %s",
                        client->name, why.text);
    if (!json_object_get(*reply, "error"))
        return VXM_OK;
    const vxm_status status = VXM_FAIL(
        error, json_is_true(json_object_get(*reply, "usage")) ? VXM_ERROR_ARGUMENT : VXM_ERROR_IO,
        "%s: %s", client->name, vxm_json_string(*reply, "error"));
    server->owed -= !server->is_starting;
    json_decref(*reply);
    *reply = NULL;
    return status;
}

vxm_status vxm_server_hear(vxm_server *server, const vxm_server_client *client,
                           const atomic_bool *cancel, json_t **reply, vxm_error *error)
{
    json_t *heard = NULL;
    if (server->is_starting) {
        VXM_TRY(receive(server, client, cancel, &heard, error));
        json_decref(heard);
        server->is_starting = false;
    }
    VXM_TRY(receive(server, client, cancel, &heard, error));
    server->owed--;
    if (reply)
        *reply = heard;
    else
        json_decref(heard);
    return VXM_OK;
}

vxm_status vxm_server_call(vxm_server_client *client, const char *request, json_t **reply,
                           vxm_error *error)
{
    vxm_server *server;
    VXM_TRY(vxm_server_borrow(client, NULL, &server, error));
    vxm_server_ask(server, request);
    const vxm_status status = vxm_server_hear(server, client, NULL, reply, error);
    vxm_server_give_back(server);
    return status;
}

void vxm_servers_tell(vxm_server_client *client, const char *request)
{
    lock();
    for (int s = 0; s < MAX_SERVERS; s++) {
        const vxm_server *server = &pool.servers[s];
        if (!(client->slots_used >> s & 1) || server->is_busy)
            continue;
        if (server->serial && !server->is_starting)
            vxm_child_send(&server->child, request);
        client->slots_used &= ~(1U << s);
    }
    unlock();
}

int vxm_count_servers(void)
{
    int count = 0;
    lock();
    for (const vxm_server *server = pool.servers; server < pool.servers + MAX_SERVERS; server++)
        count += server->serial && (server->is_busy || !server->is_starting);
    unlock();
    return count;
}
