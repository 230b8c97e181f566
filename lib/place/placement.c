/* The map of ranks as a collective call: two exchanges around the pure map of each host. */
#include "base/error.h"
#include "base/options.h"
#include "group/group.h"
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

static void take_seat(placement_t *own, const smd_topology_t *topology, const smd_seat_t *seat)
{
    shmds_placement_t *out = &own->public;

    own->is_this_host = topology->is_this_host;
    own->set = seat->cpus;
    if (seat->gpu != NULL)
        own->gpu = *seat->gpu;
    if (seat->network != NULL)
        own->network = *seat->network;
    SMD_SET_EACH (cpu, &seat->cpus)
        own->cpus[out->cpu_count++] = cpu;
    out->cpus = own->cpus;
    out->core_count = smd_topology_cores(topology, &seat->cpus);
    out->numa_node = seat->numa_node;
    out->network_device = unless_empty(own->network.name);
    out->gpus_on_node = seat->verdict.gpus_on_node;
    out->ranks_per_gpu = seat->verdict.ranks_per_gpu;
    out->gpu = seat->gpu != NULL ? seat->gpu->ordinal : SMD_NONE;
    out->gpu_is_far = seat->verdict.is_far;
    out->gpu_pci = unless_empty(own->gpu.pci);
    out->gpu_uuid = unless_empty(own->gpu.uuid);
}

static shmds_status_t map_host(const smd_job_t *job, placement_t *own, smd_verdict_t *verdict)
{
    smd_seat_t *seats;

    SMD_TRY(smd_map_ranks(job, &seats));
    take_seat(own, job->topology, &seats[own->public.local_rank]);
    memcpy(verdict, &seats[own->public.local_rank].verdict, sizeof *verdict);
    free(seats);
    return SHMDS_OK;
}

static void log_warning(void *context, const char *message)
{
    (void)context;
    smd_warn("%s", message);
}

static void take_verdicts(shmds_placement_t *out, const smd_verdict_t *verdicts, uint32_t count)
{
    out->gpu_rank = SMD_NONE;
    for (uint32_t rank = 0; rank < count; rank++) {
        if (verdicts[rank].ranks_per_gpu == 0)
            continue;
        if (rank == out->rank)
            out->gpu_rank = (int32_t)out->gpu_rank_count;
        out->gpu_rank_count++;
    }
    if (out->rank == 0)
        smd_map_warn(verdicts, count, log_warning, NULL);
}

static shmds_status_t place_alone(smd_job_t job, placement_t *own)
{
    const smd_rank_t *self = &job.topology->self;
    smd_verdict_t verdict;

    job.ranks = &self;
    job.count = own->public.local_size = 1;
    SMD_TRY(map_host(&job, own, &verdict));
    take_verdicts(&own->public, &verdict, 1);
    return SHMDS_OK;
}

static size_t record_size(const smd_rank_t *rank)
{
    return offsetof(smd_rank_t, gpus.at) + rank->gpus.count * sizeof *rank->gpus.at;
}

static bool is_sound(const smd_bytes_t *record)
{
    const smd_rank_t *rank = record->bytes;

    if (record->size < offsetof(smd_rank_t, gpus.at) || record->size > sizeof *rank ||
        record->size != record_size(rank))
        return false;
    for (const smd_gpu_t *gpu = rank->gpus.at; gpu < rank->gpus.at + rank->gpus.count; gpu++)
        if (strnlen(gpu->id, sizeof gpu->id) == sizeof gpu->id ||
            strnlen(gpu->uuid, sizeof gpu->uuid) == sizeof gpu->uuid ||
            strnlen(gpu->pci, sizeof gpu->pci) == sizeof gpu->pci ||
            gpu->site.bridge_count > SMD_MAX_BRIDGES)
            return false;
    return true;
}

static shmds_status_t map_records(shmds_group_t *group, const smd_bytes_t *records, smd_job_t job,
                                  placement_t *own, smd_verdict_t *verdict)
{
    const smd_rank_t **ranks = calloc(own->public.local_size, sizeof *ranks);
    shmds_status_t status = ranks != NULL ? SHMDS_OK : smd_fail_memory("the map of ranks");

    for (uint32_t rank = 0; rank < shmds_group_size(group) && status == SHMDS_OK; rank++) {
        const smd_bytes_t *record = &records[rank];
        if (smd_group_host_of(group, rank) != shmds_group_host(group))
            continue;
        if (!is_sound(record))
            status = smd_fail(SHMDS_E_INVALID,
                              "rank %u is not in shmds_placement(); all ranks must make the same "
                              "collective calls, with the same release of shmds",
                              rank);
        ranks[job.count++] = record->bytes;
    }
    job.ranks = ranks;
    if (status == SHMDS_OK)
        status = map_host(&job, own, verdict);
    free(ranks);
    return status;
}

static shmds_status_t place_in_group(shmds_group_t *group, smd_job_t job,
                                     const shmds_progress_t *progress, placement_t *own)
{
    const smd_rank_t *self = &job.topology->self;
    smd_verdict_t verdict = {0};
    smd_bytes_t *records;
    void *verdicts;

    own->public.rank = shmds_group_rank(group);
    own->public.local_rank = shmds_group_local_rank(group);
    own->public.local_size = shmds_group_local_size(group);
    SMD_TRY(smd_group_allgatherv(group, SHMDS_OK, self, record_size(self), &records, progress));
    shmds_status_t status = map_records(group, records, job, own, &verdict);
    free(records);
    SMD_TRY(smd_group_allgather(group, status, &verdict, sizeof verdict, &verdicts, progress));
    take_verdicts(&own->public, verdicts, shmds_group_size(group));
    free(verdicts);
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
    smd_job_t job = {.topology = topology, .max_ranks_per_gpu = known.max_ranks_per_gpu};

    if (status == SHMDS_OK)
        status = group != NULL ? place_in_group(group, job, &known.progress, own)
                               : place_alone(job, own);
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
