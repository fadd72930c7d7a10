/* How the ranks end together. Each of the others bids the leader farewell, with its message if it
 * has failed. The first failure stops them all, and only that is printed. */
#ifndef CLI_MPI_ENDING_H
#define CLI_MPI_ENDING_H

#include "run/cluster.h"

/* The library's topics are tags too. */
enum { TAG_BATCH = VXM_TOPIC_COUNT, TAG_FAREWELL, TAG_STOP, TAG_VERDICT };

#endif
