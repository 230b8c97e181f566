#include "place/map.h"

#include "base/error.h"

#include <stdlib.h>

/* The memory nearest to the NUMA node that has most of the CPUs. */
static uint32_t choose_node(const smd_topology_t *topology, const smd_set_t *cpus)
{
    uint32_t most = 0, best = 0;

    for (uint32_t i = 0; i < topology->node_count; i++) {
        smd_set_t here = smd_topology_cpus(topology, (int32_t)topology->nodes[i].id, SMD_NONE);
        uint32_t count = smd_set_count_common(&here, cpus);
        if (count > most) {
            most = count;
            best = i;
        }
    }
    return topology->nodes[best].nearest_usable;
}

static uint32_t common_bridges(const smd_locality_t *a, const smd_locality_t *b)
{
    uint32_t count = 0;

    while (count < a->bridge_count && count < b->bridge_count &&
           a->bridges[count] == b->bridges[count])
        count++;
    return count;
}

/* Higher is better: RDMA, then near the CPUs, then behind the same PCI switch as the GPU. */
static uint32_t network_score(const smd_topology_t *topology, const smd_assignment_t *assignment,
                              const smd_adapter_t *network)
{
    uint32_t nearness = SMD_FAR - smd_distance(topology, &assignment->cpus, &network->locality);
    uint32_t bridges = assignment->gpu != NULL
                           ? common_bridges(&assignment->gpu->locality, &network->locality)
                           : 0;

    return (uint32_t)network->is_rdma << 16 | nearness << 8 | bridges;
}

/* Of equally good devices, the one with the fewest ranks so far. */
static const smd_adapter_t *choose_network(const smd_topology_t *topology,
                                           const smd_assignment_t *assignment,
                                           uint32_t loads[SMD_MAX_NETWORK_DEVICES])
{
    uint32_t best = 0, best_score = 0;

    if (topology->network_count == 0)
        return NULL;
    for (uint32_t i = 0; i < topology->network_count; i++) {
        uint32_t score = network_score(topology, assignment, &topology->networks[i]);
        if (score > best_score || (score == best_score && loads[i] < loads[best])) {
            best = i;
            best_score = score;
        }
    }
    loads[best]++;
    return &topology->networks[best];
}

shmds_status_t smd_map_ranks(const smd_map_input_t *input, smd_assignment_t **out)
{
    uint32_t loads[SMD_MAX_NETWORK_DEVICES] = {0};
    smd_assignment_t *assignments = calloc(input->count, sizeof *assignments);

    if (assignments == NULL)
        return smd_fail_memory("the map of ranks");
    shmds_status_t status = smd_map_gpus(input, assignments);
    if (status == SHMDS_OK)
        status = smd_map_cores(input, assignments);
    if (status != SHMDS_OK) {
        free(assignments);
        return status;
    }
    for (smd_assignment_t *assignment = assignments; assignment < assignments + input->count;
         assignment++) {
        assignment->numa_node = choose_node(input->topology, &assignment->cpus);
        assignment->network = choose_network(input->topology, assignment, loads);
        assignment->summary.is_far =
            assignment->gpu != NULL &&
            smd_distance(input->topology, &assignment->cpus, &assignment->gpu->locality) == SMD_FAR;
    }
    *out = assignments;
    return SHMDS_OK;
}
