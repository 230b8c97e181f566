/* The map of one host's ranks: a pure function of the topology and of what each rank may use, so
 * all of them compute the same one. */
#ifndef SMD_PLACE_MAP_H
#define SMD_PLACE_MAP_H

#include "place/topology.h"

/* What the rest of the job needs to know of a rank. A plain value. */
typedef struct {
    uint32_t ranks_per_gpu; /* 0 without a GPU */
    uint32_t gpus_on_node;
    uint32_t idle_gpus; /* of the host; counted by its first rank alone */
    bool is_far;
    bool order_is_unsure;
} smd_verdict_t;

/* Where one rank goes. It points into the topology and into that rank's record. */
typedef struct {
    smd_set_t cpus;
    uint32_t numa_node;
    const smd_gpu_t *gpu;         /* or NULL */
    const smd_adapter_t *network; /* or NULL */
    smd_verdict_t verdict;
} smd_seat_t;

typedef struct {
    const smd_topology_t *topology;
    const smd_rank_t *const *ranks; /* by local rank */
    uint32_t count;
    size_t max_ranks_per_gpu; /* 0 for no limit */
} smd_job_t;

/* A seat for each rank. free() them. */
shmds_status_t smd_map_ranks(const smd_job_t *job, smd_seat_t **out);

/* Calls `warn` once for each kind of trouble among the verdicts of a whole job, in rank order. */
void smd_map_warn(const smd_verdict_t *verdicts, uint32_t count, shmds_log_fn warn, void *context);

/* The steps of smd_map_ranks(), in order. */
shmds_status_t smd_map_gpus(const smd_job_t *job, smd_seat_t *seats);
shmds_status_t smd_map_cores(const smd_job_t *job, smd_seat_t *seats);

typedef enum {
    SMD_NEAR, /* on its NUMA node, or as near as is known */
    SMD_SAME_SOCKET,
    SMD_FAR
} smd_distance_t;

/* From a device to the nearest of some CPUs. */
smd_distance_t smd_distance(const smd_topology_t *topology, const smd_set_t *cpus,
                            const smd_site_t *site);

#endif
