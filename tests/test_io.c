/* Boxes of every shape, step and stride through the readers and writers, from several threads. What
 * the files mean to other programs is tested in tests/python. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bulk_copy.h"
#include "io/codec/runs.h"
#include "io/io.h"
#include "io/layout/chunk_store.h"
#include "io/layout/run_store.h"
#include "io/storage/journal.h"

enum { LANES = 3, POISON = 0xa5 };

static vxm_threads threads = {.count = LANES};
static vxm_error error;
static vxm_strings warnings;

#define ASSERT_OK(call)                    \
    do {                                   \
        if ((call) != VXM_OK)              \
            fail_msg("%s", error.message); \
    } while (0)

static int64_t random_below(uint64_t *seed, int64_t limit)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(*seed >> 33) % limit;
}

static vxm_image_info image(vxm_type type, const char *axes, const int64_t *shape)
{
    vxm_image_info info = {.size = sizeof info, .type = type, .ndim = (int)strlen(axes)};
    snprintf(info.axes, sizeof info.axes, "%s", axes);
    memcpy(info.shape, shape, (size_t)info.ndim * sizeof *shape);
    return info;
}

#define IMAGE(type, axes, ...) image(type, axes, (const int64_t[]){__VA_ARGS__})

/* Follows from the axes' letters, and so survives a transposition. */
static uint64_t voxel_at(const vxm_image_info *info, const vxm_box *box, const int64_t *index)
{
    uint64_t value = 0;
    for (int a = 0; a < info->ndim; a++) {
        const uint64_t letter = (uint64_t)info->axes[a] * 0x9e3779b97f4a7c15u;
        value += (uint64_t)(box->start[a] + index[a] * box->step[a]) * (letter ^ letter >> 29);
    }
    return value ^ value >> 32;
}

typedef struct array {
    unsigned char *block, *data;
    int64_t bytes, strides[VXM_MAX_AXES];
} array;

/* Half are dense. The rest are misaligned, with axes rotated, reversed or padded. */
static array make_array(const vxm_image_info *info, const vxm_box *box, uint64_t *seed)
{
    const bool awkward = random_below(seed, 2);
    const int turn = awkward && info->ndim ? (int)random_below(seed, info->ndim) : 0;
    array made = {.bytes = (int64_t)vxm_type_size(info->type)};
    int64_t origin = awkward;
    for (int i = info->ndim - 1; i >= 0; i--) {
        const int a = (i + turn) % info->ndim;
        made.strides[a] = made.bytes + (awkward ? random_below(seed, 2) : 0);
        made.bytes = made.strides[a] * box->count[a];
        if (awkward && !random_below(seed, 3)) {
            origin += made.strides[a] * (box->count[a] - 1);
            made.strides[a] *= -1;
        }
    }
    made.block = malloc((size_t)(made.bytes += awkward));
    if (!made.block)
        abort();
    memset(made.block, POISON, (size_t)made.bytes);
    made.data = made.block + origin;
    return made;
}

/* Fills the array, or else checks it and poisons it again. */
static bool visit(const vxm_image_info *info, const vxm_box *box, const array *voxels, bool fill)
{
    const size_t item = vxm_type_size(info->type);
    int64_t index[VXM_MAX_AXES] = {0};
    do {
        unsigned char *at = voxels->data;
        for (int a = 0; a < info->ndim; a++)
            at += index[a] * voxels->strides[a];
        const uint64_t value = voxel_at(info, box, index);
        if (fill)
            memcpy(at, &value, item);
        else if (memcmp(at, &value, item) == 0)
            memset(at, POISON, item);
        else
            return false;
    } while (vxm_next_index(info->ndim, box->count, index));
    return true;
}

static vxm_box whole(const vxm_image_info *info)
{
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    memcpy(box.count, info->shape, sizeof box.count);
    return box;
}

static vxm_status check_box(vxm_reader *reader, const vxm_box *box, uint64_t seed, vxm_error *why)
{
    const array got = make_array(&reader->info, box, &seed);
    vxm_status status = reader->ops->read(reader, box, got.data, got.strides, &threads, why);
    if (status == VXM_OK && !visit(&reader->info, box, &got, false))
        status =
            VXM_FAIL(why, VXM_ERROR_IO, "wrong voxels in %s", vxm_shape_string(&reader->info).text);
    for (int64_t i = 0; status == VXM_OK && i < got.bytes; i++)
        if (got.block[i] != POISON)
            status = VXM_FAIL(why, VXM_ERROR_IO, "a gap in the array was written to");
    free(got.block);
    return status;
}

