/* What strings, labels, NaN and attrs must be to be stored, and the format that each needs. */
#include "base/checked.h"
#include "format/header.h"
#include "support/datasets.h"
#include "support/support.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

SHMDS_SUITE(tables);

#define OFFSETS(...) ((const uint64_t[]){__VA_ARGS__})
#define LABELS(...)  (&(shmds_categories_t){sizeof(shmds_categories_t), .dtype = __VA_ARGS__})
#define CREATE(rows, attrs, ...)                                                                   \
    create(rows, attrs, (shmds_column_spec_t){sizeof(shmds_column_spec_t), "X", __VA_ARGS__})

static shmds_dataset_t *made;

/* Replaces `made`. */
static shmds_status_t create(uint64_t rows, const char *attrs, shmds_column_spec_t spec)
{
    shmds_create_options_t options = {sizeof options, .attrs = attrs};

    shmds_release(made);
    made = NULL;
    return shmds_create("table", rows, &spec, 1, &options, &made);
}

static uint32_t format(void)
{
    int fd = open(segment_path("table"), O_RDONLY);
    smd_header_t header;

    cr_assert(smd_header_peek(fd, &header));
    close(fd);
    return header.version;
}

Test(tables, only_strings_labels_and_attrs_need_format_2)
{
    assert_ok(CREATE(1, " { } ", "float16", .data = "ab", .masked = true, .missing_as_nan = true));
    cr_assert_eq(format(), 1);
    cr_assert_str_eq(shmds_attrs(made), "{}");
    assert_ok(CREATE(1, "{\"a\":1}", "uint8", .data = "a"));
    cr_assert_eq(format(), 2);
    assert_ok(CREATE(0, NULL, .dtype = "binary"));
    cr_assert_eq(format(), 2);
    assert_ok(CREATE(0, NULL, "int8", .categories = LABELS("utf8")));
    cr_assert_eq(format(), 2);
}

Test(tables, each_row_of_text_must_be_valid_utf8_by_itself)
{
    static const char *const wrong[] = {"\x80",     "\xc0\x80",         "\xed\xa0\x80",
                                        "\xe2\x82", "\xf4\x90\x80\x80", "abcdefghij\xff"};
    char bytes[32] = "\xf0\x9f\x99\x82\0z";

    for (size_t i = 0; i < SMD_COUNT(wrong); i++) {
        const uint64_t offsets[] = {0, 6, 6, 6 + strlen(wrong[i])};

        memcpy(bytes + 6, wrong[i], strlen(wrong[i]) + 1);
        assert_fails(CREATE(3, NULL, "utf8", .data = bytes, .offsets = offsets), SHMDS_E_INVALID,
                     "row 2 of column \"X\" is not valid UTF-8");
        assert_ok(CREATE(2, NULL, "utf8", .data = bytes, .offsets = offsets));
        assert_ok(CREATE(3, NULL, "binary", .data = bytes, .offsets = offsets));
    }
    assert_fails(CREATE(2, NULL, "utf8", .data = "\xc3\xa9", .offsets = OFFSETS(0, 1, 2)),
                 SHMDS_E_INVALID, "row 0 of");
}

Test(tables, strings_need_offsets_and_have_no_shape_and_missing_ones_are_empty)
{
    assert_fails(CREATE(2, NULL, "utf8", .data = "ab"), SHMDS_E_INVALID, "no offsets");
    assert_fails(CREATE(1, NULL, "utf8", 1, OFFSETS(2), .data = "ab", .offsets = OFFSETS(0, 1)),
                 SHMDS_E_INVALID, "one string in each row");
    assert_fails(CREATE(2, NULL, "binary", .data = "ab", .mask = (uint8_t[]){0, 1},
                        .offsets = OFFSETS(0, 0, 2)),
                 SHMDS_E_INVALID, "row 1 of column \"X\" is missing, but has 2 bytes");
    cr_assert_eq(segment_file_count(), 0);
}

Test(tables, codes_that_are_not_masked_must_have_labels)
{
    static const char *const types[] = {"int8",  "int16",  "int32",  "int64",
                                        "uint8", "uint16", "uint32", "uint64"};
    const shmds_categories_t *labels = LABELS("S1", 2, "ab");
    const uint64_t ones = UINT64_MAX;

    for (size_t i = 0; i < SMD_COUNT(types); i++) {
        assert_fails(CREATE(1, NULL, types[i], .data = &ones, .categories = labels),
                     SHMDS_E_INVALID,
                     i < 4 ? "has code -1, but there are 2" : "5, but there are 2");
        assert_ok(CREATE(1, NULL, types[i], .data = &ones, .mask = (uint8_t[]){1},
                         .categories = LABELS("S1")));
    }
    assert_fails(CREATE(3, NULL, "uint8", .data = "\0\1\2", .offsets = OFFSETS(0, 2, 2, 3),
                        .categories = labels),
                 SHMDS_E_INVALID, "row 2 of column \"X\" has code 2");
    assert_fails(CREATE(0, NULL, "float32", .categories = labels), SHMDS_E_INVALID,
                 "integer codes");
}

