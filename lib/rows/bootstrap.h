/* Making a bag. bag.c computes its draws. */
#ifndef SMD_ROWS_BOOTSTRAP_H
#define SMD_ROWS_BOOTSTRAP_H

#include "rows/bag_table.h"
#include "rows/params.h"

shmds_status_t smd_rows_bootstrap(shmds_rows_t *from, const smd_bag_params_t *params,
                                  shmds_rows_t **out);

/* A bag with a table that exists already, or with NULL for none. Retains the table, and ignores
 * the lookups in `params`. It checks its arguments, so it also serves to restore a recipe. */
shmds_status_t smd_step_bag(shmds_rows_t *from, const smd_bag_params_t *params,
                            smd_bag_table_t *table, shmds_rows_t **out);

#endif
