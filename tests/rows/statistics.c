/* The seeds are fixed, so these cannot fail by chance. Bounds are five standard deviations. */
#include "rows/permutation.h"
#include "rows/shorthand.h"

#include <math.h>

ROWS_SUITE(statistics);

/* Whether the counts are neither more nor less even than chance makes them. */
static void assert_uniform(const uint64_t *tallies, size_t cells, uint64_t trials)
{
    double expected = (double)trials / (double)cells, freedom = (double)cells - 1, sum = 0;

    for (size_t i = 0; i < cells; i++)
        sum += pow((double)tallies[i] - expected, 2) / expected;
    cr_assert_lt(fabs(sum - freedom), 5 * sqrt(2 * freedom), "chi-square %g for %zu", sum, cells);
}

static void assert_binomial(uint64_t hits, uint64_t trials, double chance)
{
    double mean = (double)trials * chance;

    cr_assert_leq(fabs((double)hits - mean), 5 * sqrt(mean * (1 - chance)), "%g for %g",
                  (double)hits, mean);
}

static void shuffle_start(uint64_t size, uint64_t epoch, uint64_t *positions, size_t count)
{
    smd_permutation_t permutation;

    smd_permutation_init(&permutation, size, (smd_random_stream_t){42, epoch, SMD_FOR_SHUFFLE});
    smd_permute(&permutation, positions, count);
}

Test(statistics, a_bag_holds_63_2_percent_of_the_rows)
{
    shmds_rows_t *bag = MAKE(shmds_rows_bootstrap, sequence(1000000), 1, 0, NULL);
    uint64_t missed = shmds_rows_count(MAKE(shmds_rows_out_of_bag, bag, NULL));

    assert_binomial(1000000 - missed, 1000000, 1 - exp(-1));
}

Test(statistics, neighbouring_seeds_members_and_purposes_are_independent)
{
    enum {
        ROWS = 20000,
        SIDE = 10
    };
    shmds_rows_t *all = sequence(ROWS);
    const uint64_t *samples[12];

    for (size_t i = 0; i < 4; i++) {
        samples[3 * i] = rows_of(MAKE(shmds_rows_bootstrap, all, i / 2, i % 2, NULL));
        samples[3 * i + 1] = rows_of(MAKE(shmds_rows_shuffle, all, i / 2, i % 2));
        samples[3 * i + 2] = rows_of(MAKE(shmds_rows_subsample, all, ROWS, i / 2, i % 2));
    }
    for (size_t a = 0; a < SMD_COUNT(samples); a++) {
        for (size_t b = 0; b < a; b++) {
            uint64_t pairs[SIDE * SIDE] = {0};

            for (size_t i = 0; i < ROWS; i++)
                pairs[samples[a][i] * SIDE / ROWS * SIDE + samples[b][i] * SIDE / ROWS]++;
            assert_uniform(pairs, SMD_COUNT(pairs), ROWS);
        }
    }
}

/* Which of the count! orders these different numbers are in. */
static size_t order_number(const uint64_t *numbers, size_t count)
{
    size_t number = 0;

    for (size_t i = 0; i < count; i++) {
        number *= count - i;
        for (size_t j = i + 1; j < count; j++)
            number += numbers[j] < numbers[i];
    }
    return number;
}

Test(statistics, every_order_of_a_few_rows_is_equally_likely)
{
    const uint64_t cases[][3] = {{2, 2, 2},   {3, 3, 6},     {4, 4, 24},     {5, 5, 120},
                                 {6, 6, 720}, {257, 6, 720}, {1024, 6, 720}, {10000000000, 6, 720}};

    for (size_t i = 0; i < SMD_COUNT(cases); i++) {
        uint64_t tallies[720] = {0}, trials = 72000;

        for (uint64_t epoch = 0; epoch < trials; epoch++) {
            uint64_t start[] = {0, 1, 2, 3, 4, 5};

            shuffle_start(cases[i][0], epoch, start, cases[i][1]);
            tallies[order_number(start, cases[i][1])]++;
        }
        assert_uniform(tallies, cases[i][2], trials);
    }
}

