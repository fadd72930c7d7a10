/* Putting an image and its sidecar in place together. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/json.h"
#include "io/nifti/sidecar.h"
#include "io/probe.h"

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
    if (!*finished || !request->metadata->sidecar)
        return VXM_OK;
    char *name = vxm_sidecar_name(request->name);
    if (!name)
        return VXM_FAIL_MEMORY(error);
    /* Users add to sidecars, so it only has to be there. */
    struct stat facts;
    *finished = vxm_stat(name, &facts) == 0 && facts.st_size > 0;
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
    vxm_file_close(&file);
    vxm_strings_clear(&made_folders);
    free(text);
    return status;
}

static vxm_status set_aside(const char *name, bool *moved, vxm_error *error)
{
    VXM_TRY(vxm_deferred_error_or(
        vxm_check_replaceable(name, &(vxm_output_request){.overwrite = true}, error), error));
    *moved = rename(name, vxm_aside_of(name).text) == 0;
    return *moved || errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
}

static void remove_older(const char *image, const char *sidecar)
{
    unlink(vxm_aside_of(sidecar).text);
    unlink(vxm_aside_of(image).text);
}

void vxm_sidecar_tidy(const char *image)
{
    char *sidecar = vxm_sidecar_name(image);
    if (sidecar)
        remove_older(image, sidecar);
    free(sidecar);
}

/* In an order in which no image ever stands without its sidecar, or beside another's. */
static vxm_status publish_both(vxm_partial_file *image, vxm_partial_file *sidecar, const char *name,
                               const vxm_file_request *request, vxm_error *error)
{
    const char *const names[] = {request->name, name};
    bool moved[] = {false, false};
    vxm_status status = VXM_OK;
    for (int i = 0; i < 2 && request->overwrite && status == VXM_OK; i++)
        status = set_aside(names[i], &moved[i], error);
    if (status == VXM_OK)
        status = vxm_partial_file_publish(sidecar, name, request->overwrite, error);
    if (status == VXM_OK) {
        status = vxm_partial_file_publish(image, request->name, request->overwrite, error);
        if (status != VXM_OK)
            unlink(name);
    }
    for (int i = 1; i >= 0 && status != VXM_OK; i--)
        if (moved[i])
            (void)vxm_move_into_place(vxm_aside_of(names[i]).text, names[i], false, NULL);
    return status;
}

vxm_status vxm_sidecar_publish(vxm_partial_file *image, const vxm_file_request *request,
                               const atomic_bool *cancel, vxm_error *error)
{
    char *name = vxm_sidecar_name(request->name);
    vxm_partial_file partial = {0};
    vxm_status status = name ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (name && request->metadata->sidecar && !says_the_same(name, request->metadata->sidecar))
        status = stage_sidecar(name, request, &partial, error);
    if (status == VXM_OK)
        status = partial.path
                     ? publish_both(image, &partial, name, request, error)
                     : vxm_partial_file_publish(image, request->name, request->overwrite, error);
    if (status == VXM_OK && request->overwrite)
        remove_older(request->name, name);
    if (status == VXM_OK && !partial.path && request->metadata->sidecar)
        vxm_remove_abandoned(name, NULL);
    vxm_partial_file_close(&partial);
    free(name);
    return status;
}
