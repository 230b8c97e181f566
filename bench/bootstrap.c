/* The shmds side of the case bootstrap: `bootstrap ROWS FRESH` prints the least CPU seconds for a
 * bag's counts, and a checksum of member 0's. With FRESH, the time includes getting the memory. */
#include "bench.h"

#include <inttypes.h>
#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum {
    SEED = 7,
    MEMBERS = 3
};

/* With huge pages, as numpy asks for. */
static int64_t *map_counts(size_t size)
{
    void *counts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (counts == MAP_FAILED) {
        perror("bench/bootstrap");
        exit(1);
    }
    madvise(counts, size, MADV_HUGEPAGE);
    return counts;
}

static void count_member(shmds_rows_t *all, uint64_t member, int64_t *counts, size_t size)
{
    shmds_rows_t *bag;

    check(shmds_rows_bootstrap(all, SEED, member, NULL, &bag));
    check(shmds_rows_counts(bag, NULL, SHMDS_INT64, counts, size, NULL));
    shmds_rows_release(bag);
}

int main(int argc, char **argv)
{
    uint64_t rows = argc == 3 ? strtoull(argv[1], NULL, 10) : 0, checksum = 0;
    size_t size = rows * sizeof(int64_t);
    int64_t *counts = map_counts(size);
    double least = 1e9;
    shmds_rows_t *all;

    check(shmds_rows_sequence(rows, &all));
    for (uint64_t member = MEMBERS; member-- > 0;) {
        bool fresh = rows > 0 && argv[2][0] == '1';

        if (fresh)
            munmap(counts, size);
        clock_t start = clock();
        if (fresh)
            counts = map_counts(size);
        count_member(all, member, counts, size);
        double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        least = seconds < least ? seconds : least;
    }
    for (uint64_t row = 0; row < rows; row++)
        checksum += row * (uint64_t)counts[row];
    printf("%.6f %" PRIu64 "\n", least, checksum);
    munmap(counts, size);
    shmds_rows_release(all);
    return 0;
}
