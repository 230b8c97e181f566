/* Gathers and windows at their edges; random.c covers the middle. */
#include "read/changing.h"
#include "read/fixture.h"

#include <math.h>
#include <stdlib.h>

SHMDS_SUITE(gather);

Test(gather, a_bad_row_number_is_named_and_nothing_is_written)
{
    shmds_dataset_t *dataset = counting(10, 2);
    uint32_t out[22] = {0};
    shmds_rows_t *larger, *fitting;

    assert_fails(shmds_gather(dataset, "X", ROWS(3, 10), 2, out, sizeof out, NULL), SHMDS_E_RANGE,
                 "row 10, at position 1");
    assert_fails(shmds_gather(dataset, "X", ROWS(3, UINT64_MAX), 2, out, sizeof out, NULL),
                 SHMDS_E_RANGE, "has 10 rows");
    assert_ok(shmds_rows_sequence(11, &larger));
    assert_fails(shmds_gather_rows(dataset, "X", larger, out, sizeof out, NULL), SHMDS_E_RANGE,
                 "row 10, at position 10");
    cr_assert_arr_eq(out, (uint32_t[22]){0}, sizeof out);

    assert_ok(shmds_rows_take(larger, ROWS(9), 1, &fitting));
    assert_ok(shmds_gather_rows(dataset, "X", fitting, out, sizeof out, NULL));
    cr_assert_eq(out[1], 19);
    shmds_rows_release(fitting);
    shmds_rows_release(larger);
    shmds_release(dataset);
}

Test(gather, a_short_or_missing_buffer_is_refused_with_the_size_needed)
{
    shmds_dataset_t *dataset =
        DATASET(2, "int16", .data = (int16_t[]){7, 8}, .mask = (uint8_t[]){0, 1});
    uint8_t out[8] = {0}, mask[2];

    assert_fails(shmds_gather(dataset, "X", ROWS(0, 1), 2, out, 3, OPTIONS(.fill = out)),
                 SHMDS_E_INVALID, "`out` has 3 bytes, but this read of column \"X\" needs 4");
    assert_fails(shmds_gather(dataset, "X", ROWS(0, 1), 2, out, 7, OPTIONS(.type = SHMDS_FLOAT32)),
                 SHMDS_E_INVALID, "needs 8");
    assert_fails(shmds_gather(dataset, "X", ROWS(0, 1), 2, NULL, 8, NULL), SHMDS_E_INVALID, "NULL");
    assert_fails(shmds_gather(dataset, "X", ROWS(0, 1), 2, out, 8, NULL), SHMDS_E_INVALID,
                 "give a `mask` of 2 bytes, or a `fill`");
    assert_fails(
        shmds_gather(dataset, "X", ROWS(0, 1), 2, out, 8, OPTIONS(.mask = mask, .mask_size = 1)),
        SHMDS_E_INVALID, "`mask` has 1 bytes");
    cr_assert_arr_eq(out, (uint8_t[8]){0}, sizeof out);
    shmds_release(dataset);
}

Test(gather, wrong_arguments_are_errors)
{
    shmds_dataset_t *dataset = counting(4, 1);
    struct {
        shmds_gather_options_t known;
        uint64_t unknown;
    } newer = {{.struct_size = sizeof newer}, 1};
    uint64_t out[2];

    assert_fails(shmds_gather(NULL, "X", ROWS(0), 1, out, 8, NULL), SHMDS_E_INVALID, "`dataset`");
    assert_fails(shmds_gather(dataset, NULL, ROWS(0), 1, out, 8, NULL), SHMDS_E_INVALID, "column");
    assert_fails(shmds_gather(dataset, "X", NULL, 1, out, 8, NULL), SHMDS_E_INVALID, "`rows`");
    assert_fails(shmds_gather(dataset, "Y", ROWS(0), 1, out, 8, NULL), SHMDS_E_NOT_FOUND, "Y");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 8, &newer.known), SHMDS_E_UNSUPPORTED,
                 "upgrade");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 8, OPTIONS(.offsets = out)),
                 SHMDS_E_INVALID, "not ragged");
    assert_fails(
        shmds_gather(dataset, "X", ROWS(0), 1, out, 8, OPTIONS(.type = SHMDS_INT64, .scale = 2)),
        SHMDS_E_INVALID, "from uint32 to int64 with a scale");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 8, OPTIONS(.type = 99)),
                 SHMDS_E_INVALID, "ask for float16");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 8, OPTIONS(.scale = NAN)),
                 SHMDS_E_INVALID, "scale is nan");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 8, OPTIONS(.offset = 1e39)),
                 SHMDS_E_INVALID, "finite float32");
    shmds_release(dataset);
}

Test(gather, strings_are_copied_and_filled_but_not_converted)
{
    shmds_dataset_t *dataset = DATASET(3, "S3", .data = "onetwosix", .mask = (uint8_t[]){0, 1, 0});
    char out[13] = "";

    assert_ok(shmds_gather(dataset, "X", ROWS(2, 1, 0, 2), 4, out, 12, OPTIONS(.fill = "n/a")));
    cr_assert_str_eq(out, "sixn/aonesix");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 12, OPTIONS(.scale = 2)),
                 SHMDS_E_INVALID, "is S3, and only real numbers");
    shmds_release(dataset);
}

