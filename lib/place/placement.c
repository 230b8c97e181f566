/* The map of ranks as a collective call: two exchanges around the pure map of each host. */
#include "base/error.h"
#include "base/options.h"
#include "group/group.h"
#include "place/discover.h"
#include "place/map.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    shmds_placement_t public;
    bool is_this_host;
    smd_set_t set;
    smd_gpu_t gpu;
    smd_adapter_t network;
    uint32_t cpus[SMD_SET_SIZE];
} placement_t;

static const char *unless_empty(const char *text)
{
    return *text != '\0' ? text : NULL;
}

static void apply_assignment(placement_t *own, const smd_topology_t *topology,
                             const smd_assignment_t *assignment)
{
    shmds_placement_t *out = &own->public;

    own->is_this_host = topology->is_this_host;
    own->set = assignment->cpus;
    if (assignment->gpu != NULL)
        own->gpu = *assignment->gpu;
    if (assignment->network != NULL)
        own->network = *assignment->network;
    SMD_SET_EACH (cpu, &assignment->cpus)
        own->cpus[out->cpu_count++] = cpu;
    out->cpus = own->cpus;
    out->core_count = smd_topology_cores(topology, &assignment->cpus);
    out->numa_node = assignment->numa_node;
    out->network_device = unless_empty(own->network.name);
    out->gpus_on_node = assignment->summary.gpus_on_node;
    out->ranks_per_gpu = assignment->summary.ranks_per_gpu;
    out->gpu = assignment->gpu != NULL ? assignment->gpu->ordinal : SMD_NONE;
    out->gpu_is_far = assignment->summary.is_far;
    out->gpu_pci = unless_empty(own->gpu.pci);
    out->gpu_uuid = unless_empty(own->gpu.uuid);
}

static shmds_status_t map_host(const smd_map_input_t *input, placement_t *own,
                               smd_gpu_summary_t *summary)
{
    smd_assignment_t *assignments;

    SMD_TRY(smd_map_ranks(input, &assignments));
    apply_assignment(own, input->topology, &assignments[own->public.local_rank]);
    memcpy(summary, &assignments[own->public.local_rank].summary, sizeof *summary);
    free(assignments);
    return SHMDS_OK;
}

static void log_warning(void *context, const char *message)
{
    (void)context;
    smd_warn("%s", message);
}

static void apply_summaries(shmds_placement_t *out, const smd_gpu_summary_t *summaries,
                            uint32_t count)
{
    out->gpu_rank = SMD_NONE;
    for (uint32_t rank = 0; rank < count; rank++) {
        if (summaries[rank].ranks_per_gpu == 0)
            continue;
        if (rank == out->rank)
            out->gpu_rank = (int32_t)out->gpu_rank_count;
        out->gpu_rank_count++;
    }
    if (out->rank == 0)
        smd_map_warn(summaries, count, log_warning, NULL);
}

static shmds_status_t place_alone(smd_map_input_t input, placement_t *own)
{
    const smd_rank_resources_t *self = &input.topology->self;
    smd_gpu_summary_t summary;

    input.ranks = &self;
    input.count = own->public.local_size = 1;
    SMD_TRY(map_host(&input, own, &summary));
    apply_summaries(&own->public, &summary, 1);
    return SHMDS_OK;
}

static size_t record_size(const smd_rank_resources_t *rank)
{
    return offsetof(smd_rank_resources_t, gpus.at) + rank->gpus.count * sizeof *rank->gpus.at;
}

static bool is_valid(const smd_bytes_t *record)
{
    const smd_rank_resources_t *rank = record->bytes;

    if (record->size < offsetof(smd_rank_resources_t, gpus.at) || record->size > sizeof *rank ||
        record->size != record_size(rank))
        return false;
    for (const smd_gpu_t *gpu = rank->gpus.at; gpu < rank->gpus.at + rank->gpus.count; gpu++)
        if (strnlen(gpu->id, sizeof gpu->id) == sizeof gpu->id ||
            strnlen(gpu->uuid, sizeof gpu->uuid) == sizeof gpu->uuid ||
            strnlen(gpu->pci, sizeof gpu->pci) == sizeof gpu->pci ||
            gpu->locality.bridge_count > SMD_MAX_BRIDGES)
            return false;
    return true;
}

