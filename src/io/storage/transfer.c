#include "io/storage/transfer.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/pool.h"
#include "io/storage/response_buffers.h"

#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define LARGEST_OBJECT ((int64_t)1 << 60)
#define FIRST_PAUSE 0.05
#define LONGEST_PAUSE 4.0
/* Less than this is a trickle, which would keep a stalled transfer alive for ever. */
#define PROGRESS_BYTES (4 * VXM_KIB)

enum { MAX_REDIRECTS = 8 };

/* ---- Receiving ---- */

static void parse_content_range(vxm_attempt *attempt, const char *value)
{
    char *at = (char *)value + strcspn(value, "0123456789*");
    attempt->first = vxm_clamp(strtoll(at, &at, 10), 0, LARGEST_OBJECT);
    attempt->last = *at == '-' ? vxm_clamp(strtoll(at + 1, &at, 10), 0, LARGEST_OBJECT) : -1;
    attempt->total = *at == '/' ? vxm_clamp(strtoll(at + 1, NULL, 10), 0, LARGEST_OBJECT) : 0;
}

static void take_header(vxm_transfer *self, const char *key, const char *value)
{
    vxm_response *response = &self->response;
    if (!strcasecmp(key, "Content-Range"))
        parse_content_range(&self->attempt, value);
    else if (!strcasecmp(key, "ETag"))
        response->version = vxm_hash_text(1, value);
    else if (!strcasecmp(key, "Last-Modified"))
        response->modified = vxm_max(0, curl_getdate(value, NULL));
    else if (!strcasecmp(key, "Date"))
        response->date = vxm_max(0, curl_getdate(value, NULL));
    else if (!strcasecmp(key, "Transfer-Encoding"))
        self->attempt.is_chunked = strcasestr(value, "chunked");
    else if (!strcasecmp(key, "Retry-After"))
        self->attempt.retry_after = (double)strtol(value, NULL, 10);
    else if (!strcasecmp(key, "x-amz-bucket-region") && vxm_is_aws_region(value))
        snprintf(self->attempt.region.text, sizeof(vxm_string), "%s", value);
    else if (!strcasecmp(key, "x-amz-meta-voxmill"))
        snprintf(response->marker.text, sizeof(vxm_string), "%s", value);
}

static size_t on_header(char *data, size_t one, size_t bytes, void *user)
{
    char line[512], *value = line;
    snprintf(line, sizeof line, "%.*s", (int)bytes, data);
    line[strcspn(line, "\r\n")] = '\0';
    const char *key = strsep(&value, ":");
    if (value)
        take_header(user, key, value + strspn(value, " \t"));
    return bytes;
}

static void note_moved(vxm_attempt *attempt, int64_t bytes)
{
    attempt->moved += bytes;
    if (attempt->moved - attempt->progress_bytes < PROGRESS_BYTES)
        return;
    attempt->progress_bytes = attempt->moved;
    attempt->progress_at = vxm_now();
}

static int64_t stated_length(const vxm_attempt *attempt)
{
    curl_off_t length = -1;
    curl_easy_getinfo(attempt->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return length;
}

static bool append(vxm_transfer *self, const char *data, int64_t bytes)
{
    vxm_response *response = &self->response;
    const int64_t needed = response->length + bytes;
    if (needed >= self->capacity) {
        const int64_t stated = stated_length(&self->attempt);
        int64_t capacity =
            1 + vxm_max(needed, vxm_min(stated < 0 ? 2 * needed : stated, self->options.bytes));
        char *grown = response->data ? realloc(response->data, (size_t)capacity)
                                     : vxm_take_response_buffer(&capacity);
        if (!grown) {
            self->attempt.system_error = ENOMEM;
            return false;
        }
        response->data = grown;
        self->capacity = capacity;
    }
    memcpy(response->data + response->length, data, (size_t)bytes);
    response->data[response->length = needed] = '\0';
    return true;
}

static void keep_tail(vxm_response *response, int64_t bytes)
{
    if (response->length > bytes)
        memmove(response->data, response->data + response->length - bytes, (size_t)bytes + 1);
    response->length = vxm_min(response->length, bytes);
}

static bool write_out(vxm_transfer *self, const char *data, int64_t bytes)
{
    for (int64_t done = 0, put; done < bytes; done += put) {
        put = pwrite(self->options.fd, data + done, (size_t)(bytes - done),
                     self->attempt.moved + done);
        if (put <= 0) {
            self->attempt.system_error = put ? errno : ENOSPC;
            return false;
        }
    }
    return true;
}

/* A server that ignores Range answers 200 with the whole object, from which we cut the range. */
static bool take_body(vxm_transfer *self, const char *data, int64_t bytes)
{
    vxm_attempt *attempt = &self->attempt;
    const vxm_request_options *asked = &self->options;
    if (asked->method == VXM_GET_FILE)
        return write_out(self, data, bytes);
    if (attempt->code == 206 || asked->method == VXM_GET) {
        attempt->is_too_large = self->response.length + bytes > asked->bytes;
        return !attempt->is_too_large && append(self, data, bytes);
    }
    if (asked->method == VXM_GET_TAIL) {
        if (self->response.length > 2 * asked->bytes)
            keep_tail(&self->response, asked->bytes);
        return append(self, data, bytes);
    }
    const int64_t first = vxm_clamp(asked->offset - attempt->moved, 0, bytes),
                  end = vxm_clamp(asked->offset + asked->bytes - attempt->moved, 0, bytes);
    if (!append(self, data + first, end - first))
        return false;
    attempt->has_enough = end < bytes;
    return !attempt->has_enough;
}

/* Some servers send a part with the status of a whole. */
static void read_code(vxm_attempt *attempt)
{
    curl_easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE, &attempt->code);
    if (attempt->code == 200 && attempt->total &&
        attempt->last - attempt->first + 1 < attempt->total)
        attempt->code = 206;
}