static vxm_status check_random_box(void *user, int64_t task, int thread, vxm_error *why)
{
    vxm_reader *reader = user;
    uint64_t seed = (uint64_t)task * 7919;
    vxm_box box = whole(&reader->info);
    for (int a = 0; a < reader->info.ndim && task > 0; a++) {
        const int64_t length = box.count[a];
        if (random_below(&seed, 2))
            continue;
        box.start[a] = random_below(&seed, length);
        box.step[a] = random_below(&seed, 2) ? 1 : 1 + random_below(&seed, length / 4 + 2);
        box.count[a] = 1 + random_below(&seed, vxm_ceil_div(length - box.start[a], box.step[a]));
    }
    return check_box(reader, &box, seed, why);
}

static void check_and_close(vxm_reader *reader, int boxes)
{
    ASSERT_OK(vxm_parallel(&threads, boxes, check_random_box, reader, &error));
    vxm_reader_free(reader);
}

typedef struct tiling {
    vxm_writer *writer;
    vxm_image_info info;
    int64_t size[VXM_MAX_AXES], tiles[VXM_MAX_AXES];
} tiling;

static vxm_status write_tile(void *user, int64_t task, int thread, vxm_error *why)
{
    const tiling *job = user;
    uint64_t seed = (uint64_t)task;
    vxm_box box = whole(&job->info);
    for (int a = 0; a < job->info.ndim; task /= job->tiles[a++]) {
        box.start[a] = (job->tiles[a] - 1 - task % job->tiles[a]) * job->size[a];
        box.count[a] = vxm_min(job->size[a], box.count[a] - box.start[a]);
    }
    const array voxels = make_array(&job->info, &box, &seed);
    visit(&job->info, &box, &voxels, true);
    const vxm_status status =
        job->writer->ops->write(job->writer, &box, voxels.data, voxels.strides, &threads, why);
    free(voxels.block);
    return status;
}

/* Cuts each of the axes named in `split` into three, and writes the tiles backwards. */
static void write_tiles(vxm_writer *writer, const vxm_image_info *info, const char *split)
{
    tiling job = {.writer = writer, .info = *info};
    for (int a = 0; a < info->ndim; a++) {
        job.size[a] = vxm_ceil_div(info->shape[a], strchr(split, info->axes[a]) ? 3 : 1);
        job.tiles[a] = vxm_ceil_div(info->shape[a], job.size[a]);
    }
    ASSERT_OK(vxm_parallel(&threads, vxm_product(job.tiles, info->ndim), write_tile, &job, &error));
}

