/* Publishing a group's dataset on every host, or on none. */
#include "base/error.h"
#include "base/fork.h"
#include "build/joint.h"
#include "build/move.h"
#include "group/group.h"
#include "segment/reap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In a replica built in place each rank has filled its range on its own host only. */
static shmds_status_t spread_ranges(shmds_draft_t *draft, shmds_status_t status)
{
    const smd_shares_t *shares = &draft->joint->shares;
    shmds_column_spec_t *own = calloc(shares->column_count, sizeof *own);

    for (size_t i = 0; own != NULL && i < shares->column_count; i++) {
        shmds_buffers_t filled = smd_draft_range_buffers(draft, i);
        own[i] = (shmds_column_spec_t){.data = filled.data, .mask = filled.mask};
    }
    if (status == SHMDS_OK && own == NULL)
        status = smd_fail_memory("a list of columns");
    status = smd_move_between_hosts(shares, status, own, draft);
    free(own);
    return status;
}

static shmds_status_t store_peers(shmds_draft_t *draft)
{
    smd_joint_t *joint = draft->joint;
    void *block;
    size_t size;

    SMD_TRY(smd_peers_encode(joint->cards, shmds_group_host_count(joint->group),
                             joint->shares.column_count, shmds_group_host(joint->group), &block,
                             &size));
    shmds_status_t status = smd_segment_set_peers(draft->segment, block, size);
    if (status == SHMDS_OK)
        status = smd_server_introduce(joint->server, block, size);
    free(block);
    return status;
}

static shmds_status_t hold(shmds_draft_t *draft, shmds_dataset_t **out)
{
    smd_joint_t *joint = draft->joint;
    smd_segment_t *own = draft->segment != NULL ? draft->segment : joint->found;

    if (own == NULL) {
        SMD_TRY(smd_segment_open(&joint->name, &draft->progress, &joint->found));
        own = joint->found;
        if (own == NULL || memcmp(own->header.id, joint->id, sizeof joint->id) != 0)
            return smd_fail(SHMDS_E_CONFLICT, "\"%s\" was removed while it was being made",
                            joint->name.name);
    }
    SMD_TRY(smd_dataset_adopt(smd_segment_retain(own), out));
    return smd_member_enrol(*out);
}

/* No host seals until all are complete, since an opener may read from any of them at once. */
static shmds_status_t seal(shmds_draft_t *draft, shmds_status_t status, shmds_dataset_t **out)
{
    smd_joint_t *joint = draft->joint;
    const shmds_progress_t *progress = &draft->progress;
    bool leads = draft->segment != NULL;

    if (joint->kind == SHMDS_REPLICATE && joint->call != SMD_CALL_LOAD && joint->defined &&
        !joint->shares.from_parts)
        status = spread_ranges(draft, status);
    if (status == SHMDS_OK && !leads)
        status = smd_draft_withdraw(draft, joint->fd);
    SMD_TRY(smd_group_agree(joint->group, status, progress));

    status = leads ? smd_draft_complete(draft) : SHMDS_OK;
    if (status == SHMDS_OK && joint->server != NULL)
        status = store_peers(draft);
    SMD_TRY(smd_group_agree(joint->group, status, progress));

    status = leads ? smd_segment_seal(draft->segment) : SHMDS_OK;
    SMD_TRY(smd_group_agree(joint->group, status, progress));
    /* Nobody cancels this one, or the others could succeed without it. */
    return smd_group_agree(joint->group, hold(draft, out), NULL);
}

shmds_status_t smd_joint_seal(shmds_draft_t *draft, shmds_status_t status, shmds_dataset_t **out)
{
    shmds_dataset_t *dataset = NULL;

    status = seal(draft, status, &dataset);
    if (status != SHMDS_OK) {
        shmds_release(dataset);
        return smd_joint_clear(draft, status);
    }
    smd_server_detach(draft->joint->server);
    draft->joint->server = NULL;
    draft->finished = true;
    *out = dataset;
    return SHMDS_OK;
}

shmds_status_t smd_joint_abandon(shmds_draft_t *draft, shmds_status_t failure)
{
    shmds_dataset_t *none;

    return smd_failure(draft->joint->defined ? smd_joint_seal(draft, failure, &none)
                                             : smd_joint_define(draft, failure, 0, NULL, 0));
}

static void clear_host(shmds_draft_t *draft)
{
    smd_joint_t *joint = draft->joint;

    smd_server_stop(joint->server);
    joint->server = NULL;
    if (draft->segment != NULL && draft->segment->data != NULL)
        smd_remove(&joint->name, NULL); /* sealed, so it may be persistent or have holders */
    smd_segment_release(joint->found);
    joint->found = NULL;
    smd_draft_drop(draft);
    smd_reap(&joint->name); /* in case the leader has died */
}

shmds_status_t smd_joint_clear(shmds_draft_t *draft, shmds_status_t failure)
{
    char reason[SMD_MESSAGE_SIZE];

    if (draft->joint->generation != smd_fork_generation()) {
        smd_draft_drop(draft);
        return failure;
    }
    snprintf(reason, sizeof reason, "%s", shmds_last_error());
    clear_host(draft);
    /* No rank returns until all hosts are clear: a launcher kills the job when one rank exits. */
    return smd_failure(smd_group_agree(draft->joint->group, smd_fail(failure, "%s", reason), NULL));
}