static size_t on_body(char *data, size_t one, size_t bytes, void *user)
{
    vxm_transfer *self = user;
    vxm_attempt *attempt = &self->attempt;
    read_code(attempt);
    if ((attempt->code != 200 && attempt->code != 206) || self->options.method >= VXM_PUT) {
        const size_t used = strlen(attempt->complaint);
        snprintf(attempt->complaint + used, sizeof attempt->complaint - used, "%.*s", (int)bytes,
                 data);
        return bytes;
    }
    if (!take_body(self, data, (int64_t)bytes))
        return 0;
    note_moved(attempt, (int64_t)bytes);
    return bytes;
}

/* ---- Sending ---- */

static size_t on_upload(char *data, size_t one, size_t room, void *user)
{
    vxm_transfer *self = user;
    const int64_t wanted = vxm_min((int64_t)room, self->options.bytes - self->attempt.moved);
    const ssize_t got =
        wanted ? pread(self->options.fd, data, (size_t)wanted, self->attempt.moved) : 0;
    if (wanted && got <= 0) {
        self->attempt.system_error = got ? errno : EIO;
        return CURL_READFUNC_ABORT;
    }
    note_moved(&self->attempt, got);
    return (size_t)got;
}

/* The URL that the server's paths are added to. */
static void add_base(vxm_text *url, const vxm_host *server)
{
    const char *bucket = server->origin + strlen("s3://"), *region = server->region.text;
    const char *domain = strncmp(region, "cn-", 3) ? "amazonaws.com" : "amazonaws.com.cn";
    if (!server->is_s3)
        vxm_text_add(url, "%s", server->origin);
    else if (*server->aws.values[VXM_AWS_ENDPOINT])
        vxm_text_add(url, "%s/%s", server->aws.values[VXM_AWS_ENDPOINT], bucket);
    /* Amazon's certificate covers a bucket only if its name is one label of a host's. */
    else if (bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        vxm_text_add(url, "https://s3.%s.%s/%s", region, domain, bucket);
    else
        vxm_text_add(url, "https://%s.s3.%s.%s", bucket, region, domain);
}

/* Returns whether the URL is on the server's own scheme, host and port. */
static bool add_url(vxm_text *url, const vxm_transfer *self)
{
    add_base(url, self->server);
    const bool is_own = !self->location || (url->data && vxm_same_host(url->data, self->location));
    if (self->location) {
        url->length = 0;
        vxm_text_add(url, "%.*s", (int)strcspn(self->location, "#"), self->location);
        if (!is_own || strchr(self->location, '?'))
            return is_own;
    } else {
        vxm_add_url_path(url, self->name);
    }
    const char *const queries[] = {self->options.query, self->server->query};
    for (size_t q = 0, added = 0; q < VXM_COUNT_OF(queries); q++) {
        if (!queries[q] || !*queries[q])
            continue;
        vxm_text_add(url, added++ ? "&" : "?");
        vxm_add_url_encoded(url, queries[q], "/%!$&'()*+,;=:@?[]{}|");
    }
    return true;
}

static bool add_header(vxm_attempt *attempt, const char *key, const char *value)
{
    char *line;
    if (asprintf(&line, "%s: %s", key, value) < 0)
        return false;
    struct curl_slist *longer = curl_slist_append(attempt->headers, line);
    free(line);
    attempt->headers = longer ? longer : attempt->headers;
    return longer;
}

#define SET(option, value) (curl_easy_setopt(attempt->handle, CURLOPT_##option, value) == CURLE_OK)

static bool set_credentials(vxm_transfer *self)
{
    vxm_attempt *attempt = &self->attempt;
    const vxm_host *server = self->server;
    if (*server->login) {
        char *login = curl_easy_unescape(attempt->handle, server->login, 0, NULL);
        const bool done = login && SET(USERPWD, login);
        curl_free(login);
        return done;
    }
    char *const *aws = server->aws.values;
    if (!server->is_s3 || !*aws[VXM_AWS_KEY])
        return true;
    char scope[sizeof(vxm_string) + 16];
    snprintf(scope, sizeof scope, "aws:amz:%s:s3", server->region.text);
    return SET(AWS_SIGV4, scope) && SET(USERNAME, aws[VXM_AWS_KEY]) &&
           SET(PASSWORD, aws[VXM_AWS_SECRET]) &&
           add_header(attempt, "x-amz-content-sha256",
                      self->options.method == VXM_PUT ? "UNSIGNED-PAYLOAD" : EMPTY_SHA256) &&
           (!*aws[VXM_AWS_TOKEN] ||
            add_header(attempt, "x-amz-security-token", aws[VXM_AWS_TOKEN]));
}

static bool set_method(vxm_transfer *self)
{
    vxm_attempt *attempt = &self->attempt;
    const vxm_request_options *asked = &self->options;
    char range[48];
    switch (asked->method) {
    case VXM_GET_RANGE:
        snprintf(range, sizeof range, "%lld-%lld", (long long)asked->offset,
                 (long long)(asked->offset + asked->bytes - 1));
        return SET(RANGE, range);
    case VXM_GET_TAIL:
        snprintf(range, sizeof range, "-%lld", (long long)asked->bytes);
        return SET(RANGE, range);
    case VXM_PUT:
        return SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t)asked->bytes) &&
               SET(READFUNCTION, on_upload) && SET(READDATA, self) &&
               SET(EXPECT_100_TIMEOUT_MS, 0L) &&
               (!asked->marker || add_header(attempt, "x-amz-meta-voxmill", asked->marker));
    case VXM_DELETE:
        return SET(CUSTOMREQUEST, "DELETE");
    default:
        return true;
    }
}

