/* Choosing among the images that an OME-TIFF file holds. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/ome.h"
#include "io/formats/tiff/tiff.h"

enum { MAX_LISTED = 6, LONGEST_LISTED_NAME = 48 };

static void add_name(vxm_text *text, const char *name)
{
    vxm_text_add(text, " '");
    const char *at = name;
    for (uint32_t code; *at && at - name < LONGEST_LISTED_NAME;) {
        const int length = vxm_utf8_decode(at, &code);
        const bool printable = length && code >= ' ';
        vxm_text_add(text, "%.*s", printable ? length : 1, printable ? at : "?");
        at += length ? length : 1;
    }
    vxm_text_add(text, *at ? "...'" : "'");
}

/* Lists `count` of the series: those in `numbers` or, if that is NULL, all. The caller frees the
 * list. */
static vxm_status list_series(const vxm_ome *ome, const size_t *numbers, size_t count, char **list,
                              vxm_error *error)
{
    vxm_text text = {0};
    for (size_t i = 0; i < count; i++) {
        if (i == MAX_LISTED - 1 && count > MAX_LISTED) {
            vxm_text_add(&text, ", ...");
            i = count - 1;
        }
        const size_t number = numbers ? numbers[i] : i;
        vxm_text_add(&text, "%s%zu", i ? ", " : "", number);
        if ((numbers || ome->image_count == count) && *ome->images[number].name)
            add_name(&text, ome->images[number].name);
    }
    return vxm_text_finish(&text, list, error);
}

vxm_status vxm_ome_choose_series(const char *name, const vxm_ome *ome, size_t count,
                                 const char *part, size_t *chosen, vxm_error *error)
{
    if (!part[strspn(part, "0123456789")] && strtoull(part, NULL, 10) < count) {
        *chosen = (size_t)strtoull(part, NULL, 10);
        return VXM_OK;
    }
    size_t matches = 0;
    for (size_t i = 0; i < count && ome->image_count == count; i++) {
        if (!strcmp(part, ome->images[i].name)) {
            *chosen = i;
            matches++;
        }
    }
    if (matches == 1)
        return VXM_OK;
    char *list;
    VXM_TRY(list_series(ome, NULL, count, &list, error));
    vxm_set_message(error, "%s: has %s series '%s': after :: give the %s of one of %s", name,
                    matches ? "more than one" : "no", part, matches ? "number" : "number or name",
                    list);
    free(list);
    return VXM_ERROR_ARGUMENT;
}

int64_t vxm_ome_length(const vxm_ome_image *image, char letter)
{
    const char *at = strchr(image->order, letter);
    return at ? image->shape[at - image->order] : 0;
}

static bool same_size(double a, double b)
{
    return fabs(a - b) <= 1e-6 * a;
}

static bool are_alike(const vxm_ome_image *a, const vxm_ome_image *b)
{
    for (const char *letter = "TCZ"; *letter; letter++)
        if (vxm_ome_length(a, *letter) != vxm_ome_length(b, *letter))
            return false;
    const vxm_tiff_metadata *ours = &a->calibration, *theirs = &b->calibration;
    const double ratio = vxm_length_ratio(theirs->unit, ours->unit);
    return a->height == b->height && a->width == b->width && a->samples == b->samples &&
           a->type == b->type && ratio > 0 &&
           same_size(ours->x_spacing, ratio * theirs->x_spacing) &&
           same_size(ours->y_spacing, ratio * theirs->y_spacing) &&
           (vxm_ome_length(a, 'Z') == 1 || same_size(ours->z_spacing, ratio * theirs->z_spacing));
}

static vxm_status check_alike(const vxm_ome_files *files, const vxm_ome_choice *choice,
                              vxm_error *error)
{
    const vxm_ome_image *images = files->ome.images;
    size_t alike = 1;
    while (alike < choice->count &&
           are_alike(&images[choice->numbers[0]], &images[choice->numbers[alike]]))
        alike++;
    if (alike >= choice->count)
        return VXM_OK;
    char *list;
    VXM_TRY(list_series(&files->ome, choice->numbers, choice->count, &list, error));
    vxm_set_message(error,
                    "%s: its %zu series (%s) differ in shape, type or voxel size: choose one by "
                    "adding ::NUMBER or ::NAME to the file's name",
                    files->own->name, choice->count, list);
    free(list);
    return VXM_ERROR_ARGUMENT;
}

