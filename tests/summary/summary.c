/* The C interface of summaries, and the loops that a CPU could change. test_summary.py compares the
 * figures with numpy's. */
#include "kernel/kernel.h"
#include "summary/lanes.h"
#include "support/datasets.h"
#include "support/support.h"

#include <stdlib.h>

SHMDS_SUITE(summary);

static shmds_dataset_t *small_dataset(void)
{
    const int16_t values[3][2][2] = {{{1, 3}, {7, 0}}, {{5, 7}, {7, 0}}, {{9, 11}, {7, 0}}};
    const uint8_t mask[3][2][2] = {{{0}, {0, 1}}, {{0}, {0, 1}}, {{0}, {0, 1}}};
    const shmds_column_spec_t specs[] = {
        {.struct_size = sizeof *specs,
         .name = "x",
         .dtype = "int16",
         .ndim = 2,
         .shape = (const uint64_t[]){2, 2},
         .data = values,
         .mask = (const uint8_t *)mask},
        {.struct_size = sizeof *specs, .name = "s", .dtype = "S1", .data = "abc"}};
    shmds_dataset_t *dataset;

    assert_ok(shmds_create(NULL, 3, specs, 2, NULL, &dataset));
    return dataset;
}

Test(summary, each_feature_of_the_chosen_axis_gets_its_figures)
{
    shmds_summary_options_t options = {.struct_size = sizeof options, .axes_after = 1};
    shmds_dataset_t *dataset = small_dataset();
    shmds_summary_t *summary;

    assert_ok(shmds_summary(dataset, "x", NULL, &options, &summary));
    shmds_release(dataset);
    cr_assert_eq(summary->feature_count, 2);
    cr_assert(summary->count[0] == 6 && summary->min[0] == 1 && summary->max[0] == 11);
    cr_assert_float_eq(summary->mean[0], 6, 1e-14);
    cr_assert_float_eq(summary->std[0] * summary->std[0], 70.0 / 6, 1e-13);
    cr_assert(summary->count[1] == 3 && summary->mean[1] == 7 && summary->std[1] == 0);
    shmds_summary_release(summary);
    shmds_summary_release(NULL);
}

static bool stop(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)done;
    return strcmp(stage, "summarising") != 0 || total != 3;
}

Test(summary, a_wrong_or_cancelled_call_says_why_and_gives_nothing)
{
    shmds_summary_options_t deep = {.struct_size = sizeof deep, .axes_after = 2};
    shmds_summary_options_t cancelled = {.struct_size = sizeof cancelled, .progress = {stop, NULL}};
    shmds_dataset_t *dataset = small_dataset();
    shmds_summary_t *summary = NULL;
    shmds_rows_t *rows;

    assert_ok(shmds_rows_sequence(4, &rows));
    assert_fails(shmds_summary(dataset, "x", rows, NULL, &summary), SHMDS_E_RANGE, "row 3");
    assert_fails(shmds_summary(dataset, "s", NULL, NULL, &summary), SHMDS_E_INVALID, "is S1");
    assert_fails(shmds_summary(dataset, "y", NULL, NULL, &summary), SHMDS_E_NOT_FOUND, "\"y\"");
    assert_fails(shmds_summary(dataset, "x", NULL, &deep, &summary), SHMDS_E_INVALID, "2 axes");
    assert_fails(shmds_summary(dataset, "x", NULL, &cancelled, &summary), SHMDS_E_CANCELLED, "");
    assert_fails(shmds_summary(NULL, "x", NULL, NULL, &summary), SHMDS_E_INVALID, "NULL");
    assert_fails(shmds_summary(dataset, "x", NULL, NULL, NULL), SHMDS_E_INVALID, "NULL");
    cr_assert_null(summary);
    shmds_rows_release(rows);
    shmds_release(dataset);
}

Test(summary, several_blocks_are_added_up)
{
    shmds_dataset_t *dataset;
    shmds_summary_t *summary;

    assert_ok(counting_create(NULL, 100001, 1000000000000, NULL, &dataset));
    assert_ok(shmds_summary(dataset, "x", NULL, NULL, &summary));
    cr_assert(summary->count[0] == 100001 && summary->mean[0] == 1000000050000);
    cr_assert_float_eq(summary->std[0] * summary->std[0], 100002.0 * 100000 / 12, 1e-4);
    shmds_summary_release(summary);
    shmds_release(dataset);
}

#ifdef __x86_64__
enum {
    MOST_FEATURES = 130,
    MOST_ELEMENTS = 40000
};

static void figures_with(const smd_tile_loops_t *loops, size_t features, size_t run,
                         const double *values, const uint8_t *mask, double (*out)[5])
{
    smd_moments_t moments[MOST_FEATURES];
    smd_lanes_t lanes;

    assert_ok(smd_lanes_open(&lanes, SHMDS_FLOAT64, features, run));
    lanes.loops = loops;
    smd_lanes_add(&lanes, values, mask, MOST_ELEMENTS - MOST_ELEMENTS % (features * run));
    smd_lanes_collect(&lanes, moments);
    smd_lanes_free(&lanes);
    for (size_t i = 0; i < features; i++)
        memcpy(out[i],
               (double[]){moments[i].count, smd_moments_mean(moments[i]),
                          smd_moments_std(moments[i]), moments[i].min, moments[i].max},
               sizeof out[i]);
}

Test(summary, the_loops_of_every_cpu_give_the_same_bits)
{
    static double values[MOST_ELEMENTS + SMD_TILE_LANES];
    static uint8_t mask[MOST_ELEMENTS];
    const double special[] = {NAN, 0.0, -0.0, 1e9};
    uint64_t seed = 1;

    if (smd_kernel(0) == &smd_kernel_portable)
        skip_test("this CPU has no AVX2");
    for (size_t i = 0; i < MOST_ELEMENTS; i++) {
        uint64_t random = next_random(&seed);
        values[i] = random % 16 < 4 ? special[random % 16] : (double)(random >> 11) * 0x1p-40;
        mask[i] = next_random(&seed) % 5 == 0;
    }
    values[777] = INFINITY;
    for (size_t features = 1; features <= MOST_FEATURES; features += 1 + features / 4)
        for (size_t run = 1; run < 100; run = 7 * run + 2) {
            double portable[MOST_FEATURES][5], avx2[MOST_FEATURES][5];
            const uint8_t *own_mask = features % 2 ? mask : NULL;

            figures_with(&smd_tile_portable, features, run, values, own_mask, portable);
            figures_with(&smd_tile_avx2, features, run, values, own_mask, avx2);
            cr_assert_arr_eq(portable, avx2, features * sizeof *avx2, "%zu x %zu", features, run);
        }
}
#endif
