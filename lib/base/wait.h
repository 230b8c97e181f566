/* Time, progress reports, and waiting by polling. */
#ifndef SMD_BASE_WAIT_H
#define SMD_BASE_WAIT_H

#include <shmds.h>

/* Seconds on the monotonic clock. */
double smd_now(void);

/* Calls the callback, if `progress` has one. SHMDS_E_CANCELLED if it says stop. */
shmds_status_t smd_report(const shmds_progress_t *progress, const char *stage, uint64_t done,
                          uint64_t total);

/* The state of one polling loop. Start with {.progress = ...}. */
typedef struct {
    const shmds_progress_t *progress;
    long pause_ns;
} smd_poll_t;

/* Reports "waiting" and sleeps, a little longer each time: from 50 µs to 20 ms. */
shmds_status_t smd_poll_pause(smd_poll_t *poll);

#endif
