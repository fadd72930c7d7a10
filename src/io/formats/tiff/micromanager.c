/* Micro-Manager's stacks. Each file starts with the plan of the run and an index of its own frames,
 * which grows as they come in. The OME-XML is only added at the end, so it serves for no more than
 * names and voxel sizes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/chain.h"
#include "io/formats/tiff/ome.h"
#include "io/formats/tiff/ome_files.h"
#include "io/meta/json.h"

#define LONGEST_SUMMARY (64 * VXM_MIB)

enum {
    HEADER_BYTES = 40,
    INDEX_POINTER_MARK = 54773648,
    INDEX_MARK = 3453623,
    SUMMARY_MARK = 2355492,
    NDTIFF_MARK = 483729,
    ENTRY_BYTES = 20,
    ENTRIES_A_READ = 512
};

/* In the order of an entry's numbers, which its directory's offset follows. */
static const char entry_letters[] = "CZTP";
static const char *const length_keys[] = {"Channels", "Slices", "Frames", "Positions"};

typedef struct header {
    bool big_endian;
    json_t *summary; /* NULL if the file is no such stack */
    int64_t entries_at, entry_count;
} header;

static int64_t word_at(const header *from, const unsigned char *bytes, int offset)
{
    return vxm_load_unsigned(bytes + offset, 4, from->big_endian);
}

static vxm_status read_summary(const vxm_file *file, int64_t bytes, header *found, vxm_error *error)
{
    char *text = calloc((size_t)bytes + 1, 1);
    if (!text)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = vxm_file_read(file, text, bytes, HEADER_BYTES, error);
    char *valid = status == VXM_OK ? vxm_valid_utf8(text) : NULL;
    free(text);
    VXM_TRY(status);
    if (!valid)
        return VXM_FAIL_MEMORY(error);
    json_t *summary = json_loads(valid, JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, NULL);
    free(valid);
    if (json_object_get(summary, "Frames"))
        found->summary = summary;
    else
        json_decref(summary);
    return VXM_OK;
}

static vxm_status read_header(const vxm_file *file, header *found, vxm_error *error)
{
    unsigned char start[HEADER_BYTES], index[8];
    *found = (header){.summary = NULL};
    if (file->size < HEADER_BYTES)
        return VXM_OK;
    VXM_TRY(vxm_file_read(file, start, sizeof start, 0, error));
    found->big_endian = start[0] == 'M';
    const int64_t index_at = word_at(found, start, 12), summary_bytes = word_at(found, start, 36);
    found->entries_at = index_at + (int64_t)sizeof index;
    if (word_at(found, start, 8) != INDEX_POINTER_MARK ||
        word_at(found, start, 24) == NDTIFF_MARK || word_at(found, start, 32) != SUMMARY_MARK ||
        found->entries_at > file->size ||
        summary_bytes > vxm_min(LONGEST_SUMMARY, file->size - HEADER_BYTES))
        return VXM_OK;
    VXM_TRY(vxm_file_read(file, index, sizeof index, index_at, error));
    found->entry_count =
        vxm_min(word_at(found, index, 4), (file->size - found->entries_at) / ENTRY_BYTES);
    return word_at(found, index, 0) == INDEX_MARK ? read_summary(file, summary_bytes, found, error)
                                                  : VXM_OK;
}

/* Some versions write numbers as text. */
static double number_of(const json_t *summary, const char *key)
{
    const json_t *value = json_object_get(summary, key);
    double number = json_number_value(value);
    if (json_is_string(value) && !vxm_parse_number(json_string_value(value), &number))
        return 0;
    return isfinite(number) ? fabs(number) : 0;
}

static int axis_of(const vxm_tiff_set *set, char letter)
{
    return (int)(strchr(set->letters, letter) - set->letters);
}

/* The order is the one that tifffile gives, which need not be the order of the run. */
static void plan_axes(const json_t *summary, vxm_tiff_set *set)
{
    memcpy(set->letters, json_is_false(json_object_get(summary, "TimeFirst")) ? "PT" : "TP", 2);
    memcpy(set->letters + 2, json_is_false(json_object_get(summary, "SlicesFirst")) ? "CZ" : "ZC",
           3);
    for (int i = 0; i < VXM_TIFF_SET_AXES; i++)
        set->shape[axis_of(set, entry_letters[i])] =
            (int64_t)fmax(1, fmin(number_of(summary, length_keys[i]), 1e18));
}