Test(gather, scale_and_offset_have_the_documented_defaults)
{
    shmds_dataset_t *integers = counting(4, 1);
    shmds_dataset_t *doubles = DATASET(2, "float64", .data = (double[]){-0.0, 0.1});
    double twice;
    float single;

    assert_ok(shmds_gather(integers, "X", ROWS(3), 1, &single, 4, OPTIONS(.offset = 0.5)));
    cr_assert_eq(single, 3.5F);
    assert_ok(shmds_gather(integers, "X", ROWS(3), 1, &single, 4,
                           OPTIONS(.has_scale = true, .offset = 0.5)));
    cr_assert_eq(single, 0.5F);
    assert_ok(shmds_gather(doubles, "X", ROWS(1), 1, &twice, 8, OPTIONS(.scale = 3)));
    cr_assert_eq(twice, 0.1 * 3);
    assert_ok(shmds_gather(doubles, "X", ROWS(0), 1, &single, 4, OPTIONS(.type = SHMDS_FLOAT32)));
    cr_assert(single == 0 && signbit(single));
    shmds_release(integers);
    shmds_release(doubles);
}

Test(gather, no_rows_or_rows_of_no_elements_need_no_buffer)
{
    shmds_dataset_t *none = counting(0, 3), *hollow = counting(5, 0);

    assert_ok(shmds_gather(none, "X", NULL, 0, NULL, 0, NULL));
    assert_fails(shmds_gather(none, "X", ROWS(0), 1, NULL, 0, NULL), SHMDS_E_RANGE, "has 0 rows");
    assert_ok(shmds_gather(hollow, "X", ROWS(4, 0), 2, NULL, 0, OPTIONS(.type = SHMDS_FLOAT16)));
    assert_fails(shmds_gather(hollow, "X", ROWS(5), 1, NULL, 0, NULL), SHMDS_E_RANGE, "row 5");
    shmds_release(none);
    shmds_release(hollow);
}

static shmds_rows_t *bag_of(shmds_dataset_t *dataset, uint64_t size)
{
    shmds_bootstrap_options_t options = {sizeof options, .size = size};
    shmds_rows_t *all, *bag;

    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_rows_bootstrap(all, 1, 0, &options, &bag));
    shmds_rows_release(all);
    return bag;
}

/* The row numbers alone would take 8 TiB. */
Test(gather, a_huge_selection_is_measured_and_begun_without_its_row_numbers_and_can_be_cancelled)
{
    shmds_dataset_t *dataset = counting(10, 4), *hollow = counting(10, 0);
    shmds_rows_t *bag = bag_of(dataset, UINT64_C(1) << 40), *vast = bag_of(dataset, INT64_MAX);
    shmds_extent_t extent;

    assert_ok(shmds_gather_rows_size(dataset, "X", bag, NULL, &extent));
    cr_assert_eq(extent.size, UINT64_C(16) << 40);
    assert_fails(shmds_gather_rows_size(dataset, "X", vast, NULL, &extent), SHMDS_E_INVALID,
                 "fit in no buffer");
    for (unsigned threads = 1; threads <= 2; threads++)
        assert_fails(
            shmds_gather_rows(hollow, "X", bag, NULL, 0,
                              OPTIONS(.threads = threads, .progress = cancel_after(&(int){2}))),
            SHMDS_E_CANCELLED, "gathering");
    shmds_rows_release(vast);
    shmds_rows_release(bag);
    shmds_release(hollow);
    shmds_release(dataset);
}

static void check_large_gather(size_t shift)
{
    enum {
        COUNT = 3000,
        WIDTH = 1000
    };
    shmds_dataset_t *dataset = counting(50, WIDTH);
    size_t size = sizeof(uint32_t[COUNT][WIDTH]);
    uint32_t *out = malloc(size + 64);
    uint64_t rows[COUNT];

    cr_assert_not_null(out);
    for (size_t i = 0; i < COUNT; i++)
        rows[i] = i * 7 % 50;
    assert_ok(shmds_gather(dataset, "X", rows, COUNT, out + shift, size, OPTIONS(.threads = 8)));
    for (size_t i = 0; i < size / sizeof *out; i++)
        if (out[shift + i] != rows[i / WIDTH] * WIDTH + i % WIDTH)
            cr_assert_fail("element %zu is %u", i, out[shift + i]);
    free(out);
    shmds_release(dataset);
}

Test(gather, a_result_too_large_for_the_caches_is_right_at_any_alignment)
{
    check_large_gather(0);
    check_large_gather(1);
    check_large_gather(4);
}

Test(gather, a_gather_that_cannot_have_threads_does_without)
{
    forbid_threads();
    check_large_gather(0);
}

SHMDS_SUITE(windows);

