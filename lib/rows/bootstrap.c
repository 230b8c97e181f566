#include "rows/bootstrap.h"

#include "rows/bag_table_build.h"
#include "rows/chain.h"

static shmds_status_t check_params(const shmds_rows_t *from, const smd_bag_params_t *params,
                                   bool has_table)
{
    if (from->count == 0 && params->size > 0)
        return smd_fail(SHMDS_E_INVALID,
                        "cannot draw %" PRIu64 " rows from an empty selection; check its filters",
                        params->size);
    if (params->block > 1 && has_table)
        return smd_fail(SHMDS_E_INVALID, "a bootstrap of moving blocks cannot have strata or "
                                         "weights; leave out one or the other");
    if (params->block > from->count && params->size > 0)
        return smd_fail(SHMDS_E_INVALID,
                        "a block of %" PRIu64 " rows is longer than the selection, of %" PRIu64
                        "; use a shorter one",
                        params->block, from->count);
    return SHMDS_OK;
}

shmds_status_t smd_step_bag(shmds_rows_t *from, const smd_bag_params_t *params,
                            smd_bag_table_t *table, shmds_rows_t **out)
{
    shmds_rows_t *bag;

    SMD_TRY(check_params(from, params, table != NULL));
    SMD_TRY(smd_step_new(from, SMD_STEP_BAG, params->size, SMD_MAY_REPEAT, &bag));
    bag->random.stream = (smd_random_stream_t){params->seed, params->member, SMD_FOR_BOOTSTRAP};
    bag->random.block = smd_max(params->block, 1);
    bag->random.table = smd_bag_table_retain(table);
    if (table != NULL)
        smd_permutation_init(&bag->random.order, params->size,
                             (smd_random_stream_t){params->seed, params->member, SMD_FOR_STRATA});
    *out = bag;
    return SHMDS_OK;
}

shmds_status_t smd_rows_bootstrap(shmds_rows_t *from, const smd_bag_params_t *params,
                                  shmds_rows_t **out)
{
    bool has_table = params->strata != NULL || params->weights != NULL;
    smd_bag_table_t *table = NULL;

    SMD_TRY(check_params(from, params, has_table));
    if (has_table && from->count > 0)
        SMD_TRY(smd_bag_table_build(from, params, &table));
    shmds_status_t status = smd_step_bag(from, params, table, out);
    smd_bag_table_release(table);
    return status;
}

shmds_status_t shmds_rows_redraw(shmds_rows_t *bag, uint64_t seed, uint64_t member,
                                 shmds_rows_t **out)
{
    SMD_REQUIRE(bag);
    SMD_REQUIRE(out);
    if (bag->step != SMD_STEP_BAG)
        return smd_fail(SHMDS_E_INVALID,
                        "only a bag can be redrawn; pass the result of shmds_rows_bootstrap");
    smd_bag_params_t params = {
        .seed = seed, .member = member, .size = bag->count, .block = bag->random.block};
    return smd_step_bag(bag->parent, &params, bag->random.table, out);
}
