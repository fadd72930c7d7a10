/* The reference, cases and random calls of crop. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

typedef struct slice {
    int64_t start, step, count;
    bool drops_axis;
    const char *list; /* such as 2,0,1, in place of start and step; may be NULL */
} slice;

static int64_t slice_end(int64_t given, int64_t length, int64_t step)
{
    const int64_t index = given < 0 ? given + length : given;
    const int64_t lowest = step < 0 ? -1 : 0, highest = lowest + length;
    if (index < lowest)
        return lowest;
    return index > highest ? highest : index;
}

static int64_t index_at(const slice *s, int64_t position)
{
    const char *at = s->list;
    for (int64_t i = 0; at && i < position; i++)
        at = strchr(at, ',') + 1;
    return at ? strtoll(at, NULL, 10) : s->start + position * s->step;
}

static slice parse_slice(const char *text, int64_t length)
{
    if (strchr(text, ',')) {
        slice s = {.step = 1, .count = 1, .list = text};
        for (const char *at = text; *at; at++)
            s.count += *at == ',';
        for (int64_t i = 0; i < s.count; i++)
            s.count *= index_at(&s, i) < length;
        return s;
    }
    int64_t parts[3] = {0};
    bool given[3] = {false};
    const bool single = strchr(text, ':') == NULL;
    for (int i = 0; i < 3; i++) {
        char *end;
        parts[i] = strtoll(text, &end, 10);
        given[i] = end != text;
        text = end + (*end == ':');
    }
    if (single)
        return (slice){parts[0] < 0 ? parts[0] + length : parts[0], 1,
                       parts[0] >= -length && parts[0] < length, true, NULL};
    const int64_t step = given[2] ? parts[2] : 1, far = step < 0 ? -length - 1 : length;
    slice s = {.start = slice_end(given[0] ? parts[0] : -1 - far, length, step), .step = step};
    const int64_t stop = slice_end(given[1] ? parts[1] : far, length, step);
    for (int64_t i = s.start; step > 0 ? i < stop : i > stop; i += step)
        s.count++;
    return s;
}

static bool apply_crop(const step_call *call, reference *data)
{
    vxm_image_info info = data->info;
    slice slices[VXM_MAX_AXES] = {{0}};
    for (int a = 0; a < info.ndim; a++)
        slices[a] = parse_slice(":", info.shape[a]);
    for (int k = 0; k < call->count; k++) {
        const int a = named_axis(&info, call->keys[k][0]);
        if (a < 0)
            return false;
        slices[a] = parse_slice(call->values[k], info.shape[a]);
        info.shape[a] = slices[a].count;
        info.spacing[a] *= (double)llabs(slices[a].step);
    }
    if (voxel_count(&info) == 0)
        return false;
    reference result = reference_create(info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        int64_t from = 0;
        for (int a = 0; a < info.ndim; a++)
            from = from * data->info.shape[a] + index_at(&slices[a], position[a]);
        result.values[i++] = data->values[from];
    } while (next_position(info.ndim, info.shape, position));
    for (int a = info.ndim - 1; a >= 0; a--)
        if (slices[a].drops_axis)
            drop_axis(&result.info, a);
    reference_replace(data, result);
    return true;
}

static const char *const croppable[] = {"z7 y11 x13",  "z1 y1 x1",    "z2 y3 x2",
                                        "t5 y6 x7",    "x9 y7 z5 t2", "z3 y7 x5 c3",
                                        "z2 y3 x4099", "z5 y37 x131", NULL};

static const row rows[] = {
    {"x=1:;y=1:-1 x=2:-2;z=::2 y=1::3 x=::5;x=::-1;z=::-1 y=-2:0:-2 x=5::-3;z=0;y=-1;"
     "z=1 y=2 x=-2;x=-100:100 y=:1000:2;y=100:-100:-1;x=3:3;x=20",
     croppable, EACH_ONCE},
    {"t=1: c=0;c=::-1 t=-1 z=1:;t=::2 z=0 y=1 x=1:;c=1,0;c=1,0,1 x=::-2;c=0,0 z=1;c=0,9",
     hyperstacks, EACH_ONCE},
    {0}};

static phrase draw_slice(int64_t length, dice *d)
{
    static const int64_t steps[] = {1, 1, 1, 2, 3, -1, -2};
    const int64_t low = dice_between(d, 0, length / 3);
    const int64_t high = length - 1 - dice_between(d, 0, (length - 1) / 3);
    const int64_t step = DICE_PICK(d, steps);
    if (dice_one_in(d, 10))
        return phrase_of("%" PRId64, low);
    if (step > 0)
        return phrase_of("%" PRId64 ":%" PRId64 ":%" PRId64, low, high + 1, step);
    return phrase_of("%" PRId64 ":%" PRId64 ":%" PRId64, high, low - length - 1, step);
}

static phrase draw(draft *state, const char *name)
{
    if (state->info.ndim == 0)
        return (phrase){""};
    phrase step = phrase_of("crop");
    const int64_t certain = dice_between(&state->dice, 0, state->info.ndim - 1);
    for (int a = 0; a < state->info.ndim; a++)
        if (a == certain || dice_one_in(&state->dice, 3))
            phrase_add(&step, " %c=%s", state->info.axes[a],
                       draw_slice(state->info.shape[a], &state->dice).text);
    return step;
}

STEP_TEST(crop) = {
    .name = "crop",
    .reference = apply_crop,
    .rows = rows,
    .draw = draw,
};