/* The network is weakest at its smallest size, for positions that share one half. */
Test(statistics, two_positions_of_the_smallest_network_land_on_any_two_rows_alike)
{
    enum {
        SIZE = 257,
        PAIRS = SIZE * (SIZE - 1),
        TRIALS = 8 * PAIRS
    };

    for (uint64_t other = 1; other <= 16; other *= 16) {
        uint64_t *pairs = zeroed(PAIRS, sizeof *pairs), gaps[SIZE - 1] = {0};

        for (uint64_t epoch = 0; epoch < TRIALS; epoch++) {
            uint64_t two[] = {0, other};

            shuffle_start(SIZE, epoch, two, 2);
            uint64_t gap = (two[1] + SIZE - two[0]) % SIZE - 1;
            pairs[two[0] * (SIZE - 1) + gap]++;
            gaps[gap]++;
        }
        assert_uniform(pairs, PAIRS, TRIALS);
        assert_uniform(gaps, SIZE - 1, TRIALS);
    }
}

Test(statistics, half_of_the_shuffles_of_a_power_of_two_are_odd)
{
    uint64_t odd = 0, order[512];

    for (uint64_t epoch = 0; epoch < 1000; epoch++) {
        uint64_t swaps = 0;

        for (size_t i = 0; i < SMD_COUNT(order); i++)
            order[i] = i;
        shuffle_start(SMD_COUNT(order), epoch, order, SMD_COUNT(order));
        for (size_t i = 0; i < SMD_COUNT(order); i++) {
            for (uint64_t home = order[i]; home != i; home = order[i], swaps++) {
                order[i] = order[home];
                order[home] = home;
            }
        }
        odd += swaps % 2;
    }
    assert_binomial(odd, 1000, 0.5);
}

Test(statistics, a_shuffle_of_any_size_names_each_row_once)
{
    for (uint64_t size = 1; size < 100000; size += size < 600 ? 1 : size) {
        const uint64_t *counts = counts_of(MAKE(shmds_rows_shuffle, sequence(size), 3, size));

        cr_assert(counts[0] == 1 && memcmp(counts, counts + 1, (size - 1) * sizeof *counts) == 0);
    }
}

Test(statistics, rows_are_drawn_in_proportion_to_their_weights)
{
    const float weights[] = {0, 1, 0.001F, 0, 5, 3.999F, 0};
    shmds_bootstrap_options_t *options =
        BAG(.size = 500000, .weights = ARRAY("float32", 7, weights));
    const uint64_t *counts = counts_of(MAKE(shmds_rows_bootstrap, sequence(7), 1, 0, options));

    for (size_t row = 0; row < 7; row++)
        assert_binomial(counts[row], 500000, weights[row] / 10);
}

enum {
    ROWS = 1000,
    STRATA = 4,
    GROUPS = 97,
    FOLDS = 7
};

static const uint64_t stratum_sizes[STRATA] = {3, 97, 300, 600};

/* Sorted, as labels often are. */
static uint8_t *sorted_strata(void)
{
    uint8_t *labels = zeroed(ROWS, 1);

    for (size_t stratum = 0, first = 0; stratum < STRATA; first += stratum_sizes[stratum++])
        memset(labels + first, (int)stratum, stratum_sizes[stratum]);
    return labels;
}

static const uint64_t *tally(const shmds_rows_t *rows, const uint8_t *labels)
{
    uint64_t *tallies = zeroed(UINT8_MAX + 1, sizeof *tallies);
    const uint64_t *counts = counts_of(rows);

    for (size_t row = 0; row < ROWS; row++)
        tallies[labels[row]] += counts[row];
    return tallies;
}

static void assert_strata_kept(const shmds_rows_t *rows, const uint8_t *labels, double share,
                               double margin)
{
    const uint64_t *tallies = tally(rows, labels);

    for (size_t stratum = 0; stratum < STRATA; stratum++)
        cr_assert_lt(fabs((double)tallies[stratum] - share * (double)stratum_sizes[stratum]),
                     margin);
}

