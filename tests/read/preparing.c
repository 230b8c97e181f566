/* Features, values along an axis, integer types and truncation, as a C caller meets them.
 * tests/python/test_python_preparing.py compares random reads with numpy. */
#include "read/fixture.h"

#include <math.h>
#include <stdlib.h>

SHMDS_SUITE(preparing);

Test(preparing, features_are_chosen_scaled_and_imputed_in_one_gather)
{
    shmds_dataset_t *dataset =
        DATASET(2, "float64", 1, ROWS(3), .data = (double[]){1, 2, NAN, 4, 5, 6},
                .mask = (uint8_t[]){0, 0, 0, 1, 0, 0});
    float out[4];
    uint8_t mask[4];
    shmds_extent_t extent;
    const shmds_gather_options_t *options =
        OPTIONS(SHMDS_FLOAT32, .offset = 1, .mask = mask, .mask_size = sizeof mask,
                .features = ROWS(2, 0), .feature_count = 2, .nan = &(float){-1},
                .scale_along = {(double[]){10, 100}, 2}, .fill_along = {(float[]){-2, -3}, 2});

    assert_ok(shmds_gather_size(dataset, "X", ROWS(1, 0), 2, options, &extent));
    cr_assert(extent.size == sizeof out && extent.elements == 4 && extent.entries == 2);
    assert_ok(shmds_gather(dataset, "X", ROWS(1, 0), 2, out, sizeof out, options));
    cr_assert_arr_eq(out, ((float[]){61, -3, -1, 101}), sizeof out);
    cr_assert_arr_eq(mask, ((uint8_t[]){0, 1, 0, 0}), sizeof mask);
    shmds_release(dataset);
}

/* Sizes on both sides of a vector, a pattern and a block, for the sanitizers' sake too. */
Test(preparing, each_element_gets_the_values_of_its_own_place)
{
    static const uint64_t widths[] = {1, 7, 16, 65, 255, 256, 769, 5000};

    for (size_t w = 0; w < sizeof widths / sizeof *widths; w++) {
        uint64_t width = widths[w], *features = calloc(width, sizeof *features);
        shmds_dataset_t *dataset = counting(40, width);
        double *scales = calloc(width, sizeof *scales), *out = calloc(6 * width, sizeof *out);

        cr_assert(features != NULL && scales != NULL && out != NULL);
        for (uint64_t i = 0; i < width; i++)
            scales[i] = (double)(features[i] = width - 1 - i);
        for (uint64_t picks = 0; picks < 2; picks++) {
            assert_ok(shmds_windows(
                dataset, "X", ROWS(30, 1), 2, ROWS(3), 1, out, 6 * width * sizeof *out,
                OPTIONS(SHMDS_FLOAT64, .features = picks ? features : NULL,
                        .feature_count = picks * width, .scale_along = {scales, width},
                        .offset_along = {(double[]){0.5, 0.25, 0.125}, 3, 1})));
            for (uint64_t i = 0; i < 6 * width; i++) {
                uint64_t row = i / width, at = i % width;
                uint64_t stored =
                    (row < 3 ? 30 + row : row - 2) * width + (picks ? features[at] : at);

                if (out[i] != (double)stored * scales[at] + 0.5 / (1 << row % 3))
                    cr_assert_fail("element %zu of width %zu", (size_t)i, (size_t)width);
            }
        }
        free(features);
        free(scales);
        free(out);
        shmds_release(dataset);
    }
}

Test(preparing, an_iterator_and_a_started_gather_keep_their_own_copies_of_the_arrays)
{
    shmds_dataset_t *dataset = counting(2, 3);
    uint64_t features[] = {2, 1};
    double scales[] = {10, 100};
    shmds_batch_column_t column = {sizeof column, "X", .features = features, .feature_count = 2,
                                   .scale_along = {scales, 2}};
    const float wanted[] = {20, 100, 50, 400};
    float out[4];
    const shmds_batch_t *batch;
    shmds_batches_t *batches;
    shmds_pending_t *pending;
    shmds_rows_t *all;

    assert_ok(shmds_rows_all(dataset, &all));
    assert_ok(shmds_batches(dataset, all, 2, &column, 1, NULL, &batches));
    assert_ok(shmds_gather_start(
        dataset, "X", ROWS(0, 1), 2, out, sizeof out,
        OPTIONS(.features = features, .feature_count = 2, .scale_along = {scales, 2}), &pending));
    features[0] = 99;
    scales[1] = NAN;
    assert_ok(shmds_gather_wait(pending));
    assert_ok(shmds_batches_next(batches, &batch));
    cr_assert_arr_eq(out, wanted, sizeof wanted);
    cr_assert_arr_eq(batch->columns[0]->data, wanted, sizeof wanted);
    cr_assert(batch->columns[0]->column->shape[0] == 2 &&
              shmds_column_at(dataset, 0)->shape[0] == 3);
    shmds_batches_release(batches);
    shmds_rows_release(all);
    shmds_release(dataset);
}

