/* A pipeline that branches, drawn from a seed, and what each of its results must be. */
#ifndef SUPPORT_RANDOM_GRAPH_H
#define SUPPORT_RANDOM_GRAPH_H

#include "support/job.h"

enum { MAX_GRAPH_NODES = 1 + MAX_OPERANDS };

typedef struct graph_node {
    phrase step;
    int parent;
    int operand_node; /* the earlier node that is the step's operand, or -1 */
    image operand;    /* or else an array, if this has data */
    bool is_used, is_written;
    /* What the step gave when it ran alone, on the arrays that the earlier nodes gave. */
    image result;
    vxm_report *measured; /* in place of `result`, for a measurement */
} graph_node;

typedef struct random_graph {
    phrase label, text;
    graph_node nodes[MAX_GRAPH_NODES]; /* the first is the input */
    int node_count;
    bool ends_with_write; /* or else the last result goes to the sink without a name */
} random_graph;

/* The steps run one at a time on `context`, so the graph must run on back ends of the same bits. */
void random_graph_create(random_graph *g, int seed, vxm_context *context);
/* Runs the graph as one job, with a random layout for each endpoint. If that succeeds, notes a
 * failure for each result that differs in any bit. The outcome has no `result`. */
outcome random_graph_check(const random_graph *g, vxm_context *context, const char *label,
                           int cuda_ordinal, dice layouts);
void random_graph_free(random_graph *g);

#endif