static int entries_in(const char *folder)
{
    DIR *listing = opendir(folder);
    int count = -2;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

static void spill_gives_back_any_box(void **state)
{
    const vxm_image_info images[] = {IMAGE(VXM_UINT16, "zyx", 5, 37, 41),
                                     IMAGE(VXM_FLOAT64, "zyx", 2, 40, 1500),
                                     IMAGE(VXM_UINT8, "ptczyx", 2, 3, 2, 4, 5, 7),
                                     IMAGE(VXM_INT32, "x", 200003), IMAGE(VXM_INT8, "", 0)};
    for (size_t i = 0; i < VXM_COUNT_OF(images); i++) {
        vxm_writer *writer = NULL;
        vxm_reader *reader = NULL;
        ASSERT_OK(vxm_spill_open("not/there/yet", &images[i], &writer, &reader, &error));
        assert_int_equal(entries_in("."), 0);
        write_tiles(writer, &images[i], "tyx");
        writer->ops->close(writer);
        check_and_close(reader, 24);
    }
}

static void run_store_gives_back_noise_in_any_box(void **state)
{
    const vxm_image_info images[] = {IMAGE(VXM_UINT32, "zyx", 5, 137, 341),
                                     IMAGE(VXM_UINT8, "ptczyx", 2, 3, 2, 4, 5, 7)};
    for (size_t i = 0; i < VXM_COUNT_OF(images); i++) {
        vxm_writer *writer = NULL;
        vxm_reader *reader = NULL;
        ASSERT_OK(vxm_run_store_open(".", &images[i], &writer, &reader, &error));
        write_tiles(writer, &images[i], "ty");
        writer->ops->close(writer);
        check_and_close(reader, 24);
    }
}

static void runs_give_back_their_voxels(void **state)
{
    enum { MOST = 1000 };
    char voxels[4 * MOST + 2 * VXM_RUN_SLACK] = {0}, made[sizeof voxels];
    vxm_voxel_run runs[MOST];
    for (uint64_t trial = 0, seed = 1; trial < 300; trial++) {
        const int item = 1 << trial % 3;
        const int64_t length = 1 + random_below(&seed, MOST);
        int64_t count = 1;
        /* Neighbours differ in just one of their bytes. */
        for (int64_t i = 1; i < length; i++) {
            const bool changes = !random_below(&seed, 1 + (int64_t)trial % 100);
            memcpy(voxels + i * item, voxels + (i - 1) * item, (size_t)item);
            voxels[i * item + random_below(&seed, item)] ^= changes ? 0x41 : 0;
            count += changes;
        }
        assert_int_equal(vxm_find_runs(voxels, length * item, item, runs, count), count);
        const int64_t first = trial % 2 ? item * random_below(&seed, length) : 0,
                      end = length * item -
                            (first ? item * random_below(&seed, length - first / item) : 0);
        vxm_expand_runs(runs, count, made, first, end);
        assert_memory_equal(made + first, voxels + first, (size_t)(end - first));
        if (count > 1)
            assert_int_equal(vxm_find_runs(voxels, length * item, item, runs, count - 1), 0);
    }
}

static vxm_chunk_store_request small_store(void)
{
    return (vxm_chunk_store_request){"scratch/store",
                                     IMAGE(VXM_UINT16, "ptczyx", 1, 2, 1, 9, 37, 41),
                                     {1, 1, 1, 4, 16, 99},
                                     {.pipeline = 1, .inputs = 2}};
}

typedef struct open_store {
    vxm_writer *writer;
    vxm_reader *reader;
} open_store;

static open_store begin_store(const vxm_chunk_store_request *request)
{
    open_store store = {NULL, NULL};
    ASSERT_OK(vxm_chunk_store_open(request, &store.writer, &store.reader, &error));
    return store;
}

static void close_store(open_store store)
{
    store.writer->ops->close(store.writer);
    vxm_reader_free(store.reader);
}

static void fill_store(const vxm_chunk_store_request *request, const char *split)
{
    const open_store store = begin_store(request);
    write_tiles(store.writer, &request->info, split);
    store.writer->ops->close(store.writer);
    check_and_close(store.reader, 24);
}

static bool store_holds(open_store store, const vxm_box *box)
{
    bool holds = false;
    ASSERT_OK(vxm_journal_holds(store.writer->journal, box, &threads, &holds, &error));
    return holds;
}

static void a_chunk_store_gives_back_any_box(void **state)
{
    vxm_chunk_store_request requests[] = {small_store(), small_store(), small_store()};
    requests[1].info = IMAGE(VXM_FLOAT64, "ptczyx", 1, 1, 1, 5, 40, 1500);
    requests[1].chunk[5] = 1500;
    requests[2].info = IMAGE(VXM_UINT8, "ptczyx", 2, 3, 2, 4, 5, 7);
    requests[2].chunk[5] = 2;
    for (size_t i = 0; i < VXM_COUNT_OF(requests); i++) {
        fill_store(&requests[i], i % 2 ? "z" : "tyx");
        assert_true(vxm_chunk_store_is_whole(&requests[i]));
    }
    struct stat facts;
    assert_int_equal(stat("scratch/store", &facts), 0);
    assert_int_equal(facts.st_mode & ACCESSPERMS, S_IRWXU);
    assert_int_equal(symlink("elsewhere", "scratch/store/voxmill-chunk-notes"), 0);
    vxm_chunk_store_remove("scratch/store");
    assert_int_equal(entries_in("scratch/store"), 1);
    assert_int_equal(unlink("scratch/store/voxmill-chunk-notes"), 0);
    vxm_chunk_store_remove("scratch/store");
    assert_int_equal(entries_in("scratch"), 0);
}

static void a_chunk_store_resumes_only_its_own_job(void **state)
{
    const vxm_chunk_store_request first = small_store();
    assert_false(vxm_chunk_store_is_whole(&first));
    fill_store(&first, "yx");
    assert_int_equal(truncate("scratch/store/voxmill-chunk-0", 10), 0);
    assert_false(vxm_chunk_store_is_whole(&first));

    vxm_chunk_store_request again = first;
    again.chunk[3] = 2;
    open_store store = begin_store(&again);
    assert_int_equal(store.writer->chunk[3], 4);
    assert_int_equal(store.writer->chunk[5], 41);
    const vxm_box all = whole(&first.info);
    vxm_box later = all;
    later.start[1] = later.count[1] = 1;
    assert_true(store_holds(store, &later));
    assert_false(store_holds(store, &all));
    const uint16_t junk = 7;
    write_tiles(store.writer, &first.info, "z");
    ASSERT_OK(store.writer->ops->write(store.writer, &later, &junk, (int64_t[VXM_MAX_AXES]){0},
                                       &threads, &error));
    store.writer->ops->close(store.writer);
    check_and_close(store.reader, 8);
    assert_true(vxm_chunk_store_is_whole(&again));

    vxm_chunk_store_request others[] = {again, again, again, again, again};
    others[0].resumption.inputs++;
    others[1].resumption.revision++;
    others[2].resumption.starts_afresh = true;
    others[3].resumption = (vxm_resumption){.rank = 0};
    others[4].info.type = VXM_INT16;
    for (size_t i = 0; i < VXM_COUNT_OF(others); i++) {
        fill_store(&first, "");
        assert_false(vxm_chunk_store_is_whole(&others[i]));
        store = begin_store(&others[i]);
        assert_int_equal(store.writer->chunk[3], 2);
        assert_false(store_holds(store, &later));
        assert_int_equal(entries_in("scratch/store"), 1);
        close_store(store);
    }
}

static void ranks_share_a_chunk_store_and_other_jobs_do_not(void **state)
{
    for (int identified = 0; identified < 2; identified++) {
        vxm_chunk_store_request leader = small_store();
        leader.resumption = (vxm_resumption){.pipeline = (uint64_t)identified};
        vxm_chunk_store_request follower = leader;
        follower.resumption.rank = 1;
        follower.chunk[3] = 1;
        open_store refused;
        assert_int_equal(vxm_chunk_store_open(&follower, &refused.writer, &refused.reader, &error),
                         VXM_ERROR_IO);
        assert_non_null(strstr(error.message, "--scratch"));
        const open_store store = begin_store(&leader);
        fill_store(&follower, "zx");
        assert_int_equal(vxm_chunk_store_open(&leader, &refused.writer, &refused.reader, &error),
                         VXM_ERROR_IO);
        assert_non_null(strstr(error.message, "another job"));
        store.writer->ops->close(store.writer);
        check_and_close(store.reader, 8);
        assert_int_equal(vxm_chunk_store_is_whole(&leader), identified);
    }
}

static void a_chunk_store_beyond_the_disk_names_the_option(void **state)
{
    vxm_chunk_store_request request = small_store();
    request.info = IMAGE(VXM_FLOAT64, "ptczyx", 1, 1, 1, 1 << 18, 1 << 18, 1 << 18);
    open_store refused;
    assert_int_equal(vxm_chunk_store_open(&request, &refused.writer, &refused.reader, &error),
                     VXM_ERROR_IO);
    assert_non_null(strstr(error.message, "No space"));
    assert_non_null(strstr(error.message, "--scratch"));
    assert_int_equal(entries_in("scratch"), 0);
}

#ifdef VXM_HAVE_TIFF
#include <tiffio.h>

static vxm_writer *begin(const char *path, const char *compress, const vxm_image_info *info,
                         bool overwrite)
{
    const vxm_output_request request = {path, compress, .overwrite = overwrite, .info = *info};
    vxm_writer *writer = NULL;
    ASSERT_OK(vxm_writer_open(&request, &warnings, &writer, &error));
    return writer;
}

static void save(const char *path, const char *compress, vxm_image_info info, const char *split)
{
    vxm_writer *writer = begin(path, compress, &info, true);
    write_tiles(writer, &info, split);
    ASSERT_OK(writer->ops->commit(writer, &threads, &error));
    writer->ops->close(writer);
}

static vxm_reader *open_image(const char *name, char join, const char *shape)
{
    vxm_reader *reader = NULL;
    ASSERT_OK(vxm_reader_open(&name, 1, join, NULL, &warnings, &reader, &error));
    assert_int_equal(warnings.count, 0);
    assert_string_equal(vxm_shape_string(&reader->info).text, shape);
    return reader;
}

static void files_take_and_give_any_box(void **state)
{
    const struct {
        vxm_image_info info;
        const char *stored;
    } cases[] = {{IMAGE(VXM_UINT16, "zyx", 3, 301, 293), "3 x 301 x 293 (zyx)"},
                 {IMAGE(VXM_UINT8, "yxc", 31, 29, 3), "3 x 31 x 29 (cyx)"},
                 {IMAGE(VXM_FLOAT32, "xctzy", 7, 2, 3, 4, 5), "3 x 4 x 2 x 5 x 7 (tzcyx)"},
                 {IMAGE(VXM_INT32, "zyxc", 4, 9, 11, 2), "4 x 9 x 11 x 2 (zyxc)"},
                 {IMAGE(VXM_INT16, "pzyx", 2, 1, 1, 6), "2 x 1 x 6 (pyx)"},
                 {IMAGE(VXM_FLOAT64, "zx", 5, 17), "5 x 17 (zx)"},
                 {IMAGE(VXM_UINT32, "t", 19), "19 (t)"},
                 {IMAGE(VXM_INT8, "", 0), "a single value"}};
    const char *const compressions[] = {NULL, "deflate:1", "lzw"};
    for (size_t i = 0; i < VXM_COUNT_OF(cases); i++) {
        for (size_t c = 0; c < VXM_COUNT_OF(compressions); c++) {
            save("a.tif", compressions[c], cases[i].info, c % 2 ? "zy" : "tcx");
            vxm_reader *reader = open_image("a.tif", 0, cases[i].stored);
            assert_int_equal(reader->compressed, c > 0);
            check_and_close(reader, 16);
        }
    }
    assert_int_equal(entries_in("."), 1);
}

/* Frames of several chunks, so that some boxes cover one and others meet in the temporary file. */
static void every_format_takes_and_gives_any_box(void **state)
{
    static const char *const outputs[][2] = {
        {"a.npy", NULL},       {"a.mrc", NULL},    {"a.ome.tif", NULL},       {"a.h5", NULL},
        {"a.h5", "deflate:1"}, {"a.nxs", "blosc"}, {"a.zarr", "none"},        {"a.zarr", "zstd"},
        {"a.nii", NULL},       {"a.nii.gz", NULL}, {"f/{z}.png", "deflate:1"}};
    for (size_t o = 0; o < VXM_COUNT_OF(outputs); o++) {
        const char *name = outputs[o][0];
        if (vxm_output_check(name, outputs[o][1], NULL, &error) != VXM_OK && !getenv("CI")) {
            print_message("Skipped %s\n", error.message);
            continue;
        }
        save(name, outputs[o][1], IMAGE(VXM_UINT16, "zyx", 2, 1031, 521), o % 2 ? "zy" : "x");
        check_and_close(open_image(*name == 'f' ? "f" : name, 0, "2 x 1031 x 521 (zyx)"), 8);
    }
}

static void series_take_and_give_any_box(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT16, "zcyx", 70, 2, 9, 11);
    const char *const splits[] = {"z", "zyx", "c"};
    for (size_t s = 0; s < VXM_COUNT_OF(splits); s++) {
        save("out/f_{z}.tif", s == 1 ? "lzw" : NULL, info, splits[s]);
        assert_int_equal(entries_in("out"), 70);
        check_and_close(open_image("out", 0, "70 x 2 x 9 x 11 (zcyx)"), 24);
    }
    save("c/{c}.tif", NULL, IMAGE(VXM_FLOAT32, "czyx", 2, 3, 300, 200), "y");
    check_and_close(open_image("c", 'c', "2 x 3 x 300 x 200 (czyx)"), 8);
}

