/* Which rank gets which GPU. An even load comes first and nearness second, since sharing a GPU
 * costs more than reaching across sockets.
 *
 * Ranks may see any subsets of the GPUs, so this is a matching. In round n, every GPU gets its
 * n-th rank if it can, and near ranks are tried first. A rank that has a GPU may be moved to
 * another to make room. */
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
} rank_choice_t;

typedef struct {
    uint32_t gpu_count, rank_count;
    const smd_gpu_t *gpus[SMD_MAX_GPUS]; /* of all ranks, each device once */
    uint32_t loads[SMD_MAX_GPUS];
    bool searched[SMD_MAX_GPUS];
    uint32_t round;
    uint8_t reach; /* the greatest distance that is accepted for now */
    rank_choice_t choices[];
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

static void add_rank(match_t *match, const smd_topology_t *topology,
                     const smd_rank_resources_t *rank)
{
    rank_choice_t *choice = &match->choices[match->rank_count++];

    choice->gpu = SMD_NONE;
    memset(choice->distances, MASKED, sizeof choice->distances);
    for (const smd_gpu_t *gpu = rank->gpus.at; gpu < rank->gpus.at + rank->gpus.count; gpu++) {
        int32_t index = index_of(match, gpu);
        if (index != SMD_NONE && gpu->ordinal != SMD_NONE)
            choice->distances[index] = (uint8_t)smd_distance(topology, &rank->cpus, &gpu->locality);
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

static bool take(match_t *match, rank_choice_t *choice, uint32_t gpu)
{
    if (choice->gpu != SMD_NONE)
        match->loads[choice->gpu]--;
    choice->gpu = (int32_t)gpu;
    match->loads[gpu]++;
    return true;
}

/* Recurses once for each GPU at most. */
static bool find_room(match_t *match, rank_choice_t *choice)
{
    for (uint32_t gpu = 0; gpu < match->gpu_count; gpu++)
        if (choice->distances[gpu] <= match->reach && match->loads[gpu] < match->round)
            return take(match, choice, gpu);
    for (uint32_t gpu = 0; gpu < match->gpu_count; gpu++) {
        if (choice->distances[gpu] > match->reach || match->searched[gpu])
            continue;
        match->searched[gpu] = true;
        for (rank_choice_t *other = match->choices; other < match->choices + match->rank_count;
             other++)
            if (other->gpu == (int32_t)gpu && find_room(match, other))
                return take(match, choice, gpu);
    }
    return false;
}

/* False if no rank was given a GPU. */
static bool run_round(match_t *match)
{
    bool any = false;

    for (match->reach = SMD_NEAR; match->reach <= SMD_FAR; match->reach++) {
        /* A failed search changes nothing, so the next one can skip the GPUs that it tried. */
        memset(match->searched, 0, sizeof match->searched);
        for (rank_choice_t *choice = match->choices; choice < match->choices + match->rank_count;
             choice++) {
            if (choice->gpu == SMD_NONE && find_room(match, choice)) {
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

static void fill_assignments(const match_t *match, const smd_map_input_t *input,
                             smd_assignment_t *assignments)
{
    uint32_t whole = 0;

    for (uint32_t gpu = 0; gpu < match->gpu_count; gpu++) {
        whole += !match->gpus[gpu]->is_mig;
        assignments[0].summary.idle_gpus += is_idle(match, gpu);
    }
    for (uint32_t rank = 0; rank < input->count; rank++) {
        const smd_gpus_t *own = &input->ranks[rank]->gpus;
        int32_t gpu = match->choices[rank].gpu;

        assignments[rank].summary.gpus_on_node = whole;
        assignments[rank].summary.order_is_unsure = gpu != SMD_NONE && own->order_is_unsure;
        if (gpu == SMD_NONE)
            continue;
        assignments[rank].summary.ranks_per_gpu = match->loads[gpu];
        for (uint32_t i = 0; i < own->count; i++)
            if (strcmp(own->at[i].id, match->gpus[gpu]->id) == 0)
                assignments[rank].gpu = &own->at[i];
    }
}

shmds_status_t smd_map_gpus(const smd_map_input_t *input, smd_assignment_t *assignments)
{
    match_t *match = calloc(1, sizeof *match + input->count * sizeof *match->choices);

    if (match == NULL)
        return smd_fail_memory("the map of ranks");
    list_in_order(match, &input->ranks[0]->gpus);
    for (uint32_t rank = 0; rank < input->count; rank++)
        add_rank(match, input->topology, input->ranks[rank]);
    do
        match->round++;
    while (run_round(match) && match->round != input->max_ranks_per_gpu);
    fill_assignments(match, input, assignments);
    free(match);
    return SHMDS_OK;
}
