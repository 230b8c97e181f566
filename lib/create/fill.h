/* The public calls on a draft, alone or in a group. These are the steps that all appends share. */
#ifndef SMD_CREATE_FILL_H
#define SMD_CREATE_FILL_H

#include <shmds.h>

/* Fails, and leaves the draft as it is, if this process cannot append to it. */
shmds_status_t smd_append_check(const shmds_draft_t *draft);

/* Makes sure that the draft has a place for appended rows. */
shmds_status_t smd_append_start(shmds_draft_t *draft);

/* A failure discards the draft, since it may hold part of a block, and fails its group. */
shmds_status_t smd_append_end(shmds_draft_t *draft, shmds_status_t status);

#endif
