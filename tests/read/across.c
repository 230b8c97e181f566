/* One rank of test_reading_shards.py: random reads of a shard, against the model.
 *
 * usage: across CHECK END...    where rank r brings the rows from END[r - 1], or 0, to END[r] */
#include "read/changing.h"
#include "read/model.h"
#include "read/table.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>

static shmds_dataset_t *dataset;
static uint64_t seed;

static void check_gathers(void)
{
    for (int i = 0; i < 300; i++)
        model_check_gather(dataset, 40, &seed);
    for (int i = 0; i < 12; i++)
        model_check_gather(dataset, 90000, &seed);
}

static void check_windows(void)
{
    for (int i = 0; i < 300; i++)
        model_check_windows(dataset, 8, &seed);
    for (int i = 0; i < 10; i++)
        model_check_windows(dataset, 3000, &seed);
}

static void check_batches(void)
{
    for (int i = 0; i < 25; i++)
        model_check_batches(dataset, 200, &seed);
}

static int drain(void *batches)
{
    const shmds_batch_t *batch;
    uint64_t position = 1;

    while (shmds_batches_next(batches, &batch) == SHMDS_OK && batch != NULL)
        CHILD_CHECK(batch->position == position++);
    CHILD_CHECK(position == shmds_row_count(dataset));
    shmds_batches_release(batches);
    model_check_batches(dataset, 200, &seed);
    return 0;
}

/* The parent's threads are in the middle of remote reads when it forks. */
static void check_forks(void)
{
    shmds_batches_options_t options = {sizeof options, .prefetch = 8, .threads = 2};
    shmds_batches_t *batches;
    const shmds_batch_t *batch;
    shmds_rows_t *all, *shuffled;

    CHILD_CHECK(shmds_rows_all(dataset, &all) == SHMDS_OK);
    for (uint64_t epoch = 0; epoch < 3; epoch++) {
        CHILD_CHECK(shmds_rows_shuffle(all, 1, epoch, &shuffled) == SHMDS_OK);
        CHILD_CHECK(shmds_batches(dataset, shuffled, 1, NULL, 0, &options, &batches) == SHMDS_OK);
        shmds_rows_release(shuffled);
        CHILD_CHECK(shmds_batches_next(batches, &batch) == SHMDS_OK);
        pid_t child = child_start(drain, batches);
        drain(batches);
        CHILD_CHECK(child_wait(child) == 0);
    }
    shmds_rows_release(all);
}

static bool refuse(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)done, (void)total;
    return false;
}

/* What a started gather and an iterator that reads ahead give for the first and last rows. */
static void expect_failure(shmds_status_t wanted, shmds_progress_t progress)
{
    const uint64_t rows[] = {0, shmds_row_count(dataset) - 1};
    float out[2 * 45], fill = 0;
    shmds_gather_options_t gather = {sizeof gather, .scale = 2, .fill = &fill,
                                     .progress = progress};
    shmds_batches_options_t ahead = {sizeof ahead, .prefetch = 2, .progress = progress};
    shmds_pending_t *pending = NULL;
    shmds_batches_t *batches = NULL;
    const shmds_batch_t *batch;
    shmds_rows_t *all;

    shmds_gather_start(dataset, "field", rows, 2, out, sizeof out, &gather, &pending);
    CHILD_CHECK(shmds_gather_wait(pending) == wanted);
    CHILD_CHECK(shmds_rows_all(dataset, &all) == SHMDS_OK);
    shmds_batches(dataset, all, SIZE_MAX, NULL, 0, &ahead, &batches);
    CHILD_CHECK(shmds_batches_next(batches, &batch) == wanted);
    puts(shmds_last_error());
    CHILD_CHECK(shmds_gather(dataset, "field", rows, 1, out, sizeof out, &gather) == SHMDS_OK);
    shmds_batches_release(batches);
    shmds_rows_release(all);
}

