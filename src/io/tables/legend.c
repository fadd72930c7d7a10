#include "io/tables/legend.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "io/tables/text.h"

enum { MAX_ROWS = 18, ROW_HEIGHT = 22, SWATCH_WIDTH = 20, NAME_INDENT = 28, WIDEST_NAME = 280 };

static vxm_colour mix(vxm_colour from, vxm_colour to, double share)
{
    vxm_colour mixed = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        const double level = ((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share;
        mixed |= (vxm_colour)lround(level) << shift;
    }
    return mixed;
}

vxm_colour vxm_group_colour(size_t group, size_t count)
{
    static const vxm_colour distinct[] = {0x2468b4, 0xe8781a, 0x1f9a62, 0xc8305a,
                                          0x7e57c2, 0x8a5a2b, 0x22b0cc, 0x555555};
    static const vxm_colour scale[] = {0x35196e, 0x2468b4, 0x1fa58a, 0xa3bd2a, 0xf08c1a, 0xc02634};
    if (count <= VXM_COUNT_OF(distinct))
        return distinct[group];
    const size_t spans = VXM_COUNT_OF(scale) - 1;
    const double place = (double)(group * spans) / (double)(count - 1);
    const size_t span = place < (double)spans ? (size_t)place : spans - 1;
    return mix(scale[span], scale[span + 1], place - (double)span);
}

/* "t=3 c=0", or "t=3 DAPI" */
static vxm_string group_name(const vxm_measurements *found, size_t group)
{
    char name[1024] = "";
    for (const char *letter = found->groups.axes; *letter; letter++) {
        const int64_t index = vxm_group_index(found, group, *letter);
        const char *channel =
            *letter == 'c' && found->channels.count ? found->channels.items[index] : "";
        const size_t length = strlen(name);
        if (*channel)
            snprintf(name + length, sizeof name - length, " %.800s", channel);
        else
            snprintf(name + length, sizeof name - length, " %c=%lld", *letter, (long long)index);
    }
    return vxm_fit_title(name + 1, VXM_FONT_SIZE, WIDEST_NAME);
}

int vxm_legend_width(const vxm_measurements *found)
{
    if (found->count == 1)
        return 0;
    /* The last group has the longest numbers, but any channel may have the longest name. */
    double widest = 0;
    for (size_t group = found->channels.count ? 0 : found->count - 1; group < found->count; group++)
        widest = fmax(widest, vxm_text_width(group_name(found, group).text, VXM_FONT_SIZE));
    return NAME_INDENT + (int)widest;
}

void vxm_draw_legend(const vxm_frame *frame, const vxm_measurements *found)
{
    if (found->count == 1)
        return;
    vxm_canvas *canvas = frame->canvas;
    const vxm_point corner = {frame->right + 2 * VXM_FRAME_INSET, VXM_FRAME_TOP};
    const size_t last = found->count - 1;
    const size_t stride = (size_t)vxm_ceil_div((int64_t)last, MAX_ROWS - 1);
    for (size_t row = 0; row * stride < last + stride; row++) {
        const size_t group = row * stride < last ? row * stride : last;
        const double y = corner.y + ROW_HEIGHT * ((double)row + 0.5);
        canvas->line(canvas, (vxm_point[]){{corner.x, y}, {corner.x + SWATCH_WIDTH, y}}, 2, 4,
                     vxm_group_colour(group, found->count));
        const vxm_string name = group_name(found, group);
        canvas->text(canvas, &(vxm_label){.text = name.text,
                                          .at = {corner.x + NAME_INDENT, y + 5},
                                          .size = VXM_FONT_SIZE,
                                          .colour = VXM_INK});
    }
}
