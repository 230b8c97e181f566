/* The batch iterator: its buffers, its threads, and forks. */
#include "read/fixture.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define BATCHES(...) (&(shmds_batches_options_t){sizeof(shmds_batches_options_t), __VA_ARGS__})

SHMDS_SUITE(batches);

/* Takes over the dataset, so the iterator is all that holds it. */
static shmds_batches_t *iterate(shmds_dataset_t *dataset, size_t size,
                                const shmds_batches_options_t *options)
{
    shmds_batches_t *batches;
    shmds_rows_t *all;

    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_batches(dataset, all, size, NULL, 0, options, &batches));
    shmds_rows_release(all);
    shmds_release(dataset);
    return batches;
}

/* Of counting(rows, 1). */
static bool is_right(const shmds_batch_t *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (((uint32_t *)batch->columns[0]->data)[i] != batch->position + i)
            return false;
    return strcmp(batch->columns[0]->name, "X") == 0;
}

Test(batches, wrong_arguments_are_errors_and_hold_nothing)
{
    shmds_dataset_t *dataset = counting(10, 1);
    shmds_batch_column_t column = {.struct_size = sizeof column};
    shmds_batches_t *batches;
    shmds_rows_t *all;

    assert_ok(shmds_rows_all(dataset, &all));
    assert_fails(shmds_batches(dataset, all, 0, NULL, 0, NULL, &batches), SHMDS_E_INVALID,
                 "at least 1");
    assert_fails(shmds_batches(dataset, all, 4, NULL, 0, BATCHES(.start = 11), &batches),
                 SHMDS_E_RANGE, "position 11 of a selection of 10");
    assert_fails(shmds_batches(dataset, all, 4, NULL, 0, BATCHES(.prefetch = 5000), &batches),
                 SHMDS_E_INVALID, "at most 1024");
    assert_fails(shmds_batches(dataset, all, 4, &column, 1, NULL, &batches), SHMDS_E_INVALID,
                 "no name");
    column.name = "Y";
    assert_fails(shmds_batches(dataset, all, 4, &column, 1, NULL, &batches), SHMDS_E_NOT_FOUND,
                 "Y");
    shmds_rows_release(all);
    shmds_release(dataset);
    shmds_batches_release(NULL);
    shmds_batch_release(NULL);
    cr_assert_eq(segment_file_count(), 0);
}

Test(batches, a_batch_size_beyond_the_selection_gives_one_batch_or_none)
{
    const shmds_batch_t *batch;

    for (int drop = 0; drop <= 1; drop++) {
        shmds_batches_t *batches = iterate(counting(10, 1), SIZE_MAX, BATCHES(.drop_last = drop));

        assert_ok(shmds_batches_next(batches, &batch));
        cr_assert(drop ? batch == NULL : batch->count == 10 && is_right(batch));
        for (int again = 0; again < 2; again++) {
            assert_ok(shmds_batches_next(batches, &batch));
            cr_assert_null(batch);
        }
        shmds_batches_release(batches);
    }
}

Test(batches, an_epoch_goes_round_one_buffer_more_than_it_reads_ahead)
{
    for (unsigned prefetch = 0; prefetch < 4; prefetch++) {
        shmds_batches_t *batches = iterate(counting(400, 1), 4, BATCHES(.prefetch = prefetch));
        const shmds_batch_t *batch;
        void *seen[101];
        size_t count = 0;

        while (shmds_batches_next(batches, &batch) == SHMDS_OK && batch != NULL) {
            size_t i = 0;

            for (seen[count] = batch->columns[0]->data; seen[i] != seen[count];)
                i++;
            count += i == count;
        }
        cr_assert_eq(count, prefetch + 1);
        shmds_batches_release(batches);
    }
}

/* The page faults of an epoch of one batch. */
static long faults_of(shmds_dataset_t *dataset, size_t size)
{
    shmds_batches_t *batches = iterate(shmds_retain(dataset), size, NULL);
    const shmds_batch_t *batch;
    struct rusage before, after;

    getrusage(RUSAGE_THREAD, &before);
    assert_ok(shmds_batches_next(batches, &batch));
    getrusage(RUSAGE_THREAD, &after);
    cr_assert_eq(((uint32_t *)batch->columns[0]->data)[0], 0);
    cr_assert_eq(((uint32_t *)batch->columns[0]->data)[size * 1024 - 1], size * 1024 - 1);
    shmds_batches_release(batches);
    return after.ru_minflt - before.ru_minflt;
}

