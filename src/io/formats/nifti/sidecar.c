/* Putting an image and its sidecar in place together. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/nifti/sidecar.h"
#include "io/layout/staged_file.h"
#include "io/meta/json.h"
#include "io/storage/storage.h"

char *vxm_sidecar_name(const char *image)
{
    const char *base = basename(image);
    size_t length = strlen(base) - (vxm_ends_with(base, ".gz") ? 3 : 0);
    const char *dot = memrchr(base, '.', length);
    length = (size_t)((dot ? dot : base + length) - image);
    char *name;
    return asprintf(&name, "%.*s.json", (int)length, image) < 0 ? NULL : name;
}

vxm_status vxm_sidecar_read(const char *image, vxm_reader *reader, vxm_strings *warnings,
                            vxm_error *error)
{
    char *name = vxm_sidecar_name(image);
    if (!name)
        return VXM_FAIL_MEMORY(error);
    if (!vxm_exists(name))
        memcpy(name + strlen(name) - 4, "JSON", 5);
    json_t *root = NULL;
    vxm_error why;
    vxm_status status = vxm_reader_note_path(reader, name, error);
    if (status == VXM_OK && vxm_exists(name))
        status = vxm_json_load(name, &root, &why) == VXM_OK
                     ? vxm_json_dump(root, 0, &reader->metadata.sidecar, error)
                     : vxm_strings_add(warnings, error, "the sidecar is not used: %s", why.message);
    free(name);
    return status;
}

static vxm_status spell_out(json_t *root, char **text, vxm_error *error)
{
    /* Fifteen digits give back the decimals that scanners write. */
    return vxm_json_dump(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15), text, error);
}

/* As when scan.nii.gz is unpacked to scan.nii, or a killed job has got as far as the sidecar. */
static bool says_the_same(const char *path, const char *sidecar)
{
    json_t *theirs = NULL;
    if (!vxm_exists(path) || vxm_json_load(path, &theirs, NULL) != VXM_OK)
        return false;
    char *written;
    json_t *ours = vxm_sidecar_parse(sidecar);
    json_t *rounded = spell_out(vxm_sidecar_parse(sidecar), &written, NULL) == VXM_OK
                          ? vxm_sidecar_parse(written)
                          : NULL;
    const bool same = json_equal(ours, theirs) || json_equal(rounded, theirs);
    free(written);
    json_decref(rounded);
    json_decref(ours);
    json_decref(theirs);
    return same;
}

vxm_status vxm_sidecar_check(const vxm_file_request *request, const vxm_output_request *output,
                             vxm_strings *warnings, vxm_error *error)
{
    VXM_TRY(vxm_check_replaceable(request->name, output, error));
    const char *sidecar = request->metadata->sidecar;
    char *name = vxm_sidecar_name(request->name);
    vxm_status status = name ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (name && sidecar && !says_the_same(name, sidecar))
        status = vxm_check_replaceable(name, output, error);
    else if (name && !sidecar && vxm_exists(name))
        status = vxm_strings_add(warnings, error,
                                 "%s: stays as it is, and will be taken as the output's sidecar: "
                                 "remove it unless it is one",
                                 name);
    free(name);
    return status;
}

vxm_status vxm_sidecar_is_finished(const vxm_file_request *request, bool *finished,
                                   vxm_error *error)
{
    VXM_TRY(vxm_judge_marker(vxm_find_marker(request->name).text, request->name,
                             &request->resumption, request->overwrite, finished, error));
    if (!*finished)
        return VXM_OK;
    char *name = vxm_sidecar_name(request->name);
    if (!name)
        return VXM_FAIL_MEMORY(error);
    /* Users add to sidecars, so it only has to be there. */
    *finished = !request->metadata->sidecar || vxm_entry_at(name).size > 0;
    if (*finished)
        vxm_remove_leftovers(name, NULL);
    free(name);
    return vxm_deferred_error_or(VXM_OK, error);
}

static vxm_status stage_sidecar(const char *name, const vxm_file_request *request,
                                vxm_partial_file *partial, vxm_error *error)
{
    char *text;
    VXM_TRY(spell_out(vxm_sidecar_parse(request->metadata->sidecar), &text, error));
    const size_t length = strlen(text);
    text[length] = '\n';
    vxm_strings made_folders = {0};
    vxm_file file = {0};
    vxm_status status =
        vxm_partial_file_create(partial, request->folder, name, NULL, &made_folders, &file, error);
    if (status == VXM_OK)
        status = vxm_file_write(&file, text, (int64_t)length + 1, 0, error);
    if (status == VXM_OK)
        status = vxm_file_finish(&file, error);
    if (status == VXM_OK)
        status = vxm_partial_file_sync(partial, error);
    vxm_file_close(&file);
    vxm_strings_clear(&made_folders);
    free(text);
    return status;
}

static vxm_status set_aside(const char *name, bool *moved, vxm_error *error)
{
    VXM_TRY(vxm_deferred_error_or(vxm_check_target(name, true, error), error));
    return vxm_rename_if_there(name, vxm_aside_of(name).text, name, moved, error);
}

static vxm_status finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    const char *sidecar = self->request->metadata->sidecar;
    VXM_TRY(vxm_staged_file_finish(naming, threads, error));
    char *name = vxm_sidecar_name(naming->name);
    if (!name)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = VXM_OK;
    if (sidecar && !says_the_same(name, sidecar))
        status = stage_sidecar(name, self->request, &self->companion, error);
    else if (sidecar || self->request->overwrite)
        vxm_remove_leftovers(name, NULL);
    free(name);
    return status;
}

static vxm_status prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    const vxm_staged_file *self = naming->owner;
    VXM_TRY(vxm_staged_file_prepare(naming, threads, error));
    return self->companion.path
               ? vxm_check_target(self->companion.name, self->request->overwrite, error)
               : VXM_OK;
}

/* This and `publish` keep to an order in which no image ever stands without its sidecar, or beside
 * another's. */
static bool withdraw(vxm_naming *naming)
{
    vxm_staged_file *self = naming->owner;
    if (!vxm_partial_file_withdraw(&self->partial) || !vxm_partial_file_withdraw(&self->companion))
        return false;
    const char *const names[] = {self->partial.name, self->companion.name};
    bool is_restored = true;
    for (int i = 1; i >= 0; i--)
        if (self->is_set_aside[i])
            is_restored &=
                vxm_rename_entry(vxm_aside_of(names[i]).text, names[i], names[i], NULL) == VXM_OK;
    return is_restored;
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    const bool overwrite = self->request->overwrite;
    if (!self->companion.path)
        return vxm_partial_file_publish(&self->partial, overwrite, error);
    const char *const names[] = {self->partial.name, self->companion.name};
    vxm_status status = VXM_OK;
    for (int i = 0; i < 2 && overwrite && status == VXM_OK; i++)
        status = set_aside(names[i], &self->is_set_aside[i], error);
    if (status == VXM_OK)
        status = vxm_partial_file_publish(&self->companion, overwrite, error);
    if (status == VXM_OK)
        status = vxm_partial_file_publish(&self->partial, overwrite, error);
    if (status != VXM_OK)
        (void)withdraw(naming);
    return status;
}

const vxm_naming_ops vxm_sidecar_naming = {finish, prepare, publish, withdraw};
