/* Checking that the ranks of a group pass one dataset, and have all of its rows between them. */
#ifndef SMD_COLLECTIVE_HOLDINGS_H
#define SMD_COLLECTIVE_HOLDINGS_H

#include <shmds.h>

typedef struct {
    bool all_everywhere; /* every host has every row; otherwise exactly one host has each */
    bool in_host_order;  /* each host's rows follow those of the host before it */
} smd_holdings_t;

/* Collective, and fails on all ranks or on none. `request` is a hash of the other arguments that
 * must be equal on all ranks, and `what` names them. `dataset` is not read after a failure. */
shmds_status_t smd_holdings_exchange(shmds_group_t *group, shmds_status_t status,
                                     const shmds_dataset_t *dataset, uint64_t request,
                                     const char *what, const shmds_progress_t *progress,
                                     smd_holdings_t *out);

#endif
