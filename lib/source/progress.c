#include "source/progress.h"

#include "base/checked.h"

shmds_status_t smd_read_progress_add(smd_read_progress_t *progress, uint64_t bytes)
{
    if (progress == NULL)
        return SHMDS_OK;
    /* The total is only an estimate if rows differ in size. */
    progress->done = smd_min(progress->done + bytes, progress->total);
    return smd_throttle_report(&progress->throttle, "reading", progress->done, progress->total);
}
