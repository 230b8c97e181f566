/* From the ranks' columns to a reserved segment on each host. */
#include "base/error.h"
#include "build/columns.h"
#include "build/joint.h"
#include "build/move.h"
#include "format/directory.h"
#include "group/group.h"
#include "segment/lock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static uint64_t room_for_a_copy(const shmds_draft_t *draft)
{
    uint32_t copies = draft->policy.kind == SMD_POLICY_MIRROR ? draft->policy.node_count : 1;

    return draft->segment != NULL ? smd_segment_room(draft->joint->name.folder) / copies : 0;
}

static shmds_status_t check_part(const smd_offer_t *offer)
{
    if (offer->count == 0 && offer->rows > 0)
        return smd_fail(SHMDS_E_INVALID, "a part without columns has no rows, not %" PRIu64,
                        offer->rows);
    for (size_t i = 0; i < offer->count; i++) {
        const shmds_column_spec_t *spec = &offer->columns[i];
        if (spec->offsets != NULL)
            SMD_TRY(smd_offsets_check(spec->name, spec->offsets, offer->rows, spec->entries));
        else if (spec->ragged && (offer->rows > 0 || spec->entries > 0))
            return smd_fail(SHMDS_E_INVALID, "ragged column \"%s\" has no offsets; set them",
                            spec->name);
    }
    return smd_columns_require_data(offer->columns, offer->count, offer->rows);
}

static shmds_status_t check_whole(const smd_shares_t *shares, const smd_offer_t *offer)
{
    for (size_t i = 0; i < shares->column_count; i++)
        if (shares->columns[i].ragged)
            return smd_fail(SHMDS_E_UNSUPPORTED,
                            "a group cannot build ragged column \"%s\" in place, since a rank's "
                            "space depends on its rows' lengths; create it from parts",
                            shares->columns[i].name);
    for (size_t i = 0; i < offer->count; i++) {
        const shmds_column_spec_t *spec = &offer->columns[i];
        if (spec->data != NULL || spec->mask != NULL)
            return smd_fail(SHMDS_E_INVALID,
                            "column \"%s\" brings data, but in a group's build each rank fills its "
                            "own range; leave it out, or create the dataset from parts",
                            spec->name);
    }
    return SHMDS_OK;
}

static shmds_status_t share_out(shmds_draft_t *draft, shmds_status_t status,
                                const smd_offer_t *offer)
{
    static const smd_scope_t scopes[] = {[SMD_CALL_CREATE] = SMD_OF_PART,
                                         [SMD_CALL_BUILD] = SMD_OF_WHOLE,
                                         [SMD_CALL_LOAD] = SMD_OF_WHOLE,
                                         [SMD_CALL_OPEN_OR_CREATE] = SMD_OF_EITHER};
    smd_joint_t *joint = draft->joint;
    smd_shares_t *shares = &joint->shares;

    status = smd_shares_survey(shares, status, scopes[joint->call], offer, &draft->progress);
    if (status == SHMDS_OK)
        status = shares->from_parts ? check_part(offer) : check_whole(shares, offer);
    if (joint->kind != SHMDS_SHARD)
        return status;
    return smd_shares_divide(shares, status, joint->balance || !shares->from_parts, offer,
                             &draft->progress);
}

static shmds_status_t reserve(shmds_draft_t *draft)
{
    const smd_shares_t *shares = &draft->joint->shares;
    smd_share_t host = smd_share_of_host(shares, shmds_group_host(shares->group));
    uint64_t *entries = calloc(shares->column_count, sizeof *entries);

    if (entries == NULL)
        return smd_fail_memory("a list of columns");
    for (size_t i = 0; i < shares->column_count; i++)
        entries[i] = host.end[i] - host.start[i];
    shmds_status_t status =
        smd_draft_reserve(draft, (smd_plan_t){.rows = shares->rows,
                                              .resident = smd_share_rows(shares, host),
                                              .kind = draft->joint->kind,
                                              .columns = shares->columns,
                                              .column_count = shares->column_count,
                                              .resident_entries = entries});
    free(entries);
    return status;
}

/* Before anything is read, so that a fault in the network is reported at once. */
static shmds_status_t start_server(shmds_draft_t *draft, size_t card_size)
{
    smd_joint_t *joint = draft->joint;

    if ((joint->cards = calloc(shmds_group_host_count(joint->group), card_size)) == NULL)
        return smd_fail_memory("a list of hosts");
    return smd_server_start(draft->segment->fd, joint->name.path, draft->layout, &draft->progress,
                            joint->cards, &joint->server);
}