typedef struct page_form {
    const char *mode;
    int compression;
    bool planar;
    uint32_t tile; /* 0 for strips */
    uint32_t strip;
} page_form;

static void save_chunks(TIFF *tiff, const vxm_image_info *info, int64_t z, const page_form *form)
{
    const int64_t height = form->tile ? form->tile : form->strip;
    const int64_t width = form->tile ? form->tile : info->shape[2];
    vxm_box box = {{z}, {1, height, width, form->planar ? 1 : info->shape[3]}, {1, 1, 1, 1}};
    const int64_t chunks[] = {form->planar ? info->shape[3] : 1,
                              vxm_ceil_div(info->shape[1], height),
                              vxm_ceil_div(info->shape[2], width)};
    array voxels = {.data = malloc((size_t)vxm_product(box.count, 4) * 2)};
    vxm_dense_strides(4, box.count, 2, voxels.strides);
    int64_t at[3] = {0};
    uint32_t chunk = 0;
    do {
        box.start[3] = at[0];
        box.start[1] = at[1] * height;
        box.start[2] = at[2] * width;
        box.count[1] = form->tile ? height : vxm_min(height, info->shape[1] - box.start[1]);
        visit(info, &box, &voxels, true);
        assert_true((form->tile ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(
                        tiff, chunk++, voxels.data, vxm_product(box.count, 4) * 2) > 0);
    } while (vxm_next_index(3, chunks, at));
    free(voxels.data);
}

/* Saves uint16 zyxc, with pages in the given forms by turns and directories of uneven size. */
static void save_with_libtiff(const vxm_image_info *info, const page_form *forms, size_t count)
{
    TIFF *tiff = TIFFOpen("a.tif", forms->mode);
    for (int64_t z = 0; z < info->shape[0]; z++) {
        const page_form *form = &forms[(size_t)z % count];
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)info->shape[1]);
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)info->shape[2]);
        TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)info->shape[3]);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 16);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
        TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                     form->planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, form->compression);
        TIFFSetField(tiff, TIFFTAG_PAGENAME, z % 3 ? "a page" : "a page with a longer name");
        if (form->tile) {
            TIFFSetField(tiff, TIFFTAG_TILELENGTH, form->tile);
            TIFFSetField(tiff, TIFFTAG_TILEWIDTH, form->tile);
        } else {
            TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, form->strip);
        }
        save_chunks(tiff, info, z, form);
        assert_true(TIFFWriteDirectory(tiff));
    }
    TIFFClose(tiff);
}