static bool name_holds(const vxm_ome_image *image, const char *word)
{
    char lower[LONGEST_LISTED_NAME];
    const size_t length = strlen(image->name);
    /* Converters put the word after the name of the original file. */
    snprintf(lower, sizeof lower, "%s",
             image->name + (length < sizeof lower ? 0 : length - sizeof lower + 1));
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return strstr(lower, word) != NULL;
}

/* The run's first page, if that is in the named file; otherwise 0. */
static int64_t own_directory(const vxm_ome_files *files, const vxm_tiff_chain *chain,
                             const vxm_ome_run *run)
{
    return vxm_ome_file_is_own(files, run->file) && run->page < chain->count
               ? chain->offsets[run->page]
               : 0;
}

/* A thumbnail is smaller than the largest image. Its page, name, depth or colours give it away, as
 * they do a slide scanner's pictures of the slide and its label. */
static vxm_status is_thumbnail(const vxm_ome_files *files, const vxm_tiff_chain *chain,
                               const vxm_ome_image *image, const vxm_ome_image *largest,
                               vxm_tiff_handle *handle, bool *found, vxm_error *error)
{
    *found = false;
    if (image->height >= largest->height && image->width >= largest->width)
        return VXM_OK;
    const bool is_one_plane = image->type == VXM_UINT8 && vxm_product(image->shape, 3) == 1;
    const bool is_picture = is_one_plane && image->samples >= 3;
    const bool is_tiny = 2 * image->height <= largest->height && 2 * image->width <= largest->width;
    *found = name_holds(image, "thumbnail") || name_holds(image, "preview") ||
             (is_one_plane && is_tiny && largest->type != VXM_UINT8) ||
             (is_picture && ((is_tiny && largest->samples == 1) || name_holds(image, "label") ||
                             name_holds(image, "macro") || name_holds(image, "overview")));
    const int64_t directory = own_directory(files, chain, &files->ome.runs[image->first_run]);
    if (*found || !directory)
        return VXM_OK;
    if (!handle->tiff)
        VXM_TRY(vxm_tiff_handle_read(handle, files->own, error));
    *found = vxm_tiff_go_to(handle, directory) && vxm_tiff_is_thumbnail_or_mask(handle->tiff);
    return handle->system_error ? VXM_FAIL_TIFF(error, handle, 0) : VXM_OK;
}

static vxm_status drop_thumbnails(const vxm_ome_files *files, const vxm_tiff_chain *chain,
                                  vxm_ome_choice *choice, vxm_error *error)
{
    const vxm_ome_image *images = files->ome.images, *largest = &images[choice->numbers[0]];
    for (size_t i = 1; i < choice->count; i++) {
        const vxm_ome_image *image = &images[choice->numbers[i]];
        if (vxm_size_mul(image->height, image->width) >
            vxm_size_mul(largest->height, largest->width))
            largest = image;
    }
    vxm_tiff_handle handle = {0};
    vxm_status status = VXM_OK;
    size_t kept = 0;
    for (size_t i = 0; i < choice->count && status == VXM_OK; i++) {
        bool found;
        status = is_thumbnail(files, chain, &images[choice->numbers[i]], largest, &handle, &found,
                              error);
        if (!found)
            choice->numbers[kept++] = choice->numbers[i];
    }
    choice->count = kept;
    vxm_tiff_handle_close(&handle);
    return status;
}

/* `is_named` has an entry for each of the XML's files, or is NULL for just the one that was opened.
 */
static void find_series_in(const vxm_ome_files *files, const bool *is_named, vxm_ome_choice *choice)
{
    const vxm_ome *ome = &files->ome;
    for (size_t i = 0; i < ome->image_count; i++) {
        const vxm_ome_run *run = ome->runs + ome->images[i].first_run,
                          *end = run + ome->images[i].run_count;
        while (run < end && !vxm_ome_file_is_own(files, run->file) &&
               !(is_named && is_named[run->file]))
            run++;
        if (run < end)
            choice->numbers[choice->count++] = i;
    }
}

