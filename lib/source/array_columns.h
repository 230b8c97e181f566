/* An array in a stream as columns: the part that npy, IDX, npz and raw files have in common. */
#ifndef SMD_SOURCE_ARRAY_COLUMNS_H
#define SMD_SOURCE_ARRAY_COLUMNS_H

#include "source/array.h"
#include "source/schema.h"
#include "source/stream.h"

/* Each field is a column. It is called `name`, or "name.field" if the array is structured; `name`
 * may then be NULL. After either call the stream can only be closed. */
shmds_status_t smd_array_describe(const smd_array_t *array, smd_stream_t *stream, const char *name,
                                  smd_schema_t *schema);
shmds_status_t smd_array_fill(const smd_array_t *array, smd_stream_t *stream, const char *name,
                              smd_fill_t *fill);

#endif
