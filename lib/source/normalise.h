/* Changing values from the file's form to a column's, in place. */
#ifndef SMD_SOURCE_NORMALISE_H
#define SMD_SOURCE_NORMALISE_H

#include "source/array.h"
#include "source/progress.h"

/* Puts `size` bytes of values into the host's byte order, and makes booleans 0 or 1. */
shmds_status_t smd_field_normalise(const smd_field_t *field, uint8_t *values, uint64_t size,
                                   smd_read_progress_t *progress);

#endif
