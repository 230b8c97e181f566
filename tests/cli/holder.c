/* holder NAME ROWS [COLUMN]: opens or makes a dataset with rows of 256 random bytes, then obeys
 * the lines on standard input. It prints "ok" at the start and after each. */
#include "place/forbid.h"

#include <shmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define ROW_SIZE 256

static void check(bool condition)
{
    if (condition)
        return;
    fprintf(stderr, "holder: %s\n", shmds_last_error());
    exit(1);
}

static void fill(uint8_t *bytes, size_t size, uint64_t state)
{
    for (size_t i = 0; i + sizeof state <= size; i += sizeof state) {
        state = (state ^ state >> 29) * 6364136223846793005u + 1;
        memcpy(bytes + i, &state, sizeof state);
    }
}

static shmds_status_t define(shmds_draft_t *draft, char **argv)
{
    static const uint64_t shape[] = {16, 16};
    shmds_column_spec_t spec = {sizeof spec, argv[3] != NULL ? argv[3] : "X", "uint8", .ndim = 2,
                                .shape = shape};

    return shmds_draft_define(draft, strtoull(argv[2], NULL, 10), &spec, 1);
}

static shmds_status_t make(void *context, shmds_draft_t *draft)
{
    char **argv = context;
    shmds_buffers_t buffers;

    check(define(draft, argv) == SHMDS_OK);
    check(shmds_draft_buffers(draft, argv[3] != NULL ? argv[3] : "X", &buffers) == SHMDS_OK);
    fill(buffers.data, shmds_draft_range(draft).count * ROW_SIZE, 1);
    if (getenv("HOLDER_STALLS") != NULL)
        check(puts("ok") > 0 && fflush(stdout) == 0 && getchar() != EOF);
    return SHMDS_OK;
}

static void *block_new(size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    check(block != MAP_FAILED);
    return block;
}

static void obey(const char *line, const uint8_t *values, size_t size)
{
    if (strcmp(line, "copy") == 0)
        memcpy(block_new(size), values, size);
    else if (strcmp(line, "grow") == 0)
        fill(block_new(size), size, 2);
    else if (strcmp(line, "read") == 0)
        for (size_t i = 0; i < size; i += ROW_SIZE)
            (void)((const volatile uint8_t *)values)[i];
    else if (strcmp(line, "hide") == 0)
        check(prctl(PR_SET_DUMPABLE, 0) == 0);
    else
        check(strncmp(line, "name ", 5) == 0 && prctl(PR_SET_NAME, line + 5) == 0);
}

int main(int argc, char **argv)
{
    shmds_create_options_t options = {.struct_size = sizeof options};
    shmds_dataset_t *dataset;
    shmds_view_t *view;
    char line[256];

    check(argc >= 3);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    check(getenv("HOLDER_FORBIDS_NUMA") == NULL || forbid_numa_calls());
    options.lifetime = getenv("HOLDER_PERSISTS") != NULL ? SHMDS_PERSISTENT : SHMDS_HELD;
    check(shmds_open_or_create(argv[1], NULL, make, argv, &options, &dataset) == SHMDS_OK);
    check(shmds_view(dataset, shmds_column_at(dataset, 0)->name, &view) == SHMDS_OK);
    while (puts("ok") > 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        obey(line, shmds_view_data(view), shmds_byte_count(dataset));
    }
    shmds_view_release(view);
    shmds_release(dataset);
    return 0;
}
