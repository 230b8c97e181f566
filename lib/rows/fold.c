/* Folds. Except in the plain case, the test fold is first found as a set of rows, which keeps the
 * repeats of a row together. */
#include "rows/fold.h"

#include "rows/labels.h"

typedef struct {
    shmds_rows_t *train, *test;
} sides_t;

shmds_status_t smd_fold_check_supply(const smd_fold_plan_t *plan, uint64_t count,
                                     const char *things)
{
    if (count < plan->of)
        return smd_fail(SHMDS_E_INVALID,
                        "cannot make %" PRIu64 " folds of %" PRIu64 " %s; use fewer folds",
                        plan->of, count, things);
    return SHMDS_OK;
}

static shmds_status_t feed_is_new(void *seen, const uint64_t *rows, size_t count, uint64_t *out)
{
    for (size_t i = 0; i < count; i++) {
        out[i] = !smd_bits_has(seen, rows[i]);
        smd_bits_add_if(seen, rows[i], true);
    }
    return SHMDS_OK;
}

static shmds_status_t without_repeats(shmds_rows_t *from, const shmds_progress_t *progress,
                                      shmds_rows_t **out)
{
    smd_bits_t seen;

    if (from->distinct) {
        *out = shmds_rows_retain(from);
        return SHMDS_OK;
    }
    SMD_TRY(smd_bits_init(&seen, smd_rows_bounds(from)));
    shmds_status_t status = smd_rows_filter(from, &(smd_feed_t){feed_is_new, &seen}, progress, out);
    smd_bits_free(&seen);
    return status;
}

/* Each row once, in the order in which the folds take them. */
static shmds_status_t make_deck(shmds_rows_t *from, const smd_fold_plan_t *plan, shmds_rows_t **out)
{
    shmds_rows_t *once;

    SMD_TRY(without_repeats(from, plan->progress, &once));
    shmds_status_t status = smd_fold_check_supply(plan, once->count, "different rows");
    if (status == SHMDS_OK && plan->shuffle)
        status = smd_step_permuted(once, once->count,
                                   (smd_random_stream_t){plan->seed, 0, SMD_FOR_FOLD}, out);
    else if (status == SHMDS_OK)
        *out = shmds_rows_retain(once);
    shmds_rows_release(once);
    return status;
}

static shmds_status_t mark_block(shmds_rows_t *deck, const smd_fold_plan_t *plan, smd_bits_t *test)
{
    shmds_rows_t *block;

    SMD_TRY(shmds_rows_split(deck, plan->fold, plan->of, SHMDS_SPLIT_EXACT, &block));
    shmds_status_t status = smd_rows_mark(block, plan->progress, test);
    shmds_rows_release(block);
    return status;
}

/* Where a fold begins in a stratum. Its share is what dealing one row to each fold in turn would
 * give it, going on from stratum to stratum, so that the odd rows even out. */
static uint64_t stratum_cut(const smd_labels_t *strata, uint64_t stratum, uint64_t fold,
                            uint64_t of)
{
    return smd_even_block(strata->starts[stratum + 1], fold, of).first -
           smd_even_block(strata->starts[stratum], fold, of).first;
}

static shmds_status_t mark_shares(const shmds_rows_t *deck, const smd_labels_t *strata,
                                  const smd_fold_plan_t *plan, smd_bits_t *test)
{
    struct {
        uint64_t seen, first, end;
    } *shares = calloc(strata->count, sizeof *shares);
    smd_scan_t scan;

    if (shares == NULL)
        return smd_fail_memory("the strata of a fold");
    for (uint64_t stratum = 0; stratum < strata->count; stratum++) {
        shares[stratum].first = stratum_cut(strata, stratum, plan->fold, plan->of);
        shares[stratum].end = stratum_cut(strata, stratum, plan->fold + 1, plan->of);
    }
    for (smd_scan_start(&scan, deck, plan->progress); smd_scan_next(&scan);) {
        for (size_t i = 0; i < scan.count; i++) {
            uint64_t stratum = smd_numbers_get(&strata->at, scan.first + i);
            uint64_t rank = shares[stratum].seen++;

            smd_bits_add_if(test, scan.rows[i],
                            rank >= shares[stratum].first && rank < shares[stratum].end);
        }
    }
    free(shares);
    return scan.status;
}

static shmds_status_t mark_strata(const shmds_rows_t *deck, const smd_fold_plan_t *plan,
                                  smd_bits_t *test)
{
    smd_labels_t strata;
    shmds_status_t status = smd_labels_read(&strata, deck, plan->strata, plan->progress);

    if (status == SHMDS_OK)
        status = mark_shares(deck, &strata, plan, test);
    smd_labels_free(&strata);
    return status;
}

static shmds_status_t mark_test(shmds_rows_t *from, const smd_fold_plan_t *plan, smd_bits_t *test)
{
    shmds_rows_t *deck;

    if (plan->groups != NULL)
        return smd_fold_mark_groups(from, plan, test);
    SMD_TRY(make_deck(from, plan, &deck));
    shmds_status_t status =
        plan->strata != NULL ? mark_strata(deck, plan, test) : mark_block(deck, plan, test);
    shmds_rows_release(deck);
    return status;
}

static shmds_status_t fold_by_set(shmds_rows_t *from, const smd_fold_plan_t *plan, sides_t *sides)
{
    smd_bits_t test_rows, test = {0}, train = {0};

    SMD_TRY(smd_bits_init(&test_rows, smd_rows_bounds(from)));
    shmds_status_t status = mark_test(from, plan, &test_rows);
    if (status == SHMDS_OK)
        status = smd_rows_find(from, &test_rows, plan->progress, &test);
    smd_bits_free(&test_rows);
    if (status == SHMDS_OK)
        status = smd_bits_complement(&test, &train);
    if (status == SHMDS_OK)
        status = smd_step_filter(from, &train, &sides->train);
    if (status == SHMDS_OK)
        status = smd_step_filter(from, &test, &sides->test);
    smd_bits_free(&test);
    return status;
}

static shmds_status_t fold_by_position(shmds_rows_t *from, const smd_fold_plan_t *plan,
                                       sides_t *sides)
{
    shmds_range_t block = smd_even_block(from->count, plan->fold, plan->of);
    smd_two_runs_t around = {.length = block.first, .second = block.first + block.count};

    SMD_TRY(smd_fold_check_supply(plan, from->count, "different rows"));
    SMD_TRY(smd_step_runs(from, around, from->count - block.count, &sides->train));
    return shmds_rows_slice(from, block.first, block.count, 1, &sides->test);
}

static void hand_over(shmds_rows_t *rows, bool succeeded, shmds_rows_t **out)
{
    if (succeeded && out != NULL)
        *out = rows;
    else
        shmds_rows_release(rows);
}

shmds_status_t smd_rows_fold(shmds_rows_t *from, const smd_fold_plan_t *plan, shmds_rows_t **train,
                             shmds_rows_t **test)
{
    bool plain = from->distinct && !plan->shuffle && plan->strata == NULL && plan->groups == NULL;
    sides_t sides = {0};

    if (plan->of < 2 || plan->fold >= plan->of)
        return smd_fail(SHMDS_E_INVALID,
                        "there is no fold %" PRIu64 " of %" PRIu64
                        "; folds count from zero, and there must be at least 2",
                        plan->fold, plan->of);
    shmds_status_t status =
        plain ? fold_by_position(from, plan, &sides) : fold_by_set(from, plan, &sides);
    hand_over(sides.train, status == SHMDS_OK, train);
    hand_over(sides.test, status == SHMDS_OK, test);
    return status;
}
