/* What the two kinds of fold share. */
#ifndef SMD_ROWS_FOLD_H
#define SMD_ROWS_FOLD_H

#include "rows/step.h"

/* SHMDS_E_INVALID if some fold would get none of `count` things, such as "groups". */
shmds_status_t smd_fold_check_supply(const smd_fold_plan_t *plan, uint64_t count,
                                     const char *things);

/* Adds the rows of the groups in the plan's fold to `test`, whose range holds them. */
shmds_status_t smd_fold_mark_groups(const shmds_rows_t *from, const smd_fold_plan_t *plan,
                                    smd_bits_t *test);

#endif
