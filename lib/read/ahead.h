/* Threads that fill batches before they are asked for. */
#ifndef SMD_READ_AHEAD_H
#define SMD_READ_AHEAD_H

#include "read/batch.h"

typedef struct smd_ahead smd_ahead_t;

/* Starts threads that keep up to `depth` batches ready, from `position` on. */
shmds_status_t smd_ahead_start(const smd_batch_config_t *config, smd_batch_pool_t *pool,
                               uint64_t position, size_t depth, size_t threads, smd_ahead_t **out);

/* Waits for the next batch, of which there must be one. After a failure, stop. */
shmds_status_t smd_ahead_next(smd_ahead_t *ahead, const shmds_progress_t *progress,
                              shmds_batch_t **out);
void smd_ahead_stop(smd_ahead_t *ahead);

#endif
