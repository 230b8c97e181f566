/* Building a bag's table from the strata and weights of its rows. */
#ifndef SMD_ROWS_BAG_TABLE_BUILD_H
#define SMD_ROWS_BAG_TABLE_BUILD_H

#include "rows/bag_table.h"
#include "rows/params.h"

/* `rows` must not be empty. */
shmds_status_t smd_bag_table_build(const shmds_rows_t *rows, const smd_bag_params_t *params,
                                   smd_bag_table_t **out);

#endif
