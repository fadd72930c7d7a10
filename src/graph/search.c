#include "graph/search.h"

vxm_status vxm_ask(vxm_graph *graph, vxm_search_fn *add, const void *user, bool decides_shape,
                   const vxm_answer **answer, vxm_error *error)
{
    vxm_searches *searches = graph->searches;
    const int number = searches->count++;
    *answer = number < searches->answer_count ? &searches->answers[number] : NULL;
    searches->decides_shape |= decides_shape && !*answer;
    if (number != searches->wanted)
        return VXM_OK;
    vxm_value *last;
    VXM_TRY(add(user, &searches->found, &last, error));
    searches->last = last;
    return VXM_FAIL_CANCELLED(error);
}
