/* What shmds and its peers share in the remote benchmark: the rows, the batches and the clock.
 * Rank 1 owns the rows, and rank 0 reads them. */
#ifndef BENCH_REMOTE_H
#define BENCH_REMOTE_H

#include "bench.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SHARD_SIZE ((size_t)256 << 20)
#define BATCH      ((size_t)4096)
#define SECONDS    0.3

/* Each word holds its own index. */
static inline void fill_shard(uint64_t *words)
{
    for (size_t i = 0; i < SHARD_SIZE / 8; i++)
        words[i] = i;
}

/* Reads a batch of rows, numbered within the owner's shard. It may choose others in their place. */
typedef void read_fn(void *context, size_t row_size, uint64_t *rows, void *out);

static inline int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median time of a batch, in nanoseconds for each row. The first batch is not counted,
 * and the ends of all rows are checked outside the timing. */
static inline void measure(read_fn *read_batch, void *context, size_t row_size, size_t batch)
{
    static uint64_t rows[BATCH], out[BATCH * 512];
    static double times[1024];
    size_t words = row_size / 8, count = 0;
    uint64_t seed = 1;

    for (double spent = 0; count < sizeof times / sizeof *times && spent < SECONDS; count++) {
        for (size_t i = 0; i < batch; i++) {
            seed = seed * 6364136223846793005u + 1442695040888963407u;
            rows[i] = (seed >> 24) % (SHARD_SIZE / row_size);
        }
        double start = now();
        read_batch(context, row_size, rows, out);
        times[count] = now() - start;
        spent += count > 0 ? times[count] : 0;
        for (size_t i = 0; i < batch; i++)
            require(out[i * words] == rows[i] * words &&
                        out[(i + 1) * words - 1] == (rows[i] + 1) * words - 1,
                    "wrong bytes");
    }
    qsort(times + 1, count - 1, sizeof *times, compare_times);
    printf("%.1f\n", times[(count + 1) / 2] / (double)batch * 1e9);
    fflush(stdout);
}

#endif
