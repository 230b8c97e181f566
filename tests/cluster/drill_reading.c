/* The steps in which nothing goes wrong. */
#include "drill.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BATCH = 4096,
    SMALL_BATCH = 200,
    THREADS = 4,
    STARTED_GATHERS = 20,
    CHILDREN = 300,
    CHILDREN_AT_ONCE = 4
};

static const size_t sizes[] = {32, 256, 4096};

static bool is_local(const shmds_dataset_t *dataset, uint64_t row)
{
    shmds_range_t local = shmds_local_range(dataset);

    return row - local.first < local.count;
}

static void check_counts(shmds_dataset_t *dataset, const uint64_t *rows, size_t count, size_t size)
{
    shmds_stats_t before = sample_stats(dataset);
    uint64_t local = 0;

    OK(sample_read(dataset, size, rows, count));
    shmds_stats_t after = sample_stats(dataset);
    for (size_t i = 0; i < count; i++)
        local += is_local(dataset, rows[i]);
    CHECK(after.local_rows - before.local_rows == local);
    CHECK(after.local_bytes - before.local_bytes == local * size);
    CHECK(after.remote_rows - before.remote_rows == count - local);
    CHECK(after.remote_bytes - before.remote_bytes == (count - local) * size);
    CHECK(after.one_sided == (strcmp(after.transport, "rdma") == 0) && !after.relayed);
}

static void read_a_window_across_hosts(shmds_dataset_t *dataset)
{
    uint64_t rows[] = {DRILL_ROWS_EACH - 1, DRILL_ROWS_EACH}, shape = 2, values[2 * 32];

    OK(shmds_windows(dataset, "256", rows, 1, &shape, 1, values, sizeof values, NULL));
    sample_verify(256, rows, 2, values);
}

void reads_mixed_rows(drill_t *drill)
{
    uint64_t *rows = sample_draw(drill->dataset, ANY_ROWS, SMALL_BATCH, drill->rank);
    shmds_view_t *view;

    rows[0] = shmds_row_count(drill->dataset) - 1;
    rows[1] = 0;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        check_counts(drill->dataset, rows, SMALL_BATCH, sizes[i]);
    sample_read_masked(drill->dataset, rows, SMALL_BATCH);
    sample_read_ragged(drill->dataset, rows, SMALL_BATCH);
    read_a_window_across_hosts(drill->dataset);
    OK(shmds_view_local(drill->dataset, "32", &view));
    CHECK(shmds_is_shared(shmds_view_data(view), 32 * DRILL_ROWS_EACH));
    shmds_view_release(view);
    free(rows);
}

static uint64_t operations_for(shmds_dataset_t *dataset, const uint64_t *rows, size_t count)
{
    uint64_t before = sample_stats(dataset).remote_operations;

    OK(sample_read(dataset, 32, rows, count));
    return sample_stats(dataset).remote_operations - before;
}

/* How many runs of neighbours the rows make, none of which crosses from one host to the next. */
static uint64_t count_runs(const shmds_dataset_t *dataset, const uint64_t *rows, size_t count)
{
    bool *is_read = allocate(shmds_row_count(dataset));
    uint64_t runs = 0;

    for (size_t i = 0; i < count; i++)
        is_read[rows[i]] = true;
    for (uint64_t row = 0; row < shmds_row_count(dataset); row++)
        runs += is_read[row] && (row % DRILL_ROWS_EACH == 0 || !is_read[row - 1]);
    free(is_read);
    return runs;
}

void merges_reads(drill_t *drill)
{
    shmds_dataset_t *dataset = drill->dataset;
    bool is_tcp = strcmp(sample_stats(dataset).transport, "tcp") == 0;
    uint64_t *rows = sample_draw(dataset, REMOTE_ROWS, BATCH, 1);
    uint64_t next_host = (drill->rank + 1) % (drill->last_rank + 1) * DRILL_ROWS_EACH;
    uint64_t random = operations_for(dataset, rows, BATCH);

    CHECK(random == (is_tcp ? drill->last_rank : count_runs(dataset, rows, BATCH)));
    for (size_t i = 0; i < BATCH; i++)
        rows[i] = next_host + i * 7 % (BATCH / 2); /* each of a range twice, out of order */
    uint64_t neighbours = operations_for(dataset, rows, BATCH);
    CHECK(neighbours == 1);
    note(drill, "    operations for a batch of %d rows: %d if random, %d if neighbours", BATCH,
         (int)random, (int)neighbours);
    free(rows);
}

