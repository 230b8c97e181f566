/* A gather on a thread of its own. Remote reads move only while somebody waits for them, so
 * nothing less would overlap them with the caller's work. */
#include "read/gather.h"

#include "base/fork.h"
#include "base/outcome.h"
#include "base/thread.h"
#include "dataset/nearby.h"

#include <stdlib.h>
#include <string.h>

struct shmds_pending {
    smd_read_t read;
    void *storage;
    void *out;
    size_t out_size;
    uint64_t generation; /* of the process that has the thread */
    pthread_t thread;
    atomic_bool cancelled, done;
    smd_outcome_t outcome;
    size_t count;
    uint64_t rows[];
};

static shmds_status_t perform(const shmds_pending_t *pending, shmds_progress_t progress)
{
    smd_gather_t gather = {
        .read = pending->read,
        .rows = {.array = pending->rows, .count = pending->count, .is_own = true}};

    gather.read.options.progress = progress;
    return smd_gather_run(&gather, pending->out, pending->out_size);
}

static void *run(void *argument)
{
    shmds_pending_t *pending = argument;

    smd_dataset_run_near(pending->read.dataset);
    shmds_status_t status = perform(pending, smd_until_set(&pending->cancelled));
    atomic_store(&pending->done, true);
    smd_outcome_post(&pending->outcome, status);
    return NULL;
}

static bool has_thread(const shmds_pending_t *pending)
{
    return pending->generation == smd_fork_generation();
}

static void discard(shmds_pending_t *pending)
{
    smd_outcome_destroy(&pending->outcome);
    shmds_release(pending->read.dataset);
    free(pending->storage);
    free(pending);
}

shmds_status_t shmds_gather_start(shmds_dataset_t *dataset, const char *column,
                                  const uint64_t *rows, size_t count, void *out, size_t out_size,
                                  const shmds_gather_options_t *options, shmds_pending_t **pending)
{
    shmds_pending_t *made = NULL;
    smd_read_t read;

    SMD_REQUIRE(dataset);
    SMD_REQUIRE(column);
    SMD_REQUIRE(pending);
    if (count > 0)
        SMD_REQUIRE(rows);
    SMD_TRY(smd_read_open(&read, dataset, column, options));
    if (count <= PTRDIFF_MAX / sizeof *rows)
        made = malloc(sizeof *made + count * sizeof *rows);
    if (made == NULL)
        return smd_fail_memory("the row numbers of a gather");
    *made = (shmds_pending_t){.read = read,
                              .out = out,
                              .out_size = out_size,
                              .generation = smd_fork_generation(),
                              .count = count};
    if (count > 0)
        memcpy(made->rows, rows, count * sizeof *rows);
    smd_outcome_init(&made->outcome);
    shmds_retain(dataset);

    shmds_status_t status = smd_read_detach(&made->read, &made->storage);
    if (status == SHMDS_OK)
        status = smd_thread_start(&made->thread, run, made);
    if (status == SHMDS_OK)
        *pending = made;
    else
        discard(made);
    return status;
}

bool shmds_gather_done(const shmds_pending_t *pending)
{
    return pending == NULL || !has_thread(pending) || atomic_load(&pending->done);
}

shmds_status_t shmds_gather_wait(shmds_pending_t *pending)
{
    shmds_status_t status;

    SMD_REQUIRE(pending);
    if (has_thread(pending)) {
        status = smd_await(&pending->outcome.posted, &pending->read.options.progress);
        if (status == SHMDS_OK)
            status = smd_outcome_status(&pending->outcome);
    } else {
        status = perform(pending, pending->read.options.progress);
    }
    shmds_gather_cancel(pending);
    return status;
}

void shmds_gather_cancel(shmds_pending_t *pending)
{
    if (pending == NULL)
        return;
    if (has_thread(pending)) {
        atomic_store(&pending->cancelled, true);
        pthread_join(pending->thread, NULL);
    }
    discard(pending);
}
