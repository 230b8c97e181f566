#include "base/wait.h"

#include "base/error.h"

#include <time.h>

enum {
    FIRST_PAUSE_NS = 50 * 1000,
    LONGEST_PAUSE_NS = 20 * 1000 * 1000
};

double smd_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

shmds_status_t smd_report(const shmds_progress_t *progress, const char *stage, uint64_t done,
                          uint64_t total)
{
    if (progress == NULL || progress->report == NULL ||
        progress->report(progress->context, stage, done, total))
        return SHMDS_OK;
    return smd_fail(SHMDS_E_CANCELLED, "cancelled while %s", stage);
}

shmds_status_t smd_poll_pause(smd_poll_t *poll)
{
    SMD_TRY(smd_report(poll->progress, "waiting", 0, 0));
    poll->pause_ns = poll->pause_ns == 0 ? FIRST_PAUSE_NS : poll->pause_ns * 3 / 2;
    if (poll->pause_ns > LONGEST_PAUSE_NS)
        poll->pause_ns = LONGEST_PAUSE_NS;
    nanosleep(&(struct timespec){.tv_nsec = poll->pause_ns}, NULL);
    return SHMDS_OK;
}
