#include "io/storage/url.h"

#include <curl/curl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/hash.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
/* Users type an HTTP URL already encoded, and a signature may depend on its spelling. */
#define KEPT_IN_HTTP "/%!$&'()*+,;=:@"

/* Only ever added to, so it is read without a lock. */
static vxm_host *_Atomic servers;

bool vxm_is_url(const char *name)
{
    return vxm_url_scheme_length(name) > 0;
}

size_t vxm_url_root_length(const char *name)
{
    const size_t scheme = vxm_url_scheme_length(name);
    return scheme ? scheme + strcspn(name + scheme, "/?#") : 0;
}

bool vxm_same_host(const char *one, const char *other)
{
    const size_t length = vxm_url_root_length(one);
    return length == vxm_url_root_length(other) && !strncmp(one, other, length);
}

vxm_host *vxm_host_of(const char *name)
{
    vxm_host *server = atomic_load(&servers);
    while (server && !vxm_same_host(server->prefix, name))
        server = server->next;
    return server;
}

static void free_server(vxm_host *server)
{
    free(server->prefix);
    free(server->origin);
    free(server->login);
    free(server->query);
    free(server->authorities);
    vxm_aws_settings_clear(&server->aws);
    free(server);
}

static const char *authorities_of(const vxm_host *server)
{
    const char *const files[] = {server->aws.values[VXM_AWS_CA_BUNDLE], getenv("CURL_CA_BUNDLE"),
                                 getenv("SSL_CERT_FILE")};
    for (size_t f = 0; f < VXM_COUNT_OF(files); f++)
        if (files[f] && *files[f])
            return files[f];
    /* A wheel's libcurl was built for no one distribution. */
    static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem"};
    const char *own = curl_version_info(CURLVERSION_NOW)->cainfo;
    for (size_t f = 0; own && access(own, R_OK) != 0 && f < VXM_COUNT_OF(usual); f++)
        if (access(usual[f], R_OK) == 0)
            return usual[f];
    return "";
}

static vxm_status describe(vxm_host *server, const char *url, vxm_error *error)
{
    const size_t scheme = vxm_url_scheme_length(url);
    const char *start = url + scheme, *end = url + vxm_url_root_length(url);
    const char *at = memrchr(start, '@', (size_t)(end - start)), *host = at ? at + 1 : start;
    const char *mark = end + strcspn(end, "?#"), *query = *mark == '?' ? mark + 1 : "";
    server->is_s3 = !strncasecmp(url, "s3:", 3);
    /* A password with a bare slash would be shown as part of the path, so this names no URL. */
    const char *port = memrchr(host, ':', (size_t)(end - host));
    if (host == end || host + strspn(host, ALPHANUMERIC "-._:[]") < end ||
        (port && end[-1] != ']' && port + 1 + strspn(port + 1, "0123456789") != end))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a URL has no valid host or bucket: check it, and percent-encode any "
                        "password");
    /* vxm_redact could not tell where such a secret ends. */
    if (memchr(start, ' ', (size_t)(host - start)) || query[strcspn(query, " \t\n")])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a URL has a blank in its query or password: write it as %%20, or as %%2B "
                        "if it was a plus");
    if (server->is_s3 && (at || port))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "an s3:// name starts with its bucket alone: give keys and the endpoint in "
                        "the AWS_* variables or in ~/.aws");
    if (server->is_s3)
        VXM_TRY(vxm_aws_settings_read(&server->aws, error));
    const char *kind = server->is_s3 ? "s3" : scheme == strlen("https://") ? "https" : "http";
    vxm_text text = {0};
    vxm_text_add(&text, "%s://%.*s", kind, (int)(end - host), host);
    VXM_TRY(vxm_text_finish(&text, &server->origin, error));
    server->login = strndup(start, at ? (size_t)(at - start) : 0);
    server->query = strndup(query, strcspn(query, "#"));
    server->authorities = strdup(authorities_of(server));
    if (server->is_s3)
        snprintf(server->region.text, sizeof server->region.text, "%s",
                 server->aws.values[VXM_AWS_REGION]);
    return server->login && server->query && server->authorities ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static bool are_alike(const vxm_host *a, const vxm_host *b)
{
    bool alike = !strcmp(a->login, b->login) && !strcmp(a->query, b->query) &&
                 !strcmp(a->authorities, b->authorities);
    for (int v = 0; a->is_s3 && v < VXM_AWS_COUNT; v++)
        alike &= !strcmp(a->aws.values[v], b->aws.values[v]);
    return alike;
}