static void strips_and_tiles_give_any_box(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT16, "zyxc", 7, 45, 37, 3);
    const page_form forms[] = {
        {"w", COMPRESSION_NONE, false, 0, 4},  {"wb", COMPRESSION_NONE, false, 16, 0},
        {"w8", COMPRESSION_LZW, false, 0, 7},  {"wb8", COMPRESSION_ADOBE_DEFLATE, false, 32, 0},
        {"wb", COMPRESSION_NONE, true, 0, 45}, {"w", COMPRESSION_PACKBITS, true, 16, 0},
        {"w", COMPRESSION_LZW, true, 0, 8}};
    const int64_t chunk_voxels[] = {1, 16 * 3, 7 * 37 * 3, 32 * 32 * 3, 1, 16 * 16, 8 * 37};
    for (size_t f = 0; f < VXM_COUNT_OF(forms); f++) {
        save_with_libtiff(&info, &forms[f], 1);
        vxm_reader *reader = open_image(
            "a.tif", 0, forms[f].planar ? "7 x 3 x 45 x 37 (zcyx)" : "7 x 45 x 37 x 3 (zyxc)");
        assert_int_equal(vxm_product(reader->chunk, 4), chunk_voxels[f]);
        check_and_close(reader, 40);
    }
    save_with_libtiff(&info, forms, 4);
    check_and_close(open_image("a.tif", 0, "7 x 45 x 37 x 3 (zyxc)"), 40);
}

