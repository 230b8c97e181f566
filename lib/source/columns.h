/* The columns that a reader's arrays make. */
#ifndef SMD_SOURCE_COLUMNS_H
#define SMD_SOURCE_COLUMNS_H

#include "source/walk.h"

/* Start with zeros, add every array, then index. */
typedef struct {
    uint64_t rows;
    size_t count;
    shmds_column_spec_t *specs;
    shmds_column_spec_t **by_name;
} smd_columns_t;

/* Adds a column for each field. */
shmds_status_t smd_columns_add(smd_columns_t *columns, const smd_found_t *found);
/* Refuses a name that occurs twice. */
shmds_status_t smd_columns_index(smd_columns_t *columns);
void smd_columns_free(smd_columns_t *columns);

/* The column that a field fills or masks. Succeeds only if the field's bytes fit it exactly. */
shmds_status_t smd_columns_match(const smd_columns_t *columns, const smd_found_t *found,
                                 size_t field, shmds_column_spec_t **out);

#endif