static void *read_batches(void *dataset)
{
    for (uint64_t round = 0; round < 5; round++)
        OK(sample_read_random(dataset, 256, ANY_ROWS, SMALL_BATCH, (uintptr_t)&round + round));
    return NULL;
}

void reads_on_threads(drill_t *drill)
{
    enum {
        EACH = SMALL_BATCH / STARTED_GATHERS
    };
    uint64_t *rows = sample_draw(drill->dataset, ANY_ROWS, SMALL_BATCH, 2);
    char *values = allocate(SMALL_BATCH * 4096);
    shmds_pending_t *pending[STARTED_GATHERS];
    pthread_t threads[THREADS];

    for (size_t i = 0; i < STARTED_GATHERS; i++)
        OK(shmds_gather_start(drill->dataset, "4096", rows + i * EACH, EACH,
                              values + i * EACH * 4096, EACH * 4096, NULL, &pending[i]));
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, read_batches, drill->dataset) == 0);
    for (size_t i = STARTED_GATHERS; i-- > 0;)
        OK(shmds_gather_wait(pending[i]));
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    sample_verify(4096, rows, SMALL_BATCH, (const void *)values);
    free(values);
    free(rows);
}

void opens_by_name(drill_t *drill)
{
    (void)drill;
    expect_success(start_reader(-1));
}

/* Children end in each of the ways that programs do. */
static _Noreturn void be_child(shmds_dataset_t *dataset, int number)
{
    if (number % 3 == 0)
        OK(shmds_open(DRILL_NAME, NULL, &dataset));
    OK(sample_read_random(dataset, 4096, REMOTE_ROWS, number == 0 ? SMALL_BATCH : 3, number));
    shmds_stats_t stats = sample_stats(dataset);
    CHECK(stats.relayed == (strcmp(stats.transport, "tcp") != 0));
    if (number % 4 == 0)
        shmds_release(dataset);
    if (number % 10 == 5)
        exit(EXIT_SUCCESS);
    _exit(EXIT_SUCCESS);
}

void reads_in_forked_children(drill_t *drill)
{
    pid_t children[CHILDREN_AT_ONCE];

    for (int done = 0; drill->rank == 0 && done < CHILDREN; done += CHILDREN_AT_ONCE) {
        OK(sample_read_random(drill->dataset, 256, REMOTE_ROWS, 3, done));
        for (int i = 0; i < CHILDREN_AT_ONCE; i++) {
            children[i] = fork();
            CHECK(children[i] >= 0);
            if (children[i] == 0)
                be_child(drill->dataset, done + i);
        }
        OK(sample_read_random(drill->dataset, 256, REMOTE_ROWS, 3, done + 1));
        for (int i = 0; i < CHILDREN_AT_ONCE; i++)
            expect_success(children[i]);
    }
}

/* The mean over a quarter of a second, after one gather that connects and touches the buffer. */
static double seconds_for(shmds_dataset_t *dataset, size_t size, size_t count)
{
    uint64_t *rows = sample_draw(dataset, REMOTE_ROWS, count, 3), *values = allocate(count * size);
    double start = 0;
    int rounds = -1;

    do {
        OK(shmds_gather(dataset, sample_column(size), rows, count, values, count * size, NULL));
        if (++rounds == 0)
            start = now();
    } while (rounds == 0 || now() - start < 0.25);
    double seconds = (now() - start) / rounds;
    sample_verify(size, rows, count, values);
    free(values);
    free(rows);
    return seconds;
}

/* Batches are small against the sample, so that merging flatters them little. */
void measures_speed(drill_t *drill)
{
    if (drill->rank != 0)
        return;
    note(drill, "    latency: %.1f us for one row of 32 B",
         seconds_for(drill->dataset, 32, 1) * 1e6);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        note(drill, "    bandwidth: %.2f MB/s in batches of %d random rows of %zu B",
             (double)(SMALL_BATCH * sizes[i]) / seconds_for(drill->dataset, sizes[i], SMALL_BATCH) /
                 1e6,
             SMALL_BATCH, sizes[i]);
}
