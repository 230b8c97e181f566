/* Progress reports of a load, in bytes over all its files. */
#ifndef SMD_SOURCE_PROGRESS_H
#define SMD_SOURCE_PROGRESS_H

#include "base/wait.h"

/* The most bytes to handle between two reports, so that a load can be cancelled promptly. */
#define SMD_CHUNK_SIZE ((size_t)4 << 20)

typedef struct {
    smd_throttle_t throttle;
    uint64_t done;
    uint64_t total;
} smd_read_progress_t;

/* Counts bytes, and reports a few times a second. Slow work that reads nothing adds 0, so that it
 * can be cancelled. `progress` may be NULL. One thread at a time. */
shmds_status_t smd_read_progress_add(smd_read_progress_t *progress, uint64_t bytes);

#endif
