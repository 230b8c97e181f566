/* The options that prepare rows for a learner: features, values along an axis, `nan` and `fill`. */
#ifndef SMD_READ_PREPARATION_H
#define SMD_READ_PREPARATION_H

#include "read/read.h"

/* What can be checked without reading the caller's arrays. The result's type must be set. */
shmds_status_t smd_preparation_check(const smd_read_t *read);

/* Whether the read needs more than a plain copy, or a conversion by one scale and one offset. */
bool smd_preparation_is_needed(const smd_read_t *read);

/* Copies the arrays and checks the copies. `shape` is that of a stored row, entry or window. The
 * result is one allocation, with `spare` bytes at `*room`; free() it. */
shmds_status_t smd_preparation_make(const smd_read_t *read, const uint64_t *shape, size_t ndim,
                                    size_t spare, uint8_t **room, smd_preparation_t **out);

#endif
