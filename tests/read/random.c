/* Random reads of every kind on one host, against the model. */
#include "read/model.h"
#include "support/support.h"

#include <pthread.h>

SHMDS_SUITE(random_reads);

static shmds_dataset_t *create(uint64_t rows)
{
    model_init(rows);
    return model_create("model", (shmds_range_t){0, rows}, NULL);
}

typedef struct {
    void (*check)(shmds_dataset_t *, size_t, uint64_t *);
    size_t most, rounds;
} trial_t;

static int run_trial(void *argument)
{
    const trial_t *trial = argument;
    shmds_dataset_t *dataset = create(1000);
    uint64_t seed = trial->most;

    for (size_t i = 0; i < trial->rounds; i++)
        trial->check(dataset, trial->most, &seed);
    shmds_release(dataset);
    return 0;
}

/* ThreadSanitizer ignores the first thread of a forked child, so it gets no child. */
static int run_checked(int (*body)(void *), void *argument)
{
#ifdef __SANITIZE_THREAD__
    return body(argument);
#else
    return child_wait(child_start(body, argument));
#endif
}

static void assert_trial(trial_t trial)
{
    cr_assert_eq(run_checked(run_trial, &trial), 0);
}

Test(random_reads, small_gathers_match_the_model)
{
    assert_trial((trial_t){model_check_gather, 40, 1500});
}

Test(random_reads, gathers_of_many_steps_and_blocks_match_the_model_on_any_number_of_threads)
{
    assert_trial((trial_t){model_check_gather, 50000, 30});
}

Test(random_reads, few_windows_match_the_model)
{
    assert_trial((trial_t){model_check_windows, 5, 1500});
}

Test(random_reads, windows_of_many_steps_match_the_model_on_any_number_of_threads)
{
    assert_trial((trial_t){model_check_windows, 3000, 40});
}

Test(random_reads, batches_match_the_model_however_far_ahead_they_are_read)
{
    assert_trial((trial_t){model_check_batches, 200, 150});
}

static void *read_everything(void *dataset)
{
    static _Atomic uint64_t seeds;
    uint64_t seed = seeds++;

    for (int i = 0; i < 20; i++) {
        model_check_gather(dataset, 100, &seed);
        model_check_windows(dataset, 10, &seed);
        model_check_batches(dataset, 100, &seed);
    }
    return NULL;
}

static int read_on_threads(void *unused)
{
    shmds_dataset_t *dataset = create(1000);
    pthread_t threads[4];

    (void)unused;
    model_counts = false;
    for (size_t i = 0; i < 4; i++)
        CHILD_CHECK(pthread_create(&threads[i], NULL, read_everything, dataset) == 0);
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    shmds_release(dataset);
    return 0;
}

Test(random_reads, threads_may_share_a_handle)
{
    cr_assert_eq(run_checked(read_on_threads, NULL), 0);
}
