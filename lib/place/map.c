#include "place/map.h"

#include "base/error.h"

#include <stdlib.h>

smd_distance_t smd_distance(const smd_topology_t *topology, const smd_set_t *cpus,
                            const smd_site_t *site)
{
    smd_distance_t least = SMD_FAR;

    if (site->node == SMD_NONE && site->socket == SMD_NONE)
        return SMD_NEAR;
    for (const smd_cpu_t *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        if (!smd_set_has(cpus, cpu->id))
            continue;
        bool same_socket = site->socket != SMD_NONE && cpu->socket == site->socket;
        if (site->node == SMD_NONE ? same_socket : cpu->node == site->node)
            return SMD_NEAR;
        if (same_socket)
            least = SMD_SAME_SOCKET;
    }
    return least;
}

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

static uint32_t common_bridges(const smd_site_t *a, const smd_site_t *b)
{
    uint32_t count = 0;

    while (count < a->bridge_count && count < b->bridge_count &&
           a->bridges[count] == b->bridges[count])
        count++;
    return count;
}

/* Higher is better: RDMA, then near the CPUs, then behind the same PCI switch as the GPU. */
static uint32_t network_merit(const smd_topology_t *topology, const smd_seat_t *seat,
                              const smd_adapter_t *network)
{
    uint32_t nearness = SMD_FAR - smd_distance(topology, &seat->cpus, &network->site);
    uint32_t bridges = seat->gpu != NULL ? common_bridges(&seat->gpu->site, &network->site) : 0;

    return (uint32_t)network->is_rdma << 16 | nearness << 8 | bridges;
}

/* Of equally good devices, the one with the fewest ranks so far. */
static const smd_adapter_t *choose_network(const smd_topology_t *topology, const smd_seat_t *seat,
                                           uint32_t loads[SMD_MAX_NETWORK_DEVICES])
{
    uint32_t best = 0, best_merit = 0;

    if (topology->network_count == 0)
        return NULL;
    for (uint32_t i = 0; i < topology->network_count; i++) {
        uint32_t merit = network_merit(topology, seat, &topology->networks[i]);
        if (merit > best_merit || (merit == best_merit && loads[i] < loads[best])) {
            best = i;
            best_merit = merit;
        }
    }
    loads[best]++;
    return &topology->networks[best];
}

shmds_status_t smd_map_ranks(const smd_job_t *job, smd_seat_t **out)
{
    uint32_t loads[SMD_MAX_NETWORK_DEVICES] = {0};
    smd_seat_t *seats = calloc(job->count, sizeof *seats);

    if (seats == NULL)
        return smd_fail_memory("the map of ranks");
    shmds_status_t status = smd_map_gpus(job, seats);
    if (status == SHMDS_OK)
        status = smd_map_cores(job, seats);
    if (status != SHMDS_OK) {
        free(seats);
        return status;
    }
    for (smd_seat_t *seat = seats; seat < seats + job->count; seat++) {
        seat->numa_node = choose_node(job->topology, &seat->cpus);
        seat->network = choose_network(job->topology, seat, loads);
        seat->verdict.is_far = seat->gpu != NULL && smd_distance(job->topology, &seat->cpus,
                                                                 &seat->gpu->site) == SMD_FAR;
    }
    *out = seats;
    return SHMDS_OK;
}
