/* The machine's limit for a gather: it reads one byte of each cache line of the given rows, with
 * prefetch, and stores nothing. See cases/gather.py.
 *
 * usage: gather-limit NAME
 *
 * It opens the dataset NAME, so it reads the very pages that the gather reads. Standard input has
 * one request_t for each round, followed by its row numbers. For each round it prints the seconds
 * and the sum of the bytes that it read. */
#include "bench.h"

#include <shmds.h>

#define INLINE static inline __attribute__((always_inline))

enum {
    LINE = 64
};

typedef struct {
    uint64_t row_size, count;
    uint64_t distance; /* how many cache lines ahead to prefetch */
    uint64_t locality; /* as __builtin_prefetch takes it: 0, 1 or 3 */
} request_t;

INLINE void prefetch(const uint8_t *address, int locality)
{
    if (locality == 0)
        __builtin_prefetch(address, 0, 0);
    else if (locality == 1)
        __builtin_prefetch(address, 0, 1);
    else
        __builtin_prefetch(address, 0, 3);
}

/* `size` and `locality` are constants, so each pair gets a loop with no other work in it. The
 * prefetches look past the last row, where the caller has left valid row numbers. */
INLINE uint64_t read_lines(const uint8_t *base, const uint64_t *rows, request_t request,
                           size_t size, int locality)
{
    size_t lines = (size + LINE - 1) / LINE;
    size_t rows_ahead = request.distance / lines, bytes_ahead = request.distance % lines * LINE;
    uint64_t sum = 0;

    for (size_t i = 0; i < request.count; i++) {
        const uint8_t *row = base + rows[i] * size, *ahead = base + rows[i + rows_ahead] * size;

#pragma GCC unroll 4
        for (size_t at = 0; at < size; at += LINE) {
            if (size > 4 * LINE && at + bytes_ahead == size)
                ahead = base + rows[i + rows_ahead + 1] * size;
            prefetch(ahead + (size > 4 * LINE ? (at + bytes_ahead) % size : at), locality);
            sum += row[at];
        }
    }
    return sum;
}

INLINE uint64_t read_sized(const uint8_t *base, const uint64_t *rows, request_t request,
                           size_t size)
{
    return request.locality == 0   ? read_lines(base, rows, request, size, 0)
           : request.locality == 1 ? read_lines(base, rows, request, size, 1)
                                   : read_lines(base, rows, request, size, 3);
}

static uint64_t read_rows(const uint8_t *base, const uint64_t *rows, request_t request)
{
    if (request.row_size == 32)
        return read_sized(base, rows, request, 32);
    if (request.row_size == 256)
        return read_sized(base, rows, request, 256);
    require(request.row_size == 4096, "rows must be of 32, 256 or 4096 bytes");
    return read_sized(base, rows, request, 4096);
}

int main(int argc, char **argv)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    require(argc == 2, "usage: gather-limit NAME");
    check(shmds_open(argv[1], NULL, &dataset));
    check(shmds_prefault(dataset, "X", NULL));
    check(shmds_view(dataset, "X", &view));
    const uint8_t *base = shmds_view_data(view);
    require((uintptr_t)base % LINE == 0, "the column must start on a cache line");

    for (request_t request; fread(&request, sizeof request, 1, stdin) == 1;) {
        uint64_t *rows = calloc(request.count + request.distance + 1, sizeof *rows);

        require(rows != NULL && fread(rows, sizeof *rows, request.count, stdin) == request.count,
                "cannot read the row numbers");
        double start = now();
        uint64_t sum = read_rows(base, rows, request);
        double seconds = now() - start;
        printf("%.9f %llu\n", seconds, (unsigned long long)sum);
        fflush(stdout);
        free(rows);
    }
    shmds_view_release(view);
    shmds_release(dataset);
    return 0;
}
