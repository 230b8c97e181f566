/* Other data is not reported as a copy, and a search does not disturb the process. */
#include "audit/samples.h"

#include "base/process.h"
#include "support/datasets.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

SHMDS_SUITE(quiet);

static uint64_t read_through(const shmds_view_t *view)
{
    uint64_t sum = 0;

    for (uint64_t row = 0; row < shmds_view_row_count(view); row += 7)
        sum += *(const uint8_t *)shmds_view_row(view, row);
    return sum;
}

Test(quiet, views_and_selections_are_no_copies)
{
    for (sample_kind_t kind = 0; kind < KIND_COUNT; kind++) {
        sample_t sample = sample_make(kind, 1);
        shmds_view_t *selected, *unwritten;
        shmds_rows_t *all, *bag;

        assert_ok(shmds_rows_all(sample.dataset, &all));
        assert_ok(shmds_rows_bootstrap(all, 1, 0, NULL, &bag));
        assert_ok(shmds_view_rows(sample.dataset, "X", bag, &selected));
        assert_ok(shmds_view_private(sample.dataset, "X", &unwritten));
        cr_expect_gt(read_through(selected) + read_through(unwritten), 0);
        expect_none(&sample);
        shmds_view_release(unwritten);
        shmds_view_release(selected);
        shmds_rows_release(bag);
        shmds_rows_release(all);
        shmds_release(sample.dataset);
    }
}

Test(quiet, batch_buffers_under_the_limit_are_no_copies_however_many_are_read_ahead)
{
    sample_t sample = sample_make(FASHION, 1);
    shmds_batch_column_t column = {sizeof column, "X", .type = SHMDS_FLOAT32};
    shmds_batches_options_t options = {sizeof options, .prefetch = 4};
    const shmds_batch_t *batch;
    shmds_batches_t *batches;
    shmds_rows_t *all;

    assert_ok(shmds_rows_all(sample.dataset, &all));
    assert_ok(shmds_batches(sample.dataset, all, 256, &column, 1, &options, &batches));
    for (int i = 0; i < 12; i++)
        assert_ok(shmds_batches_next(batches, &batch));
    expect_none(&sample);
    shmds_batches_release(batches);
    shmds_rows_release(all);
    shmds_release(sample.dataset);
}

/* `other` is in private memory and is held as a dataset, and is no copy either way. */
static void expect_unrelated(sample_t sample, sample_t other)
{
    uint8_t *block = copy_whole(&other);

    expect_none(&sample);
    block_free(block, other.size);
    shmds_release(other.dataset);
    shmds_release(sample.dataset);
}

Test(quiet, other_data_of_the_same_size_and_character_is_no_copy)
{
    for (sample_kind_t kind = 0; kind < KIND_COUNT; kind++)
        expect_unrelated(sample_make(kind, 1), sample_make(kind, 0x1234567890));
}

static void fill_codes(void *values, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = (float)(next_random(state) % 10) + 0.1f;
}

static void fill_one_hot(void *values, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i += 10)
        ((float *)values)[i + next_random(state) % 10] = 1;
}

static void fill_row_numbers(void *values, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)values)[i] = next_random(state) % count;
}

Test(quiet, rows_so_plain_that_other_data_has_them_too_are_no_evidence)
{
    expect_unrelated(sample_build("float32", 400000, 5, fill_codes, 1),
                     sample_build("float32", 400000, 5, fill_codes, 2));
    expect_unrelated(sample_build("float32", 200000, 10, fill_one_hot, 1),
                     sample_build("float32", 200000, 10, fill_one_hot, 2));
    expect_unrelated(sample_build("uint64", 1000000, 1, fill_row_numbers, 1),
                     sample_build("uint64", 1000000, 1, fill_row_numbers, 2));
}

static void fill_nothing(void *values, size_t count, uint64_t *state)
{
    (void)values, (void)count, (void)state;
}

Test(quiet, zeros_are_no_copy_even_of_zeros)
{
    memset(block_new(32 * MIB), 0, 32 * MIB);
    expect_unrelated(sample_build("float32", 8192, 256, fill_nothing, 1),
                     sample_build("float32", 8192, 256, fill_nothing, 1));
    sample_t sample = sample_make(FASHION, 1);
    expect_none(&sample);
    shmds_release(sample.dataset);
}

Test(quiet, one_row_many_times_over_is_no_copy)
{
    sample_t sample = sample_make(NOISE, 1), first_row = sample;

    first_row.rows = 1;
    copy_drawn(&first_row, sample.rows, 1);
    expect_none(&sample);
    shmds_release(sample.dataset);
}