Test(statistics, a_stratified_bag_of_any_size_keeps_the_strata_and_mixes_them)
{
    const uint64_t sizes[] = {1, 10, 333, ROWS, 54321};
    uint8_t *labels = sorted_strata();

    for (size_t i = 0; i < SMD_COUNT(sizes); i++) {
        shmds_rows_t *bag = MAKE(shmds_rows_bootstrap, sequence(ROWS), 1, i,
                                 BAG(.size = sizes[i], .stratify = ARRAY("uint8", ROWS, labels)));

        assert_strata_kept(bag, labels, (double)sizes[i] / ROWS, 1);
        if (sizes[i] >= 200)
            assert_binomial(tally(MAKE(shmds_rows_slice, bag, 0, 200, 1), labels)[3], 200, 0.6);
    }
}

Test(statistics, stratified_folds_are_even_in_all_and_in_each_stratum)
{
    uint8_t *labels = sorted_strata();

    for (uint64_t i = 0; i < 2 * FOLDS; i++) {
        shmds_fold_options_t *options =
            FOLD(.seed = i / FOLDS, .stratify = ARRAY("uint8", ROWS, labels));
        shmds_rows_t *test = fold_of(sequence(ROWS), i % FOLDS, FOLDS, options).test;

        cr_assert_leq(shmds_rows_count(test) - ROWS / FOLDS, 1);
        assert_strata_kept(test, labels, 1.0 / FOLDS, 1);
    }
}

static uint8_t *random_groups(void)
{
    uint8_t *labels = zeroed(ROWS, 1);
    uint64_t state = 3;

    for (size_t row = 0; row < ROWS; row++)
        labels[row] = next_random(&state) % GROUPS;
    return labels;
}

static void assert_partition(shmds_rows_t *from, const shmds_fold_options_t *options)
{
    uint64_t *tested = zeroed(ROWS, sizeof *tested);

    for (uint64_t fold = 0; fold < FOLDS; fold++) {
        sides_t sides = fold_of(from, fold, FOLDS, options);
        const uint64_t *train = counts_of(sides.train), *test = counts_of(sides.test);
        uint64_t on_both_sides = 0;

        for (size_t row = 0; row < ROWS; row++) {
            on_both_sides += train[row] * test[row];
            tested[row] += test[row];
        }
        if (options->groups != NULL) {
            train = tally(sides.train, options->groups->data);
            test = tally(sides.test, options->groups->data);
            for (size_t group = 0; group < GROUPS; group++)
                on_both_sides += train[group] * test[group];
        }
        cr_assert_eq(on_both_sides, 0);
        cr_assert_eq(shmds_rows_count(sides.train) + shmds_rows_count(sides.test), ROWS);
    }
    cr_assert(memcmp(tested, counts_of(from), ROWS * sizeof *tested) == 0);
}

Test(statistics, folds_test_each_position_once_with_no_row_or_group_on_both_sides)
{
    shmds_values_t *strata = ARRAY("uint8", ROWS, sorted_strata());
    shmds_values_t *groups = ARRAY("uint8", ROWS, random_groups());
    shmds_rows_t *all = sequence(ROWS), *bag = MAKE(shmds_rows_bootstrap, all, 1, 1, NULL);

    for (unsigned kind = 0; kind < 16; kind++)
        assert_partition(kind & 1 ? bag : all,
                         FOLD(.shuffle = kind & 2, .stratify = kind & 4 ? strata : NULL,
                              .groups = kind & 8 ? groups : NULL));
}

Test(statistics, grouped_folds_are_nearly_even_and_so_are_their_strata)
{
    uint8_t *strata = sorted_strata();
    shmds_fold_options_t *plain = FOLD(.groups = ARRAY("uint8", ROWS, random_groups()));
    shmds_fold_options_t *both =
        FOLD(.groups = plain->groups, .stratify = ARRAY("uint8", ROWS, strata));

    for (uint64_t fold = 0; fold < FOLDS; fold++) {
        uint64_t size = shmds_rows_count(fold_of(sequence(ROWS), fold, FOLDS, plain).test);

        cr_assert_lt(fabs((double)size - (double)ROWS / FOLDS), 5);
        assert_strata_kept(fold_of(sequence(ROWS), fold, FOLDS, both).test, strata, 1.0 / FOLDS, 6);
    }
}
