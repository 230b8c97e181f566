#include "collective/holdings.h"

#include "base/error.h"
#include "base/hash.h"
#include "dataset/dataset.h"
#include "draft/key.h"
#include "group/group.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    uint8_t id[SHMDS_ID_SIZE];
    uint64_t origin, request, rows, is_shard;
    shmds_range_t resident;
} holding_t;

static shmds_status_t describe(const shmds_dataset_t *dataset, holding_t *holding)
{
    char *origin;

    SMD_TRY(smd_key_origin(dataset->segment, &origin));
    holding->origin = smd_hash(0, origin, strlen(origin));
    free(origin);
    memcpy(holding->id, shmds_id(dataset), sizeof holding->id);
    holding->rows = shmds_row_count(dataset);
    holding->is_shard = shmds_layout(dataset) == SHMDS_SHARD;
    holding->resident = shmds_local_range(dataset);
    return SHMDS_OK;
}

/* Hosts may each have loaded the same files by themselves. Two shards of them could overlap. */
static bool is_same(const holding_t *a, const holding_t *b)
{
    return memcmp(a->id, b->id, sizeof a->id) == 0 ||
           (a->origin == b->origin && a->rows == b->rows && !a->is_shard && !b->is_shard);
}

static shmds_status_t compare(const shmds_group_t *group, const holding_t *all, const char *what,
                              smd_holdings_t *out)
{
    smd_holdings_t holdings = {.all_everywhere = true, .in_host_order = true};
    uint64_t held = 0;

    for (uint32_t rank = 0; rank < shmds_group_size(group); rank++) {
        const holding_t *theirs = &all[rank];
        bool same = is_same(theirs, &all[0]);

        if (!same || theirs->request != all[0].request)
            return smd_fail(SHMDS_E_INVALID,
                            "rank %u passes another %s than rank 0; all ranks must make the same "
                            "call, or leave out the group",
                            rank, same ? what : "dataset");
        if (smd_group_host_at(group, smd_group_host_of(group, rank))->leader != rank)
            continue;
        holdings.all_everywhere &= theirs->resident.count == theirs->rows;
        holdings.in_host_order &= theirs->resident.first == held;
        held += theirs->resident.count;
    }
    if (!holdings.all_everywhere && held != all[0].rows)
        return smd_fail(SHMDS_E_INVALID,
                        "the group's hosts have %" PRIu64 " of the shard's %" PRIu64
                        " rows; pass a group with a rank on each of the shard's hosts",
                        held, all[0].rows);
    *out = holdings;
    return SHMDS_OK;
}

shmds_status_t smd_holdings_exchange(shmds_group_t *group, shmds_status_t status,
                                     const shmds_dataset_t *dataset, uint64_t request,
                                     const char *what, const shmds_progress_t *progress,
                                     smd_holdings_t *out)
{
    holding_t own = {.request = request};
    void *all;

    if (status == SHMDS_OK)
        status = describe(dataset, &own);
    SMD_TRY(smd_group_allgather(group, status, &own, sizeof own, &all, progress));
    status = compare(group, all, what, out);
    free(all);
    return status;
}
