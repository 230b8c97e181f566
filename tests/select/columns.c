/* Columns of shapes that test_sampling.py does not make. */
#include "rows/shorthand.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

ROWS_SUITE(columns);

#define SPEC(...)                                                                                  \
    {                                                                                              \
        .struct_size = sizeof(shmds_column_spec_t), __VA_ARGS__                                    \
    }

static shmds_dataset_t *mixed_dataset(void)
{
    const float wide[6][3] = {{0}, {0, 0, NAN}, {INFINITY}, {-0.0F}, {0}, {INFINITY}};
    const uint8_t mask[6][3] = {[2] = {0, 0, 1}};
    const double series[] = {1, 2, 3, -NAN, 4};
    const int64_t times[] = {0, 1, 2, 3, 4, INT64_MIN};
    const uint64_t three = 3;
    const shmds_column_spec_t specs[] = {
        SPEC(.name = "wide", .dtype = "float32", .ndim = 1, .shape = &three, .data = wide),
        SPEC(.name = "masked", .dtype = "int8", .ndim = 1, .shape = &three, .data = mask,
             .mask = (const uint8_t *)mask),
        SPEC(.name = "series", .dtype = "float64", .data = series,
             .offsets = (const uint64_t[]){0, 0, 1, 2, 4, 5, 5}),
        SPEC(.name = "time", .dtype = "datetime64[s]", .data = times),
        SPEC(.name = "text", .dtype = "uint8", .data = "abaaba",
             .offsets = (const uint64_t[]){0, 2, 3, 3, 5, 6, 6}),
    };
    shmds_dataset_t *dataset;

    assert_ok(shmds_create(NULL, 6, specs, SMD_COUNT(specs), NULL, &dataset));
    return dataset;
}

Test(columns, a_row_is_incomplete_if_any_element_of_a_named_column_is_missing)
{
    const char *names_[] = {"wide", "masked", "series", "time", "text", "absent"};
    shmds_dataset_t *dataset = mixed_dataset();
    shmds_rows_t *all = MAKE(shmds_rows_all, dataset);

    assert_rows(MAKE(shmds_rows_complete, all, dataset, names_, 2, NULL), 0, 3, 4, 5);
    assert_rows(MAKE(shmds_rows_complete, all, dataset, names_ + 2, 2, NULL), 0, 1, 2, 4);
    cr_assert(same(MAKE(shmds_rows_complete, all, dataset, names_ + 4, 1, NULL), all));
    assert_rows(MAKE(shmds_rows_complete, all, dataset, NULL, 0, NULL), 0, 4);
    assert_fails(shmds_rows_complete(all, dataset, names_, 6, NULL, &making), SHMDS_E_NOT_FOUND,
                 "absent");
    shmds_release(dataset);
}

Test(columns, groups_may_be_ragged_text_or_vectors_in_which_zeros_are_equal)
{
    shmds_dataset_t *dataset = mixed_dataset();
    shmds_rows_t *all = MAKE(shmds_rows_all, dataset);
    shmds_rows_t *numbers = MAKE(shmds_rows_take, all, LIST(0, 2, 3, 4, 5));

    for (uint64_t fold = 0; fold < 3; fold++)
        assert_rows(fold_of(all, fold, 3, FOLD(.groups = COLUMN(dataset, "text"))).test, fold,
                    fold + 3);
    assert_rows(fold_of(numbers, 0, 2, FOLD(.groups = COLUMN(dataset, "wide"))).test, 0, 3, 4);
    assert_fails(shmds_rows_fold(all, 0, 2, FOLD(.groups = COLUMN(dataset, "wide")), NULL, NULL),
                 SHMDS_E_INVALID, "`groups` is masked, NaN or NaT at row 1");
    shmds_release(dataset);
}

