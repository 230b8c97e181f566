/* The list behind shmds_copies_t. */
#ifndef SMD_AUDIT_COPIES_H
#define SMD_AUDIT_COPIES_H

#include <shmds.h>

shmds_status_t smd_copies_new(shmds_copies_t **out);

/* Adds a copy, with strings of its own. If the same copy is found twice, the larger size is kept.
 */
shmds_status_t smd_copies_add(shmds_copies_t *copies, const shmds_copy_t *copy);
shmds_status_t smd_copies_merge(shmds_copies_t *copies, const shmds_copies_t *more);

uint64_t smd_copies_bytes(const shmds_copies_t *copies);

#endif
