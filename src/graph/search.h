/* Searches: numbers from the data that a step needs before it can add its nodes.
 *
 * Until the job has a search's answer, the step builds on a provisional one. The job then runs just
 * that search, and binds its pipeline again. Searches are numbered in the order of asking, and are
 * run in that order, so none looks at data that a provisional answer has shaped. */
#ifndef VXM_GRAPH_SEARCH_H
#define VXM_GRAPH_SEARCH_H

#include "graph/graph.h"

enum { VXM_ANSWER_NUMBERS = 8, VXM_NO_SEARCH = -1 };

typedef struct vxm_answer {
    double numbers[VXM_ANSWER_NUMBERS];
} vxm_answer;

/* The searches of one binding. */
typedef struct vxm_searches {
    const vxm_answer *answers; /* of the first ones */
    int answer_count;
    int count;          /* that steps have asked for so far */
    bool decides_shape; /* one without an answer does */
    /* The search that the graph is built for, or VXM_NO_SEARCH. Once `last` is computed, `found`
     * has its answer. */
    int wanted;
    vxm_value *last;
    vxm_answer found;
} vxm_searches;

/* Adds the nodes of a search. `*last` is the result of the host function that fills in `answer`. */
typedef vxm_status vxm_search_fn(const void *user, vxm_answer *answer, vxm_value **last,
                                 vxm_error *error);

/* Gives the answer, or NULL if the step must assume one. `decides_shape` says whether the shape of
 * the step's result depends on it. In a graph that is built for this search, it calls `add` and
 * then ends the binding with VXM_CANCELLED. */
vxm_status vxm_ask(vxm_graph *graph, vxm_search_fn *add, const void *user, bool decides_shape,
                   const vxm_answer **answer, vxm_error *error);

#endif
