#include "support/datasets.h"
#include "support/support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

SHMDS_SUITE(building);

#define SPEC(...) ((shmds_column_spec_t){.struct_size = sizeof(shmds_column_spec_t), __VA_ARGS__})

Test(building, columns_are_listed_in_order_with_their_types_shapes_and_sizes)
{
    static const uint8_t images[3][2][5];
    static const int64_t times[3];
    shmds_column_spec_t columns[] = {
        SPEC(.name = "z", .dtype = "uint8", .ndim = 2, .shape = (uint64_t[]){2, 5}, .data = images),
        SPEC(.name = "when", .dtype = "datetime64[s]", .data = times, .masked = true),
        SPEC(.name = "none", .dtype = "float32", .ndim = 1, .shape = (uint64_t[]){0})};
    const shmds_column_t *column;
    shmds_dataset_t *dataset;

    assert_ok(shmds_create("a", 3, columns, 3, NULL, &dataset));
    cr_assert(shmds_row_count(dataset) == 3 && shmds_column_count(dataset) == 3);
    cr_assert_eq(shmds_byte_count(dataset), 30 + 24 + 3);
    column = shmds_column_at(dataset, 0);
    cr_assert(column->type == SHMDS_UINT8 && column->ndim == 2 && column->shape[1] == 5);
    cr_assert(column->row_size == 10 && !column->masked);
    assert_ok(shmds_column(dataset, "when", &column));
    cr_assert(column == shmds_column_at(dataset, 1) && column->masked && column->bytes == 27);
    cr_assert_str_eq(column->dtype, "datetime64[s]");
    cr_assert_null(shmds_column_at(dataset, 3));
    assert_fails(shmds_column(dataset, "y", &column), SHMDS_E_NOT_FOUND,
                 "\"z\", \"when\", \"none\"");
    shmds_release(dataset);
}

Test(building, masked_elements_are_stored_as_zero_and_masks_as_one)
{
    uint64_t random = 5;
    uint16_t values[1001];
    uint8_t mask[1001];
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    for (size_t i = 0; i < 1001; i++) {
        values[i] = (uint16_t)(i + 1);
        mask[i] = next_random(&random) % 11 == 0 || i == 1000 ? 0x80 : 0;
    }
    assert_ok(shmds_create("a", 1001,
                           &SPEC(.name = "x", .dtype = "uint16", .data = values, .mask = mask), 1,
                           NULL, &dataset));
    assert_ok(shmds_view(dataset, "x", &view));
    for (size_t i = 0; i < 1001; i++) {
        cr_assert_eq(*shmds_view_row_mask(view, i), mask[i] != 0);
        cr_assert_eq(*(const uint16_t *)shmds_view_row(view, i), mask[i] ? 0 : i + 1);
    }
    shmds_view_release(view);
    shmds_release(dataset);
}

Test(building, bad_columns_are_refused_with_the_cause_and_leave_nothing)
{
    static const uint64_t data[4], huge[] = {1ull << 40, 1ull << 40}, hidden[] = {0, 1ull << 62};
    const struct {
        shmds_column_spec_t spec;
        const char *cause;
    } cases[] = {
        {SPEC(.dtype = "uint8", .data = data), "needs a name"},
        {SPEC(.name = "x", .dtype = "double", .data = data), "not an element type"},
        {SPEC(.name = "x", .dtype = "uint8"), "no data"},
        {SPEC(.name = "x", .dtype = "uint8", .ndim = 1, .data = data), "no shape"},
        {SPEC(.name = "x", .dtype = "uint8", .ndim = 33, .shape = data, .data = data),
         "limit is 32"},
        {SPEC(.name = "x", .dtype = "uint8", .ndim = 2, .shape = huge, .data = data), "64 PiB"},
        {SPEC(.name = "x", .dtype = "uint8", .ndim = 2, .shape = hidden, .data = data), "64 PiB"},
        {SPEC(.name = "x", .dtype = "uint8", .data = data, .offsets = (uint64_t[]){1, 2, 3}),
         "from 0"},
        {SPEC(.name = "x", .dtype = "uint8", .data = data, .offsets = (uint64_t[]){0, 9, 3}),
         "fall"},
        {{.name = "x", .dtype = "uint8", .data = data}, "struct_size"},
    };
    shmds_column_spec_t twins[] = {cases[1].spec, cases[1].spec};
    shmds_dataset_t *dataset;

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(shmds_create("a", 2, &cases[i].spec, 1, NULL, &dataset), SHMDS_E_INVALID,
                     cases[i].cause);
    twins[0].dtype = twins[1].dtype = "uint8";
    assert_fails(shmds_create("a", 2, twins, 2, NULL, &dataset), SHMDS_E_INVALID, "two columns");
    assert_fails(shmds_create("a", 2, NULL, 0, NULL, &dataset), SHMDS_E_INVALID, "columns");
    cr_assert_eq(segment_file_count(), 0);
}

