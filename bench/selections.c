/* The shmds side of the cases bag_memory and selection_memory.
 *
 * A command that is measured from outside prints a line at each point where it is to be measured,
 * and waits there for a line of input, or for its end. */
#include "bench.h"

#include <inttypes.h>
#include <math.h>
#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME "selections"

enum {
    SEED = 7,
    BATCH = 256,
    INCOMPLETE_EVERY = 10,
    LOW_LIMIT = 4096 /* a row's number is split over two floats */
};

static void pause_with(uint64_t result)
{
    printf("%" PRIu64 "\n", result);
    fflush(stdout);
    getchar();
}

/* Each row starts with its own number, and every tenth ends in a NaN. */
static shmds_dataset_t *make_dataset(uint64_t rows, uint64_t width)
{
    shmds_column_spec_t column = {
        .struct_size = sizeof column, .name = "X", .dtype = "float32", .ndim = 1, .shape = &width};
    shmds_dataset_t *dataset;
    shmds_draft_t *draft;
    shmds_buffers_t x;

    check(shmds_build(NAME, rows, &column, 1, NULL, &draft));
    check(shmds_draft_buffers(draft, "X", &x));
    for (uint64_t row = 0; width >= 3 && row < rows; row++) {
        float *values = (float *)x.data + row * width;
        uint64_t high = row / LOW_LIMIT;

        values[0] = (float)high;
        values[1] = (float)(row % LOW_LIMIT);
        values[width - 1] = row % INCOMPLETE_EVERY == 0 ? NAN : 1;
    }
    check(shmds_draft_seal(draft, &dataset));
    shmds_draft_release(draft);
    return dataset;
}

static void verify(const shmds_batch_t *batch, bool complete)
{
    size_t width = batch->columns[0]->extent.elements / batch->count;
    const float *values = batch->columns[0]->data;

    for (size_t i = 0; i < batch->count; i++, values += width) {
        require((uint64_t)values[0] * LOW_LIMIT + (uint64_t)values[1] == batch->rows[i],
                "a batch has a wrong row");
        require(!complete || values[width - 1] == 1, "an incomplete row got through");
    }
}

static uint64_t read_all(shmds_dataset_t *dataset, shmds_rows_t *rows, bool complete)
{
    const shmds_batch_t *batch;
    shmds_batches_t *batches;
    uint64_t count = 0;

    check(shmds_batches(dataset, rows, BATCH, NULL, 0, NULL, &batches));
    for (;;) {
        check(shmds_batches_next(batches, &batch));
        if (batch == NULL)
            break;
        verify(batch, complete);
        count += batch->count;
    }
    shmds_batches_release(batches);
    return count;
}

static void hold(uint64_t rows, uint64_t row_size)
{
    shmds_dataset_t *dataset = make_dataset(rows, row_size / sizeof(float));

    pause_with(shmds_byte_count(dataset));
    shmds_release(dataset);
}

static void work(uint64_t member, bool filter_and_fold)
{
    shmds_rows_t *all, *complete = NULL, *bag, *train = NULL, *test = NULL;
    shmds_dataset_t *dataset;

    check(shmds_open(NAME, NULL, &dataset));
    check(shmds_rows_all(dataset, &all));
    if (filter_and_fold) {
        check(shmds_rows_complete(all, dataset, NULL, 0, NULL, &complete));
        check(shmds_rows_bootstrap(complete, SEED, member, NULL, &bag));
        check(shmds_rows_fold(bag, member % 5, 5, NULL, &train, &test));
        pause_with(read_all(dataset, train, true) + read_all(dataset, test, true));
    } else {
        check(shmds_rows_bootstrap(all, SEED, member, NULL, &bag));
        pause_with(read_all(dataset, bag, false));
    }
    shmds_rows_release(test);
    shmds_rows_release(train);
    shmds_rows_release(bag);
    shmds_rows_release(complete);
    shmds_rows_release(all);
    shmds_release(dataset);
}

/* The rows have no elements, so that a real dataset can have billions of them. */
static void first_batch(uint64_t rows, bool shuffle)
{
    shmds_dataset_t *dataset = make_dataset(rows, 0);
    shmds_rows_t *all, *sample;
    const shmds_batch_t *batch;
    shmds_batches_t *batches;

    pause_with(0);
    check(shmds_rows_all(dataset, &all));
    check(shuffle ? shmds_rows_shuffle(all, SEED, 0, &sample)
                  : shmds_rows_bootstrap(all, SEED, 0, NULL, &sample));
    check(shmds_batches(dataset, sample, BATCH, NULL, 0, NULL, &batches));
    check(shmds_batches_next(batches, &batch));
    pause_with(batch->count);
    shmds_batches_release(batches);
    shmds_rows_release(sample);
    shmds_rows_release(all);
    shmds_release(dataset);
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: hold ROWS ROW_SIZE | work MEMBER FOLDS | first-batch ROWS SHUFFLES");
    uint64_t first = strtoull(argv[2], NULL, 10), second = strtoull(argv[3], NULL, 10);

    if (strcmp(argv[1], "hold") == 0)
        hold(first, second);
    else if (strcmp(argv[1], "work") == 0)
        work(first, second);
    else if (strcmp(argv[1], "first-batch") == 0)
        first_batch(first, second);
    else
        require(false, "no such command");
    return 0;
}
