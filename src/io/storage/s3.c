/* The storage of an S3 bucket: remote files, and listings of them. */
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/storage/remote.h"

/* A page has at most 1000 keys of 1024 bytes. */
#define LARGEST_PAGE (8 * VXM_MIB)

typedef struct listing {
    const char *folder;
    vxm_path prefix; /* the folder's key, with its slash */
    vxm_entry_fn *take;
    void *user;
    bool has_stopped, is_listing, is_truncated;
    vxm_path text; /* of the element that is being read */
    vxm_path key, token;
    vxm_entry entry;
} listing;

static void on_start(void *user, const char *element, const char **attributes)
{
    *((listing *)user)->text.text = '\0';
}

static void on_text(void *user, const char *text, int length)
{
    vxm_path *held = &((listing *)user)->text;
    const size_t used = strlen(held->text);
    snprintf(held->text + used, sizeof held->text - used, "%.*s", length, text);
}

/* Leaves out a key that its name would not lead back to, lest another be removed in its place. */
static void give(listing *self, vxm_entry_kind kind)
{
    const size_t skipped = strlen(self->prefix.text);
    if (self->has_stopped || strncmp(self->key.text, self->prefix.text, skipped) != 0)
        return;
    const vxm_path rest = vxm_path_with_suffix("/", self->key.text + skipped),
                   closed = vxm_path_with_suffix(rest.text, "/");
    if (!rest.text[1] || strstr(closed.text, "/../") || strstr(closed.text, "/./"))
        return;
    const vxm_path path = vxm_path_with_suffix(self->folder, rest.text);
    self->entry.kind = vxm_ends_with(rest.text, "/") ? VXM_FOLDER : kind;
    self->entry.id = vxm_remote_id(path.text);
    self->has_stopped = *path.text && self->take(path.text, &self->entry, self->user);
}

static void on_end(void *user, const char *element)
{
    listing *self = user;
    const char *text = self->text.text;
    if (!strcmp(element, "Key") || !strcmp(element, "Prefix"))
        self->key = self->text;
    else if (!strcmp(element, "Size"))
        self->entry.size = strtoll(text, NULL, 10);
    else if (!strcmp(element, "ETag"))
        self->entry.fingerprint = vxm_hash_text(1, text);
    else if (!strcmp(element, "Contents") || !strcmp(element, "CommonPrefixes"))
        give(self, VXM_FILE);
    else if (!strcmp(element, "NextContinuationToken"))
        self->token = self->text;
    else if (!strcmp(element, "IsTruncated"))
        self->is_truncated = !strcmp(text, "true");
    else if (!strcmp(element, "ListBucketResult"))
        self->is_listing = true;
}

static vxm_status parse_page(listing *self, const vxm_response *page, vxm_error *error)
{
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return VXM_FAIL_MEMORY(error);
    XML_SetUserData(parser, self);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    const vxm_path asked = self->token;
    self->is_listing = self->is_truncated = false;
    const bool is_sound = XML_Parse(parser, page->data, (int)page->length, true) == XML_STATUS_OK;
    XML_ParserFree(parser);
    if (is_sound && self->is_listing &&
        (!self->is_truncated || strcmp(asked.text, self->token.text) != 0))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: cannot list: the server's answer is no S3 listing: check the bucket and "
                    "the endpoint",
                    self->folder);
}

static vxm_status read_page(listing *self, bool is_deep, vxm_error *error)
{
    /* In alphabetical order, since libcurl before 8.3 signs a query as it stands. */
    vxm_text text = {0};
    if (*self->token.text) {
        vxm_text_add(&text, "continuation-token=");
        vxm_add_url_encoded(&text, self->token.text, "");
        vxm_text_add(&text, "&");
    }
    vxm_text_add(&text, "%slist-type=2&prefix=", is_deep ? "" : "delimiter=%2F&");
    vxm_add_url_encoded(&text, self->prefix.text, "");
    char *query;
    VXM_TRY(vxm_text_finish(&text, &query, error));
    vxm_path bucket = vxm_path_join(self->folder, "");
    bucket.text[vxm_url_root_length(bucket.text)] = '\0';
    vxm_request *request = vxm_request_start(
        bucket.text, (vxm_request_options){VXM_GET, .bytes = LARGEST_PAGE, .query = query});
    free(query);
    const vxm_response *page;
    vxm_status status = vxm_request_wait(request, &page, error);
    if (status == VXM_OK)
        status = parse_page(self, page, error);
    vxm_request_release(request);
    return status;
}

static vxm_status read_pages(const char *folder, bool is_deep, vxm_entry_fn *take, void *user,
                             vxm_error *error)
{
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    const vxm_path path = vxm_path_with_suffix(vxm_url_path(folder).text, "/");
    listing self = {.folder = folder,
                    .prefix = vxm_path_join(path.text + (*path.text != '\0'), ""),
                    .take = take,
                    .user = user};
    do
        VXM_TRY(read_page(&self, is_deep, error));
    while (self.is_truncated && !self.has_stopped);
    return VXM_OK;
}

static vxm_status walk(const char *folder, vxm_entry_fn *take, void *user, vxm_error *error)
{
    return read_pages(folder, true, take, user, error);
}

typedef struct children {
    size_t skipped;
    vxm_child_fn *take;
    void *user;
} children;

static bool take_child(const char *path, const vxm_entry *entry, void *user)
{
    const children *self = user;
    vxm_path child = vxm_path_join(path + self->skipped, "");
    child.text[strcspn(child.text, "/")] = '\0';
    return *child.text && self->take(child.text, self->user);
}

static vxm_status list(const char *folder, vxm_child_fn *take, void *user, vxm_error *error)
{
    return read_pages(folder, false, take_child, &(children){strlen(folder) + 1, take, user},
                      error);
}

const vxm_storage_ops vxm_s3_storage = {vxm_remote_look_up, vxm_remote_open, list, walk};
