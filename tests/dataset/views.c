#include "support/datasets.h"
#include "support/support.h"

#include <sys/mman.h>
#include <sys/resource.h>

SHMDS_SUITE(views);

static shmds_view_t *view_of_counting(uint64_t rows, shmds_dataset_t **dataset)
{
    shmds_view_t *view;

    assert_ok(counting_create("a", rows, 0, NULL, dataset));
    assert_ok(shmds_view(*dataset, "x", &view));
    return view;
}

Test(views, a_view_outlives_its_handle_and_holds_the_dataset)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view = view_of_counting(1000, &dataset);

    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 1);
    cr_assert_eq(*(const uint64_t *)shmds_view_row(view, 999), 999);
    cr_assert_null(shmds_view_row(view, 1000));
    shmds_view_release(view);
    cr_assert_eq(segment_file_count(), 0);
}

Test(views, two_thousand_views_and_handles_need_no_more_descriptors)
{
    static shmds_view_t *views[2000];
    shmds_dataset_t *dataset;

    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);
    views[0] = view_of_counting(2000, &dataset);
    for (size_t i = 1; i < 2000; i++) {
        shmds_release(dataset);
        assert_ok(shmds_open("a", NULL, &dataset));
        assert_ok((i % 2 ? shmds_view : shmds_view_private)(dataset, "x", &views[i]));
    }
    shmds_release(dataset);
    for (size_t i = 0; i < 2000; i++) {
        cr_assert_eq(*(const uint64_t *)shmds_view_row(views[i], i), i);
        shmds_view_release(views[i]);
    }
    cr_assert_eq(segment_file_count(), 0);
}

Test(views, a_bootstrap_view_points_at_the_very_rows_and_outlives_everything_else)
{
    static const uint64_t drawn[] = {482, 724, 50, 316, 680, 195, 512, 313};
    shmds_dataset_t *dataset;
    shmds_view_t *whole = view_of_counting(1000, &dataset), *sample, *nested;
    const uint64_t *values = shmds_view_data(whole);
    shmds_rows_t *all, *bag, *backwards;

    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_rows_bootstrap(all, 7, 3, NULL, &bag));
    assert_ok(shmds_rows_slice(all, 7, 8, -1, &backwards));
    assert_ok(shmds_view_select(whole, bag, &sample));
    assert_ok(shmds_view_select(sample, backwards, &nested));
    shmds_rows_release(all);
    shmds_rows_release(bag);
    shmds_rows_release(backwards);
    shmds_view_release(whole);
    shmds_release(dataset);

    cr_assert(shmds_view_data(sample) == NULL && shmds_view_row_count(sample) == 1000);
    for (size_t i = 0; i < 8; i++) {
        cr_assert_eq(shmds_view_row(sample, i), values + drawn[i]);
        cr_assert_eq(shmds_view_row(nested, 7 - i), values + drawn[i]);
    }
    cr_assert_null(shmds_view_row(nested, 8));
    shmds_view_release(sample);
    shmds_view_release(nested);
    cr_assert_eq(segment_file_count(), 0);
}

Test(views, a_selection_is_refused_only_if_it_names_a_row_that_the_view_lacks)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view = view_of_counting(10, &dataset), *selected;
    shmds_rows_t *longer, *fitting;

    assert_ok(shmds_rows_sequence(11, &longer));
    assert_fails(shmds_view_select(view, longer, &selected), SHMDS_E_RANGE, "row 10");
    assert_fails(shmds_view_rows(dataset, "x", longer, &selected), SHMDS_E_RANGE, "row 10");
    assert_ok(shmds_rows_take(longer, (uint64_t[]){9, 0}, 2, &fitting));
    assert_ok(shmds_view_rows(dataset, "x", fitting, &selected));
    cr_assert_eq(*(const uint64_t *)shmds_view_row(selected, 0), 9);
    shmds_view_release(selected);
    shmds_rows_release(fitting);
    shmds_rows_release(longer);
    shmds_view_release(view);
    shmds_release(dataset);
}

