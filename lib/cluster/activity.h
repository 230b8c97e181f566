/* The activity counters, which tell whether a host still uses its dataset. They lie at the start of
 * the server's memory region. Other hosts read them as they read rows, so this needs no second
 * protocol, and over RDMA no IP network. */
#ifndef SMD_CLUSTER_ACTIVITY_H
#define SMD_CLUSTER_ACTIVITY_H

#include "cluster/peers.h"

/* A server updates its counters at least this often. One update is a beat. */
#define SMD_BEAT_MS 20

/* They are counts and not flags, so that two samples show whether the host was busy at any time
 * between them. */
typedef enum {
    SMD_BEATS,
    SMD_HELD_BEATS,    /* beats at which a process other than the server held the dataset */
    SMD_WORKING_BEATS, /* held beats at which a group member had not yet begun to exit */
    SMD_ENDED,         /* 1 once the server has dropped its hold */
    SMD_COUNTER_COUNT
} smd_counter_t;

typedef struct {
    bool is_alive;
    uint64_t counters[SMD_COUNTER_COUNT];
} smd_activity_t;

/* `samples` has an entry for each host. Reads the counters of those whose `is_alive` is set, and
 * clears it for those that do not answer. */
shmds_status_t smd_activity_read(smd_network_t *network, smd_activity_t *samples);

/* Sets alive[host], for this host too, to whether its server answers within `seconds`. Asks many
 * at once, holds nothing and does not load UCX. */
shmds_status_t smd_peers_probe(const smd_peers_t *peers, double seconds, bool *alive);

#endif
