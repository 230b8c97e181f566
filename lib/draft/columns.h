/* A column's bytes on their way into a draft. */
#ifndef SMD_DRAFT_COLUMNS_H
#define SMD_DRAFT_COLUMNS_H

#include "format/directory.h"

/* Copies a caller's specs, and sets the fields that their pointers imply. free() the result. */
shmds_status_t smd_columns_import(const shmds_column_spec_t *given, size_t count, uint64_t rows,
                                  shmds_column_spec_t **out);

/* For a call that takes data: a forgotten pointer would otherwise give a column of zeros. */
shmds_status_t smd_columns_require_data(const shmds_column_spec_t *specs, size_t count,
                                        uint64_t rows);

shmds_status_t smd_offsets_check(const char *column, const uint64_t *offsets, uint64_t rows,
                                 uint64_t entries);

/* Copies whichever parts the spec brings. */
shmds_status_t smd_column_copy(const smd_column_entry_t *column, shmds_buffers_t to,
                               const shmds_column_spec_t *from, const shmds_progress_t *progress);

/* Brings a filled column to its stored form: masks of 0 and 1, with zeros or NaN under them. Then
 * it checks the offsets, the strings and the codes. */
shmds_status_t smd_column_finish(const smd_column_entry_t *column, shmds_range_t rows,
                                 shmds_buffers_t buffers, const shmds_progress_t *progress);

/* memcpy with progress reports. */
shmds_status_t smd_copy(void *to, const void *from, uint64_t size, const char *stage,
                        const shmds_progress_t *progress);

#endif
