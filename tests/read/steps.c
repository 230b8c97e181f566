/* A read's threads, with steps that stand in for a silent host. */
#include "read/steps.h"
#include "base/thread.h"
#include "base/wait.h"
#include "read/fixture.h"

SHMDS_SUITE(steps);

static pthread_t caller;
static atomic_bool helper_is_stuck, helper_gave_up;

/* The caller's steps end once a helper is in one, which lasts until it is cancelled. */
static shmds_status_t stall_helper(const void *context, uint64_t first, size_t count,
                                   const shmds_progress_t *progress)
{
    smd_poll_t poll = {.progress = progress}, pause = {0};

    (void)context, (void)first, (void)count;
    if (pthread_equal(pthread_self(), caller)) {
        while (!helper_is_stuck)
            smd_poll_pause(&pause);
        return SHMDS_OK;
    }
    helper_is_stuck = true;
    for (double deadline = smd_now() + 20; smd_now() < deadline;)
        if (smd_poll_pause(&poll) != SHMDS_OK)
            return SHMDS_E_CANCELLED;
    helper_gave_up = true;
    return SHMDS_E_PEER;
}

static bool unless_waiting(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return strcmp(stage, "waiting") != 0;
}

Test(steps, a_caller_that_has_done_its_share_can_still_cancel_the_other_threads)
{
    smd_read_t read;

    if (smd_cpu_count() < 2)
        skip_test("a read has no second thread on one CPU");
    shmds_dataset_t *dataset = counting(1, 1);
    caller = pthread_self();
    assert_ok(
        smd_read_open(&read, dataset, "X", OPTIONS(.threads = 2, .progress = {unless_waiting})));
    assert_fails(smd_run_steps(&read, 8, 1 << 20, stall_helper, NULL), SHMDS_E_CANCELLED,
                 "cancelled while waiting");
    cr_assert_not(helper_gave_up);
    shmds_release(dataset);
}
