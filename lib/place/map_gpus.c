/* Which rank gets which GPU. An even load comes first and nearness second, since sharing a GPU
 * costs more than reaching across sockets.
 *
 * Ranks may see any subsets of the GPUs, so this is a matching. In round n every GPU takes an n-th
 * rank if it can, a near one first, and ranks that have a GPU move over to make room. */
#include "base/error.h"
#include "place/map.h"

#include <stdlib.h>
#include <string.h>

enum {
    MASKED = SMD_FAR + 1
};

typedef struct {
    int32_t gpu;
    uint8_t distances[SMD_MAX_GPUS];
} claim_t;

typedef struct {
    uint32_t gpu_count, rank_count;
    const smd_gpu_t *gpus[SMD_MAX_GPUS]; /* of all ranks, each device once */
    uint32_t loads[SMD_MAX_GPUS];
    bool searched[SMD_MAX_GPUS];
    uint32_t round;
    uint8_t reach; /* the greatest distance that is accepted for now */
    claim_t claims[];
} match_t;

static int32_t index_of(match_t *match, const smd_gpu_t *gpu)
{
    for (uint32_t i = 0; i < match->gpu_count; i++)
        if (strcmp(match->gpus[i]->id, gpu->id) == 0)
            return (int32_t)i;
    if (match->gpu_count == SMD_MAX_GPUS)
        return SMD_NONE;
    match->gpus[match->gpu_count] = gpu;
    return (int32_t)match->gpu_count++;
}

static void add_claim(match_t *match, const smd_topology_t *topology, const smd_rank_t *rank)
{
    claim_t *claim = &match->claims[match->rank_count++];

    claim->gpu = SMD_NONE;
    memset(claim->distances, MASKED, sizeof claim->distances);
    for (const smd_gpu_t *gpu = rank->gpus.at; gpu < rank->gpus.at + rank->gpus.count; gpu++) {
        int32_t index = index_of(match, gpu);
        if (index != SMD_NONE && gpu->ordinal != SMD_NONE)
            claim->distances[index] = (uint8_t)smd_distance(topology, &rank->cpus, &gpu->site);
    }
}

/* Lists devices in the first rank's numbering, so that where all ranks see the same ones, local
 * rank i gets device i, as most programs assume. */
static void list_in_order(match_t *match, const smd_gpus_t *gpus)
{
    for (int32_t ordinal = 0; ordinal < (int32_t)gpus->count; ordinal++)
        for (uint32_t i = 0; i < gpus->count; i++)
            if (gpus->at[i].ordinal == ordinal)
                index_of(match, &gpus->at[i]);
}

static bool take(match_t *match, claim_t *claim, uint32_t gpu)
{
    if (claim->gpu != SMD_NONE)
        match->loads[claim->gpu]--;
    claim->gpu = (int32_t)gpu;
    match->loads[gpu]++;
    return true;
}

/* Recurses once for each GPU at most. */
static bool find_room(match_t *match, claim_t *claim)
{
    for (uint32_t gpu = 0; gpu < match->gpu_count; gpu++)
        if (claim->distances[gpu] <= match->reach && match->loads[gpu] < match->round)
            return take(match, claim, gpu);
    for (uint32_t gpu = 0; gpu < match->gpu_count; gpu++) {
        if (claim->distances[gpu] > match->reach || match->searched[gpu])
            continue;
        match->searched[gpu] = true;
        for (claim_t *other = match->claims; other < match->claims + match->rank_count; other++)
            if (other->gpu == (int32_t)gpu && find_room(match, other))
                return take(match, claim, gpu);
    }
    return false;
}

/* False if no rank was given a GPU. */
static bool play_round(match_t *match)
{
    bool any = false;

    for (match->reach = SMD_NEAR; match->reach <= SMD_FAR; match->reach++) {
        /* A search that fails changes nothing, so its dead ends hold for the next one. */
        memset(match->searched, 0, sizeof match->searched);
        for (claim_t *claim = match->claims; claim < match->claims + match->rank_count; claim++) {
            if (claim->gpu == SMD_NONE && find_room(match, claim)) {
                memset(match->searched, 0, sizeof match->searched);
                any = true;
            }
        }
    }
    return any;
}

/* A GPU is not idle if a MIG part is in use that is, or may be, on it. */
static bool is_idle(const match_t *match, uint32_t gpu)
{
    for (uint32_t i = 0; i < match->gpu_count; i++) {
        const smd_gpu_t *part = match->gpus[i];
        if (part->is_mig && (*part->pci == '\0' || strcmp(part->pci, match->gpus[gpu]->pci) == 0))
            return false;
    }
    return match->loads[gpu] == 0;
}

static void fill_seats(const match_t *match, const smd_job_t *job, smd_seat_t *seats)
{
    uint32_t whole = 0;

    for (uint32_t gpu = 0; gpu < match->gpu_count; gpu++) {
        whole += !match->gpus[gpu]->is_mig;
        seats[0].verdict.idle_gpus += is_idle(match, gpu);
    }
    for (uint32_t rank = 0; rank < job->count; rank++) {
        const smd_gpus_t *own = &job->ranks[rank]->gpus;
        int32_t gpu = match->claims[rank].gpu;

        seats[rank].verdict.gpus_on_node = whole;
        seats[rank].verdict.order_is_unsure = gpu != SMD_NONE && own->order_is_unsure;
        if (gpu == SMD_NONE)
            continue;
        seats[rank].verdict.ranks_per_gpu = match->loads[gpu];
        for (uint32_t i = 0; i < own->count; i++)
            if (strcmp(own->at[i].id, match->gpus[gpu]->id) == 0)
                seats[rank].gpu = &own->at[i];
    }
}

shmds_status_t smd_map_gpus(const smd_job_t *job, smd_seat_t *seats)
{
    match_t *match = calloc(1, sizeof *match + job->count * sizeof *match->claims);

    if (match == NULL)
        return smd_fail_memory("the map of ranks");
    list_in_order(match, &job->ranks[0]->gpus);
    for (uint32_t rank = 0; rank < job->count; rank++)
        add_claim(match, job->topology, job->ranks[rank]);
    do
        match->round++;
    while (play_round(match) && match->round != job->max_ranks_per_gpu);
    fill_seats(match, job, seats);
    free(match);
    return SHMDS_OK;
}
