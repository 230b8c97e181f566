/* The same work over and over, with flat holdings. SHMDS_ROUNDS makes it longer. */
#include "base/system.h"
#include "faults/inject.h"
#include "faults/paths.h"

#include <stdio.h>
#include <unistd.h>

FAULT_SUITE(endurance);

enum {
    WARM_UP = 100,
    SLACK = 256 << 10 /* of resident memory: malloc does not settle at once */
};

static uint64_t status_field(const char *key)
{
    char text[4096];
    uint64_t value = 0;

    CHILD_CHECK(smd_read_text(text, sizeof text, "/proc/self/status"));
    CHILD_CHECK(smd_text_field(text, key, &value));
    return value;
}

/* Nobody else holds the dataset, so each open maps it afresh. */
static void run_rounds(uint64_t rounds, uint64_t *state)
{
    for (uint64_t round = 0; round < rounds; round++) {
        uint64_t rows[16];
        int32_t values[16][WIDTH];
        shmds_dataset_t *dataset;

        for (size_t i = 0; i < 16; i++)
            rows[i] = next_random(state) % FEW_ROWS;
        CHILD_CHECK(shmds_open("kept", NULL, &dataset) == SHMDS_OK);
        CHILD_CHECK(shmds_gather(dataset, "x", rows, 16, values, sizeof values, NULL) == SHMDS_OK);
        sample_check_rows(values, rows, 16);
        shmds_release(dataset);
    }
}

static int endure(void *figures)
{
    uint64_t state = 1;

    run_rounds(WARM_UP, &state);
    uint64_t resident = status_field("RssAnon:"), mapped = status_field("VmSize:");
    holdings_t before = holdings_now();
    run_rounds(sample_setting("SHMDS_ROUNDS", 10000), &state);
    holdings_t after = holdings_now();
    snprintf(figures, 200, "descriptors %ld to %ld, heap %ld to %ld, resident %lu to %lu",
             before.descriptors, after.descriptors, before.heap, after.heap, resident,
             status_field("RssAnon:"));
    CHILD_CHECK(holdings_growth(before) == NULL);
    /* A sanitizer keeps freed memory aside. */
    CHILD_CHECK(SANITIZED || status_field("RssAnon:") <= resident + SLACK);
    CHILD_CHECK(SANITIZED || status_field("VmSize:") <= mapped + SLACK);
    return 0;
}

Test(endurance, rounds_of_open_gather_and_release_keep_memory_and_descriptors_flat)
{
    shmds_create_options_t persistent = {sizeof persistent, .lifetime = SHMDS_PERSISTENT};
    char *figures = shared_alloc(200);
    shmds_dataset_t *dataset;

    assert_ok(sample_create("kept", FEW_ROWS, &persistent, &dataset));
    shmds_release(dataset);
    cr_assert_eq(child_wait(child_start(endure, figures)), 0, "%s", figures);
    cr_log_info("%s", figures);
}
