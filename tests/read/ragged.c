/* Ragged columns at their edges. */
#include "base/system.h"
#include "read/fixture.h"

#include <stdio.h>
#include <stdlib.h>

SHMDS_SUITE(ragged);

static shmds_dataset_t *words(void)
{
    return DATASET(4, "uint8", .data = "abcdefg", .offsets = ROWS(0, 1, 1, 5, 7));
}

Test(ragged, rows_come_as_values_and_offsets_or_padded_with_lengths)
{
    shmds_dataset_t *dataset = words();
    uint64_t index[4];
    char packed[16] = "", padded[16] = "";

    assert_ok(shmds_gather(dataset, "X", ROWS(3, 1, 2), 3, packed, 6,
                           OPTIONS(.offsets = index, .offsets_size = 32)));
    cr_assert_str_eq(packed, "fgbcde");
    cr_assert_arr_eq(index, (ROWS(0, 2, 2, 6)), 32);
    assert_ok(shmds_gather(dataset, "X", ROWS(3, 1, 2), 3, padded, 12,
                           OPTIONS(.pad = ".", .lengths = index, .lengths_size = 24)));
    cr_assert_str_eq(padded, "fg......bcde");
    cr_assert_arr_eq(index, (ROWS(2, 0, 4)), 24);
    shmds_release(dataset);
}

Test(ragged, what_does_not_fit_is_refused_before_anything_is_written)
{
    shmds_dataset_t *dataset = words();
    const uint64_t *rows = ROWS(0, 2);
    uint64_t index[3] = {0};
    char out[16] = "";

    assert_fails(shmds_gather(dataset, "X", rows, 2, out, 16, NULL), SHMDS_E_INVALID,
                 "give `offsets`, or `pad` and `lengths`");
    assert_fails(shmds_gather(dataset, "X", rows, 2, out, 16, OPTIONS(.pad = ".")), SHMDS_E_INVALID,
                 "`lengths` has 0 bytes");
    assert_fails(shmds_gather(dataset, "X", rows, 2, out, 16, OPTIONS(.width = 4)), SHMDS_E_INVALID,
                 "needs a `pad`");
    assert_fails(
        shmds_gather(dataset, "X", rows, 2, out, 16, OPTIONS(.offsets = index, .offsets_size = 23)),
        SHMDS_E_INVALID, "needs 24");
    assert_fails(
        shmds_gather(dataset, "X", rows, 2, out, 4, OPTIONS(.offsets = index, .offsets_size = 24)),
        SHMDS_E_INVALID, "needs 5");
    assert_fails(shmds_gather(dataset, "X", rows, 2, out, 16, OPTIONS(.pad = ".", .width = 3)),
                 SHMDS_E_RANGE, "row 2 of column \"X\" has 4 entries, but the width is 3");
    assert_fails(
        shmds_gather(dataset, "X", rows, 2, out, 16, OPTIONS(.pad = ".", .width = 1ULL << 63)),
        SHMDS_E_INVALID, "fit in no buffer");
    assert_fails(shmds_gather(dataset, "X", ROWS(4), 1, out, 16, NULL), SHMDS_E_RANGE, "row 4");
    cr_assert(out[0] == 0 && index[1] == 0);
    shmds_release(dataset);
}

Test(ragged, damaged_offsets_fail_only_the_rows_that_they_bound)
{
    static const uint64_t wrong[] = {8, UINT64_MAX, UINT64_C(1) << 63};
    shmds_dataset_t *dataset = words();
    uint64_t index[3];
    shmds_gather_options_t *options = OPTIONS(.offsets = index, .offsets_size = sizeof index);
    char out[16];

    for (size_t i = 0; i < 3; i++) {
        set_offset(dataset, 2, wrong[i]);
        assert_fails(shmds_gather(dataset, "X", ROWS(0, 1), 2, out, 16, options), SHMDS_E_FORMAT,
                     "offsets of row 1 of column \"X\" are damaged");
        assert_fails(shmds_gather(dataset, "X", ROWS(2), 1, out, 16, options), SHMDS_E_FORMAT,
                     "row 2");
        assert_ok(shmds_gather(dataset, "X", ROWS(0, 3), 2, out, 16, options));
        cr_assert_arr_eq(out, "afg", 3);
    }
    shmds_release(dataset);
}

static bool lengthen_row_0(void *dataset, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    set_offset(dataset, 1, 7);
    return true;
}