/* An entry is written before its frame, into a file that starts out as zeros. */
static vxm_status add_entry(const vxm_file *file, const header *from, const unsigned char *entry,
                            vxm_tiff_set *set, vxm_error *error)
{
    vxm_tiff_frame frame = {.member = set->member_count - 1, .directory = word_at(from, entry, 16)};
    for (int i = 0; i < VXM_TIFF_SET_AXES; i++) {
        const int a = axis_of(set, entry_letters[i]);
        frame.at[a] = word_at(from, entry, 4 * i);
        set->shape[a] = vxm_max(set->shape[a], frame.at[a] + 1);
    }
    uint16_t tag_count = 0;
    if (frame.directory + (int64_t)sizeof tag_count <= file->size)
        VXM_TRY(vxm_file_read(file, &tag_count, sizeof tag_count, frame.directory, error));
    if (tag_count)
        return vxm_tiff_set_add_frame(set, frame, error);
    set->cut_short = set->members[frame.member].name;
    return VXM_OK;
}

/* Until the file is closed, its index has empty entries for all the frames that it could hold. */
static vxm_status add_member(const vxm_file *file, const header *from, vxm_tiff_set *set,
                             vxm_error *error)
{
    unsigned char entries[ENTRIES_A_READ][ENTRY_BYTES];
    VXM_TRY(vxm_tiff_set_add_member(set, file, error));
    for (int64_t done = 0; done < from->entry_count; done += ENTRIES_A_READ) {
        const int64_t count = vxm_min(ENTRIES_A_READ, from->entry_count - done);
        VXM_TRY(vxm_file_read(file, entries, count * ENTRY_BYTES,
                              from->entries_at + done * ENTRY_BYTES, error));
        for (int64_t i = 0; i < count; i++) {
            if (!word_at(from, entries[i], 16))
                return VXM_OK;
            VXM_TRY(add_entry(file, from, entries[i], set, error));
        }
    }
    return VXM_OK;
}

static bool same_run(const json_t *summary, const json_t *other)
{
    static const char *const keys[] = {"UUID", "StartTime", "Prefix"};
    for (size_t i = 0; i < VXM_COUNT_OF(keys); i++) {
        const json_t *ours = json_object_get(summary, keys[i]);
        const json_t *theirs = json_object_get(other, keys[i]);
        if (ours && theirs && !json_equal(ours, theirs))
            return false;
    }
    return other != NULL;
}

static vxm_status add_neighbour(const char *path, const json_t *summary, vxm_tiff_set *set,
                                vxm_error *error)
{
    vxm_file file = {0};
    header found = {.summary = NULL};
    vxm_status status = vxm_file_open(path, &file, error);
    const vxm_file_id own = set->members[0].id;
    if (status == VXM_OK && (file.id.device != own.device || file.id.inode != own.inode))
        status = read_header(&file, &found, error);
    if (status == VXM_OK && same_run(summary, found.summary))
        status = add_member(&file, &found, set, error);
    json_decref(found.summary);
    vxm_file_close(&file);
    return status;
}

/* The names of a run's files differ only after this word. */
static vxm_status add_neighbours(const json_t *summary, vxm_tiff_set *set, vxm_error *error)
{
    static const char word[] = "MMStack";
    const char *path = set->members[0].name, *base = vxm_tiff_base_name(path);
    const char *found = strstr(base, word);
    if (!found)
        return VXM_OK;
    vxm_strings paths = {0};
    vxm_status status =
        vxm_tiff_list_neighbours(path, (size_t)(found - base) + strlen(word), &paths, error);
    for (size_t i = 0; i < paths.count && status == VXM_OK; i++)
        status = add_neighbour(paths.items[i], summary, set, error);
    vxm_strings_clear(&paths);
    return status;
}

/* `file` is opened if the XML has to come from another member. */
static vxm_status find_xml(const vxm_file *own, const vxm_tiff_set *set, vxm_file *file,
                           vxm_ome_files *xml, vxm_error *error)
{
    VXM_TRY(vxm_ome_files_read(own, false, xml, error));
    for (size_t m = 1; m < set->member_count && !xml->ome.image_count; m++) {
        vxm_ome_files_clear(xml);
        vxm_file_close(file);
        VXM_TRY(vxm_tiff_set_open_member(set, m, file, error));
        VXM_TRY(vxm_ome_files_read(file, false, xml, error));
    }
    return VXM_OK;
}