/* The test silences the last host, then sends a line to rank 0. */
static void check_silence(void)
{
    check_batches();
    puts("connected");
    fflush(stdout);
    CHILD_CHECK(getchar() == '\n');
    expect_failure(SHMDS_E_CANCELLED, (shmds_progress_t){.report = refuse});
    expect_failure(SHMDS_E_PEER, (shmds_progress_t){0});
}

static void check_table(shmds_range_t part, shmds_create_options_t options)
{
    shmds_release(dataset);
    CHILD_CHECK(table_create(part, options, &dataset) == SHMDS_OK);
    for (size_t i = 0; i < 200; i++)
        CHILD_CHECK(table_check_gather(dataset, i % 50 == 0 ? 40000 : i % 40, &seed) == SHMDS_OK);
    CHILD_CHECK(table_check_batches(dataset, 17) == SHMDS_OK);
    CHILD_CHECK(table_check_selections(dataset) == SHMDS_OK);
    CHILD_CHECK(shmds_group_allgather(options.group, "", 1, (char[4]){0}, 4, NULL) == SHMDS_OK);
}

/* The last rank's attrs differ, and then its labels. */
static void check_disagreements(shmds_create_options_t options)
{
    bool last = shmds_group_rank(options.group) == 3;
    shmds_categories_t labels = {sizeof labels, false, "S1", 2, .data = last ? "ba" : "ab"};
    shmds_column_spec_t spec = {sizeof spec, "kind", "int8", .data = ""};
    shmds_dataset_t *none;

    options.attrs = last ? "{\"a\": 1}" : "{\"a\": 2}";
    CHILD_CHECK(shmds_create(NULL, 1, &spec, 1, &options, &none) == SHMDS_E_INVALID);
    CHILD_CHECK(strstr(shmds_last_error(), "rank 3 has other attrs than rank 0") != NULL);
    options.attrs = NULL;
    spec.categories = &labels;
    CHILD_CHECK(shmds_create(NULL, 1, &spec, 1, &options, &none) == SHMDS_E_INVALID);
    CHILD_CHECK(strstr(shmds_last_error(), "other labels on rank 3 than on rank 0") != NULL);
}

static void check_tables(shmds_range_t part, shmds_create_options_t options)
{
    shmds_create_options_t balanced = options, replicated = options;

    balanced.balance = true;
    replicated.layout = SHMDS_REPLICATE;
    check_disagreements(options);
    check_table(part, replicated);
    check_table(part, balanced);
    check_table(part, options);
}

int main(int argc, char **argv)
{
    shmds_create_options_t options = {sizeof options, .layout = SHMDS_SHARD};
    shmds_stats_t stats = {.struct_size = sizeof stats};

    CHILD_CHECK(shmds_group_join(NULL, &options.group) == SHMDS_OK);
    CHILD_CHECK((uint32_t)argc == 2 + shmds_group_size(options.group));
    uint32_t rank = shmds_group_rank(options.group);
    uint64_t first = rank > 0 ? strtoull(argv[1 + rank], NULL, 10) : 0;
    shmds_range_t part = {first, strtoull(argv[2 + rank], NULL, 10) - first};

    if (strcmp(argv[1], "changing") == 0) {
        dataset = changing_create(part, &options);
        changing_check(dataset);
    } else if (strcmp(argv[1], "tables") == 0) {
        check_tables(part, options);
    } else {
        model_init(strtoull(argv[argc - 1], NULL, 10));
        dataset = model_create("model", part, &options);
        seed = rank;
        (strcmp(argv[1], "gathers") == 0   ? check_gathers
         : strcmp(argv[1], "windows") == 0 ? check_windows
         : strcmp(argv[1], "batches") == 0 ? check_batches
         : strcmp(argv[1], "silence") == 0 ? check_silence
                                           : check_forks)();
    }

    CHILD_CHECK(shmds_stats(dataset, &stats) == SHMDS_OK && stats.remote_operations > 0);
    printf("%llu local rows\n", (unsigned long long)shmds_local_range(dataset).count);
    shmds_release(dataset);
    shmds_group_release(options.group);
    return 0;
}