Test(tables, wrong_labels_are_refused_with_their_column)
{
    const struct {
        const shmds_categories_t *labels;
        const char *cause;
    } cases[] = {{LABELS("utf8", 3, "aba", OFFSETS(0, 1, 2, 3)), "labels 0 and 2 of column \"X\""},
                 {LABELS("int16", 2, (int16_t[]){7, 7}), "labels 0 and 1"},
                 {LABELS("utf8", 2, "a\xff", OFFSETS(0, 1, 2)), "label 1 is not valid UTF-8"},
                 {LABELS("utf8", 2, "ab", OFFSETS(0, 2, 1)), "must rise"},
                 {LABELS("utf8", 2, "ab"), "need `offsets`"},
                 {LABELS("int8", 2), "`data` is NULL"},
                 {LABELS("text", 2, "ab"), "not an element type"},
                 {LABELS("utf8", SHMDS_MAX_CATEGORIES + 1, "a"), "the limit is"},
                 {LABELS("S999999", 1000, "a"), "more than 512 MiB"}};

    for (size_t i = 0; i < SMD_COUNT(cases); i++) {
        assert_fails(CREATE(0, NULL, "int32", .categories = cases[i].labels), SHMDS_E_INVALID,
                     cases[i].cause);
        cr_assert_not_null(strstr(shmds_last_error(), "column \"X\""));
    }
}

enum {
    MANY = 4500000 /* of 16 bytes, they pass the largest directory of format 1 */
};

static int check_many_labels(void *unused)
{
    shmds_dataset_t *dataset;

    (void)unused;
    CHILD_CHECK(shmds_open("table", NULL, &dataset) == SHMDS_OK);
    const shmds_categories_t *labels = shmds_column_at(dataset, 0)->categories;
    CHILD_CHECK(labels->count == MANY);
    for (uint64_t i = 0; i < 2 * labels->count; i++)
        CHILD_CHECK(((const uint64_t *)labels->data)[i] == i);
    return 0;
}

Test(tables, millions_of_labels_come_back)
{
    uint64_t *labels = calloc(MANY, 16);
    shmds_create_options_t options = {sizeof options, .lifetime = SHMDS_PERSISTENT};
    shmds_column_spec_t spec = {sizeof spec, "X", "int32", .data = &(int32_t){MANY - 1},
                                .categories = LABELS("S16", MANY, labels)};

    for (uint64_t i = 0; i < 2 * (uint64_t)MANY; i++)
        labels[i] = i;
    assert_ok(shmds_create("table", 1, &spec, 1, &options, &made));
    shmds_release(made);
    free(labels);
    cr_assert_eq(child_wait(child_start(check_many_labels, NULL)), 0);
}

Test(tables, missing_floats_are_nan_if_asked_and_otherwise_zero)
{
    static const char *const types[] = {"float16", "bfloat16", "float32", "float64"};
    shmds_gather_options_t options = {sizeof options, SHMDS_FLOAT64, .mask = (uint8_t[2]){0},
                                      .mask_size = 2};
    double out[2];

    for (size_t i = 0; i < 2 * SMD_COUNT(types); i++) {
        assert_ok(CREATE(2, NULL, types[i / 2], .data = "@@@@@@@@@@@@@@@@",
                         .mask = (uint8_t[]){1, 0}, .missing_as_nan = i % 2));
        assert_ok(shmds_gather(made, "X", OFFSETS(0, 1), 2, out, sizeof out, &options));
        cr_assert(i % 2 ? isnan(out[0]) : out[0] == 0);
        cr_assert(out[1] > 2 && options.mask[0] == 1);
        cr_assert_eq(shmds_column_at(made, 0)->missing_as_nan, i % 2);
    }
    assert_fails(CREATE(0, NULL, "int32", .missing_as_nan = true), SHMDS_E_INVALID, "has no NaN");
}

Test(tables, attrs_come_back_as_spelled_or_are_refused)
{
    static const char exact[] =
        "{\"n\": 18446744073709551617, \"x\": [-0.10e+2, null, {}], \"s\": \"a\\u0000b\"}";
    static const char *const wrong[] = {"",
                                        "[1]",
                                        "3",
                                        "{\"a\":1,\"a\":2}",
                                        "{} {}",
                                        "{\"a\":1,\"\\u0061\":2}",
                                        "{\"a\":01}",
                                        "{\"a\":[1,]}",
                                        "{\"a\":\"\\ud800\"}",
                                        "{\"a\": NaN}",
                                        "{",
                                        "{\"a\":\"\xff\"}"};
    char *large = calloc(SHMDS_MAX_ATTRS + 2, 1);

    assert_ok(CREATE(0, exact, .dtype = "bool"));
    cr_assert_str_eq(shmds_attrs(made), exact);
    for (size_t i = 0; i < SMD_COUNT(wrong); i++)
        assert_fails(CREATE(0, wrong[i], .dtype = "bool"), SHMDS_E_INVALID, "a JSON object");
    memset(large, ' ', SHMDS_MAX_ATTRS + 1);
    assert_fails(CREATE(0, large, .dtype = "bool"), SHMDS_E_INVALID, "at most 1048576 bytes");
    free(large);
}

static shmds_status_t add_attrs(void *unused, shmds_draft_t *draft)
{
    (void)unused;
    assert_ok(shmds_draft_set_attrs(draft, "{}"));
    assert_ok(shmds_draft_set_attrs(draft, " {\"b\": {\"}\": 2}}"));
    assert_fails(shmds_draft_set_attrs(draft, "{\"a\": 3}"), SHMDS_E_INVALID, "duplicate");
    assert_ok(counting_define(draft, 1, 0));
    assert_fails(shmds_draft_set_attrs(draft, "{\"c\": 4}"), SHMDS_E_INVALID, "too late");
    return SHMDS_OK;
}

Test(tables, a_draft_adds_keys_to_the_attrs_of_its_options)
{
    shmds_create_options_t options = {sizeof options, .attrs = "{\"a\": 1}\n"};

    assert_ok(shmds_open_or_create("table", NULL, add_attrs, NULL, &options, &made));
    cr_assert_str_eq(shmds_attrs(made), "{\"a\": 1,\"b\": {\"}\": 2}}");
}
