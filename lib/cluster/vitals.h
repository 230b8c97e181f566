/* What a server says about its host, at the start of its window. Others read it as they read rows,
 * so there is no second protocol, and on RDMA no need for IP. */
#ifndef SMD_CLUSTER_VITALS_H
#define SMD_CLUSTER_VITALS_H

#include "remote/network.h"

#define SMD_BEAT_MS 20

/* Counts rather than flags: two readings then show whether a host was idle all the time between. */
typedef enum {
    SMD_BEATS,
    SMD_HELD_BEATS,    /* those at which a process other than the server held the dataset */
    SMD_WORKING_BEATS, /* those of them at which a group member had not come to its exit */
    SMD_ENDED,         /* 1 once the server has let go */
    SMD_VITAL_COUNT
} smd_vital_t;

typedef struct {
    bool is_alive;
    uint64_t vitals[SMD_VITAL_COUNT];
} smd_reading_t;

/* Takes one reading for each host. Asks those that are marked alive, and clears the mark of those
 * that do not answer. */
shmds_status_t smd_vitals_read(smd_network_t *network, smd_reading_t *readings);

#endif