static void a_huge_strip_is_read_in_bands(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT16, "zyxc", 1, 900, 800, 3);
    save_with_libtiff(&info, &(page_form){"w", COMPRESSION_ADOBE_DEFLATE, false, 0, 900}, 1);
    vxm_reader *reader = open_image("a.tif", 0, "900 x 800 x 3 (yxc)");
    struct stat file;
    assert_int_equal(stat("a.tif", &file), 0);
    assert_in_range(reader->thread_bytes, file.st_size, file.st_size + VXM_MIB);
    const int64_t tops[] = {100, 150, 700, 0, 120, 850};
    for (size_t i = 0; i < VXM_COUNT_OF(tops); i++)
        ASSERT_OK(check_box(reader, &(vxm_box){{tops[i]}, {50, 800, 3}, {1, 1, 1}}, i, &error));
    vxm_reader_free(reader);
}

static void a_file_that_shrinks_or_changes_is_an_error(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT16, "zyx", 4, 30, 30);
    const vxm_box box = whole(&info);
    for (int compressed = 0; compressed < 2; compressed++) {
        save("a.tif", compressed ? "lzw" : NULL, info, "");
        vxm_reader *reader = open_image("a.tif", 0, "4 x 30 x 30 (zyx)");
        assert_int_equal(truncate("a.tif", 3000), 0);
        assert_int_equal(check_box(reader, &box, 0, &error), VXM_ERROR_IO);
        assert_non_null(strstr(error.message, "a.tif: the file is truncated"));
        vxm_reader_free(reader);
    }
    save("out/{z}.tif", NULL, info, "");
    vxm_reader *reader = open_image("out", 0, "4 x 30 x 30 (zyx)");
    save("out/2.tif", NULL, IMAGE(VXM_UINT16, "yx", 3, 3), "");
    assert_int_equal(check_box(reader, &box, 0, &error), VXM_ERROR_IO);
    assert_non_null(strstr(error.message, "out/2.tif: the file changed"));
    vxm_reader_free(reader);
}

