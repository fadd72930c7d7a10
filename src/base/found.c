#include "base/found.h"

#include <stdlib.h>

vxm_status vxm_found_add(vxm_found_list *list, vxm_found_entry entry, double **values,
                         vxm_error *error)
{
    vxm_found_entry *grown = realloc(list->entries, (list->count + 1) * sizeof *grown);
    if (!grown)
        return VXM_FAIL_MEMORY(error);
    list->entries = grown;
    *values = entry.values = calloc(entry.count, sizeof *entry.values);
    if (!entry.values)
        return VXM_FAIL_MEMORY(error);
    grown[list->count++] = entry;
    return VXM_OK;
}

void vxm_found_clear(vxm_found_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->entries[i].values);
    free(list->entries);
    *list = (vxm_found_list){.count = 0};
}
