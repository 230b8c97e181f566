/* Publishing a group's dataset on every host, or on none. */
#include "base/error.h"
#include "cluster/member.h"
#include "cluster/peers.h"
#include "collective/collective.h"
#include "collective/move.h"
#include "dataset/dataset.h"
#include "group/group.h"

#include <stdlib.h>
#include <string.h>

static shmds_status_t store_peers(shmds_draft_t *draft)
{
    smd_collective_t *collective = draft->collective;
    void *block;
    size_t size;

    SMD_TRY(smd_peers_encode(collective->records, shmds_group_host_count(collective->group),
                             collective->shares.column_count, shmds_group_host(collective->group),
                             &block, &size));
    shmds_status_t status = smd_segment_set_peers(draft->segment, block, size);
    if (status == SHMDS_OK)
        status = smd_server_introduce(collective->server, block, size);
    free(block);
    return status;
}

static shmds_status_t hold(shmds_draft_t *draft, shmds_dataset_t **out)
{
    smd_collective_t *collective = draft->collective;
    smd_segment_t *own = draft->segment != NULL ? draft->segment : collective->found;

    if (own == NULL) {
        SMD_TRY(smd_segment_open(&collective->name, &draft->progress, &collective->found));
        own = collective->found;
        if (own == NULL || memcmp(own->header.id, collective->id, sizeof collective->id) != 0)
            return smd_fail(SHMDS_E_CONFLICT, "\"%s\" was removed while it was being made",
                            collective->name.name);
    }
    SMD_TRY(smd_dataset_adopt(smd_segment_retain(own), out));
    return smd_member_register(*out);
}

/* No host seals until all are complete, since an opener may read from any of them at once. */
static shmds_status_t seal(shmds_draft_t *draft, shmds_status_t status, shmds_dataset_t **out)
{
    smd_collective_t *collective = draft->collective;
    const shmds_progress_t *progress = &draft->progress;
    bool leads = draft->segment != NULL;

    /* In a replica built in place each rank has filled its range on its own host only. */
    if (collective->layout == SHMDS_REPLICATE && collective->call != SMD_CALL_LOAD &&
        collective->defined && !collective->shares.from_parts)
        status = smd_move_from_draft(&collective->shares, status, draft);
    if (collective->shares.parts_in_place)
        status = smd_part_deliver(&collective->part, &collective->shares, draft, status);
    if (status == SHMDS_OK && !leads)
        status = smd_draft_withdraw(draft);
    SMD_TRY(smd_group_agree(collective->group, status, progress));

    status = leads ? smd_draft_complete(draft) : SHMDS_OK;
    if (status == SHMDS_OK && collective->server != NULL)
        status = store_peers(draft);
    SMD_TRY(smd_group_agree(collective->group, status, progress));

    status = leads ? smd_segment_seal(draft->segment) : SHMDS_OK;
    SMD_TRY(smd_group_agree(collective->group, status, progress));
    /* This last exchange cannot be cancelled, or some ranks could succeed while another failed. */
    return smd_group_agree(collective->group, hold(draft, out), NULL);
}

shmds_status_t smd_collective_seal(shmds_draft_t *draft, shmds_status_t status,
                                   shmds_dataset_t **out)
{
    shmds_dataset_t *dataset = NULL;

    status = seal(draft, status, &dataset);
    if (status != SHMDS_OK) {
        shmds_release(dataset);
        return smd_collective_clear(draft, status);
    }
    smd_server_detach(draft->collective->server);
    draft->collective->server = NULL;
    draft->finished = true;
    *out = dataset;
    return SHMDS_OK;
}

shmds_status_t smd_collective_abandon(shmds_draft_t *draft, shmds_status_t failure)
{
    shmds_dataset_t *none;

    return smd_failure(draft->collective->defined
                           ? smd_collective_seal(draft, failure, &none)
                           : smd_collective_define(draft, failure, 0, NULL, 0));
}
