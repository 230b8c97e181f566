/* What other parts of the library may know about selections. */
#ifndef SMD_ROWS_ROWS_H
#define SMD_ROWS_ROWS_H

#include <shmds.h>

/* Rows 0 to count - 1 of a dataset with `count` rows. */
shmds_status_t smd_rows_root(uint64_t count, shmds_rows_t **out);

/* A range that holds every row that the selection names. It may be wider than they need. */
shmds_range_t smd_rows_bounds(const shmds_rows_t *rows);

/* The row at one position, which must be less than the count. Cannot fail. */
uint64_t smd_rows_one(const shmds_rows_t *rows, uint64_t position);

#endif
