/* first-pass hold NAME BYTES: makes a dataset of ones and holds it until its input ends.
 * first-pass read NAME:       prints the seconds to open it and read a byte of every page, and the
 *                             sum of those bytes.
 * first-pass prefault NAME:   the same, with shmds_prefault() before the pass. */
#include "bench.h"

#include <shmds.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void hold(const char *name, uint64_t bytes)
{
    shmds_column_spec_t column = {.struct_size = sizeof column, .name = "x", .dtype = "uint8"};
    shmds_dataset_t *dataset;
    shmds_buffers_t buffers;
    shmds_draft_t *draft;

    check(shmds_build(name, bytes, &column, 1, NULL, &draft));
    check(shmds_draft_buffers(draft, "x", &buffers));
    memset(buffers.data, 1, bytes);
    check(shmds_draft_seal(draft, &dataset));
    shmds_draft_release(draft);
    puts("ready");
    fflush(stdout);
    getchar();
    shmds_release(dataset);
}

static void read_pages(const char *name, bool prefault)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view;
    uint64_t sum = 0;
    double start = now();

    check(shmds_open(name, NULL, &dataset));
    check(shmds_view(dataset, "x", &view));
    if (prefault)
        check(shmds_prefault(dataset, "x", NULL));
    const uint8_t *bytes = shmds_view_data(view);
    for (uint64_t at = 0, size = shmds_row_count(dataset); at < size; at += 4096)
        sum += bytes[at];
    printf("%.9f %" PRIu64 "\n", now() - start, sum);
    shmds_view_release(view);
    shmds_release(dataset);
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "hold") == 0)
        hold(argv[2], strtoull(argv[3], NULL, 10));
    else if (argc == 3 && strcmp(argv[1], "read") == 0)
        read_pages(argv[2], false);
    else if (argc == 3 && strcmp(argv[1], "prefault") == 0)
        read_pages(argv[2], true);
    else
        return 2;
    return 0;
}