static void keep_positions(vxm_tiff_set *set, int64_t first, int64_t count)
{
    const int p = axis_of(set, 'P');
    int64_t kept = 0;
    for (int64_t f = 0; f < set->frame_count; f++) {
        vxm_tiff_frame frame = set->frames[f];
        frame.at[p] -= first;
        if (frame.at[p] >= 0 && frame.at[p] < count)
            set->frames[kept++] = frame;
    }
    set->frame_count = kept;
    set->shape[p] = count;
}

/* Only the XML can tell a file that was lost from one that the run never began. */
static vxm_status check_files(vxm_ome_files *xml, const vxm_ome_run *runs, size_t count,
                              const vxm_tiff_set *set, vxm_error *error)
{
    const int p = axis_of(set, 'P');
    for (size_t r = 0; r < count; r++) {
        if ((r && runs[r].file == runs[r - 1].file) || vxm_ome_file_is_own(xml, runs[r].file))
            continue;
        char *path;
        bool found;
        vxm_status status = vxm_ome_file_locate(xml, runs[r].file, &path, &found, error);
        if (status == VXM_OK && !found)
            status = VXM_FAIL(error, VXM_ERROR_IO,
                              "%s: part of its image is in %s, which is missing: keep all files of "
                              "the run together%s",
                              set->members[0].name, path,
                              set->shape[p] > 1 ? ", or read one position by adding ::NUMBER" : "");
        free(path);
        VXM_TRY(status);
    }
    return VXM_OK;
}

static vxm_status check_no_copies(const vxm_tiff_set *set, vxm_error *error)
{
    for (int64_t f = 1; f < set->frame_count; f++) {
        const vxm_tiff_frame *a = &set->frames[f - 1], *b = &set->frames[f];
        if (a->member != b->member && !memcmp(a->at, b->at, sizeof a->at))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: holds the same frames of the run as %s: move the one that is a "
                            "copy to another folder",
                            set->members[b->member].name, set->members[a->member].name);
    }
    return VXM_OK;
}

static vxm_status calibrate_from_tags(const vxm_file *file, vxm_tiff_metadata *to, vxm_error *error)
{
    vxm_tiff_handle handle = {0};
    vxm_tiff_tags tags = {0};
    vxm_status status = vxm_tiff_handle_read(&handle, file, error);
    if (status == VXM_OK)
        status = vxm_tiff_read_tags(&handle, &tags, error);
    if (status == VXM_OK && tags.resolution_unit == RESUNIT_CENTIMETER)
        vxm_tiff_calibrate(NULL, 0, &tags, to);
    vxm_tiff_clear_tags(&tags);
    vxm_tiff_handle_close(&handle);
    return status;
}

/* What the XML does not say comes from the plan of the run, or else from the resolution tags. */
static vxm_status complete_calibration(const vxm_file *file, const json_t *summary,
                                       vxm_tiff_metadata *to, vxm_error *error)
{
    if (!(to->t_spacing > 0))
        to->t_spacing = number_of(summary, "Interval_ms") / 1000;
    vxm_tiff_metadata plan = {.x_spacing = number_of(summary, "PixelSize_um")};
    plan.y_spacing = plan.x_spacing;
    if (!(plan.x_spacing > 0))
        VXM_TRY(calibrate_from_tags(file, &plan, error));
    plan.z_spacing = number_of(summary, "z-step_um");
    if (!(to->x_spacing + to->y_spacing + to->z_spacing > 0) && plan.x_spacing + plan.z_spacing > 0)
        vxm_spell_unit("um", to->unit);
    const double ratio = vxm_length_ratio("um", to->unit);
    to->z_spacing = to->z_spacing > 0 ? to->z_spacing : ratio * plan.z_spacing;
    to->y_spacing = to->y_spacing > 0 ? to->y_spacing : ratio * plan.y_spacing;
    to->x_spacing = to->x_spacing > 0 ? to->x_spacing : ratio * plan.x_spacing;
    return VXM_OK;
}