Test(batches, the_next_epoch_reuses_a_small_buffer_of_its_size_but_no_large_one)
{
    shmds_dataset_t *dataset = counting(400, 1024);
    long pages = 200 * 4096 / getpagesize();

    cr_assert_eq(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    faults_of(dataset, 100);
    cr_assert_geq(faults_of(dataset, 200), pages);
    cr_assert_lt(faults_of(dataset, 200), pages / 2);
    faults_of(dataset, 400);
    cr_assert_geq(faults_of(dataset, 400), pages);
    shmds_release(dataset);
}

Test(batches, a_taken_batch_stays_until_it_is_released_and_only_then_is_reused)
{
    shmds_batches_t *batches = iterate(counting(400, 1), 4, NULL);
    const shmds_batch_t *first, *second, *third;

    assert_ok(shmds_batches_take(batches, &first));
    assert_ok(shmds_batches_take(batches, &second));
    void *buffer = first->columns[0]->data;
    cr_assert(is_right(first) && buffer != second->columns[0]->data);
    shmds_batch_release(first);
    assert_ok(shmds_batches_take(batches, &third));
    cr_assert(third->columns[0]->data == buffer && is_right(second) && is_right(third));
    shmds_batch_release(second);
    shmds_batches_release(batches);
    shmds_batch_release(third);
}

Test(batches, any_number_of_taken_batches_outlive_the_iterator_and_the_dataset)
{
    shmds_batches_t *batches = iterate(counting(400, 1), 4, BATCHES(.threads = 2));
    const shmds_batch_t *kept[90];

    for (size_t i = 0; i < 90; i++)
        assert_ok(shmds_batches_take(batches, &kept[i]));
    shmds_batches_release(batches);
    cr_assert_eq(segment_file_count(), 0);
    for (size_t i = 0; i < 90; i++) {
        cr_assert(kept[i]->position == 4 * i && is_right(kept[i]));
        shmds_batch_release(kept[i]);
    }
}

Test(batches, a_failure_comes_in_its_turn_and_the_next_call_tries_again)
{
    for (unsigned prefetch = 0; prefetch <= 3; prefetch += 3) {
        shmds_dataset_t *dataset =
            DATASET(4, "uint8", .data = "abcd", .offsets = ROWS(0, 1, 2, 3, 4));
        const shmds_batch_t *batch;

        set_offset(dataset, 2, 99);
        shmds_batches_t *batches = iterate(dataset, 1, BATCHES(.prefetch = prefetch));
        assert_ok(shmds_batches_next(batches, &batch));
        assert_fails(shmds_batches_next(batches, &batch), SHMDS_E_FORMAT, "row 1");
        assert_fails(shmds_batches_next(batches, &batch), SHMDS_E_FORMAT, "row 1");
        set_offset(dataset, 2, 2);
        for (const char *letter = "bcd"; *letter != '\0'; letter++) {
            assert_ok(shmds_batches_next(batches, &batch));
            cr_assert_eq(*(char *)batch->columns[0]->data, *letter);
        }
        shmds_batches_release(batches);
    }
}

Test(batches, a_cancelled_batch_is_not_lost)
{
    int allowed = 0;
    shmds_batches_t *batches =
        iterate(counting(20000, 1), 10000, BATCHES(.progress = cancel_after(&allowed)));
    const shmds_batch_t *batch;

    assert_fails(shmds_batches_next(batches, &batch), SHMDS_E_CANCELLED, "gathering");
    allowed = 1000;
    assert_ok(shmds_batches_next(batches, &batch));
    cr_assert(batch->position == 0 && is_right(batch));
    shmds_batches_release(batches);
}

Test(batches, reading_ahead_without_any_thread_is_an_error)
{
    shmds_batches_t *batches = iterate(counting(20, 1), 4, BATCHES(.prefetch = 2));
    const shmds_batch_t *batch;

    forbid_threads();
    cr_assert_neq(shmds_batches_next(batches, &batch), SHMDS_OK);
    cr_assert(strstr(shmds_last_error(), "cannot start a thread") != NULL);
    shmds_batches_release(batches);
}

/* How many of this process's threads may run on just these CPUs. */
static size_t threads_on(const cpu_set_t *cpus)
{
    DIR *tasks = opendir("/proc/self/task");
    size_t count = 0;

    cr_assert_not_null(tasks);
    for (struct dirent *task; (task = readdir(tasks)) != NULL;) {
        pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
        cpu_set_t allowed;

        count += thread != 0 && sched_getaffinity(thread, sizeof allowed, &allowed) == 0 &&
                 CPU_EQUAL(&allowed, cpus);
    }
    closedir(tasks);
    return count;
}

static size_t threads_started(shmds_dataset_t *dataset, unsigned threads, const cpu_set_t *cpus)
{
    shmds_batches_t *batches = iterate(shmds_retain(dataset), 4, BATCHES(.threads = threads));
    size_t before = threads_on(cpus);
    const shmds_batch_t *batch;

    for (int i = 0; i < 50; i++)
        assert_ok(shmds_batches_next(batches, &batch));
    size_t started = threads_on(cpus) - before;
    shmds_batches_release(batches);
    return started;
}

Test(batches, threads_start_only_when_asked_and_keep_to_the_callers_cpus)
{
    shmds_column_spec_t spec = {sizeof spec, "X", .dtype = "uint32", .data = (uint32_t[400]){0}};
    shmds_create_options_t options = {sizeof options, .numa = "local"};
    shmds_dataset_t *dataset;
    cpu_set_t one;

    if (shmds_create(NULL, 400, &spec, 1, &options, &dataset) != SHMDS_OK)
        dataset = counting(400, 1);                 /* where NUMA policies are forbidden */
    threads_started(dataset, 1, &(cpu_set_t){{0}}); /* TSan starts one of its own with the first */
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    cr_assert_eq(threads_started(dataset, 0, &one), 0);
    cr_assert_eq(threads_started(dataset, 3, &one), 3);
    shmds_release(dataset);
}

enum {
    SHARED_ROWS = 40000,
    SHARED_SIZE = 10
};

static _Atomic uint64_t rows_seen;

static void *take_all(void *batches)
{
    const shmds_batch_t *batch;

    for (;;) {
        CHILD_CHECK(shmds_batches_take(batches, &batch) == SHMDS_OK);
        if (batch == NULL)
            return NULL;
        CHILD_CHECK(is_right(batch));
        rows_seen += batch->count;
        shmds_batch_release(batch);
    }
}

Test(batches, threads_that_share_an_iterator_get_each_batch_once)
{
    shmds_batches_t *batches =
        iterate(counting(SHARED_ROWS, 1), SHARED_SIZE, BATCHES(.prefetch = 5, .threads = 2));
    pthread_t other;

    cr_assert_eq(pthread_create(&other, NULL, take_all, batches), 0);
    take_all(batches);
    pthread_join(other, NULL);
    cr_assert_eq(rows_seen, SHARED_ROWS);
    shmds_batches_release(batches);
}

static uint64_t least_position;

static int carry_on(void *batches)
{
    const shmds_batch_t *batch;
    uint64_t next = UINT64_MAX;

    alarm(60);
    for (int i = 0; i < 20; i++) {
        CHILD_CHECK(shmds_batches_next(batches, &batch) == SHMDS_OK);
        if (batch == NULL)
            break;
        CHILD_CHECK(is_right(batch) && batch->position >= least_position);
        CHILD_CHECK(i == 0 || batch->position == next);
        next = batch->position + batch->count;
    }
    shmds_batches_release(batches);
    return 0;
}

static int resume_exactly(void *batches)
{
    const shmds_batch_t *batch;

    CHILD_CHECK(shmds_batches_next(batches, &batch) == SHMDS_OK);
    CHILD_CHECK(batch->position == least_position);
    return carry_on(batches);
}

Test(batches, a_forked_child_carries_on_even_if_other_threads_were_inside_the_iterator)
{
#ifdef __SANITIZE_THREAD__
    skip_test("TSan allows no new thread in the child of a process with threads");
#endif
    shmds_batches_t *batches =
        iterate(counting(SHARED_ROWS, 1), SHARED_SIZE, BATCHES(.prefetch = 5, .threads = 2));
    const shmds_batch_t *batch;
    pthread_t other;

    assert_ok(shmds_batches_next(batches, &batch));
    least_position = SHARED_SIZE;
    cr_assert_eq(child_wait(child_start(resume_exactly, batches)), 0);

    cr_assert_eq(pthread_create(&other, NULL, take_all, batches), 0);
    for (int i = 0; i < 30; i++) {
        least_position = rows_seen;
        cr_assert_eq(child_wait(child_start(carry_on, batches)), 0);
    }
    pthread_join(other, NULL);
    cr_assert_eq(rows_seen, SHARED_ROWS - SHARED_SIZE);
    shmds_batches_release(batches);
}
