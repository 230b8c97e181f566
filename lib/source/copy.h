/* Copying an array's rows out of its stream. */
#ifndef SMD_SOURCE_COPY_H
#define SMD_SOURCE_COPY_H

#include "source/array.h"
#include "source/stream.h"

/* Writes to one target for each field, in C order, and adds the bytes to the stream's progress. */
shmds_status_t smd_array_copy(const smd_array_t *array, smd_stream_t *stream, shmds_range_t rows,
                              uint8_t *const *targets);

#endif
