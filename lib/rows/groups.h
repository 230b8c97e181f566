/* Folds that keep groups whole. */
#ifndef SMD_ROWS_GROUPS_H
#define SMD_ROWS_GROUPS_H

#include "rows/bits.h"
#include "rows/labels.h"
#include "rows/params.h"

/* Adds the rows of the groups in the test fold to `test`, whose range holds them. `groups` has the
 * group of each position of `from`. There must be at least as many groups as folds. */
shmds_status_t smd_fold_mark_groups(const shmds_rows_t *from, const smd_labels_t *groups,
                                    const smd_fold_params_t *params, smd_bits_t *test);

#endif