Test(quiet, a_copy_that_malloc_has_taken_back_is_gone)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip_test("a sanitizer's malloc cannot be trimmed");
#endif
    sample_t sample = sample_make(NOISE, 1);

    mallopt(M_MMAP_THRESHOLD, 32 << 20); /* as glibc does by itself after a large free */
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    uint8_t *block = malloc(sample.size);
    cr_assert_not_null(block);
    memcpy(block, sample.values, sample.size);
    expect_only(search(&sample), "live", SHMDS_COPY_WHOLE, block, sample.size);
    free(block);
    expect_none(&sample);
    shmds_release(sample.dataset);
}

Test(quiet, a_dataset_without_rows_has_no_copies)
{
    sample_t sample = sample_build("float32", 0, 4, fill_nothing, 1);

    expect_none(&sample);
    shmds_release(sample.dataset);
}

Test(quiet, a_search_brings_in_no_page)
{
    sample_t sample = sample_make(NOISE, 1);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), resident = 0;
    uint8_t *block = block_new(4096 * page), present[4096];

    madvise(block, 4096 * page, MADV_NOHUGEPAGE);
    /* This much of a copy makes the search look for the rest of it. */
    memcpy(block, sample.values, 512 * page);
    expect_only(search(&sample), "half done", SHMDS_COPY_SUBSET, block, 512 * page);
    cr_assert_eq(mincore(block, 4096 * page, present), 0);
    for (size_t i = 0; i < 4096; i++)
        resident += present[i] & 1;
    cr_expect_eq(resident, 512);
    shmds_release(sample.dataset);
}

static void *churn(void *stop)
{
    for (uint64_t state = (uintptr_t)&state; !atomic_load((atomic_bool *)stop);) {
        size_t size = (1 + next_random(&state) % 512) * 4096;
        uint8_t *block = memset(block_new(size), 0x5a, size);

        mprotect(block, size / 2, PROT_NONE);
        block_free(block, size);
    }
    return NULL;
}

Test(quiet, a_search_is_right_while_other_threads_map_and_unmap)
{
    sample_t sample = sample_make(NOISE, 1);
    uint8_t *block = copy_drawn(&sample, sample.rows, 1);
    atomic_bool stop = false;
    pthread_t threads[2];

    for (size_t i = 0; i < 2; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, churn, &stop), 0);
    for (int round = 0; round < 12; round++)
        expect_only(search(&sample), "churn", SHMDS_COPY_REORDERED, block, sample.size);
    atomic_store(&stop, true);
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    shmds_release(sample.dataset);
}

static int stand_by(void *ready)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    atomic_store((_Atomic int *)ready, 1);
    pause();
    return 0;
}

Test(quiet, searching_a_forked_child_finds_its_copy_and_unshares_none_of_its_pages)
{
#ifdef __SANITIZE_THREAD__
    skip_test("TSan's writes to its shadow memory unshare pages too");
#endif
    sample_t sample = sample_make(NOISE, 1);
    uint8_t *block = copy_drawn(&sample, 8 * sample.rows, 1);
    _Atomic int *ready = shared_alloc(sizeof *ready);
    pid_t child = child_start(stand_by, ready);
    shmds_search_options_t options = {sizeof options, .pid = child};
    smd_usage_t before, after;
    shmds_copies_t *copies;

    cr_assert(await_count(ready, 1));
    cr_assert(smd_process_usage(child, &before));
    assert_ok(shmds_find_copies(sample.dataset, &options, &copies));
    cr_assert(smd_process_usage(child, &after));
    expect_only(copies, "child", SHMDS_COPY_REORDERED, block, 8 * sample.size);
    cr_expect_lt(after.anonymous, before.anonymous + 4 * MIB);

    child_kill(child);
    assert_fails(shmds_find_copies(sample.dataset, &options, &copies), SHMDS_E_NOT_FOUND,
                 "no process");
    shmds_release(sample.dataset);
}

static bool refuse_stage(void *stage, const char *current, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return strcmp(stage, current) != 0;
}

Test(quiet, a_search_can_be_cancelled_and_refuses_wrong_arguments)
{
    sample_t sample = sample_make(NOISE, 1);
    shmds_search_options_t options = {sizeof options, .progress = {refuse_stage, "sampling"}};
    shmds_copies_t *copies = NULL;

    assert_fails(shmds_find_copies(sample.dataset, &options, &copies), SHMDS_E_CANCELLED, "sampl");
    options.progress.context = "searching";
    assert_fails(shmds_find_copies(sample.dataset, &options, &copies), SHMDS_E_CANCELLED, "search");
    options.pid = -1;
    assert_fails(shmds_find_copies(sample.dataset, &options, &copies), SHMDS_E_INVALID, "-1");
    assert_fails(shmds_find_copies(NULL, NULL, &copies), SHMDS_E_INVALID, "dataset");
    cr_expect_null(copies);
    shmds_release(sample.dataset);
}
