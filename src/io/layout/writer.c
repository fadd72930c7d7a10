#include "io/layout/writer.h"

#include "io/meta/json.h"
#include "io/storage/journal.h"
#include "io/storage/pending.h"
#include "io/storage/storage.h"

vxm_status vxm_writer_holds(vxm_writer *writer, const vxm_box *box, const vxm_threads *threads,
                            bool *holds, vxm_error *error)
{
    *holds = writer->is_finished;
    if (*holds)
        return VXM_OK;
    if (writer->holds)
        return writer->holds(writer, box, threads, holds, error);
    return writer->journal ? vxm_journal_holds(writer->journal, box, threads, holds, error)
                           : VXM_OK;
}

bool vxm_is_input(const vxm_output_request *request, const char *path)
{
    const vxm_entry file = request->input_count ? vxm_entry_at(path) : (vxm_entry){0};
    return file.kind && vxm_is_input_file(request, file.id);
}

bool vxm_is_input_file(const vxm_output_request *request, vxm_file_id id)
{
    for (size_t i = 0; i < request->input_count; i++) {
        const vxm_reader *input = request->inputs[i];
        if (input && vxm_reader_uses_file(input, id))
            return true;
    }
    return false;
}

vxm_status vxm_check_replaceable(const char *path, const vxm_output_request *request,
                                 vxm_error *error)
{
    const vxm_path partial = vxm_path_with_suffix(path, VXM_PARTIAL_SUFFIX);
    if (vxm_is_input(request, partial.text))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: an input has the name under which the output grows: rename it",
                        partial.text);
    VXM_TRY(vxm_check_target(path, true, error));
    if (vxm_is_input(request, path))
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the output is also an input: choose another name",
                        path);
    return vxm_check_target(path, request->overwrite, error);
}

json_t *vxm_json_sign(json_t *object, const vxm_file_request *request)
{
    const char *rescale = request->rescale, *found = request->found;
    json_object_del(object, "voxmill_found");
    json_object_del(object, "voxmill_rescale");
    json_object_del(object, "voxmill_labels");
    if (json_object_set_new(object, "voxmill_pipeline", vxm_json_text(request->pipeline)) == 0 &&
        json_object_set_new(object, "voxmill_version", json_string(VXM_VERSION)) == 0 &&
        (!*rescale || json_object_set_new(object, "voxmill_rescale", json_string(rescale)) == 0) &&
        (!*found || json_object_set_new(object, "voxmill_found",
                                        json_loads(found, JSON_DECODE_INT_AS_REAL, NULL)) == 0) &&
        (!vxm_objects_of(request) ||
         json_object_set_new(object, "voxmill_labels",
                             json_string(vxm_objects_names[vxm_objects_of(request)])) == 0))
        return object;
    json_decref(object);
    return NULL;
}