Test(preparing, only_a_value_that_is_read_must_fit_the_integer_type)
{
    shmds_dataset_t *dataset =
        DATASET(3, "int16", .data = (int16_t[]){1, 2, 3, -300, 4, 5, 6, 7, 8, 9, 10, 11},
                .offsets = ROWS(0, 1, 4, 12));
    int8_t out[8];
    uint64_t lengths[2], offsets[3];
    shmds_gather_options_t options = *OPTIONS(SHMDS_INT8, .pad = &(int8_t){-1}, .width = 4,
                                              .lengths = lengths, .lengths_size = sizeof lengths);

    assert_fails(shmds_gather(dataset, "X", ROWS(0, 1), 2, out, sizeof out, &options),
                 SHMDS_E_RANGE,
                 "row 1 of column \"X\" has the value -300, which does not fit in int8");
    assert_fails(shmds_gather(dataset, "X", ROWS(0, 2), 2, out, sizeof out, &options),
                 SHMDS_E_RANGE, "`truncate`");
    options.truncate = true;
    assert_ok(shmds_gather(dataset, "X", ROWS(0, 2), 2, out, sizeof out, &options));
    cr_assert_arr_eq(out, ((int8_t[]){1, -1, -1, -1, 4, 5, 6, 7}), sizeof out);
    cr_assert_arr_eq(lengths, ((uint64_t[]){1, 4}), sizeof lengths);

    assert_ok(shmds_gather(dataset, "X", ROWS(1, 0), 2, out, 3,
                           OPTIONS(SHMDS_INT8, .offsets = offsets, .offsets_size = sizeof offsets,
                                   .width = 2, .truncate = true)));
    cr_assert_arr_eq(out, ((int8_t[]){2, 3, 1}), 3);
    cr_assert_arr_eq(offsets, ((uint64_t[]){0, 2, 3}), sizeof offsets);
    shmds_release(dataset);
}

Test(preparing, wrong_options_are_refused_before_anything_is_written)
{
    shmds_dataset_t *dataset = counting(4, 2);
    const double two[] = {1, INFINITY};
    const struct {
        const shmds_gather_options_t *options;
        shmds_status_t status;
        const char *words;
    } cases[] = {
        {OPTIONS(.features = ROWS(2), .feature_count = 1), SHMDS_E_RANGE, "feature 2 is out of"},
        {OPTIONS(.feature_count = 1), SHMDS_E_INVALID, "`features` is NULL"},
        {OPTIONS(.features = ROWS(0), .feature_count = SIZE_MAX), SHMDS_E_INVALID, "too many"},
        {OPTIONS(.scale_along = {two, 2}), SHMDS_E_INVALID, "scale at index 1 is inf"},
        {OPTIONS(.offset_along = {two, 1}), SHMDS_E_INVALID, "offset has 1 values"},
        {OPTIONS(.nan_along = {two, 2, 1}), SHMDS_E_INVALID, "has only 1 axes"},
        {OPTIONS(.scale = 2, .scale_along = {two, 2}), SHMDS_E_INVALID, "not both"},
        {OPTIONS(.type = SHMDS_BOOL), SHMDS_E_INVALID, "from uint32 to bool"},
        {OPTIONS(.truncate = true, .width = 1), SHMDS_E_INVALID, "not ragged"}};
    uint64_t out = 7;

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(shmds_gather(dataset, "X", ROWS(0), 1, &out, sizeof out, cases[i].options),
                     cases[i].status, cases[i].words);
    assert_fails(shmds_windows(dataset, "X", ROWS(0, 0), 1, ROWS(1, 1), 2, &out, sizeof out,
                               OPTIONS(.features = ROWS(0), .feature_count = 1)),
                 SHMDS_E_INVALID, "which this window cuts");
    cr_assert_eq(out, 7);
    shmds_release(dataset);
}