static bool set_authorities(vxm_attempt *attempt, const char *file)
{
    if (*file && !SET(CAINFO, file))
        return false;
    /* With a folder of certificates besides the file, libcurl parses the file for each connection.
     */
    if (*file || curl_version_info(CURLVERSION_NOW)->cainfo)
        (void)SET(CAPATH, NULL);
    return true;
}

bool vxm_attempt_begin(vxm_transfer *self)
{
    vxm_attempt *attempt = &self->attempt;
    *attempt = (vxm_attempt){.handle = curl_easy_init(), .progress_at = vxm_now()};
    self->response = (vxm_response){.data = self->response.data, .serial = self->response.serial};
    vxm_text url = {0};
    const bool is_own = add_url(&url, self);
    const bool is_ready =
        attempt->handle && !url.failed && SET(URL, url.data) && SET(NOSIGNAL, 1L) &&
        SET(PRIVATE, self) && SET(USERAGENT, "voxmill/" VXM_VERSION) &&
        SET(BUFFERSIZE, (long)(64 * VXM_KIB)) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
        SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, self) && SET(WRITEFUNCTION, on_body) &&
        SET(WRITEDATA, self) && set_authorities(attempt, self->server->authorities) &&
        set_method(self) && (!is_own || set_credentials(self)) &&
        add_header(attempt, "Accept-Encoding", "identity") && SET(HTTPHEADER, attempt->headers);
    free(url.data);
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Abandoning a request must not wait for a name server. */
    (void)SET(QUICK_EXIT, 1L);
#endif
    if (!is_ready)
        self->status = VXM_FAIL_MEMORY(&self->error);
    return is_ready;
}

void vxm_attempt_clear(vxm_attempt *attempt)
{
    curl_easy_cleanup(attempt->handle);
    curl_slist_free_all(attempt->headers);
    attempt->handle = NULL;
    attempt->headers = NULL;
}

