/* Computing a bag's draws. A bag is the result of a bootstrap: draws with replacement. */
#ifndef SMD_ROWS_BAG_H
#define SMD_ROWS_BAG_H

#include "rows/step.h"

static inline bool smd_rows_is_plain_bag(const shmds_rows_t *rows)
{
    return rows->step == SMD_STEP_BAG && rows->random.table == NULL && rows->random.block == 1;
}

/* Replaces at most SMD_ROWS_BLOCK positions of a bag with its parent's. */
void smd_bag_map(const shmds_rows_t *bag, uint64_t *positions, size_t count);
/* Gives the parent's positions for consecutive ones of a bag, faster. */
void smd_bag_fill(const shmds_rows_t *bag, uint64_t first, size_t count, uint64_t *out);

#endif