static shmds_status_t map_records(shmds_group_t *group, const smd_bytes_t *records,
                                  smd_map_input_t input, placement_t *own,
                                  smd_gpu_summary_t *summary)
{
    const smd_rank_resources_t **ranks = calloc(own->public.local_size, sizeof *ranks);
    shmds_status_t status = ranks != NULL ? SHMDS_OK : smd_fail_memory("the map of ranks");

    for (uint32_t rank = 0; rank < shmds_group_size(group) && status == SHMDS_OK; rank++) {
        const smd_bytes_t *record = &records[rank];
        if (smd_group_host_of(group, rank) != shmds_group_host(group))
            continue;
        if (!is_valid(record))
            status = smd_fail(SHMDS_E_INVALID,
                              "rank %u is not in shmds_placement(); all ranks must make the same "
                              "collective calls, with the same release of shmds",
                              rank);
        ranks[input.count++] = record->bytes;
    }
    input.ranks = ranks;
    if (status == SHMDS_OK)
        status = map_host(&input, own, summary);
    free(ranks);
    return status;
}

static shmds_status_t place_in_group(shmds_group_t *group, smd_map_input_t input,
                                     const shmds_progress_t *progress, placement_t *own)
{
    const smd_rank_resources_t *self = &input.topology->self;
    smd_gpu_summary_t summary = {0};
    smd_bytes_t *records;
    void *summaries;

    own->public.rank = shmds_group_rank(group);
    own->public.local_rank = shmds_group_local_rank(group);
    own->public.local_size = shmds_group_local_size(group);
    SMD_TRY(smd_group_allgatherv(group, SHMDS_OK, self, record_size(self), &records, progress));
    shmds_status_t status = map_records(group, records, input, own, &summary);
    free(records);
    SMD_TRY(smd_group_allgather(group, status, &summary, sizeof summary, &summaries, progress));
    apply_summaries(&own->public, summaries, shmds_group_size(group));
    free(summaries);
    return SHMDS_OK;
}

static shmds_status_t prepare(const shmds_placement_options_t *given, shmds_placement_t **out,
                              shmds_placement_options_t *options, smd_topology_t **topology,
                              placement_t **own)
{
    SMD_TRY(SMD_IMPORT(options, given));
    if (out == NULL)
        return smd_fail(SHMDS_E_INVALID, "shmds_placement: `out` must not be NULL");
    SMD_TRY(smd_topology_load(topology));
    *own = calloc(1, sizeof **own);
    return *own != NULL ? SHMDS_OK : smd_fail_memory("a placement");
}

shmds_status_t shmds_placement(shmds_group_t *group, const shmds_placement_options_t *options,
                               shmds_placement_t **out)
{
    shmds_placement_options_t known;
    smd_topology_t *topology = NULL;
    placement_t *own = NULL;
    smd_bytes_t *none;
    shmds_status_t status = prepare(options, out, &known, &topology, &own);
    smd_map_input_t input = {.topology = topology, .max_ranks_per_gpu = known.max_ranks_per_gpu};

    if (status == SHMDS_OK)
        status = group != NULL ? place_in_group(group, input, &known.progress, own)
                               : place_alone(input, own);
    else if (group != NULL) /* the others are waiting for our record */
        status = smd_failure(smd_group_allgatherv(group, status, "", 0, &none, &known.progress));
    free(topology);
    if (status != SHMDS_OK) {
        free(own);
        return status;
    }
    *out = &own->public;
    return SHMDS_OK;
}

shmds_status_t shmds_placement_bind(const shmds_placement_t *placement)
{
    const placement_t *own = (const placement_t *)placement;

    SMD_REQUIRE(placement);
    if (!own->is_this_host)
        return smd_fail(SHMDS_E_UNSUPPORTED,
                        "cannot bind to a placement for another machine; unset HWLOC_XMLFILE and "
                        "HWLOC_SYNTHETIC, or set HWLOC_THISSYSTEM=1 if they describe this one");
    return smd_cpus_confine_process(&own->set);
}

void shmds_placement_release(shmds_placement_t *placement)
{
    free(placement);
}
