/* The selections that take a column or an array as an argument. */
#include "base/error.h"
#include "base/options.h"
#include "rows/feed.h"

shmds_status_t shmds_rows_bootstrap(shmds_rows_t *from, uint64_t seed, uint64_t member,
                                    const shmds_bootstrap_options_t *options, shmds_rows_t **out)
{
    shmds_bootstrap_options_t own;

    SMD_REQUIRE(from);
    SMD_REQUIRE(out);
    SMD_TRY(SMD_IMPORT(&own, options));
    if (own.stratify != NULL || own.weights != NULL)
        return smd_fail(SHMDS_E_UNSUPPORTED, "strata and weights cannot be read yet");
    smd_bag_plan_t plan = {.seed = seed,
                           .member = member,
                           .size = own.has_size || own.size > 0 ? own.size : shmds_rows_count(from),
                           .block = own.block,
                           .progress = &own.progress};
    return smd_rows_bootstrap(from, &plan, out);
}