Test(ragged, offsets_that_change_in_the_middle_of_a_gather_cannot_overrun_the_buffer)
{
    enum {
        COUNT = 20000 /* two blocks, with a report between them */
    };
    static uint64_t rows[COUNT], index[COUNT + 1];
    static char out[7 * COUNT];
    shmds_dataset_t *dataset = words();
    size_t measured = 16384 + 7 * (COUNT - 16384);

    assert_fails(shmds_gather(dataset, "X", rows, COUNT, out, measured,
                              OPTIONS(.offsets = index, .offsets_size = sizeof index,
                                      .progress = {lengthen_row_0, dataset})),
                 SHMDS_E_FORMAT, "damaged");
    cr_assert_eq(out[measured], 0);
    shmds_release(dataset);
}

Test(ragged, entries_of_no_elements_still_have_lengths)
{
    shmds_dataset_t *dataset = DATASET(2, "float32", 1, ROWS(0), .offsets = ROWS(0, 3, 8));
    uint64_t index[3];

    assert_ok(shmds_gather(dataset, "X", ROWS(1, 0), 2, NULL, 0,
                           OPTIONS(.offsets = index, .offsets_size = sizeof index)));
    cr_assert_arr_eq(index, (ROWS(0, 5, 8)), sizeof index);
    shmds_release(dataset);
}

enum {
    STRINGS = 1000 * 1000,
    LONGEST_STRING = 32
};

static size_t string_at(char *out, uint64_t row)
{
    return (size_t)snprintf(out, LONGEST_STRING, "images/train/%llu.jpeg", (unsigned long long)row);
}

static shmds_dataset_t *million_strings(void)
{
    char *text = malloc((size_t)STRINGS * LONGEST_STRING);
    uint64_t *offsets = calloc(STRINGS + 1, sizeof *offsets);

    cr_assert(text != NULL && offsets != NULL);
    for (uint64_t row = 0; row < STRINGS; row++)
        offsets[row + 1] = offsets[row] + string_at(text + offsets[row], row);
    shmds_dataset_t *dataset = DATASET(STRINGS, "uint8", .data = text, .offsets = offsets);
    free(text);
    free(offsets);
    return dataset;
}

static int read_every_string(void *dataset)
{
    shmds_rows_t *all, *shuffled;
    shmds_batches_t *batches;
    const shmds_batch_t *batch;
    char wanted[LONGEST_STRING];

    CHILD_CHECK(shmds_rows_all(dataset, &all) == SHMDS_OK);
    CHILD_CHECK(shmds_rows_shuffle(all, 1, 0, &shuffled) == SHMDS_OK);
    CHILD_CHECK(shmds_batches(dataset, shuffled, 1000, NULL, 0, NULL, &batches) == SHMDS_OK);
    for (size_t done = 0; done < STRINGS; done += batch->count) {
        CHILD_CHECK(shmds_batches_next(batches, &batch) == SHMDS_OK && batch != NULL);
        const shmds_batch_data_t *text = batch->columns[0];
        for (size_t i = 0; i < batch->count; i++) {
            size_t size = string_at(wanted, batch->rows[i]);

            CHILD_CHECK(text->offsets[i + 1] - text->offsets[i] == size);
            CHILD_CHECK(memcmp((char *)text->data + text->offsets[i], wanted, size) == 0);
        }
    }
    shmds_batches_release(batches);
    shmds_rows_release(shuffled);
    shmds_rows_release(all);
    return 0;
}

static int read_in_little_memory(void *dataset)
{
    char text[4096];
    uint64_t private;

    read_every_string(dataset);
    CHILD_CHECK(smd_read_text(text, sizeof text, "/proc/self/smaps_rollup"));
    CHILD_CHECK(smd_text_field(text, "Private_Dirty:", &private) && private < 4000000);
    return 0;
}

Test(ragged, a_forked_worker_reads_a_million_strings_in_under_4_mb_of_its_own)
{
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    skip_test("a sanitizer's own memory would be counted");
#endif
    shmds_dataset_t *dataset = million_strings();

    /* The kernel calls even a shared page private while only one process has touched it. */
    read_every_string(dataset);
    pid_t first = child_start(read_in_little_memory, dataset);
    pid_t second = child_start(read_in_little_memory, dataset);
    cr_assert_eq(child_wait(first), 0);
    cr_assert_eq(child_wait(second), 0);
    shmds_release(dataset);
}
