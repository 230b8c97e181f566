/* Folds that keep groups whole: each group in turn joins the fold that needs it most. */
#include "base/wait.h"
#include "rows/fold.h"
#include "rows/labels.h"

#define WORK_BETWEEN_REPORTS (UINT64_C(1) << 25)

typedef struct {
    uint64_t size, group;
} turn_t;

typedef struct {
    const smd_fold_plan_t *plan;
    smd_labels_t groups;
    turn_t *turns;
    uint64_t *fold_sizes;
    bool *tested; /* for each group */

    /* With strata only. */
    smd_labels_t strata;
    smd_numbers_t members; /* the positions, by group */
    uint64_t *fills;       /* for each fold, the part of each stratum that it has, out of 2^63 */
} dealer_t;

static int largest_first(const void *left, const void *right)
{
    const turn_t *a = left, *b = right;

    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->group > b->group) - (a->group < b->group);
}

static void order_turns(const dealer_t *dealer)
{
    const smd_labels_t *groups = &dealer->groups;
    smd_permutation_t order;

    smd_permutation_init(&order, groups->count,
                         (smd_random_stream_t){dealer->plan->seed, 0, SMD_FOR_FOLD});
    for (uint64_t turn = 0; turn < groups->count; turn++) {
        uint64_t group = turn;

        if (dealer->plan->shuffle)
            smd_permute(&order, &group, 1);
        dealer->turns[turn] = (turn_t){smd_labels_size(groups, group), group};
    }
    if (!dealer->plan->shuffle)
        qsort(dealer->turns, groups->count, sizeof *dealer->turns, largest_first);
}

static uint64_t member_stratum(const dealer_t *dealer, uint64_t group, uint64_t member)
{
    uint64_t position = smd_numbers_get(&dealer->members, dealer->groups.starts[group] + member);

    return smd_numbers_get(&dealer->strata.at, position);
}

/* How full a fold already is of the strata that a group would bring. */
static __uint128_t crowding(const dealer_t *dealer, turn_t turn, uint64_t fold)
{
    __uint128_t sum = 0;

    for (uint64_t i = 0; dealer->fills != NULL && i < turn.size; i++)
        sum += dealer->fills[fold * dealer->strata.count + member_stratum(dealer, turn.group, i)];
    return sum;
}

static uint64_t neediest_fold(const dealer_t *dealer, turn_t turn)
{
    __uint128_t least = crowding(dealer, turn, 0);
    uint64_t best = 0;

    for (uint64_t fold = 1; fold < dealer->plan->of; fold++) {
        __uint128_t crowd = crowding(dealer, turn, fold);

        if (crowd < least ||
            (crowd == least && dealer->fold_sizes[fold] < dealer->fold_sizes[best])) {
            least = crowd;
            best = fold;
        }
    }
    return best;
}

static void join(const dealer_t *dealer, turn_t turn, uint64_t fold)
{
    dealer->fold_sizes[fold] += turn.size;
    dealer->tested[turn.group] = fold == dealer->plan->fold;
    for (uint64_t i = 0; dealer->fills != NULL && i < turn.size; i++) {
        uint64_t stratum = member_stratum(dealer, turn.group, i);

        dealer->fills[fold * dealer->strata.count + stratum] +=
            (UINT64_C(1) << 63) / smd_labels_size(&dealer->strata, stratum);
    }
}

static shmds_status_t deal(const dealer_t *dealer)
{
    uint64_t of = dealer->plan->of, work = 0;

    order_turns(dealer);
    for (uint64_t i = 0; i < dealer->groups.count; i++) {
        turn_t turn = dealer->turns[i];

        /* An empty fold is always the neediest, so leaving one group out needs no search. */
        join(dealer, turn, i < of ? i : neediest_fold(dealer, turn));
        work += of * turn.size;
        if (work >= WORK_BETWEEN_REPORTS) {
            work = 0;
            SMD_TRY(smd_report(dealer->plan->progress, "dealing", i, dealer->groups.count));
        }
    }
    return SHMDS_OK;
}

static shmds_status_t prepare(dealer_t *dealer, const shmds_rows_t *from)
{
    const smd_fold_plan_t *plan = dealer->plan;

    SMD_TRY(smd_labels_read(&dealer->groups, from, plan->groups, plan->progress));
    SMD_TRY(smd_fold_check_supply(plan, dealer->groups.count, "groups"));
    dealer->turns = calloc(dealer->groups.count, sizeof *dealer->turns);
    dealer->tested = calloc(dealer->groups.count, sizeof *dealer->tested);
    dealer->fold_sizes = calloc(plan->of, sizeof *dealer->fold_sizes);
    if (dealer->turns == NULL || dealer->tested == NULL || dealer->fold_sizes == NULL)
        return smd_fail_memory("the groups of a fold");
    if (plan->strata == NULL)
        return SHMDS_OK;
    SMD_TRY(smd_labels_read(&dealer->strata, from, plan->strata, plan->progress));
    SMD_TRY(smd_labels_sort(&dealer->groups, &dealer->members));
    dealer->fills = calloc(plan->of, dealer->strata.count * sizeof *dealer->fills);
    return dealer->fills != NULL ? SHMDS_OK : smd_fail_memory("a table of folds by strata");
}

static shmds_status_t mark(dealer_t *dealer, const shmds_rows_t *from, smd_bits_t *test)
{
    smd_scan_t scan;

    SMD_TRY(prepare(dealer, from));
    SMD_TRY(deal(dealer));
    for (smd_scan_start(&scan, from, dealer->plan->progress); smd_scan_next(&scan);)
        for (size_t i = 0; i < scan.count; i++)
            smd_bits_add_if(test, scan.rows[i],
                            dealer->tested[smd_numbers_get(&dealer->groups.at, scan.first + i)]);
    return scan.status;
}

shmds_status_t smd_fold_mark_groups(const shmds_rows_t *from, const smd_fold_plan_t *plan,
                                    smd_bits_t *test)
{
    dealer_t dealer = {.plan = plan};
    shmds_status_t status = mark(&dealer, from, test);

    smd_labels_free(&dealer.groups);
    smd_labels_free(&dealer.strata);
    free(dealer.members.bytes);
    free(dealer.turns);
    free(dealer.tested);
    free(dealer.fold_sizes);
    free(dealer.fills);
    return status;
}
