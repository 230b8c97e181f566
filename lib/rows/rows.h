/* What other parts of the library may know about selections. */
#ifndef SMD_ROWS_ROWS_H
#define SMD_ROWS_ROWS_H

#include <shmds.h>

/* A range that holds every row that the selection names. It may be wider than they need. */
shmds_range_t smd_rows_bounds(const shmds_rows_t *rows);

/* The row at one position, which must be less than the count. Cannot fail. */
uint64_t smd_rows_one(const shmds_rows_t *rows, uint64_t position);

/* The rows at up to SMD_ROWS_BLOCK positions from `first`, which must exist. Each step reads `out`
 * back and uses it as indexes, so it must not be memory that the library's caller can change. */
void smd_rows_fill_block(const shmds_rows_t *rows, uint64_t first, size_t count, uint64_t *out);

/* SHMDS_E_RANGE unless the selection's dataset has these rows. */
shmds_status_t smd_rows_check_range(const shmds_rows_t *rows, shmds_range_t range);

#endif
