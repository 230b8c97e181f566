/* Each group in turn joins the best fold: the one that has the least of its strata, and among
 * equals the smallest. */
#include "rows/groups.h"

#include "rows/iter.h"
#include "rows/step.h"

#define WORK_BETWEEN_REPORTS (UINT64_C(1) << 25)

typedef struct {
    uint64_t size, group;
} turn_t;

typedef struct {
    const smd_fold_params_t *params;
    const smd_labels_t *groups;
    turn_t *turns;
    uint64_t *fold_sizes;
    bool *in_test; /* for each group */

    /* With strata only. */
    smd_labels_t strata;
    smd_numbers_t members; /* the positions, by group */
    uint64_t *fills;       /* for each fold, the part of each stratum that it has, out of 2^63 */
} assigner_t;

static int largest_first(const void *left, const void *right)
{
    const turn_t *a = left, *b = right;

    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->group > b->group) - (a->group < b->group);
}

static void order_turns(const assigner_t *assigner)
{
    const smd_labels_t *groups = assigner->groups;
    smd_permutation_t order;

    smd_permutation_init(&order, groups->count,
                         (smd_random_stream_t){assigner->params->seed, 0, SMD_FOR_FOLD});
    for (uint64_t turn = 0; turn < groups->count; turn++) {
        uint64_t group = turn;

        if (assigner->params->shuffle)
            smd_permute(&order, &group, 1);
        assigner->turns[turn] = (turn_t){smd_labels_size(groups, group), group};
    }
    if (!assigner->params->shuffle)
        qsort(assigner->turns, groups->count, sizeof *assigner->turns, largest_first);
}

static uint64_t member_stratum(const assigner_t *assigner, uint64_t group, uint64_t member)
{
    uint64_t position =
        smd_numbers_get(&assigner->members, assigner->groups->starts[group] + member);

    return smd_numbers_get(&assigner->strata.at, position);
}

/* How full a fold already is of the strata that a group would bring. */
static __uint128_t crowding(const assigner_t *assigner, turn_t turn, uint64_t fold)
{
    __uint128_t sum = 0;

    for (uint64_t i = 0; assigner->fills != NULL && i < turn.size; i++)
        sum += assigner
                   ->fills[fold * assigner->strata.count + member_stratum(assigner, turn.group, i)];
    return sum;
}

static uint64_t best_fold(const assigner_t *assigner, turn_t turn)
{
    __uint128_t least = crowding(assigner, turn, 0);
    uint64_t best = 0;

    for (uint64_t fold = 1; fold < assigner->params->of; fold++) {
        __uint128_t crowd = crowding(assigner, turn, fold);

        if (crowd < least ||
            (crowd == least && assigner->fold_sizes[fold] < assigner->fold_sizes[best])) {
            least = crowd;
            best = fold;
        }
    }
    return best;
}

static void join(const assigner_t *assigner, turn_t turn, uint64_t fold)
{
    assigner->fold_sizes[fold] += turn.size;
    assigner->in_test[turn.group] = fold == assigner->params->fold;
    for (uint64_t i = 0; assigner->fills != NULL && i < turn.size; i++) {
        uint64_t stratum = member_stratum(assigner, turn.group, i);

        assigner->fills[fold * assigner->strata.count + stratum] +=
            (UINT64_C(1) << 63) / smd_labels_size(&assigner->strata, stratum);
    }
}

static shmds_status_t assign_groups(const assigner_t *assigner)
{
    uint64_t of = assigner->params->of, work = 0;

    order_turns(assigner);
    for (uint64_t i = 0; i < assigner->groups->count; i++) {
        turn_t turn = assigner->turns[i];

        /* An empty fold is always the best, so the first groups need no search. With as many
         * folds as groups, that is all of them. */
        join(assigner, turn, i < of ? i : best_fold(assigner, turn));
        work += of * turn.size;
        if (work >= WORK_BETWEEN_REPORTS) {
            work = 0;
            SMD_TRY(smd_report(assigner->params->progress, "dealing", i, assigner->groups->count));
        }
    }
    return SHMDS_OK;
}

static shmds_status_t prepare(assigner_t *assigner, const shmds_rows_t *from)
{
    const smd_fold_params_t *params = assigner->params;

    assigner->turns = calloc(assigner->groups->count, sizeof *assigner->turns);
    assigner->in_test = calloc(assigner->groups->count, sizeof *assigner->in_test);
    assigner->fold_sizes = calloc(params->of, sizeof *assigner->fold_sizes);
    if (assigner->turns == NULL || assigner->in_test == NULL || assigner->fold_sizes == NULL)
        return smd_fail_memory("the groups of a fold");
    if (params->strata == NULL)
        return SHMDS_OK;
    SMD_TRY(smd_labels_read(&assigner->strata, from, params->strata, params->progress));
    SMD_TRY(smd_labels_sort(assigner->groups, &assigner->members));
    assigner->fills = calloc(params->of, assigner->strata.count * sizeof *assigner->fills);
    return assigner->fills != NULL ? SHMDS_OK : smd_fail_memory("a table of folds by strata");
}

static shmds_status_t mark(assigner_t *assigner, const shmds_rows_t *from, smd_bits_t *test)
{
    smd_rows_iter_t iter;

    SMD_TRY(prepare(assigner, from));
    SMD_TRY(assign_groups(assigner));
    for (smd_rows_iter_start(&iter, from, assigner->params->progress); smd_rows_iter_next(&iter);)
        for (size_t i = 0; i < iter.count; i++)
            smd_bits_add_if(
                test, iter.rows[i],
                assigner->in_test[smd_numbers_get(&assigner->groups->at, iter.first + i)]);
    return iter.status;
}

shmds_status_t smd_fold_mark_groups(const shmds_rows_t *from, const smd_labels_t *groups,
                                    const smd_fold_params_t *params, smd_bits_t *test)
{
    assigner_t assigner = {.params = params, .groups = groups};
    shmds_status_t status = mark(&assigner, from, test);

    smd_labels_free(&assigner.strata);
    free(assigner.members.bytes);
    free(assigner.turns);
    free(assigner.in_test);
    free(assigner.fold_sizes);
    free(assigner.fills);
    return status;
}
