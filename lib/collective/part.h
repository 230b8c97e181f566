/* Where a rank writes its own part of a dataset that is filled in place. */
#ifndef SMD_COLLECTIVE_PART_H
#define SMD_COLLECTIVE_PART_H

#include "collective/shares.h"
#include "draft/draft.h"

typedef struct {
    shmds_column_spec_t *columns; /* only `data`, `mask` and `offsets`; NULL if there is no part */
    uint8_t *buffer;              /* for whatever cannot be written straight into the segment */
    size_t size;
} smd_own_part_t;

/* Needs a mapped draft. Copies in whatever the contribution brings. Free it even on failure. */
shmds_status_t smd_part_open(smd_own_part_t *part, const smd_shares_t *shares, shmds_draft_t *draft,
                             const smd_contribution_t *contribution);

shmds_buffers_t smd_part_buffers(const smd_own_part_t *part, size_t column);

/* Collective. Checks the offsets, and brings the rows to their hosts. After a success the buffer
 * can no longer write to the segment. */
shmds_status_t smd_part_deliver(smd_own_part_t *part, const smd_shares_t *shares,
                                shmds_draft_t *draft, shmds_status_t status);

/* Leaves the buffer mapped as scratch, without any page of the segment. */
void smd_part_drop(smd_own_part_t *part);

void smd_part_free(smd_own_part_t *part);

#endif
