/* Folds for cross-validation. */
#ifndef SMD_ROWS_FOLD_H
#define SMD_ROWS_FOLD_H

#include "rows/params.h"

shmds_status_t smd_rows_fold(shmds_rows_t *from, const smd_fold_params_t *params,
                             shmds_rows_t **train, shmds_rows_t **test);

#endif