Test(columns, rows_of_any_length_are_checked_to_their_last_element)
{
    const uint64_t offsets[] = {0, 1, 200000, 200001, 230000, 260000, 290000, 500000};
    float *values = zeroed(500000, sizeof *values);
    shmds_column_spec_t spec =
        SPEC(.name = "v", .dtype = "float32", .data = values, .offsets = offsets);
    shmds_dataset_t *dataset;

    values[199999] = values[230000] = NAN;
    assert_ok(shmds_create(NULL, 7, &spec, 1, NULL, &dataset));
    assert_rows(MAKE(shmds_rows_complete, sequence(7), dataset, NULL, 0, NULL), 0, 2, 3, 5, 6);
    shmds_release(dataset);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

/* Slow at first, so that another report is due after the first block of rows. */
static bool note_heap(void *peak, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    if (*(size_t *)peak == 0)
        usleep(200 * 1000);
    *(size_t *)peak = smd_max(*(size_t *)peak, heap_in_use());
    return true;
}

Test(columns, checking_many_columns_takes_no_more_memory_than_checking_one)
{
    enum {
        COLUMNS = 40,
        ROWS = 1025,
        WIDTH = 60
    };
    const float *values = zeroed(ROWS, sizeof(float[WIDTH]));
    const uint64_t width = WIDTH;
    shmds_column_spec_t specs[COLUMNS];
    char column_names[COLUMNS][12];
    shmds_dataset_t *dataset;
    size_t peak = 0;

#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    skip_test("a sanitizer's allocator does not say what is in use");
#endif
    for (int i = 0; i < COLUMNS; i++) {
        snprintf(column_names[i], sizeof column_names[i], "%d", i);
        specs[i] = (shmds_column_spec_t)SPEC(.name = column_names[i], .dtype = "float32", .ndim = 1,
                                             .shape = &width, .data = values);
    }
    assert_ok(shmds_create(NULL, ROWS, specs, COLUMNS, NULL, &dataset));
    size_t before = heap_in_use();
    MAKE(shmds_rows_complete, sequence(ROWS), dataset, NULL, 0,
         SIZED(shmds_rows_options_t, .progress = {note_heap, &peak}));
    cr_assert(peak > before && peak - before < 2 * sizeof(float[ROWS][WIDTH]), "%zu bytes",
              peak - before);
    shmds_release(dataset);
}

Test(columns, a_selection_keeps_neither_the_dataset_nor_an_array)
{
    shmds_dataset_t *dataset = mixed_dataset();
    shmds_rows_t *rows = MAKE(shmds_rows_local, MAKE(shmds_rows_all, dataset), dataset, NULL);
    uint8_t keep[] = {1, 0, 1, 1, 1, 1};

    rows = MAKE(shmds_rows_where, rows, ARRAY("bool", 6, keep), NULL);
    rows = MAKE(shmds_rows_window_starts, rows, COLUMN(dataset, "time"), 2, 1, NULL);
    memset(keep, 0, sizeof keep);
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
    assert_rows(rows, 2, 3);
}

Test(columns, times_too_far_apart_for_their_type_do_not_wrap_round)
{
    const int8_t small[] = {126, 127, -128, -127};
    const uint64_t large[] = {UINT64_MAX - 1, UINT64_MAX, 0, 1};

    assert_rows(MAKE(shmds_rows_window_starts, sequence(4), ARRAY("int8", 4, small), 2, 1, NULL), 0,
                2);
    assert_rows(MAKE(shmds_rows_window_starts, sequence(4), ARRAY("uint64", 4, large), 2, 1, NULL),
                0, 2);
}

Test(columns, values_of_the_wrong_length_shape_or_type_are_refused)
{
    shmds_dataset_t *dataset = mixed_dataset();
    shmds_rows_t *all = sequence(6);

    assert_fails(shmds_rows_where(all, ARRAY("bool", 5, "11111"), NULL, &making), SHMDS_E_INVALID,
                 "`keep` has 5 rows, but the selection is from a dataset of 6");
    assert_fails(shmds_rows_where(all, COLUMN(dataset, "masked"), NULL, &making), SHMDS_E_INVALID,
                 "one value for each row");
    assert_fails(shmds_rows_where(all, COLUMN(NULL, "time"), NULL, &making), SHMDS_E_INVALID,
                 "either `dataset` and `column`");
    assert_fails(shmds_rows_bootstrap(all, 0, 0, BAG(.weights = COLUMN(dataset, "time")), &making),
                 SHMDS_E_INVALID, "`weights` has type datetime64[s]");
    assert_fails(shmds_rows_complete(sequence(7), dataset, NULL, 0, NULL, &making), SHMDS_E_INVALID,
                 "dataset of 7");
    assert_fails(shmds_rows_local(sequence(7), dataset, NULL, &making), SHMDS_E_INVALID,
                 "dataset of 7");
    shmds_release(dataset);
}

static bool rename_column(void *name, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    *(char *)name = 'b';
    return true;
}

Test(columns, a_name_that_changes_during_a_call_still_means_the_first_column)
{
    const uint64_t rows = 4096;
    uint8_t *flags = zeroed(rows, 1);
    const shmds_column_spec_t specs[] = {
        SPEC(.name = "a", .dtype = "uint8", .data = flags),
        SPEC(.name = "b", .dtype = "uint64", .data = zeroed(rows, 8)),
    };
    char name[] = "a";
    shmds_dataset_t *dataset;

    flags[rows - 1] = 1;
    assert_ok(shmds_create(NULL, rows, specs, SMD_COUNT(specs), NULL, &dataset));
    assert_rows(MAKE(shmds_rows_where, sequence(rows), COLUMN(dataset, name),
                     SIZED(shmds_rows_options_t, .progress = {rename_column, name})),
                rows - 1);
    cr_assert_str_eq(name, "b");
    shmds_release(dataset);
}
