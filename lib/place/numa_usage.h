/* On which NUMA nodes a file's pages really are. */
#ifndef SMD_PLACE_NUMA_USAGE_H
#define SMD_PLACE_NUMA_USAGE_H

#include "place/numa.h"

typedef struct {
    uint32_t node_limit; /* one more than the highest NUMA node with any bytes */
    uint64_t bytes[SMD_MAX_NUMA_NODES];
} smd_numa_usage_t;

/* Counts the pages of a file on a tmpfs, which may be open read-only, and allocates none. On a
 * host with several NUMA nodes it maps the file for a moment. `body` is the offset, a multiple of
 * the page size, from which on the file is meant to have no holes. `nodes` are the host's
 * NUMA nodes that have memory. */
shmds_status_t smd_numa_usage_measure(int fd, uint64_t body, const smd_set_t *nodes,
                                      smd_numa_usage_t *out);

#endif