/* Also the barrier after which every host's segment is reserved. */
static shmds_status_t exchange_cards(shmds_draft_t *draft, shmds_status_t status)
{
    smd_joint_t *joint = draft->joint;
    bool serves = draft->segment != NULL && smd_joint_has_peers(joint);
    size_t size = serves ? smd_card_size(joint->shares.column_count) : 0;
    smd_bytes_t *all;

    if (status == SHMDS_OK && serves)
        status = start_server(draft, size);
    SMD_TRY(smd_group_allgatherv(joint->group, status, joint->cards, size, &all, &draft->progress));
    for (uint32_t host = 0; serves && host < shmds_group_host_count(joint->group); host++) {
        smd_bytes_t card = all[smd_group_host_at(joint->group, host)->leader];
        if (card.size == size)
            memcpy(joint->cards + host * size, card.bytes, size);
        else
            status = smd_fail(SHMDS_E_INVALID, "the hosts run different releases of shmds");
    }
    free(all);
    return status;
}

/* Takes no lock: the leader holds the segment, and waits for this rank before sealing it. */
static shmds_status_t map_leaders_segment(shmds_draft_t *draft)
{
    smd_joint_t *joint = draft->joint;
    smd_header_t header;
    struct stat file;

    if ((joint->fd = smd_open_own(joint->name.path, O_RDWR, &file)) < 0)
        return smd_fail_errno("cannot open %s to fill it", joint->name.path);
    SMD_TRY(smd_header_read(joint->fd, &header));
    if (memcmp(header.id, joint->id, sizeof header.id) != 0)
        return smd_fail(SHMDS_E_CONFLICT, "\"%s\" was replaced while it was being made",
                        joint->name.name);
    SMD_TRY(smd_directory_read(joint->fd, &header, &joint->layout));
    draft->layout = joint->layout;
    draft->mapping_size = joint->layout->data_end;
    draft->mapping = smd_map_aligned(joint->fd, draft->mapping_size, PROT_READ | PROT_WRITE);
    return draft->mapping != NULL
               ? SHMDS_OK
               : smd_fail_errno("cannot map \"%s\" (see ulimit -v)", joint->name.name);
}

/* The rows that this rank is to fill in place. */
static shmds_range_t range_to_fill(const shmds_draft_t *draft)
{
    const smd_joint_t *joint = draft->joint;
    const smd_shares_t *shares = &joint->shares;
    shmds_range_t resident = draft->layout->resident;

    if (joint->call == SMD_CALL_LOAD)
        return resident;
    if (shares->from_parts)
        return (shmds_range_t){resident.first, 0};
    if (joint->kind == SHMDS_REPLICATE)
        return smd_share_rows(shares, smd_share_of_rank(shares, shmds_group_rank(joint->group)));
    return smd_range_split(resident, shmds_group_local_rank(joint->group),
                           shmds_group_local_size(joint->group));
}

static shmds_status_t define(shmds_draft_t *draft, shmds_status_t status, const smd_offer_t *offer)
{
    smd_joint_t *joint = draft->joint;

    status = share_out(draft, status, offer);
    if (status == SHMDS_OK && draft->segment != NULL)
        status = reserve(draft);
    status = exchange_cards(draft, status);
    if (status == SHMDS_OK && draft->segment == NULL && joint->call != SMD_CALL_LOAD)
        status = map_leaders_segment(draft);
    SMD_TRY(smd_group_agree(joint->group, status, &draft->progress));
    if (draft->layout != NULL)
        draft->range = range_to_fill(draft);
    if (!joint->shares.from_parts)
        return SHMDS_OK;
    status = smd_move_within_host(&joint->shares, offer->columns, draft);
    SMD_TRY(smd_move_between_hosts(&joint->shares, status, offer->columns, draft));
    if (draft->segment != NULL)
        smd_move_rebase(&joint->shares, draft);
    return SHMDS_OK;
}

shmds_status_t smd_joint_define(shmds_draft_t *draft, shmds_status_t status, uint64_t rows,
                                const shmds_column_spec_t *columns, size_t count)
{
    shmds_column_spec_t *specs = NULL;

    if (status == SHMDS_OK)
        status = smd_columns_import(columns, count, rows, &specs);
    status = define(draft, status, &(smd_offer_t){rows, specs, count, room_for_a_copy(draft)});
    free(specs);
    draft->joint->defined = true;
    return status == SHMDS_OK ? SHMDS_OK : smd_joint_clear(draft, status);
}
