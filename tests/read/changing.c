#include "read/changing.h"

#include "support/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Row r of "plain" is WIDTH times r + 1, with element r % WIDTH missing. Row r of "ragged" is
 * 1 + r % WIDTH times r + 1. */
enum {
    WIDTH = 4,
    ELEMENTS = CHANGING_ROWS * WIDTH,
    ROUNDS = 30,
    WINDOW_ROWS = 3
};

static uint64_t numbers[CHANGING_ROWS], offsets[CHANGING_ROWS + 1];
static uint32_t values[ELEMENTS], entries[ELEMENTS];
static uint8_t mask[ELEMENTS];
static atomic_bool stopping;

shmds_dataset_t *changing_create(shmds_range_t part, const shmds_create_options_t *options)
{
    shmds_column_spec_t columns[] = {
        {sizeof *columns, "plain", "uint32", 1, &(uint64_t){WIDTH}, .data = values, .mask = mask},
        {sizeof *columns, "ragged", "uint32", .data = entries, .offsets = offsets}};
    shmds_dataset_t *dataset;

    for (uint64_t i = 0, row = part.first; i < part.count; i++, row++) {
        offsets[i + 1] = offsets[i] + 1 + row % WIDTH;
        for (uint64_t j = 0; j < WIDTH; j++) {
            values[i * WIDTH + j] = entries[offsets[i] + j] = (uint32_t)row + 1;
            mask[i * WIDTH + j] = j == row % WIDTH;
        }
    }
    CHILD_CHECK(shmds_create(NULL, part.count, columns, 2, options, &dataset) == SHMDS_OK);
    return dataset;
}

/* The race is the point of the test. */
__attribute__((no_sanitize("thread"))) static void *shuffle(void *unused)
{
    volatile uint64_t *array = numbers;

    for (uint64_t seed = 1; !stopping;) {
        size_t a = next_random(&seed) % CHANGING_ROWS, b = next_random(&seed) % CHANGING_ROWS;
        uint64_t first = array[a];

        array[a] = array[b];
        array[b] = first;
    }
    return unused;
}

/* Returns the row that slot `i` of the result holds. */
static uint64_t check_plain_row(size_t i)
{
    uint64_t row = values[i * WIDTH + (mask[i * WIDTH] ? 1 : 0)] - 1U;

    CHILD_CHECK(row < CHANGING_ROWS);
    for (uint64_t j = 0; j < WIDTH; j++) {
        CHILD_CHECK(mask[i * WIDTH + j] == (j == row % WIDTH));
        CHILD_CHECK(values[i * WIDTH + j] == (j == row % WIDTH ? 0 : row + 1));
    }
    return row;
}

static void check_plain(shmds_dataset_t *dataset)
{
    shmds_gather_options_t options = {sizeof options, .mask = mask, .mask_size = sizeof mask};
    size_t windows = CHANGING_ROWS / WINDOW_ROWS;

    memset(values, 0xff, sizeof values);
    CHILD_CHECK(shmds_gather(dataset, "plain", numbers, CHANGING_ROWS, values, sizeof values,
                             &options) == SHMDS_OK);
    for (size_t i = 0; i < CHANGING_ROWS; i++)
        check_plain_row(i);

    memset(values, 0xff, sizeof values);
    CHILD_CHECK(shmds_windows(dataset, "plain", numbers, windows, &(uint64_t){WINDOW_ROWS}, 1,
                              values, sizeof values, &options) == SHMDS_OK);
    for (size_t i = 0; i < windows * WINDOW_ROWS; i++)
        CHILD_CHECK(check_plain_row(i) == check_plain_row(i - i % WINDOW_ROWS) + i % WINDOW_ROWS);
}

static void check_ragged(shmds_dataset_t *dataset)
{
    shmds_gather_options_t options = {sizeof options, .offsets = offsets,
                                      .offsets_size = sizeof offsets};

    memset(entries, 0xff, sizeof entries);
    CHILD_CHECK(shmds_gather(dataset, "ragged", numbers, CHANGING_ROWS, entries, sizeof entries,
                             &options) == SHMDS_OK);
    for (size_t i = 0; i < CHANGING_ROWS; i++) {
        uint64_t row = entries[offsets[i]] - 1U;

        CHILD_CHECK(row < CHANGING_ROWS && offsets[i + 1] - offsets[i] == 1 + row % WIDTH);
        CHILD_CHECK(entries[offsets[i + 1] - 1] == row + 1);
    }
}

void changing_check(shmds_dataset_t *dataset)
{
    pthread_t thread;

    for (size_t i = 0; i < CHANGING_ROWS; i++)
        numbers[i] = i % (CHANGING_ROWS - WINDOW_ROWS);
    CHILD_CHECK(pthread_create(&thread, NULL, shuffle, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        check_plain(dataset);
        check_ragged(dataset);
    }
    stopping = true;
    pthread_join(thread, NULL);
}
