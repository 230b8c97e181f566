/* The iterator queues batch n in slot n % depth and posts `work`. A thread that gets a post draws
 * the next number, fills that slot's batch and posts its outcome. So batches come out in order,
 * whichever thread is quicker, and no lock is ever held. */
#include "read/ahead.h"

#include "base/outcome.h"
#include "base/thread.h"
#include "dataset/nearby.h"

#include <stdlib.h>

typedef struct {
    shmds_batch_t *batch;
    smd_outcome_t outcome;
} slot_t;

struct smd_ahead {
    const smd_batch_config_t *config;
    smd_batch_pool_t *pool;
    uint64_t position;      /* of the next batch to queue */
    uint64_t queued, taken; /* batches so far */
    _Atomic uint64_t drawn;
    sem_t work;
    atomic_bool stopping;
    pthread_t *threads;
    size_t thread_count;
    size_t depth;
    slot_t slots[];
};

static void *run(void *argument)
{
    smd_ahead_t *ahead = argument;

    smd_dataset_run_near(ahead->config->dataset);
    for (;;) {
        if (sem_wait(&ahead->work) != 0)
            continue;
        if (atomic_load(&ahead->stopping))
            return NULL;
        slot_t *slot = &ahead->slots[atomic_fetch_add(&ahead->drawn, 1) % ahead->depth];
        smd_outcome_post(&slot->outcome, smd_batch_fill(slot->batch, ahead->config,
                                                        smd_until_set(&ahead->stopping)));
    }
}

static shmds_status_t top_up(smd_ahead_t *ahead)
{
    while (ahead->queued - ahead->taken < ahead->depth && ahead->position < ahead->config->end) {
        slot_t *slot = &ahead->slots[ahead->queued % ahead->depth];

        SMD_TRY(smd_batch_pool_take(ahead->pool, ahead->config, ahead->position, &slot->batch));
        ahead->position += slot->batch->count;
        ahead->queued++;
        sem_post(&ahead->work);
    }
    return SHMDS_OK;
}

shmds_status_t smd_ahead_start(const smd_batch_config_t *config, smd_batch_pool_t *pool,
                               uint64_t position, size_t depth, size_t threads, smd_ahead_t **out)
{
    smd_ahead_t *ahead = calloc(1, sizeof *ahead + depth * sizeof *ahead->slots);

    if (ahead == NULL)
        return smd_fail_memory("reading ahead");
    *ahead = (smd_ahead_t){.config = config, .pool = pool, .position = position, .depth = depth};
    sem_init(&ahead->work, 0, 0);
    for (size_t i = 0; i < depth; i++)
        smd_outcome_init(&ahead->slots[i].outcome);

    ahead->threads = calloc(threads, sizeof *ahead->threads);
    shmds_status_t status = ahead->threads != NULL ? SHMDS_OK : smd_fail_memory("reading ahead");
    while (status == SHMDS_OK && ahead->thread_count < threads) {
        status = smd_thread_start(&ahead->threads[ahead->thread_count], run, ahead);
        ahead->thread_count += status == SHMDS_OK;
    }
    if (ahead->thread_count == 0) {
        smd_ahead_stop(ahead);
        return smd_failure(status);
    }
    *out = ahead;
    return SHMDS_OK;
}

shmds_status_t smd_ahead_next(smd_ahead_t *ahead, const shmds_progress_t *progress,
                              shmds_batch_t **out)
{
    slot_t *slot = &ahead->slots[ahead->taken % ahead->depth];

    SMD_TRY(top_up(ahead));
    SMD_TRY(smd_await(&slot->outcome.posted, progress));
    SMD_TRY(smd_outcome_status(&slot->outcome));
    *out = slot->batch;
    ahead->taken++;
    (void)top_up(ahead); /* a failure is not this batch's, and the next call meets it again */
    return SHMDS_OK;
}

void smd_ahead_stop(smd_ahead_t *ahead)
{
    if (ahead == NULL)
        return;
    atomic_store(&ahead->stopping, true);
    for (size_t i = 0; i < ahead->thread_count; i++)
        sem_post(&ahead->work);
    for (size_t i = 0; i < ahead->thread_count; i++)
        pthread_join(ahead->threads[i], NULL);
    for (uint64_t i = ahead->taken; i < ahead->queued; i++)
        shmds_batch_release(ahead->slots[i % ahead->depth].batch);
    for (size_t i = 0; i < ahead->depth; i++)
        smd_outcome_destroy(&ahead->slots[i].outcome);
    sem_destroy(&ahead->work);
    free(ahead->threads);
    free(ahead);
}
