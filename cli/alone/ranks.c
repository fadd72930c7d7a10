/* The ranks of the plain command: just one. */
#include "../ranks.h"

#include <stdlib.h>

// NOLINTNEXTLINE(readability-non-const-parameter): MPI may change them.
exit_status ranks_start(int *argc, char ***argv)
{
    return EXIT_DONE;
}

exit_status ranks_finish(exit_status own)
{
    return own;
}

int ranks_own(void)
{
    return 0;
}

int ranks_count(void)
{
    return 1;
}

bool ranks_have_failed(void)
{
    return false;
}

exit_status ranks_share_node(vxm_context_options *options)
{
    return EXIT_DONE;
}

void ranks_join(vxm_context *context)
{
}

int ranks_of_device(const vxm_report *report, size_t index)
{
    return 0;
}

bool ranks_send(int to, void *data, size_t bytes)
{
    free(data);
    return false;
}

void *ranks_receive(int *from, size_t *bytes)
{
    *from = 0;
    *bytes = 0;
    return NULL;
}
