/* Datasets of several characters, and copies of them that are made with ordinary code. */
#ifndef TESTS_AUDIT_SAMPLES_H
#define TESTS_AUDIT_SAMPLES_H

#include "support/support.h"

#define MIB ((size_t)1 << 20)

typedef enum {
    NOISE,   /* rows of 64 random float32 */
    DOUBLES, /* rows of 10 random float64 */
    NARROW,  /* rows of 3 random float32 */
    PRICES,  /* rows of 4 float32 with two decimals, from 0 to 10 */
    SERIES,  /* one random float64 a row */
    FASHION, /* Fashion-MNIST's test images */
    KIND_COUNT
} sample_kind_t;

/* A dataset of about 8 MiB, with one column, "X". */
typedef struct {
    const char *label;
    shmds_dataset_t *dataset;
    const shmds_column_t *column;
    const uint8_t *values;
    size_t rows, row_size, size;
} sample_t;

/* Another `seed` gives other values of the same character. Skips the test if files are missing. */
sample_t sample_make(sample_kind_t kind, uint64_t seed);
/* With these values, which `fill` writes in place, so that no copy of them is left anywhere. */
sample_t sample_build(const char *dtype, size_t rows, uint64_t width,
                      void (*fill)(void *values, size_t count, uint64_t *state), uint64_t seed);

/* Private memory that goes back to the kernel when it is freed, whatever malloc would do. */
void *block_new(size_t size);
void block_free(void *block, size_t size);

/* Each returns a new block. */
uint8_t *copy_whole(const sample_t *sample);
uint8_t *copy_drawn(const sample_t *sample, size_t rows, uint64_t seed);
uint8_t *unrelated_bytes(size_t size);

/* The list has one copy, of column X, which is of this kind, in this block and within 20% of its
 * size. Releases the list. */
void expect_only(shmds_copies_t *copies, const char *label, shmds_copy_kind_t kind,
                 const void *block, size_t size);

shmds_copies_t *search(const sample_t *sample);
void expect_none(const sample_t *sample);

#endif