static void a_cancelled_output_leaves_nothing(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT8, "zyx", 4, 9, 9);
    const char *const paths[] = {"new/deep/a.tif", "new/deep/{z}/a.tif"};
    const atomic_bool cancel = true;
    for (int i = 0; i < 4; i++) {
        vxm_writer *writer = begin(paths[i % 2], i / 2 ? "lzw" : NULL, &info, false);
        write_tiles(writer, &info, i / 2 ? "y" : "z");
        assert_int_equal(
            writer->ops->commit(writer, &(vxm_threads){.count = 1, .cancel = &cancel}, &error),
            VXM_CANCELLED);
        writer->ops->close(writer);
        assert_int_equal(entries_in("."), 0);
    }
}

static void a_name_taken_during_the_job_is_not_clobbered(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT8, "zyx", 4, 9, 9);
    vxm_writer *writer = begin("a.tif", NULL, &info, false);
    write_tiles(writer, &info, "z");
    save("a.tif", NULL, IMAGE(VXM_UINT8, "yx", 2, 3), "");
    assert_int_equal(writer->ops->commit(writer, &threads, &error), VXM_ERROR_IO);
    writer->ops->close(writer);
    check_and_close(open_image("a.tif", 0, "2 x 3 (yx)"), 1);
    assert_int_equal(entries_in("."), 1);
}

static void a_series_that_cannot_be_placed_restores_the_older_one(void **state)
{
    const vxm_image_info info = IMAGE(VXM_UINT8, "zyx", 4, 9, 9);
    save("out/{z}.tif", NULL, IMAGE(VXM_UINT8, "zyx", 2, 5, 5), "");
    vxm_writer *writer = begin("out/{z}.tif", NULL, &info, true), *rival = NULL;
    const vxm_output_request same = {.path = "out/{z}.tif", .overwrite = true, .info = info};
    assert_int_equal(vxm_writer_open(&same, &warnings, &rival, &error), VXM_ERROR_IO);
    assert_non_null(strstr(error.message, "another job"));
    write_tiles(writer, &info, "z");
    assert_int_equal(mkdir("out/3.tif", 0777), 0);
    assert_int_equal(writer->ops->commit(writer, &threads, &error), VXM_ERROR_IO);
    writer->ops->close(writer);
    assert_int_equal(entries_in("out"), 3);
    check_and_close(open_image("out", 0, "2 x 5 x 5 (zyx)"), 1);
}

static void an_output_beyond_the_disk_fails_at_once(void **state)
{
    const char *const paths[] = {"new/a.tif", "new/{z}.tif"};
    for (int i = 0; i < 2; i++) {
        const vxm_output_request request = {
            .path = paths[i], .info = IMAGE(VXM_FLOAT64, "zyx", 1 << 12, 1 << 20, 1 << 20)};
        vxm_writer *writer = NULL;
        assert_int_equal(vxm_writer_open(&request, &warnings, &writer, &error), VXM_ERROR_IO);
        assert_non_null(strstr(error.message, ".tif: cannot write"));
        assert_int_equal(entries_in("."), 0);
    }
}

