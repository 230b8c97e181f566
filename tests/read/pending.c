/* Gathers that are started now and waited for later. */
#include "read/fixture.h"

#include <stdlib.h>
#include <unistd.h>

SHMDS_SUITE(pending);

Test(pending, a_started_gather_needs_only_its_buffers_and_runs_without_the_wait)
{
    shmds_dataset_t *dataset = DATASET(3, "uint8", .data = "abc", .mask = (uint8_t[]){0, 1, 0});
    char column[] = "X", fill = '?', out[4] = "";
    uint64_t rows[] = {2, 1, 0};
    shmds_pending_t *pending;

    assert_ok(
        shmds_gather_start(dataset, column, rows, 3, out, 3, OPTIONS(.fill = &fill), &pending));
    memset(rows, 0xff, sizeof rows);
    column[0] = fill = '!';
    shmds_release(dataset);
    while (!shmds_gather_done(pending))
        usleep(100);
    cr_assert_str_eq(out, "c?a");
    assert_ok(shmds_gather_wait(pending));
    cr_assert_eq(segment_file_count(), 0);
}

Test(pending, a_failure_reaches_the_waiting_thread_with_its_message)
{
    shmds_dataset_t *dataset = counting(3, 1);
    shmds_pending_t *pending;
    uint32_t out;

    assert_fails(shmds_gather_start(dataset, "Y", ROWS(0), 1, &out, 4, NULL, &pending),
                 SHMDS_E_NOT_FOUND, "Y");
    assert_ok(shmds_gather_start(dataset, "X", ROWS(3), 1, &out, 4, NULL, &pending));
    assert_fails(shmds_gather_wait(pending), SHMDS_E_RANGE, "row 3, at position 0");
    forbid_threads();
    cr_assert_neq(shmds_gather_start(dataset, "X", ROWS(0), 1, &out, 4, NULL, &pending), SHMDS_OK);
    cr_assert(strstr(shmds_last_error(), "cannot start a thread") != NULL);
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
}

enum {
    COUNT = 20000,
    WIDTH = 100
};

static uint64_t same_rows[COUNT];
static uint32_t result[COUNT][WIDTH];

static shmds_pending_t *start_long_gather(void)
{
    shmds_dataset_t *dataset = counting(1, WIDTH);
    shmds_pending_t *pending;

    assert_ok(
        shmds_gather_start(dataset, "X", same_rows, COUNT, result, sizeof result, NULL, &pending));
    shmds_release(dataset);
    return pending;
}

Test(pending, after_a_cancel_nothing_is_written_and_nothing_is_held)
{
    shmds_gather_cancel(start_long_gather());
    shmds_gather_cancel(NULL);
    result[COUNT - 1][1] = 77;
    usleep(20 * 1000);
    cr_assert_eq(result[COUNT - 1][1], 77);
    cr_assert_eq(segment_file_count(), 0);
}

static int wait_and_check(void *pending)
{
    CHILD_CHECK(shmds_gather_wait(pending) == SHMDS_OK);
    for (size_t i = 0; i < COUNT; i++)
        CHILD_CHECK(result[i][WIDTH - 1] == WIDTH - 1);
    return 0;
}

Test(pending, both_sides_of_a_fork_get_the_result)
{
    shmds_pending_t *pending = start_long_gather();
    pid_t child = child_start(wait_and_check, pending);

    cr_assert_eq(wait_and_check(pending), 0);
    cr_assert_eq(child_wait(child), 0);
}