/* ---- Judging. Messages quote neither a URL nor a server's text, which may echo a secret. ---- */

bool vxm_attempt_has_stalled(const vxm_transfer *self, double now)
{
    const double quiet = now - self->attempt.progress_at;
    return quiet > self->patience / 3 ||
           (self->failures && now > self->gives_up_at && quiet > self->patience / 30);
}

static bool fail(vxm_transfer *self, const char *cause, const char *advice)
{
    self->status = VXM_FAIL(&self->error, VXM_ERROR_IO, "%s: cannot %s: %s: %s", self->name,
                            self->options.method >= VXM_PUT ? "write" : "read", cause, advice);
    return false;
}

static bool retry(vxm_transfer *self, const char *cause)
{
    const double now = vxm_now();
    if (!self->failures)
        self->gives_up_at = self->attempt.progress_at + self->patience * 29 / 30;
    /* Requests that failed together do not come back together. */
    const double spread =
        0.5 + (double)(vxm_mix_hash(self->response.serial, (uint64_t)self->failures) % 64) / 128;
    const double pause = spread * fmin(LONGEST_PAUSE, ldexp(FIRST_PAUSE, self->failures++));
    self->starts_at = now + fmax(pause, self->attempt.retry_after);
    /* A redirect's target may be good for one use only. */
    free(self->location);
    self->location = NULL;
    self->redirects = 0;
    return self->starts_at + self->patience / 30 < self->gives_up_at ||
           fail(self, cause, "check the server and the network, and try again");
}

static bool judge_failure(vxm_transfer *self, CURLcode result)
{
    const char *cause = curl_easy_strerror(result);
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT:
        return retry(self, "the server has stalled");
    case CURLE_PARTIAL_FILE:
        return retry(self, "the server's answer was cut short");
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return fail(self, "the server's certificate cannot be verified",
                    "check the host, or name its authority's certificate in CURL_CA_BUNDLE, or for "
                    "S3 in AWS_CA_BUNDLE");
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        /* A server that has never answered is more likely mistyped than down for a moment. */
        if (!self->server->has_answered)
            return fail(self, cause, "check the address and the network");
        return retry(self, cause);
    default:
        return retry(self, cause);
    }
}

static bool follow(vxm_transfer *self)
{
    const char *target = NULL, *from = NULL;
    curl_easy_getinfo(self->attempt.handle, CURLINFO_REDIRECT_URL, &target);
    curl_easy_getinfo(self->attempt.handle, CURLINFO_EFFECTIVE_URL, &from);
    if (!target || !from || ++self->redirects > MAX_REDIRECTS)
        return fail(self, "the server's redirects lead nowhere", "check the address");
    const bool is_safe = !strncasecmp(target, "https://", 8) ||
                         (!strncasecmp(target, "http://", 7) && !strncasecmp(from, "http://", 7));
    if (!is_safe || (self->options.method >= VXM_PUT && !vxm_same_host(from, target)))
        return fail(self, "the server redirects to an address that is not safe to follow",
                    "give the final address");
    free(self->location);
    self->location = strdup(target);
    if (!self->location)
        self->status = VXM_FAIL_MEMORY(&self->error);
    return self->location;
}

static long http_version(const vxm_attempt *attempt)
{
    long version = 0;
    curl_easy_getinfo(attempt->handle, CURLINFO_HTTP_VERSION, &version);
    return version;
}

/* A body that only a hang-up ends looks the same when it is cut short, so it must come twice. */
static bool may_be_cut_short(vxm_transfer *self)
{
    const vxm_attempt *attempt = &self->attempt;
    if (attempt->has_enough || stated_length(attempt) >= 0 || attempt->is_chunked ||
        http_version(attempt) > CURL_HTTP_VERSION_1_1 || attempt->moved == self->longest_unsized)
        return false;
    self->longest_unsized = vxm_max(self->longest_unsized, attempt->moved);
    return true;
}

