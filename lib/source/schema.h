/* The columns that a list of sources gives. File formats add to it, and later ask it where each
 * column's rows go. They treat a source that is a mask like any other. */
#ifndef SMD_SOURCE_SCHEMA_H
#define SMD_SOURCE_SCHEMA_H

#include "source/progress.h"

/* Start with zeros. Add the values, then index, then add the masks. */
typedef struct {
    uint64_t rows;
    size_t count;
    shmds_column_spec_t *specs;
    shmds_column_spec_t **by_name;
    bool source_is_mask; /* of the source that is being described or read */
    uint64_t row_size;   /* bytes of progress that a row counts for, in all sources together */
} smd_schema_t;

/* Adds a copy of a column, or a mask for the column of that name. The spec has no data, and its
 * dtype is written as smd_dtype_parse() gives it. */
shmds_status_t smd_schema_add(smd_schema_t *schema, const shmds_column_spec_t *column,
                              uint64_t rows);
/* Refuses a name that occurs twice. */
shmds_status_t smd_schema_index(smd_schema_t *schema);
void smd_schema_free(smd_schema_t *schema);

/* A request to read rows. */
typedef struct {
    shmds_range_t rows; /* counted from the source's own first row */
    smd_read_progress_t progress;

    /* Only for smd_fill_buffers(). */
    const smd_schema_t *schema;
    const shmds_buffers_t *buffers;
} smd_fill_t;

/* Where to write the requested rows of a column. `column` and `rows` are what the file holds at
 * this moment. The call fails unless they fit the schema, so that a file that has changed since it
 * was described cannot overflow a buffer. */
shmds_status_t smd_fill_buffers(const smd_fill_t *fill, const shmds_column_spec_t *column,
                                uint64_t rows, shmds_buffers_t *out);

#endif
