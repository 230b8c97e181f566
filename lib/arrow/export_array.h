/* The ArrowArray of some rows. Buffers are shared wherever Arrow's layout is the same as ours. */
#ifndef SMD_ARROW_EXPORT_ARRAY_H
#define SMD_ARROW_EXPORT_ARRAY_H

#include "arrow/export_type.h"

#include <shmds_arrow.h>

/* The buffers of one column, whose rows from `first` are exported. */
typedef struct {
    const uint8_t *values;
    const uint8_t *mask;     /* or NULL */
    const uint64_t *offsets; /* NULL unless ragged. They are checked against `entries`. */
    uint64_t entries;
    uint64_t first;
} smd_export_buffers_t;

/* What holds the buffers and the labels: one of the two. */
typedef struct {
    shmds_dataset_t *dataset;
    const shmds_batch_t *batch;
} smd_export_owner_t;

/* A struct array of `rows` rows, with a child for each field. */
shmds_status_t smd_export_array(smd_export_owner_t owner, const smd_export_field_t *fields,
                                const smd_export_buffers_t *buffers, size_t count, uint64_t rows,
                                struct ArrowArray *out);

#endif
