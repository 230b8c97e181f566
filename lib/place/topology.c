#include "place/topology.h"

uint32_t smd_topology_cores(const smd_topology_t *topology, const smd_set_t *cpus)
{
    smd_set_t cores = {0};

    for (uint32_t i = 0; i < topology->cpu_count; i++)
        if (smd_set_has(cpus, topology->cpus[i].id))
            smd_set_add(&cores, topology->cpus[i].core);
    return smd_set_count(&cores);
}

smd_set_t smd_topology_cpus(const smd_topology_t *topology, int32_t node, int32_t socket)
{
    smd_set_t cpus = {0};

    for (const smd_cpu_t *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++)
        if ((node == SMD_NONE || cpu->node == node) &&
            (socket == SMD_NONE || cpu->socket == socket))
            smd_set_add(&cpus, cpu->id);
    return cpus;
}

smd_distance_t smd_distance(const smd_topology_t *topology, const smd_set_t *cpus,
                            const smd_locality_t *locality)
{
    smd_distance_t least = SMD_FAR;

    if (locality->node == SMD_NONE && locality->socket == SMD_NONE)
        return SMD_NEAR;
    for (const smd_cpu_t *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        if (!smd_set_has(cpus, cpu->id))
            continue;
        bool same_socket = locality->socket != SMD_NONE && cpu->socket == locality->socket;
        if (locality->node == SMD_NONE ? same_socket : cpu->node == locality->node)
            return SMD_NEAR;
        if (same_socket)
            least = SMD_SAME_SOCKET;
    }
    return least;
}
