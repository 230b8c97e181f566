#include "base/outcome.h"

#include "base/wait.h"

#include <stdio.h>
#include <time.h>

enum {
    TICK_NS = SMD_REPORT_MS * 1000 * 1000,
    SECOND_NS = 1000 * 1000 * 1000
};

void smd_outcome_init(smd_outcome_t *outcome)
{
    sem_init(&outcome->posted, 0, 0);
    outcome->status = SHMDS_OK;
}

void smd_outcome_destroy(smd_outcome_t *outcome)
{
    sem_destroy(&outcome->posted);
}

void smd_outcome_post(smd_outcome_t *outcome, shmds_status_t status)
{
    outcome->status = status;
    if (status != SHMDS_OK)
        snprintf(outcome->message, sizeof outcome->message, "%s", shmds_last_error());
    sem_post(&outcome->posted);
}

shmds_status_t smd_await(sem_t *semaphore, const shmds_progress_t *progress)
{
    for (;;) {
        struct timespec until;

        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TICK_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + TICK_NS) % SECOND_NS;
        if (sem_timedwait(semaphore, &until) == 0)
            return SHMDS_OK;
        SMD_TRY(smd_report(progress, "waiting", 0, 0));
    }
}

shmds_status_t smd_outcome_status(const smd_outcome_t *outcome)
{
    if (outcome->status == SHMDS_OK)
        return SHMDS_OK;
    return smd_fail(outcome->status, "%s", outcome->message);
}

static bool is_clear(void *flag, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return !atomic_load((atomic_bool *)flag);
}

shmds_progress_t smd_until_set(atomic_bool *flag)
{
    return (shmds_progress_t){is_clear, flag};
}