Test(building, a_dataset_may_have_no_rows_or_more_than_32_bits_of_them)
{
    shmds_column_spec_t empty =
        SPEC(.name = "x", .dtype = "int8", .ndim = 1, .shape = (uint64_t[]){0});
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    for (uint64_t rows = 0; rows <= 1ull << 40; rows += 1ull << 40) {
        assert_ok(shmds_create("a", rows, &empty, 1, NULL, &dataset));
        assert_ok(shmds_view(dataset, "x", &view));
        cr_assert_eq(shmds_view_row_count(view), rows);
        cr_assert_not_null(shmds_view_data(view));
        cr_assert_null(shmds_view_row(view, rows));
        cr_assert_eq(shmds_view_row(view, rows - 1) != NULL, rows > 0);
        shmds_view_release(view);
        shmds_release(dataset);
    }
}

Test(building, the_most_columns_are_found_by_name_and_one_more_is_refused)
{
    static shmds_column_spec_t columns[SHMDS_MAX_COLUMNS + 1];
    static char names[SHMDS_MAX_COLUMNS + 1][8];
    shmds_dataset_t *dataset;
    shmds_view_t *view;

    for (size_t i = 0; i <= SHMDS_MAX_COLUMNS; i++) {
        snprintf(names[i], sizeof names[i], "%zu", i);
        columns[i] = SPEC(.name = names[i], .dtype = "S8", .data = names[i]);
    }
    assert_fails(shmds_create("a", 1, columns, SHMDS_MAX_COLUMNS + 1, NULL, &dataset),
                 SHMDS_E_INVALID, "65536");
    assert_ok(shmds_create("a", 1, columns, SHMDS_MAX_COLUMNS, NULL, &dataset));
    for (size_t i = 0; i < SHMDS_MAX_COLUMNS; i += 997) {
        assert_ok(shmds_view(dataset, names[i], &view));
        cr_assert_str_eq(shmds_view_data(view), names[i]);
        shmds_view_release(view);
    }
    assert_fails(shmds_view(dataset, "x", &view), SHMDS_E_NOT_FOUND, "and more");
    shmds_release(dataset);
}

static uint64_t *start_draft(shmds_draft_t **draft)
{
    shmds_buffers_t buffers;

    assert_ok(shmds_build("a", 2, &SPEC(.name = "x", .dtype = "uint64"), 1, NULL, draft));
    assert_ok(shmds_draft_buffers(*draft, "x", &buffers));
    cr_assert(buffers.mask == NULL && buffers.offsets == NULL);
    return buffers.data;
}

Test(building, a_write_after_sealing_cannot_reach_the_dataset)
{
    shmds_dataset_t *dataset, *again;
    shmds_draft_t *draft;
    uint64_t *values = start_draft(&draft);

    values[1] = 1;
    assert_ok(shmds_draft_seal(draft, &dataset));
    values[0] = 99;
    cr_assert(values[0] == 99 && values[1] == 1);
    cr_assert(counting_is_intact(dataset, 0));
    assert_fails(shmds_draft_seal(draft, &again), SHMDS_E_INVALID, "already");
    shmds_draft_release(draft);
    shmds_release(dataset);
    cr_assert_eq(segment_file_count(), 0);
}

Test(building, a_discarded_draft_frees_its_name_and_keeps_its_buffers_writable)
{
    shmds_draft_t *draft;
    uint64_t *values = start_draft(&draft);

    shmds_draft_discard(draft);
    cr_assert_eq(segment_file_count(), 0);
    values[0] = 99;
    shmds_draft_release(draft);
}

static int help_to_fill(void *draft)
{
    shmds_buffers_t buffers;
    shmds_dataset_t *dataset;

    CHILD_CHECK(shmds_draft_buffers(draft, "x", &buffers) == SHMDS_OK);
    ((uint64_t *)buffers.data)[1] = 1;
    CHILD_CHECK(shmds_draft_seal(draft, &dataset) == SHMDS_E_INVALID);
    shmds_draft_release(draft);
    return 0;
}

Test(building, a_forked_child_can_fill_a_draft_but_neither_seal_nor_discard_it)
{
    shmds_dataset_t *dataset;
    shmds_draft_t *draft;

    start_draft(&draft);
    cr_assert_eq(child_wait(child_start(help_to_fill, draft)), 0);
    assert_ok(shmds_draft_seal(draft, &dataset));
    cr_assert_eq(segment_file_count(), 1);
    cr_assert(counting_is_intact(dataset, 0));
    shmds_draft_release(draft);
    shmds_release(dataset);
}

static void *fill_a_cell(void *draft)
{
    static _Atomic uint64_t next;
    shmds_buffers_t buffers;

    if (shmds_draft_buffers(draft, "x", &buffers) == SHMDS_OK) {
        uint64_t row = next++;

        ((uint64_t *)buffers.data)[row] = 1 + row;
    }
    return NULL;
}

/* ThreadSanitizer is what sees a race here. */
Test(building, threads_may_ask_for_a_drafts_buffers_at_once)
{
    shmds_column_spec_t column = {sizeof column, .name = "x", .dtype = "uint64"};
    shmds_dataset_t *dataset;
    shmds_draft_t *draft;
    pthread_t threads[8];

    assert_ok(shmds_build("a", 8, &column, 1, NULL, &draft));
    for (size_t i = 0; i < 8; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, fill_a_cell, draft), 0);
    for (size_t i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    assert_ok(shmds_draft_seal(draft, &dataset));
    cr_assert(counting_is_intact(dataset, 1));
    shmds_draft_release(draft);
    shmds_release(dataset);
}
