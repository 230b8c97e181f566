/* Flat views whose every byte is known. */
#ifndef TESTS_FLAT_FIXTURE_H
#define TESTS_FLAT_FIXTURE_H

#include "support/support.h"

#define FLAT(...) (&(shmds_flat_options_t){sizeof(shmds_flat_options_t), __VA_ARGS__})
#define READ(...) (&(shmds_gather_options_t){sizeof(shmds_gather_options_t), __VA_ARGS__})
#define NEVER     UINT64_MAX

/* Skips the test where the kernel does not allow flat views. */
#define FLAT_SUITE(name) TestSuite(name, .init = flat_enter, .fini = sandbox_leave)
void flat_enter(void);

typedef struct {
    shmds_dataset_t *dataset; /* "X" has random bytes, none of them zero */
    shmds_rows_t *bag;
    shmds_view_t *view;
    const uint8_t *data;
    uint8_t *expected; /* copied row by row, without the library's gather */
    size_t size;
} sample_t;

/* These three work in a child too. */
sample_t sample_make(uint64_t rows, uint64_t row_size, const shmds_flat_options_t *options);
bool sample_is_right(const sample_t *sample);
void sample_free(sample_t *sample);

/* How much of the view is in memory. */
size_t resident_bytes(const sample_t *sample);

/* Starts to count the warnings. */
extern _Atomic int warning_count;
void count_warnings(void);

#endif
