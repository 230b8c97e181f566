/* Bringing each rank's rows to the hosts that are to hold them. */
#ifndef SMD_COLLECTIVE_MOVE_H
#define SMD_COLLECTIVE_MOVE_H

#include "collective/shares.h"
#include "draft/draft.h"

/* How much of a rank's values, mask or offsets this host holds, in bytes. The leading zero of the
 * offsets is not counted. */
typedef struct {
    size_t column;
    smd_part_t part;
    uint64_t start;        /* of the rank's bytes, from the dataset's first row */
    uint64_t size;         /* of all the rank's bytes */
    smd_byte_range_t kept; /* from `start` */
} smd_staying_t;

smd_staying_t smd_move_staying(const smd_shares_t *shares, uint32_t rank, size_t column,
                               smd_part_t part);
/* Where in the draft the kept bytes go. There must be some. */
uint8_t *smd_move_target(const smd_shares_t *shares, shmds_draft_t *draft, smd_staying_t staying);

/* `own` has this rank's rows of each column, each part from the first of them; NULL for a part
 * means zeros. It is not read if the rank has no rows. */

/* Copies those that stay on this host into the draft. */
shmds_status_t smd_move_within_host(const smd_shares_t *shares, const shmds_column_spec_t *own,
                                    shmds_draft_t *draft);

/* Collective: sends the others through buffers of a fixed size. */
shmds_status_t smd_move_between_hosts(const smd_shares_t *shares, shmds_status_t status,
                                      const shmds_column_spec_t *own, shmds_draft_t *draft);

/* The same for rows that are in the draft already, from the first of its range. */
shmds_status_t smd_move_from_draft(const smd_shares_t *shares, shmds_status_t status,
                                   shmds_draft_t *draft);

/* Ragged offsets arrive counting from the start of their part. Once all have, one rank a host
 * makes them count from the host's first entry. */
void smd_move_rebase(const smd_shares_t *shares, shmds_draft_t *draft);

#endif