/* Returns `made` once it is in the list, or its like that is there already, or NULL if memory is
 * short. */
static vxm_host *enlist(vxm_host *made)
{
    made->next = atomic_load(&servers);
    do {
        int number = 1;
        for (vxm_host *known = made->next; known; known = known->next) {
            if (strcmp(known->origin, made->origin) != 0)
                continue;
            if (are_alike(known, made))
                return known;
            number++;
        }
        const int scheme = (int)vxm_url_scheme_length(made->origin);
        vxm_text text = {0};
        vxm_text_add(&text, "%.*s", scheme, made->origin);
        if (number > 1)
            vxm_text_add(&text, "%d@", number);
        vxm_text_add(&text, "%s", made->origin + scheme);
        free(made->prefix);
        made->prefix = NULL;
        if (vxm_text_finish(&text, &made->prefix, NULL) != VXM_OK)
            return NULL;
    } while (!atomic_compare_exchange_strong(&servers, &made->next, made));
    return made;
}

vxm_status vxm_url_admit(const char *url, char **name, vxm_error *error)
{
    vxm_host *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = describe(made, url, error);
    const vxm_host *server = status == VXM_OK ? enlist(made) : NULL;
    if (server != made)
        free_server(made);
    VXM_TRY(status);
    if (!server)
        return VXM_FAIL_MEMORY(error);
    const char *path = url + vxm_url_root_length(url);
    size_t length = strcspn(path, server->is_s3 ? "?" : "?#");
    while (length && path[length - 1] == '/')
        length--;
    if (length > PATH_MAX / 2)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: the path is too long: check it", url);
    vxm_text text = {0};
    vxm_text_add(&text, "%s%.*s", server->prefix, (int)length, path);
    return vxm_text_finish(&text, name, error);
}

void vxm_add_url_encoded(vxm_text *text, const char *plain, const char *kept)
{
    for (; *plain; plain++) {
        if (strchr(ALPHANUMERIC "-._~", *plain) || strchr(kept, *plain))
            vxm_text_add(text, "%c", *plain);
        else
            vxm_text_add(text, "%%%02X", (unsigned char)*plain);
    }
}

vxm_path vxm_url_path(const char *name)
{
    vxm_path path;
    size_t used = 0;
    for (const char *at = name + vxm_url_root_length(name); *at == '/';) {
        const size_t length = 1 + strcspn(at + 1, "/");
        if (length == 3 && !strncmp(at, "/..", 3)) {
            while (used && path.text[--used] != '/')
                ;
        } else if (length != 2 || at[1] != '.') {
            /* A path that is too long names nothing on any server. */
            const size_t taken =
                length < sizeof path.text - used ? length : sizeof path.text - used - 1;
            memcpy(path.text + used, at, taken);
            used += taken;
        }
        at += length;
    }
    path.text[used] = '\0';
    return path;
}

void vxm_add_url_path(vxm_text *text, const char *name)
{
    const vxm_path path = vxm_url_path(name);
    vxm_add_url_encoded(text, *path.text ? path.text : "/",
                        strncmp(name, "s3:", 3) ? KEPT_IN_HTTP : "/");
}

uint64_t vxm_url_hash(const char *name)
{
    const vxm_host *server = vxm_host_of(name);
    vxm_path whole = {""};
    if (server)
        whole = server->is_s3 ? vxm_path_join(server->aws.values[VXM_AWS_ENDPOINT],
                                              server->origin + strlen("s3://"))
                              : vxm_path_join(server->origin, "");
    return vxm_hash_text(1, vxm_path_with_suffix(whole.text, vxm_url_path(name).text).text);
}
