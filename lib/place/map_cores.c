/* Which rank gets which cores. A binding that a rank has to itself stays as it is. Ranks that have
 * the same one each get an area inside it, near their GPU, and those with the same area divide it.
 */
#include "base/error.h"
#include "place/map.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    smd_set_t cpus;
    bool is_by_gpu;
} area_t;

static bool same(const smd_set_t *a, const smd_set_t *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Cuts `cpus` into `parts` nearly equal sets of neighbours, and gives set number `index`. The sets
 * are whole cores if there are enough, otherwise hardware threads. If those are too few as well,
 * the sets overlap. */
static smd_set_t divide(const smd_topology_t *topology, const smd_set_t *cpus, uint64_t index,
                        uint64_t parts)
{
    uint32_t cores = smd_topology_cores(topology, cpus), seen = 0, last_core = UINT32_MAX;
    bool by_core = parts <= cores;
    uint64_t units = by_core ? cores : smd_set_count(cpus);
    uint64_t first = index * units / parts, end = (index + 1) * units / parts;
    smd_set_t part = {0};

    for (const smd_cpu_t *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        if (!smd_set_has(cpus, cpu->id))
            continue;
        seen += !by_core || cpu->core != last_core;
        last_core = cpu->core;
        if (seen - 1 == first || (seen > first && seen <= end))
            smd_set_add(&part, cpu->id);
    }
    return part;
}

static uint32_t count_bound_alike(const smd_map_input_t *input, uint32_t rank)
{
    uint32_t count = 0;

    for (uint32_t other = 0; other < input->count; other++)
        count += same(&input->ranks[other]->cpus, &input->ranks[rank]->cpus);
    return count;
}

static area_t area_by_gpu(const smd_map_input_t *input, uint32_t rank, const smd_gpu_t *gpu)
{
    area_t area = {.cpus = input->ranks[rank]->cpus};
    bool is_bound = smd_set_count(&area.cpus) < input->topology->cpu_count;

    if (gpu == NULL || (is_bound && count_bound_alike(input, rank) == 1))
        return area;
    smd_set_t socket = smd_topology_cpus(input->topology, SMD_NONE, gpu->locality.socket);
    smd_set_t node = smd_topology_cpus(input->topology, gpu->locality.node, SMD_NONE);
    smd_set_narrow(&area.cpus, &socket);
    smd_set_narrow(&area.cpus, &node);
    area.is_by_gpu = !same(&area.cpus, &input->ranks[rank]->cpus);
    return area;
}

/* Those of `cpus` that share a NUMA node with the middle one of `run`. */
static smd_set_t node_around(const smd_topology_t *topology, const smd_set_t *run, smd_set_t cpus)
{
    uint32_t before = smd_set_count(run) / 2;

    for (const smd_cpu_t *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        if (smd_set_has(run, cpu->id) && before-- == 0) {
            smd_set_t node = smd_topology_cpus(topology, cpu->node, SMD_NONE);
            smd_set_narrow(&cpus, &node);
            break;
        }
    }
    return cpus;
}

/* Ranks whose area no GPU decides are spread evenly. Each keeps to one NUMA node, unless that would
 * leave NUMA nodes unused. */
static void spread(const smd_map_input_t *input, uint32_t rank, area_t *areas)
{
    const smd_set_t *bound = &input->ranks[rank]->cpus;
    uint32_t index = 0, free_ranks = 0, alike = 0;
    smd_set_t nodes = {0};

    for (uint32_t other = 0; other < input->count; other++) {
        if (!same(&input->ranks[other]->cpus, bound))
            continue;
        alike++;
        free_ranks += !areas[other].is_by_gpu;
        index += !areas[other].is_by_gpu && other < rank;
    }
    for (uint32_t i = 0; i < input->topology->cpu_count; i++)
        if (smd_set_has(bound, input->topology->cpus[i].id))
            smd_set_add(&nodes, (uint32_t)input->topology->cpus[i].node);

    smd_set_t run = divide(input->topology, bound, index, free_ranks);
    bool one_node = alike > free_ranks || alike >= smd_set_count(&nodes);
    areas[rank].cpus = one_node ? node_around(input->topology, &run, *bound) : run;
}

shmds_status_t smd_map_cores(const smd_map_input_t *input, smd_assignment_t *assignments)
{
    area_t *areas = calloc(input->count, sizeof *areas);

    if (areas == NULL)
        return smd_fail_memory("the map of ranks");
    for (uint32_t rank = 0; rank < input->count; rank++)
        areas[rank] = area_by_gpu(input, rank, assignments[rank].gpu);
    for (uint32_t rank = 0; rank < input->count; rank++)
        if (!areas[rank].is_by_gpu)
            spread(input, rank, areas);
    for (uint32_t rank = 0; rank < input->count; rank++) {
        uint32_t index = 0, parts = 1;
        for (uint32_t other = 0; other < input->count; other++) {
            bool shares = other != rank && same(&areas[other].cpus, &areas[rank].cpus);
            parts += shares;
            index += shares && other < rank;
        }
        assignments[rank].cpus = divide(input->topology, &areas[rank].cpus, index, parts);
    }
    free(areas);
    return SHMDS_OK;
}
