/* Dividing a read into steps, and the steps between threads.
 *
 * The threads live only as long as the call. That costs some tens of microseconds each, which
 * THREAD_BYTES keeps small beside the work, and in return there is no pool for a fork to break or
 * for a later change of the caller's CPUs to miss. */
#include "read/read.h"

#include "base/checked.h"
#include "base/outcome.h"
#include "base/thread.h"
#include "base/wait.h"
#include "dataset/nearby.h"

enum {
    STEP_BYTES = 16 << 20, /* of all threads together; it bounds the scratch memory */
    THREAD_BYTES = 1 << 20,
    LEAST_ITEM_BYTES = 64, /* a smaller item still costs a cache line */
    LOCAL_ITEMS = 4096,    /* their numbers stay in the cache */
    REMOTE_ITEMS = 65536,  /* each step is a round trip */
    STEPS_PER_THREAD = 4,  /* so that a slow thread can be made up for */
    MOST_THREADS = 256
};

static const double REPORT_SECONDS = 0.05;

typedef struct {
    const smd_work_t *work;
    _Atomic uint64_t taken; /* steps */
    atomic_bool failed;
    smd_outcome_t failure; /* the first */
    sem_t finished;        /* each helper posts it as it ends */
} job_t;

/* Stops all threads at the first failure, and keeps that one. */
static void note(job_t *job, shmds_status_t status)
{
    if (status != SHMDS_OK && !atomic_exchange(&job->failed, true))
        smd_outcome_post(&job->failure, status);
}

static void take_steps(job_t *job, const shmds_progress_t *progress)
{
    const smd_work_t *work = job->work;
    shmds_status_t status = SHMDS_OK;
    double due = 0;

    while (status == SHMDS_OK && !atomic_load(&job->failed)) {
        uint64_t first;

        if (!smd_multiply(atomic_fetch_add(&job->taken, 1), work->per_step, &first) ||
            first >= work->items)
            return;
        if (progress->report != NULL && smd_now() >= due) {
            status = smd_report(progress, work->stage, first, work->items);
            due = smd_now() + REPORT_SECONDS;
        }
        if (status == SHMDS_OK)
            status = work->step(work->context, first, smd_min(work->per_step, work->items - first),
                                progress);
    }
    note(job, status);
}

static void *help(void *argument)
{
    job_t *job = argument;
    shmds_progress_t progress = smd_until_set(&job->failed);

    smd_dataset_run_near(job->work->dataset);
    take_steps(job, &progress);
    sem_post(&job->finished);
    return NULL;
}

shmds_status_t smd_run_work(const smd_work_t *work, size_t threads)
{
    job_t job = {.work = work};
    pthread_t helpers[MOST_THREADS];
    size_t started = 0;

    smd_outcome_init(&job.failure);
    sem_init(&job.finished, 0, 0);
    /* If no more threads can be had, those that there are do the work. */
    while (started + 1 < threads && smd_thread_start(&helpers[started], help, &job) == SHMDS_OK)
        started++;
    take_steps(&job, work->progress);
    /* A helper may be waiting for a silent host, and a join could not be cancelled. */
    for (size_t i = 0; i < started && !atomic_load(&job.failed); i++)
        note(&job, smd_await(&job.finished, work->progress));
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    sem_destroy(&job.finished);
    smd_outcome_destroy(&job.failure);
    return smd_outcome_status(&job.failure);
}

static size_t useful_threads(const smd_read_t *read, uint64_t items, uint64_t item_bytes)
{
    uint64_t repaid = items / smd_max(THREAD_BYTES / item_bytes, 1);
    uint64_t threads = smd_min(smd_min(read->options.threads, MOST_THREADS), repaid);

    return threads > 1 ? smd_min(threads, smd_cpu_count()) : 1;
}

shmds_status_t smd_run_steps(const smd_read_t *read, uint64_t items, uint64_t item_elements,
                             smd_step_fn step, const void *context)
{
    size_t unit = smd_max(read->extent.element_size, read->column->info.element_size);
    uint64_t item_bytes = smd_max(smd_min(item_elements, STEP_BYTES) * unit, LEAST_ITEM_BYTES);
    size_t threads = useful_threads(read, items, item_bytes);
    size_t per_step = smd_min(STEP_BYTES / threads / item_bytes,
                              smd_dataset_is_whole(read->dataset) ? LOCAL_ITEMS : REMOTE_ITEMS);

    if (threads > 1)
        per_step = smd_min(per_step, items / threads / STEPS_PER_THREAD);
    per_step = smd_max(per_step, 1);
    if (items <= per_step)
        return items > 0 ? step(context, 0, items, &read->options.progress) : SHMDS_OK;

    smd_work_t work = {.dataset = read->dataset,
                       .stage = "gathering",
                       .progress = &read->options.progress,
                       .step = step,
                       .context = context,
                       .items = items,
                       .per_step = per_step};
    return smd_run_work(&work, threads);
}
