/* Who the ranks are, and the exchanges between them.
 *
 * Every exchange carries each rank's `status` so far. If any is a failure, all ranks return the
 * lowest such rank's status and its shmds_last_error(), and nothing is exchanged. So a collective
 * call never returns early for a failure of its own: it passes it to its next exchange, and
 * returns when that fails. A failure that all ranks share passes through unchanged. `progress` may
 * be NULL; cancelling a wait ends the group. */
#ifndef SMD_GROUP_GROUP_H
#define SMD_GROUP_GROUP_H

#include <shmds.h>

/* Counts another user, who ends with shmds_group_release(). */
shmds_group_t *smd_group_retain(shmds_group_t *group);

/* A barrier. */
shmds_status_t smd_group_agree(shmds_group_t *group, shmds_status_t status,
                               const shmds_progress_t *progress);

/* `size` bytes from each rank, in rank order. free() them. */
shmds_status_t smd_group_allgather(shmds_group_t *group, shmds_status_t status, const void *mine,
                                   size_t size, void **all, const shmds_progress_t *progress);

typedef struct {
    const void *bytes; /* aligned to 8 */
    size_t size;
} smd_bytes_t;

/* The same with a size for each rank. The array and the bytes are one block: free() it. */
shmds_status_t smd_group_allgatherv(shmds_group_t *group, shmds_status_t status, const void *mine,
                                    size_t size, smd_bytes_t **all,
                                    const shmds_progress_t *progress);

/* Takes this process out of its groups, as exit() does, so that no rank waits for it. */
void smd_groups_leave(void);

#define SMD_HOST_NAME_SIZE 72

typedef struct {
    uint32_t leader; /* its lowest rank */
    uint32_t rank_count;
    char name[SMD_HOST_NAME_SIZE]; /* for messages: two hosts may have the same */
} smd_host_t;

/* `host` is below shmds_group_host_count(), and `rank` below shmds_group_size(). */
const smd_host_t *smd_group_host_at(const shmds_group_t *group, uint32_t host);
uint32_t smd_group_host_of(const shmds_group_t *group, uint32_t rank);

#endif
