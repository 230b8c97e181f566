/* The struct behind shmds_group_t, for this folder alone. */
#ifndef SMD_GROUP_INTERNAL_H
#define SMD_GROUP_INTERNAL_H

#include "base/error.h"
#include "group/channel.h"

#include <stdatomic.h>

struct shmds_group {
    atomic_size_t references;
    uint32_t rank, size;
    uint64_t generation; /* of the process that joined */
    smd_channel_t *channel;
    atomic_flag busy;
    char end_reason[SMD_MESSAGE_SIZE]; /* why the channel failed; empty while it works */

    uint32_t local_rank, host_count;
    uint32_t *host_of; /* by rank; NULL until the hosts are known */
    smd_host_t *hosts;
};

/* Collective: finds out which ranks share a segment folder. */
shmds_status_t smd_group_find_hosts(shmds_group_t *group, const shmds_progress_t *progress);

#endif
