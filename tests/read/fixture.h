/* What the tests of reading share. */
#ifndef TESTS_READ_FIXTURE_H
#define TESTS_READ_FIXTURE_H

#include "support/support.h"

#define OPTIONS(...) (&(shmds_gather_options_t){sizeof(shmds_gather_options_t), __VA_ARGS__})
#define ROWS(...)                                                                                  \
    (const uint64_t[])                                                                             \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

/* A dataset of one column, "X", from the other fields of its spec. */
#define DATASET(rows, ...)                                                                         \
    one_column(rows, (shmds_column_spec_t){sizeof(shmds_column_spec_t), "X", __VA_ARGS__})
shmds_dataset_t *one_column(uint64_t rows, shmds_column_spec_t spec);

/* "X" is `rows` by `width` of uint32, counting from 0. */
shmds_dataset_t *counting(uint64_t rows, uint64_t width);

/* Overwrites one of the offsets of "X" in the dataset's file, as a stray writer would. */
void set_offset(shmds_dataset_t *dataset, size_t index, uint64_t value);

/* Cancels at the report after the first `*allowed`, which it counts down. */
shmds_progress_t cancel_after(int *allowed);

/* Makes pthread_create fail from now on. */
void forbid_threads(void);

#endif
