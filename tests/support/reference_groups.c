#include "support/reference_groups.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *per_letters(const step_call *call)
{
    const char *per = call_value(call, "per", "c");
    return strcmp(per, "none") == 0 ? "" : per;
}

int64_t group_count(const vxm_image_info *info, const char *letters)
{
    return group_of(info, letters, voxel_count(info) - 1) + 1;
}

int64_t group_of(const vxm_image_info *info, const char *letters, int64_t offset)
{
    int64_t group = 0;
    for (int a = 0; a < info->ndim; a++)
        if (strchr(letters, info->axes[a]))
            group = group * info->shape[a] + offset / axis_stride(info, a) % info->shape[a];
    return group;
}

const char *volume_letters(const vxm_image_info *info)
{
    return find_axis(info, 'z') >= 0 ? "ptc" : "pc";
}

sample sample_create(const reference *data, const char *letters, int64_t group)
{
    const int64_t count = voxel_count(&data->info);
    sample s = {.sorted = allocate(count, sizeof *s.sorted)};
    for (int64_t i = 0; i < count; i++) {
        const double value = data->values[i];
        if (group_of(&data->info, letters, i) != group)
            continue;
        if (isfinite(value))
            s.sorted[s.count++] = value;
        s.nan += isnan(value) != 0;
        s.minus_infinite += value == -INFINITY;
        s.plus_infinite += value == INFINITY;
    }
    qsort(s.sorted, (size_t)s.count, sizeof *s.sorted, compare_values);
    return s;
}

double percentile_of(const sample *s, double percent)
{
    const double rank = ceil((double)s->count * (percent / 100));
    return s->count ? s->sorted[rank < 1 ? 0 : (int64_t)rank - 1] : NAN;
}
