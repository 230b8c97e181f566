/* Columns of utf8 and binary. */
#include "read/fixture.h"
#include "read/table.h"

SHMDS_SUITE(strings);

Test(strings, gathers_batches_and_selections_give_the_rows_that_went_in)
{
    shmds_dataset_t *dataset;
    uint64_t seed = 1;

    assert_ok(table_create((shmds_range_t){0, 3000}, (shmds_create_options_t){0}, &dataset));
    for (size_t i = 0; i < 2000; i++)
        assert_ok(table_check_gather(dataset, i % 40, &seed));
    for (int i = 0; i < 20; i++)
        assert_ok(table_check_gather(dataset, 40000, &seed));
    assert_ok(table_check_batches(dataset, 257));
    assert_ok(table_check_selections(dataset));
    shmds_release(dataset);
}

static shmds_dataset_t *words(void)
{
    return DATASET(4, "utf8", .data = "abcde", .offsets = ROWS(0, 3, 3, 3, 5),
                   .mask = (uint8_t[]){0, 0, 7, 0});
}

Test(strings, views_have_a_mask_byte_for_each_row)
{
    shmds_dataset_t *dataset = words();
    shmds_view_t *private, *selected;
    shmds_rows_t *all, *rows;

    cr_assert_eq(shmds_byte_count(dataset), 5 + 4 + 5 * 8);
    assert_ok(shmds_view_private(dataset, "X", &private));
    cr_assert_arr_eq(shmds_view_mask(private), "\0\0\1\0", 4);
    shmds_view_writable_mask(private)[1] = 1;
    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_rows_take(all, ROWS(3, 2, 1), 3, &rows));
    assert_ok(shmds_view_select(private, rows, &selected));
    cr_assert_arr_eq(shmds_view_row(selected, 0), "de", 2);
    for (uint64_t i = 0; i < 3; i++) {
        cr_assert_eq(*shmds_view_row_mask(selected, i), i > 0);
        cr_assert_eq(shmds_view_row_length(selected, i), i > 0 ? 0 : 2);
    }
    shmds_view_release(selected);
    shmds_view_release(private);
    shmds_rows_release(rows);
    shmds_rows_release(all);
    shmds_release(dataset);
}

Test(strings, windows_conversions_and_a_lost_mask_are_refused)
{
    shmds_dataset_t *dataset = words();
    uint64_t offsets[2];
    char out[64];

    assert_fails(shmds_windows(dataset, "X", ROWS(0), 1, ROWS(2), 1, out, 64, NULL),
                 SHMDS_E_INVALID, "is utf8, so it has no windows");
    assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, out, 64, OPTIONS(.type = SHMDS_FLOAT32)),
                 SHMDS_E_INVALID, "only real numbers can be converted");
    assert_fails(shmds_gather(dataset, "X", ROWS(2), 1, out, 64,
                              OPTIONS(.offsets = offsets, .offsets_size = 16)),
                 SHMDS_E_INVALID, "`mask` of 1 bytes");
    set_offset(dataset, 1, 6);
    assert_fails(shmds_gather_size(dataset, "X", ROWS(0), 1, NULL, &(shmds_extent_t){0}),
                 SHMDS_E_FORMAT, "damaged");
    shmds_release(dataset);
}

Test(strings, a_batch_describes_its_columns_after_the_dataset_has_gone)
{
    shmds_categories_t labels = {sizeof labels, false, "S2", 2, .data = "noso"};
    shmds_dataset_t *dataset =
        DATASET(1, "uint8", 1, ROWS(2), .data = "\1\0", .categories = &labels);
    shmds_batches_t *batches;
    const shmds_batch_t *batch;
    shmds_rows_t *all;

    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_batches(dataset, all, 8, NULL, 0, NULL, &batches));
    assert_ok(shmds_batches_take(batches, &batch));
    shmds_batches_release(batches);
    shmds_rows_release(all);
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
    const shmds_column_t *column = batch->columns[0]->column;
    cr_assert_str_eq(column->name, "X");
    cr_assert_str_eq(column->dtype, "uint8");
    cr_assert(column->ndim == 1 && column->shape[0] == 2);
    cr_assert_str_eq(column->categories->dtype, "S2");
    cr_assert_arr_eq(column->categories->data, "noso", 4);
    shmds_batch_release(batch);
}
