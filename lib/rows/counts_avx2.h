/* The fast way to count a plain bag of a whole dataset. */
#ifndef SMD_ROWS_COUNTS_AVX2_H
#define SMD_ROWS_COUNTS_AVX2_H

#include <shmds.h>

#define SMD_COUNTS_AVX2_LIMIT 15

/* Fills `counts`, a byte for each row of the dataset, from the selection's first `*done` positions.
 * That is nearly all of them; or none, if the selection or the CPU is unsuitable or a count passes
 * the limit. `counts` is then left in any state. */
shmds_status_t smd_counts_avx2(const shmds_rows_t *rows, const shmds_progress_t *progress,
                               uint8_t *counts, uint64_t *done);

#endif