Test(views, ragged_rows_have_their_own_lengths_and_masks)
{
    static const int16_t values[][2] = {{1, 2}, {3, 4}, {5, 6}};
    shmds_column_spec_t column = {.struct_size = sizeof column,
                                  .name = "x",
                                  .dtype = "int16",
                                  .ndim = 1,
                                  .shape = (uint64_t[]){2},
                                  .data = values,
                                  .mask = (uint8_t[]){0, 0, 0, 0, 0, 1},
                                  .offsets = (uint64_t[]){0, 1, 1, 3}};
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    assert_ok(shmds_create("a", 3, &column, 1, NULL, &dataset));
    assert_ok(shmds_view(dataset, "x", &view));
    cr_assert(shmds_view_row_length(view, 0) == 1 && shmds_view_row_length(view, 1) == 0);
    cr_assert(shmds_view_row_length(view, 2) == 2 && shmds_view_offsets(view)[3] == 3);
    cr_assert_not_null(shmds_view_row(view, 1));
    cr_assert_arr_eq(shmds_view_row(view, 2), ((int16_t[]){3, 4, 5, 0}), 8);
    cr_assert_arr_eq(shmds_view_row_mask(view, 2), ((uint8_t[]){0, 0, 0, 1}), 4);
    shmds_view_release(view);
    shmds_release(dataset);
}

Test(views, a_private_view_takes_writes_that_nobody_else_sees)
{
    shmds_dataset_t *dataset;
    shmds_view_t *shared = view_of_counting(5000, &dataset), *own;

    assert_ok(shmds_view_private(dataset, "x", &own));
    uint64_t *values = shmds_view_writable(own);
    values[4999] = 7;
    cr_assert(*(const uint64_t *)shmds_view_row(own, 4999) == 7 && values[4998] == 4998);
    cr_assert(counting_is_intact(dataset, 0));
    cr_assert_null(shmds_view_writable(shared));
    cr_assert_not(shmds_is_shared(values, 8));
    shmds_view_release(own);
    shmds_view_release(shared);
    shmds_release(dataset);
}

Test(views, the_mask_of_a_private_view_takes_writes_too)
{
    shmds_column_spec_t column = {sizeof column, "x", "uint8", .data = "ab",
                                  .mask = (const uint8_t[]){0, 0}};
    shmds_dataset_t *dataset;
    shmds_view_t *shared, *own;

    assert_ok(shmds_create("a", 2, &column, 1, NULL, &dataset));
    assert_ok(shmds_view(dataset, "x", &shared));
    assert_ok(shmds_view_private(dataset, "x", &own));
    shmds_view_writable_mask(own)[1] = 1;
    cr_assert(*shmds_view_row_mask(own, 1) == 1 && *shmds_view_row_mask(shared, 1) == 0);
    cr_assert_null(shmds_view_writable_mask(shared));
    shmds_view_release(own);
    shmds_view_release(shared);
    shmds_release(dataset);
}

Test(views, a_retained_view_keeps_its_column_and_the_dataset_until_its_last_release)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view = shmds_view_retain(view_of_counting(10, &dataset));

    shmds_release(dataset);
    shmds_view_release(view);
    cr_assert_eq(segment_file_count(), 1);
    cr_assert_str_eq(shmds_view_column(view)->dtype, "uint64");
    shmds_view_release(view);
    cr_assert_eq(segment_file_count(), 0);
}

Test(views, only_bytes_inside_a_held_dataset_are_shared)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view = view_of_counting(1000, &dataset);
    const uint64_t *values = shmds_view_data(view);
    uint64_t copy = values[0];

    cr_assert(shmds_is_shared(values, 8000) && shmds_is_shared(values + 999, 8));
    cr_assert_not(shmds_is_shared(values, 1 << 20));
    cr_assert_not(shmds_is_shared(values, SIZE_MAX));
    cr_assert_not(shmds_is_shared(&copy, sizeof copy));
    cr_assert_not(shmds_is_shared(NULL, 0));
    shmds_view_release(view);
    shmds_release(dataset);
    cr_assert_not(shmds_is_shared(values, 8));
}

Test(views, not_even_the_maker_can_make_a_sealed_dataset_writable)
{
    shmds_dataset_t *dataset;
    shmds_view_t *view = view_of_counting(1 << 18, &dataset);

    cr_assert_neq(mprotect((void *)shmds_view_data(view), 1, PROT_READ | PROT_WRITE), 0);
    cr_assert_eq(mprotect((void *)shmds_view_data(view), 1, PROT_READ), 0);
    shmds_view_release(view);
    shmds_release(dataset);
}

Test(views, null_is_released_quietly_and_refused_elsewhere)
{
    shmds_view_t *view;

    shmds_release(NULL);
    shmds_view_release(NULL);
    shmds_draft_release(NULL);
    cr_assert(shmds_row_count(NULL) == 0 && shmds_view_row(NULL, 0) == NULL);
    assert_fails(shmds_view(NULL, "x", &view), SHMDS_E_INVALID, "NULL");
    assert_fails(shmds_open(NULL, NULL, NULL), SHMDS_E_INVALID, "NULL");
}
