/* The arguments of a bootstrap and of a fold. A lookup that is not wanted is NULL. */
#ifndef SMD_ROWS_PARAMS_H
#define SMD_ROWS_PARAMS_H

#include "rows/lookup.h"

typedef struct {
    uint64_t seed, member, size, block;
    const smd_row_lookup_t *strata, *weights;
    const shmds_progress_t *progress;
} smd_bag_params_t;

typedef struct {
    uint64_t fold, of, seed;
    bool shuffle;
    const smd_row_lookup_t *strata, *groups;
    const shmds_progress_t *progress;
} smd_fold_params_t;

#endif
