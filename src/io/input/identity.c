/* What tells one input from another, from run to run and from machine to machine. */
#include "io/input/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"

/* Listing all of a large bucket would take longer than most jobs on it. */
enum { MAX_REMOTE_FILES = 5000 };

static bool is_store(const char *name)
{
    return vxm_is_url(name) ? vxm_zarr_marker(name) != NULL : vxm_entry_at(name).kind == VXM_FOLDER;
}

vxm_status vxm_reader_note_names(vxm_reader *reader, const vxm_strings *names, vxm_error *error)
{
    vxm_path folder = {""}, resolved = {""};
    reader->names_hash = 1;
    for (size_t i = 0; i < names->count; i++) {
        vxm_path name;
        const char *part = strstr(names->items[i] + vxm_url_root_length(names->items[i]), "::");
        int length = (int)(part ? (size_t)(part - names->items[i]) : strlen(names->items[i]));
        while (length > 1 && names->items[i][length - 1] == '/')
            length--;
        snprintf(name.text, sizeof name.text, "%.*s", length, names->items[i]);
        /* A series is of one format, and a long one is spared the calls. */
        if (reader->stores.count == i && is_store(name.text))
            VXM_TRY(vxm_strings_add(&reader->stores, error, "%s", name.text));
        char *slash = strrchr(name.text, '/');
        if (slash)
            *slash = '\0';
        const char *parent = !slash ? "." : slash == name.text ? "/" : name.text;
        if (strcmp(parent, folder.text) != 0) {
            snprintf(folder.text, sizeof folder.text, "%s", parent);
            resolved = vxm_real_name(folder.text);
        }
        const char *const words[] = {resolved.text, slash ? slash + 1 : name.text, part};
        for (size_t w = 0; w < VXM_COUNT_OF(words); w++)
            reader->names_hash = vxm_hash_text(reader->names_hash, words[w]);
    }
    return VXM_OK;
}

typedef struct inventory {
    size_t root_length;
    const atomic_bool *cancel;
    uint64_t sum; /* since folders are listed in no fixed order */
    bool is_behind_link;
    int64_t remote_count;
} inventory;

static bool add_file(const char *path, const vxm_entry *entry, void *user)
{
    inventory *self = user;
    const vxm_entry target = entry->kind == VXM_LINK ? vxm_entry_at(path) : (vxm_entry){0};
    /* Through one link to a folder at a time, since they may form a loop. */
    if (target.kind == VXM_FOLDER && !self->is_behind_link) {
        self->is_behind_link = true;
        vxm_walk_entries(path, add_file, self);
        self->is_behind_link = false;
    }
    entry = target.kind ? &target : entry;
    if (entry->kind != VXM_FOLDER)
        self->sum += vxm_hash_text(entry->fingerprint, path + self->root_length);
    self->remote_count += vxm_is_url(path);
    return self->remote_count == MAX_REMOTE_FILES || (self->cancel && atomic_load(self->cancel));
}

vxm_status vxm_reader_identity(const vxm_reader *reader, const atomic_bool *cancel,
                               uint64_t *identity, vxm_error *error)
{
    *identity = vxm_mix_hash(reader->names_hash, reader->fingerprint);
    if (reader->calibration_hash)
        *identity = vxm_mix_hash(*identity, reader->calibration_hash);
    for (size_t i = 0; i < reader->stores.count; i++) {
        inventory files = {strlen(reader->stores.items[i]), cancel, 0, false, 0};
        if (vxm_walk_entries(reader->stores.items[i], add_file, &files) &&
            files.remote_count < MAX_REMOTE_FILES)
            return VXM_FAIL_CANCELLED(error);
        *identity = vxm_mix_hash(*identity, files.sum);
    }
    return VXM_OK;
}
