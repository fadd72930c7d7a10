#include "io/tables/legend.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "io/tables/font.h"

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

/* "t=3 c=0" */
static vxm_string group_name(const vxm_measurements *found, size_t group)
{
    const vxm_image_info *groups = &found->groups;
    vxm_string name = {""};
    size_t stride = found->count;
    for (int axis = 0; axis < groups->ndim; axis++) {
        stride /= (size_t)groups->shape[axis];
        const size_t length = strlen(name.text);
        snprintf(name.text + length, sizeof name.text - length, "%s%c=%zu", axis ? " " : "",
                 groups->axes[axis], group / stride % (size_t)groups->shape[axis]);
    }
    return name;
}

int vxm_legend_width(const vxm_measurements *found)
{
    if (found->count == 1)
        return 0;
    const double longest = vxm_text_width(group_name(found, found->count - 1).text, VXM_FONT_SIZE);
    return NAME_INDENT + (int)fmin(longest, WIDEST_NAME);
}

void vxm_draw_legend(vxm_canvas *canvas, const vxm_measurements *found, vxm_point corner,
                     vxm_colour ink)
{
    if (found->count == 1)
        return;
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
                                          .colour = ink});
    }
}
