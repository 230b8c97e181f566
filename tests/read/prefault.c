/* shmds_prefault, by the page faults that the kernel counts. */
#include "backing/reserve.h"
#include "dataset/dataset.h"
#include "read/fixture.h"
#include "segment/segment.h"

#include <stdlib.h>
#include <sys/resource.h>

SHMDS_SUITE(prefault);

static const uint64_t SIZE = (600 << 20) + 100; /* enough for two threads */

static shmds_dataset_t *zeros(uint64_t rows)
{
    shmds_column_spec_t columns[] = {
        {sizeof *columns, "before", "uint8", 1, .shape = (uint64_t[]){0}},
        {sizeof *columns, "X", "uint8", .masked = rows < SIZE}};
    shmds_dataset_t *dataset;
    shmds_draft_t *draft;

    assert_ok(shmds_build("zeros", rows, columns, 2, NULL, &draft));
    assert_ok(shmds_draft_seal(draft, &dataset));
    shmds_draft_release(draft);
    return dataset;
}

/* In both the values and the mask. A sanitizer's own memory is left out of it. */
__attribute__((no_sanitize("address", "thread"))) static long faults_of_a_pass(shmds_view_t *view)
{
    const volatile uint8_t *parts[] = {shmds_view_data(view), shmds_view_mask(view)};
    uint64_t rows = shmds_view_row_count(view);
    struct rusage before, after;

    getrusage(RUSAGE_THREAD, &before);
    for (size_t i = 0; i < 2 && parts[i] != NULL; i++) {
        for (uint64_t at = 0; at < rows; at += 4096)
            (void)parts[i][at];
        (void)parts[i][rows - 1];
    }
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
}

static void check_faults(uint64_t rows)
{
    shmds_dataset_t *dataset = zeros(rows);
    shmds_view_t *view;

    assert_ok(shmds_view(dataset, "X", &view));
    cr_assert_gt(faults_of_a_pass(view), 8);
    /* A forked child starts like this, with nothing mapped. */
    cr_assert_eq(madvise((void *)dataset->segment->backing.data, dataset->directory->data_end,
                         MADV_DONTNEED),
                 0);
    assert_ok(shmds_prefault(dataset, "X", NULL));
    cr_assert_eq(faults_of_a_pass(view), 0);
    assert_ok(shmds_prefault(dataset, "before", NULL));
    shmds_view_release(view);
    shmds_release(dataset);
}

Test(prefault, values_and_mask_are_then_read_without_a_fault)
{
    check_faults((20 << 20) + 100);
}

Test(prefault, so_is_a_column_that_threads_share)
{
    if (smd_backing_room(getenv("SHMDS_DIR")) < 2 * SIZE)
        skip_test("needs 1.2 GiB to spare in /dev/shm");
    check_faults(SIZE);
}

Test(prefault, it_can_be_cancelled_and_names_what_is_wrong)
{
    shmds_dataset_t *dataset = zeros(4 << 20);
    shmds_prefault_options_t options = {sizeof options, cancel_after(&(int){0})};

    assert_fails(shmds_prefault(dataset, "X", &options), SHMDS_E_CANCELLED, "mapping");
    assert_fails(shmds_prefault(dataset, "Y", NULL), SHMDS_E_NOT_FOUND, "\"Y\"");
    assert_fails(shmds_prefault(dataset, NULL, NULL), SHMDS_E_INVALID, "NULL");
    assert_fails(shmds_prefault(NULL, "X", NULL), SHMDS_E_INVALID, "NULL");
    shmds_release(dataset);
}