static bool accept_body(vxm_transfer *self)
{
    const vxm_attempt *attempt = &self->attempt;
    const vxm_request_options *asked = &self->options;
    vxm_response *response = &self->response;
    const bool is_ranged = asked->method == VXM_GET_RANGE || asked->method == VXM_GET_TAIL;
    response->version = vxm_mix_hash(response->version, (uint64_t)response->modified);
    if (attempt->code == 200) {
        if (may_be_cut_short(self))
            return retry(self, "the server states no length, and its answers differ in it");
        response->ignores_range = is_ranged;
        response->size = attempt->has_enough ? stated_length(attempt) : attempt->moved;
        if (asked->method == VXM_GET_TAIL)
            keep_tail(response, asked->bytes);
        return false;
    }
    response->size = attempt->total;
    if (!is_ranged || attempt->total < 1)
        return retry(self, "the server sent a part without saying of what");
    const int64_t first =
        asked->method == VXM_GET_TAIL ? vxm_max(0, attempt->total - asked->bytes) : asked->offset;
    const int64_t length = vxm_min(asked->bytes, attempt->total - first);
    if (attempt->is_too_large || attempt->first != first || attempt->last != first + length - 1)
        return retry(self, "the server sent another range than was asked for");
    return response->length != length && retry(self, "the server's answer was cut short");
}

/* S3's name for the error, if it is one that helps. */
static const char *s3_error(const vxm_attempt *attempt)
{
    static const char *const known[] = {
        "AccessDenied",  "EntityTooLarge",        "ExpiredToken",
        "InvalidToken",  "InvalidAccessKeyId",    "InvalidObjectState",
        "NoSuchBucket",  "RequestTimeTooSkewed",  "RequestTimeout",
        "QuotaExceeded", "SignatureDoesNotMatch", "AuthorizationHeaderMalformed"};
    for (size_t k = 0; k < VXM_COUNT_OF(known); k++)
        if (strstr(attempt->complaint, known[k]))
            return known[k];
    return "";
}

static bool judge_answer(vxm_transfer *self)
{
    const vxm_attempt *attempt = &self->attempt;
    const vxm_request_options *asked = &self->options;
    vxm_host *server = self->server;
    const long code = attempt->code;
    if (asked->method >= VXM_PUT && code / 100 == 2) {
        if (asked->empties_file && ftruncate(asked->fd, 0) != 0)
            return fail(self, "its local copy cannot be emptied", "check the disk");
        return false;
    }
    if (code == 200 || code == 206)
        return accept_body(self);
    /* Only an empty object lacks its first byte, or its last. */
    if (code == 416 && !asked->offset)
        return false;
    const char *word = s3_error(attempt);
    self->response.is_absent = code == 404 && strcmp(word, "NoSuchBucket") != 0;
    if (self->response.is_absent && asked->method != VXM_PUT)
        return false;
    /* A bucket in another region than the settings say answers with its own. */
    if (server->is_s3 && *attempt->region.text && code < 403 && !self->redirects++) {
        server->region = attempt->region;
        return true;
    }
    if (code == 301 || code == 302 || code == 303 || code == 307 || code == 308)
        return follow(self);
    char cause[96];
    snprintf(cause, sizeof cause, "the server answers %ld%s%s", code, *word ? " " : "", word);
    if (code >= 500 || code == 429 || code == 408 || !strcmp(word, "RequestTimeout"))
        return retry(self, cause);
    self->is_refusal = true;
    if (code == 416)
        return fail(self, cause, "the file has changed, so run the job again");
    if (code != 401 && code != 403)
        return fail(self, cause, "check the address");
    return fail(self, cause,
                !server->is_s3 ? "check that the URL gives access, and has not expired"
                : *server->aws.values[VXM_AWS_KEY]
                    ? "check the AWS credentials, and that they may list the bucket"
                    : "give credentials in the AWS_* variables or in ~/.aws/credentials");
}

bool vxm_attempt_judge(vxm_transfer *self, CURLcode result)
{
    vxm_attempt *attempt = &self->attempt;
    char words[128];
    read_code(attempt);
    self->server->has_answered |= attempt->code != 0;
    self->server->is_http_1_0 |= http_version(attempt) == CURL_HTTP_VERSION_1_0;
    if (attempt->system_error == ENOMEM || result == CURLE_OUT_OF_MEMORY) {
        self->status = VXM_FAIL_MEMORY(&self->error);
        return false;
    }
    if (attempt->system_error)
        return fail(self, strerror_r(attempt->system_error, words, sizeof words),
                    "check the disk that holds its local copy");
    if (attempt->is_too_large && attempt->code == 200)
        return fail(self, "it is larger than it can be", "check that the store is sound");
    /* A server may refuse an upload, and hang up, before all of it is sent. */
    const bool is_answered = result == CURLE_OK || attempt->has_enough || attempt->is_too_large ||
                             attempt->code == 401 || attempt->code == 403;
    return is_answered ? judge_answer(self) : judge_failure(self, result);
}
