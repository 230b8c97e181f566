/* The map of one host's ranks: a pure function of the topology and of what each rank may use, so
 * all of them compute the same one. */
#ifndef SMD_PLACE_MAP_H
#define SMD_PLACE_MAP_H

#include "place/topology.h"

/* How one rank uses GPUs. All ranks of the job exchange these, so it holds no pointers. */
typedef struct {
    uint32_t ranks_per_gpu; /* 0 without a GPU */
    uint32_t gpus_on_node;
    uint32_t idle_gpus; /* of the host; counted by its first rank alone */
    bool is_far;        /* its GPU is on another socket than its CPUs */
    bool order_is_unsure;
} smd_gpu_summary_t;

/* Where one rank goes. It points into the topology and into that rank's resources. */
typedef struct {
    smd_set_t cpus;
    uint32_t numa_node;
    const smd_gpu_t *gpu;         /* or NULL */
    const smd_adapter_t *network; /* or NULL */
    smd_gpu_summary_t summary;
} smd_assignment_t;

typedef struct {
    const smd_topology_t *topology;
    const smd_rank_resources_t *const *ranks; /* by local rank */
    uint32_t count;
    size_t max_ranks_per_gpu; /* 0 for no limit */
} smd_map_input_t;

/* An assignment for each rank. free() the array. */
shmds_status_t smd_map_ranks(const smd_map_input_t *input, smd_assignment_t **out);

/* Calls `warn` once for each kind of problem. `summaries` are those of the whole job, by rank. */
void smd_map_warn(const smd_gpu_summary_t *summaries, uint32_t count, shmds_log_fn warn,
                  void *context);

/* The steps of smd_map_ranks(), in order. */
shmds_status_t smd_map_gpus(const smd_map_input_t *input, smd_assignment_t *assignments);
shmds_status_t smd_map_cores(const smd_map_input_t *input, smd_assignment_t *assignments);

#endif
