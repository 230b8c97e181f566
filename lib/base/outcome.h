/* How a piece of work ended, handed from the thread that did it to the one that waits. */
#ifndef SMD_BASE_OUTCOME_H
#define SMD_BASE_OUTCOME_H

#include "base/error.h"

#include <semaphore.h>
#include <stdatomic.h>

/* A semaphore, unlike a mutex, is never held, so a fork cannot catch it half used. */
typedef struct {
    sem_t posted;
    shmds_status_t status;
    char message[SMD_MESSAGE_SIZE];
} smd_outcome_t;

void smd_outcome_init(smd_outcome_t *outcome);
void smd_outcome_destroy(smd_outcome_t *outcome);

/* Posts `status`, with this thread's message if it is a failure. */
void smd_outcome_post(smd_outcome_t *outcome, shmds_status_t status);

/* Takes one post. It fails only if `progress` cancels. */
shmds_status_t smd_await(sem_t *semaphore, const shmds_progress_t *progress);

/* The status that was posted; its message becomes this thread's. */
shmds_status_t smd_outcome_status(const smd_outcome_t *outcome);

/* Progress for the library's own threads: it cancels once `flag` is set. */
shmds_progress_t smd_until_set(atomic_bool *flag);

#endif
