/* A dataset stored by a release opens, whole, in every later one. Each file beside this one was
 * written by the first release of its format, on a little-endian host: never write it anew. */
#include "base/system.h"
#include "support/datasets.h"
#include "support/support.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

SHMDS_SUITE(stored);

static shmds_dataset_t *open_stored(const char *path)
{
    static char bytes[8192];
    shmds_dataset_t *dataset;
    int from = open(path, O_RDONLY), to = creat(segment_path("stored"), 0600);

    cr_assert_eq(smd_read_at(from, bytes, sizeof bytes, 0), sizeof bytes);
    cr_assert(smd_write_at(to, bytes, sizeof bytes, 0));
    close(from);
    close(to);
    assert_ok(shmds_open("stored", NULL, &dataset));
    return dataset;
}

Test(stored, a_segment_of_format_1_opens_whole)
{
    const struct {
        const char *name, *dtype;
        const void *values;
        size_t size;
        const uint8_t *mask;
        const uint64_t *offsets;
    } columns[] = {
        {"image", "uint8", "abcdefghijkl", 12, NULL, NULL},
        {"level", "float64", (double[]){0.5, 0, -2}, 24, (uint8_t[]){0, 1, 0}, NULL},
        {"tokens", "int16", (int16_t[]){1, 2, 3, 4, 5}, 10, NULL, (uint64_t[]){0, 2, 2, 5}},
        {"when", "datetime64[15m]", (int64_t[]){-1, 0, 1}, 24, NULL, NULL},
        {"caf\xc3\xa9", "U1", (uint32_t[]){'x', 0xe9, 0x20ac}, 12, NULL, NULL}};
    shmds_view_t *view;

    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        skip_test("the stored segment is little-endian");
    shmds_dataset_t *dataset = open_stored(source_path("tests/format/format-1.segment"));
    cr_assert(shmds_row_count(dataset) == 3 && shmds_column_count(dataset) == 5);
    cr_assert_eq(shmds_lifetime(dataset), SHMDS_PERSISTENT);
    cr_assert_arr_eq(shmds_column_at(dataset, 0)->shape, ((uint64_t[]){2, 2}), 16);
    for (size_t i = 0; i < 5; i++) {
        assert_ok(shmds_view(dataset, columns[i].name, &view));
        cr_assert_str_eq(shmds_column_at(dataset, i)->dtype, columns[i].dtype);
        cr_assert_arr_eq(shmds_view_data(view), columns[i].values, columns[i].size);
        cr_assert_eq(shmds_view_mask(view) != NULL, columns[i].mask != NULL);
        cr_assert_eq(shmds_view_offsets(view) != NULL, columns[i].offsets != NULL);
        if (columns[i].mask != NULL)
            cr_assert_arr_eq(shmds_view_mask(view), columns[i].mask, 3);
        if (columns[i].offsets != NULL)
            cr_assert_arr_eq(shmds_view_offsets(view), columns[i].offsets, 32);
        shmds_view_release(view);
    }
    shmds_release(dataset);
}

Test(stored, a_segment_of_format_2_opens_whole)
{
    const char *const values[] = {"caf\xc3\xa9", "\xff\0\1", "\1\0\0", "\2\0\1"};
    shmds_view_t *views[5];

    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        skip_test("the stored segment is little-endian");
    shmds_dataset_t *dataset = open_stored(source_path("tests/format/format-2.segment"));
    cr_assert_str_eq(shmds_attrs(dataset), "{\"units\": \"\u00b0C \U0001f642\\u001b\",\n"
                                           "\"id\": 18446744073709551617}");
    for (size_t i = 0; i < 5; i++)
        assert_ok(shmds_view(dataset, shmds_column_at(dataset, i)->name, &views[i]));
    for (size_t i = 0; i < 4; i++)
        cr_assert_arr_eq(shmds_view_data(views[i]), values[i], i == 0 ? 5 : 3);
    cr_assert_eq(shmds_view_column(views[0])->type, SHMDS_UTF8);
    cr_assert_arr_eq(shmds_view_mask(views[0]), "\0\1\0", 3);
    cr_assert_arr_eq(shmds_view_offsets(views[0]), ((uint64_t[]){0, 5, 5, 5}), 32);
    cr_assert_eq(shmds_view_column(views[1])->type, SHMDS_BINARY);
    const shmds_categories_t *kinds = shmds_view_column(views[2])->categories;
    cr_assert(kinds->ordered && kinds->count == 2 && strcmp(kinds->dtype, "utf8") == 0);
    cr_assert_arr_eq(kinds->offsets, ((uint64_t[]){0, 3, 7}), 24);
    cr_assert_arr_eq(kinds->data, "lowhigh", 7);
    const shmds_categories_t *years = shmds_view_column(views[3])->categories;
    cr_assert(!years->ordered && years->count == 3 && years->offsets == NULL);
    cr_assert_arr_eq(years->data, ((int16_t[]){1990, 2000, 2010}), 6);
    cr_assert(shmds_view_column(views[4])->missing_as_nan);
    cr_assert(isnan(((const float *)shmds_view_data(views[4]))[1]));
    for (size_t i = 0; i < 5; i++)
        shmds_view_release(views[i]);
    shmds_release(dataset);
}

Test(stored, a_segment_has_the_file_name_of_format_1)
{
    char expected[64];

    snprintf(expected, sizeof expected, "/shmds-%u@default@stored", geteuid());
    cr_assert_str_eq(strrchr(segment_path("stored"), '/'), expected);
}