/* Reads rising numbers such as "0,2,5". Leaves the choice empty for any other text. */
static void parse_numbers(const vxm_ome *ome, const char *at, vxm_ome_choice *choice)
{
    for (char *end; isdigit((unsigned char)*at); at = end + 1) {
        const size_t number = strtoull(at, &end, 10);
        if (number >= ome->image_count ||
            (choice->count && number <= choice->numbers[choice->count - 1]))
            break;
        choice->numbers[choice->count++] = number;
        if (!*end)
            return;
        if (*end != ',')
            break;
    }
    choice->count = 0;
}

static vxm_status choose_named(const vxm_ome_files *files, const char *part, vxm_ome_choice *choice,
                               vxm_error *error)
{
    const vxm_ome *ome = &files->ome;
    parse_numbers(ome, part, choice);
    if (!choice->count) {
        VXM_TRY(vxm_ome_choose_series(files->own->name, ome, ome->image_count, part,
                                      choice->numbers, error));
        choice->count = 1;
    }
    for (size_t i = 0; i < choice->count; i++)
        if (!ome->images[choice->numbers[i]].run_count)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: series %zu has no planes: choose another, or leave out ::%s",
                            files->own->name, choice->numbers[i], part);
    return VXM_OK;
}

vxm_status vxm_ome_choose_images(const vxm_ome_files *files, const vxm_tiff_chain *own_chain,
                                 const char *part, vxm_ome_choice *choice, vxm_error *error)
{
    choice->numbers = calloc(files->ome.image_count, sizeof *choice->numbers);
    if (!choice->numbers)
        return VXM_FAIL_MEMORY(error);
    if (*part) {
        VXM_TRY(choose_named(files, part, choice, error));
    } else {
        find_series_in(files, NULL, choice);
        VXM_TRY(drop_thumbnails(files, own_chain, choice, error));
    }
    return check_alike(files, choice, error);
}

static vxm_status mark_named_files(vxm_ome_files *files, const vxm_reader *named, bool *is_named,
                                   vxm_error *error)
{
    for (size_t i = 0; i < files->ome.file_count; i++) {
        char *path;
        bool found;
        const vxm_status status = vxm_ome_file_locate(files, i, &path, &found, error);
        is_named[i] = status == VXM_OK && found && vxm_reader_uses_path(named, path);
        free(path);
        VXM_TRY(status);
    }
    return VXM_OK;
}

static vxm_status list_named_series(vxm_ome_files *files, const vxm_reader *named, char **part,
                                    vxm_error *error)
{
    vxm_tiff_chain chain = {0};
    vxm_ome_choice choice = {calloc(files->ome.image_count, sizeof *choice.numbers), 0};
    bool *is_named = calloc(files->ome.file_count, sizeof *is_named);
    vxm_status status = choice.numbers && is_named ? mark_named_files(files, named, is_named, error)
                                                   : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        status = vxm_tiff_follow_chain(files->own, &chain, error);
    if (status == VXM_OK) {
        find_series_in(files, is_named, &choice);
        status = drop_thumbnails(files, &chain, &choice, error);
    }
    if (status == VXM_OK && (choice.count > 1 || choice.numbers[0] > 0)) {
        vxm_text text = {0};
        for (size_t i = 0; i < choice.count; i++)
            vxm_text_add(&text, "%s%zu", i ? "," : "", choice.numbers[i]);
        status = vxm_text_finish(&text, part, error);
    }
    free(chain.offsets);
    free(choice.numbers);
    free(is_named);
    return status;
}

vxm_status vxm_tiff_part_covering(const char *path, const vxm_reader *named, char **part,
                                  vxm_error *error)
{
    vxm_file file = {0};
    vxm_ome_files files = {0};
    bool is_micromanager = false;
    *part = NULL;
    vxm_status status = vxm_file_open(path, &file, error);
    if (status == VXM_OK)
        status = vxm_micromanager_recognise(&file, &is_micromanager, error);
    if (status == VXM_OK && !is_micromanager)
        status = vxm_ome_files_read(&file, true, &files, error);
    if (status == VXM_OK && files.ome.image_count > 1 && files.ome.file_count)
        status = list_named_series(&files, named, part, error);
    vxm_ome_files_clear(&files);
    vxm_file_close(&file);
    return status;
}