static vxm_status choose_positions(vxm_ome_files *xml, const char *part, vxm_tiff_set *set,
                                   vxm_tiff_metadata *calibration, vxm_error *error)
{
    const vxm_ome *ome = &xml->ome;
    const int p = axis_of(set, 'P');
    const int64_t positions = set->shape[p];
    const vxm_ome_image *image = ome->images;
    size_t first_run = 0, run_count = ome->run_count, chosen = 0; /* the first position */
    if (*part) {
        VXM_TRY(vxm_ome_choose_series(set->members[0].name, ome, (size_t)positions, part, &chosen,
                                      error));
        keep_positions(set, (int64_t)chosen, 1);
        run_count = 0;
        if (ome->image_count == (size_t)positions) {
            image += chosen;
            first_run = image->first_run;
            run_count = image->run_count;
        }
    } else if (set->member_count == 1) {
        /* A file on its own need not hold the first position. */
        int64_t first = positions;
        for (int64_t f = 0; f < set->frame_count; f++)
            first = vxm_min(first, set->frames[f].at[p]);
        keep_positions(set, first, positions);
        chosen = (size_t)first;
    }
    if (ome->image_count)
        *calibration = image->calibration;
    for (int64_t c = 0; ome->image_count && c < image->channels.count; c++)
        VXM_TRY(vxm_labels_add(&set->channels, image->channels.items[c], error));
    const size_t end = ome->image_count != (size_t)positions ? 0
                       : *part                               ? chosen + 1
                                                             : ome->image_count;
    for (size_t i = chosen; i < end; i++)
        VXM_TRY(vxm_labels_add(&set->positions, (vxm_index_label){.stage = ome->images[i].stage},
                               error));
    /* Each position has its own time stamps. */
    const bool is_one_position =
        *part ? ome->image_count == (size_t)positions : ome->image_count == 1 && positions == 1;
    for (int64_t t = 0; is_one_position && t < image->times.count; t++)
        VXM_TRY(vxm_labels_add(&set->times, image->times.items[t], error));
    if (!run_count || set->frame_count >= vxm_product(set->shape, VXM_TIFF_SET_AXES))
        return VXM_OK;
    return check_files(xml, ome->runs + first_run, run_count, set, error);
}

/* Replaces the channels by those of the run's plan. A colour is Java's: alpha, red, green and blue
 * in a signed 32-bit integer. */
static vxm_status read_channels(const json_t *summary, vxm_labels *channels, vxm_error *error)
{
    const json_t *names = json_object_get(summary, "ChNames");
    vxm_labels_clear(channels);
    for (size_t c = 0; c < json_array_size(names); c++) {
        const json_t *colour = json_array_get(json_object_get(summary, "ChColors"), c);
        const double argb = json_number_value(colour);
        vxm_index_label label = {.name = (char *)json_string_value(json_array_get(names, c)),
                                 .has_colour = json_is_number(colour) && fabs(argb) < 0x1p32};
        label.colour = label.has_colour ? (uint32_t)(int64_t)argb & 0xffffff : 0;
        VXM_TRY(vxm_labels_add(channels, label, error));
    }
    return VXM_OK;
}

static vxm_status open_run(const vxm_file *file, const header *own, const char *part,
                           vxm_strings *warnings, vxm_tiff_set *set, vxm_tiff_stack *stack,
                           vxm_error *error)
{
    plan_axes(own->summary, set);
    VXM_TRY(add_member(file, own, set, error));
    if (!set->frame_count)
        return VXM_OK;
    VXM_TRY(add_neighbours(own->summary, set, error));
    VXM_TRY(vxm_tiff_set_check_shape(set, error));
    vxm_file holder = {0};
    vxm_ome_files xml = {0};
    vxm_tiff_metadata calibration = {0};
    vxm_status status = find_xml(file, set, &holder, &xml, error);
    if (status == VXM_OK)
        status = choose_positions(&xml, part, set, &calibration, error);
    if (status == VXM_OK && xml.holder)
        status = vxm_strings_add(&set->others, error, "%s", xml.holder);
    vxm_ome_files_clear(&xml);
    vxm_file_close(&holder);
    VXM_TRY(status);
    if (!vxm_labels_have_names(&set->channels))
        VXM_TRY(read_channels(own->summary, &set->channels, error));
    VXM_TRY(complete_calibration(file, own->summary, &calibration, error));
    VXM_TRY(vxm_tiff_set_inspect(set, &stack->pages, error));
    VXM_TRY(check_no_copies(set, error));
    return vxm_tiff_set_stack(set, &calibration, warnings, stack, error);
}

vxm_status vxm_micromanager_recognise(const vxm_file *file, bool *found, vxm_error *error)
{
    header own;
    const vxm_status status = read_header(file, &own, error);
    *found = own.summary != NULL;
    json_decref(own.summary);
    return status;
}

vxm_status vxm_micromanager_open(const vxm_file *file, const char *part, vxm_strings *warnings,
                                 vxm_tiff_set *set, vxm_tiff_stack *stack, vxm_error *error)
{
    header own;
    vxm_status status = read_header(file, &own, error);
    if (status == VXM_OK && own.summary)
        status = open_run(file, &own, part, warnings, set, stack, error);
    json_decref(own.summary);
    return status;
}