Test(windows, a_window_may_touch_the_edges_but_not_cross_them)
{
    shmds_dataset_t *dataset = counting(5, 4);
    const uint64_t *shape = ROWS(2, 3);
    uint32_t out[12] = {0};

    assert_fails(shmds_windows(dataset, "X", ROWS(0, 0, 4, 0), 2, shape, 2, out, 48, NULL),
                 SHMDS_E_RANGE, "window 1 takes 2 from index 4 along axis 0");
    assert_fails(shmds_windows(dataset, "X", ROWS(0, 2), 1, shape, 2, out, 48, NULL), SHMDS_E_RANGE,
                 "along axis 1, but column \"X\" has 4");
    assert_fails(shmds_windows(dataset, "X", ROWS(UINT64_MAX, 0), 1, shape, 2, out, 48, NULL),
                 SHMDS_E_RANGE, "axis 0");
    assert_fails(shmds_windows(dataset, "X", ROWS(0), 1, ROWS(6), 1, out, 48, NULL), SHMDS_E_RANGE,
                 "does not fit");
    assert_fails(shmds_windows(dataset, "X", ROWS(0, 0), 1, shape, 2, out, 23, NULL),
                 SHMDS_E_INVALID, "needs 24");
    cr_assert_arr_eq(out, (uint32_t[12]){0}, sizeof out);

    assert_ok(shmds_windows(dataset, "X", ROWS(3, 1, 0, 0), 2, shape, 2, out, 48, NULL));
    cr_assert_arr_eq(out, ((uint32_t[]){13, 14, 15, 17, 18, 19, 0, 1, 2, 4, 5, 6}), sizeof out);
    shmds_release(dataset);
}

Test(windows, a_window_needs_a_plain_column_with_enough_axes)
{
    shmds_dataset_t *plain = counting(5, 4);
    shmds_dataset_t *ragged = DATASET(1, "uint8", .data = "a", .offsets = ROWS(0, 1));
    shmds_extent_t extent;

    assert_fails(shmds_windows_size(plain, "X", 1, ROWS(1, 1, 1), 3, NULL, &extent),
                 SHMDS_E_INVALID, "give 1 to 2");
    assert_fails(shmds_windows_size(plain, "X", 1, ROWS(1), 0, NULL, &extent), SHMDS_E_INVALID,
                 "has 0 axes");
    assert_fails(shmds_windows_size(plain, "X", SIZE_MAX, ROWS(5), 1, NULL, &extent),
                 SHMDS_E_INVALID, "fit in no buffer");
    assert_fails(shmds_windows_size(ragged, "X", 1, ROWS(1), 1, NULL, &extent), SHMDS_E_INVALID,
                 "is ragged");
    shmds_release(plain);
    shmds_release(ragged);
}

Test(windows, windows_of_four_axes_come_out_in_c_order)
{
    uint8_t cube[3][2][3][4], out[2][2][2][2];

    for (size_t i = 0; i < sizeof cube; i++)
        ((uint8_t *)cube)[i] = (uint8_t)i;
    shmds_dataset_t *dataset = DATASET(3, "uint8", 3, ROWS(2, 3, 4), .data = cube);
    assert_ok(shmds_windows(dataset, "X", ROWS(1, 0, 1, 2), 1, ROWS(2, 2, 2, 2), 4, out, 16, NULL));
    for (size_t i = 0; i < sizeof out; i++)
        cr_assert_eq(((uint8_t *)out)[i], cube[1 + i / 8][i / 4 % 2][1 + i / 2 % 2][2 + i % 2]);
    shmds_release(dataset);
}

Test(windows, a_long_window_of_whole_rows_goes_in_steps_and_can_be_cancelled)
{
    enum {
        LENGTH = 4200,
        WIDTH = 1024
    };
    shmds_dataset_t *dataset = counting(LENGTH + 2, WIDTH);
    size_t size = sizeof(uint32_t[LENGTH][WIDTH]);
    uint32_t *out = malloc(size);

    cr_assert_not_null(out);
    assert_fails(shmds_windows(dataset, "X", ROWS(1), 1, ROWS(LENGTH), 1, out, size,
                               OPTIONS(.progress = cancel_after(&(int){0}))),
                 SHMDS_E_CANCELLED, "gathering");
    assert_ok(
        shmds_windows(dataset, "X", ROWS(1), 1, ROWS(LENGTH), 1, out, size, OPTIONS(.threads = 2)));
    for (size_t i = 0; i < size / sizeof *out; i++)
        if (out[i] != WIDTH + i)
            cr_assert_fail("element %zu is %u", i, out[i]);
    free(out);
    shmds_release(dataset);
}

static int read_by_changing_rows(void *unused)
{
    (void)unused;
    changing_check(changing_create((shmds_range_t){0, CHANGING_ROWS}, NULL));
    return 0;
}

Test(gather, rows_that_another_thread_shuffles_give_whole_valid_rows)
{
    cr_assert_eq(child_wait(child_start(read_by_changing_rows, NULL)), 0);
}