#else

static void a_build_without_libtiff_names_the_package(void **state)
{
    assert_int_equal(vxm_output_check("a.tif", NULL, &error), VXM_ERROR_IO);
    assert_non_null(strstr(error.message, "install libtiff-dev"));
}

#endif

static int enter_new_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *folder;
    if (asprintf(&folder, "%s/voxmill-io-XXXXXX", parent && *parent == '/' ? parent : "/tmp") < 0)
        return -1;
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    return remove(path);
}

static int remove_folder(void **state)
{
    const int code = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    vxm_strings_clear(&warnings);
    return code;
}

enum { RIVALS = 2, RACES = 3000 };

typedef struct race {
    atomic_int arrived, won;
} race;

/* The rivals spin, so that they leave each start line within nanoseconds of each other. */
static void *take_names(void *user)
{
    race *all = user;
    const vxm_path own = vxm_path_format("own-%p", (void *)&user);
    for (int round = 0; round < RACES; round++) {
        const vxm_path name = vxm_path_format("name-%d", round);
        fclose(fopen(own.text, "we"));
        atomic_fetch_add(&all->arrived, 1);
        for (int spins = 0; atomic_load(&all->arrived) < RIVALS * (round + 1); spins++)
            if (spins > 10000)
                sched_yield();
        all->won += vxm_move_into_place(own.text, name.text, false, NULL) == VXM_OK;
    }
    return NULL;
}

static void only_one_of_two_jobs_gets_a_name(void **state)
{
    race all = {0};
    pthread_t rival;
    assert_true(vxm_thread_start(&rival, take_names, &all));
    take_names(&all);
    pthread_join(rival, NULL);
    assert_int_equal(all.won, RACES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_new_folder, remove_folder)

static void check_bulk_copy(void *(*copy)(void *, const void *, size_t))
{
    enum { ROOM = 6000, LINE = 64 };
    static _Alignas(LINE) char from[ROOM], to[ROOM], wanted[ROOM];
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)(i % 251);
    for (size_t bytes = 0; bytes + 2 * LINE < ROOM; bytes += 7)
        for (size_t offset = 0; offset <= LINE; offset++) {
            memset(to, POISON, ROOM);
            memset(wanted, POISON, ROOM);
            memcpy(wanted + offset, from + bytes % LINE, bytes);
            copy(to + offset, from + bytes % LINE, bytes);
            assert_int_equal(memcmp(to, wanted, ROOM), 0);
        }
}

static void bulk_copies_take_any_length_and_alignment(void **state)
{
    check_bulk_copy(vxm_copy_past_cache);
    check_bulk_copy(vxm_copy_prefetching);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bulk_copies_take_any_length_and_alignment),
        TEST(spill_gives_back_any_box),
        TEST(run_store_gives_back_noise_in_any_box),
        TEST(runs_give_back_their_voxels),
        TEST(only_one_of_two_jobs_gets_a_name),
        TEST(a_chunk_store_gives_back_any_box),
        TEST(a_chunk_store_resumes_only_its_own_job),
        TEST(ranks_share_a_chunk_store_and_other_jobs_do_not),
        TEST(a_chunk_store_beyond_the_disk_names_the_option),
#ifdef VXM_HAVE_TIFF
        TEST(files_take_and_give_any_box),
        TEST(every_format_takes_and_gives_any_box),
        TEST(series_take_and_give_any_box),
        TEST(strips_and_tiles_give_any_box),
        TEST(a_huge_strip_is_read_in_bands),
        TEST(a_file_that_shrinks_or_changes_is_an_error),
        TEST(a_cancelled_output_leaves_nothing),
        TEST(a_name_taken_during_the_job_is_not_clobbered),
        TEST(a_series_that_cannot_be_placed_restores_the_older_one),
        TEST(an_output_beyond_the_disk_fails_at_once),
#else
        TEST(a_build_without_libtiff_names_the_package),
#endif
    };
    if (vxm_pool_create(2 * LANES, &threads.pool, NULL) != VXM_OK)
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    vxm_pool_free(threads.pool);
    return failures;
}
