/* Times gathers, windows or batches for the cases of those names; see cases/_reads.py.
 *
 * usage: reads KIND DATA INPUT RESULT ROWS EXTENT...
 *
 * It copies the file DATA into a uint8 column of that shape, in the dataset "reads", and prints
 * "ready". For each line on standard input it does one round on the numbers that are then in the
 * file INPUT, prints the seconds, and leaves the last thing that it read in the file RESULT. */
#include "bench.h"

#include <shmds.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_EXTENT = 6,
    GATHER_ROWS = 4096,
    BATCH_ROWS = 256,
    HUGE_PAGE = 2 << 20
};

typedef struct {
    void *bytes;
    size_t size;
} block_t;

static block_t map(const char *path)
{
    int fd = open(path, O_RDWR);
    struct stat file;
    void *bytes = MAP_FAILED;

    if (fd >= 0 && fstat(fd, &file) == 0)
        bytes = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) {
        perror(path);
        exit(1);
    }
    close(fd);
    return (block_t){bytes, (size_t)file.st_size};
}

/* Allocates as numpy does for the peers: from malloc, with huge pages if the block is large. */
static block_t allocate(size_t size)
{
    char *bytes = malloc(size);
    size_t skip = (size_t)getpagesize() - (uintptr_t)bytes % (size_t)getpagesize();

    if (bytes == NULL) {
        perror("reads");
        exit(1);
    }
    if (size >= 2 * HUGE_PAGE)
        madvise(bytes + skip, size - skip, MADV_HUGEPAGE);
    return (block_t){memset(bytes, 1, size), size};
}

/* INPUT is row numbers. */
static void gather(shmds_dataset_t *dataset, block_t input, block_t out)
{
    const uint64_t *rows = input.bytes;

    for (size_t at = 0; at < input.size / sizeof *rows; at += GATHER_ROWS)
        check(shmds_gather(dataset, "X", rows + at, GATHER_ROWS, out.bytes, out.size, NULL));
}

/* INPUT is a shape of three extents, then the starts. */
static void windows(shmds_dataset_t *dataset, block_t input, block_t out)
{
    shmds_gather_options_t options = {sizeof options, .scale = 1.0 / 255, .offset = -0.5};
    const uint64_t *shape = input.bytes;
    size_t count = input.size / (3 * sizeof *shape) - 1;

    check(shmds_windows(dataset, "X", shape + 3, count, shape, 3, out.bytes, out.size, &options));
}

/* INPUT is the epoch. The result is the last batch's row numbers, labels and values. */
static void batches(shmds_dataset_t *dataset, block_t input, block_t out)
{
    shmds_batch_column_t columns[] = {{sizeof *columns, .name = "y"},
                                      {sizeof *columns, "X", .scale = 1.0 / 255}};
    shmds_rows_t *all, *shuffled;
    shmds_batches_t *iterator;
    const shmds_batch_t *batch;

    check(shmds_rows_all(dataset, &all));
    check(shmds_rows_shuffle(all, 1, *(uint64_t *)input.bytes, &shuffled));
    check(shmds_batches(dataset, shuffled, BATCH_ROWS, columns, 2, NULL, &iterator));
    do
        check(shmds_batches_next(iterator, &batch));
    while (batch->position + batch->count < shmds_row_count(dataset));

    char *end = mempcpy(out.bytes, batch->rows, batch->count * sizeof *batch->rows);
    for (size_t i = 0; i < batch->column_count; i++)
        end = mempcpy(end, batch->columns[i]->data, batch->columns[i]->extent.size);
    shmds_batches_release(iterator);
    shmds_rows_release(shuffled);
    shmds_rows_release(all);
}

/* Batches also have the labels, which follow the values in DATA. */
static shmds_dataset_t *create(const char *path, uint64_t rows, char **extents, size_t ndim)
{
    block_t data = map(path);
    uint64_t shape[SHMDS_MAX_DIMS], size = rows;
    shmds_dataset_t *dataset;

    for (size_t i = 0; i < ndim; i++)
        size *= shape[i] = strtoull(extents[i], NULL, 10);
    shmds_column_spec_t columns[] = {
        {sizeof *columns, "X", "uint8", ndim, shape, .data = data.bytes},
        {sizeof *columns, "y", "int64", .data = (char *)data.bytes + size}};
    check(shmds_create("reads", rows, columns, data.size > size ? 2 : 1, NULL, &dataset));
    munmap(data.bytes, data.size);
    return dataset;
}

int main(int argc, char **argv)
{
    if (argc < FIRST_EXTENT || argc > FIRST_EXTENT + SHMDS_MAX_DIMS) {
        fputs("usage: reads gather|windows|batches DATA INPUT RESULT ROWS EXTENT...\n", stderr);
        return 2;
    }
    void (*work)(shmds_dataset_t *, block_t, block_t) = strcmp(argv[1], "gather") == 0    ? gather
                                                        : strcmp(argv[1], "windows") == 0 ? windows
                                                                                          : batches;
    shmds_dataset_t *dataset = create(argv[2], strtoull(argv[5], NULL, 10), argv + FIRST_EXTENT,
                                      (size_t)argc - FIRST_EXTENT);
    block_t input = map(argv[3]), result = map(argv[4]);
    block_t numbers = allocate(input.size), out = allocate(result.size);

    require(puts("ready") > 0 && fflush(stdout) == 0, "cannot write");
    while (getchar() == '\n') {
        /* The peers' numbers are in their own core's cache too, and not in the writer's. */
        memcpy(numbers.bytes, input.bytes, input.size);
        double start = now();
        work(dataset, numbers, out);
        double seconds = now() - start;
        memcpy(result.bytes, out.bytes, out.size);
        printf("%.9f\n", seconds);
        fflush(stdout);
    }
    free(numbers.bytes);
    free(out.bytes);
    shmds_release(dataset);
    return 0;
}
