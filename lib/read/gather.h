/* A read of whole rows, given by their numbers or by a selection. */
#ifndef SMD_READ_GATHER_H
#define SMD_READ_GATHER_H

#include "read/read.h"

/* Open `read`, set the rows, and leave the rest zero. */
typedef struct {
    smd_read_t read;
    const uint64_t *rows;
    const shmds_rows_t *selection; /* in place of `rows` */
    uint64_t count;

    /* The block of ragged rows that was located last. */
    struct {
        shmds_range_t range; /* of positions */
        uint64_t *rows;
        smd_row_span_t *spans;
    } block;
} smd_gather_t;

/* Checks the rows and sets the read's extent. End the gather afterwards, even if this fails. */
shmds_status_t smd_gather_measure(smd_gather_t *gather);
shmds_status_t smd_gather_into(smd_gather_t *gather, void *out, size_t out_size);
void smd_gather_end(smd_gather_t *gather);

/* All three. */
shmds_status_t smd_gather_run(smd_gather_t *gather, void *out, size_t out_size);

/* The row numbers at positions `first` to `first + count - 1`, copied to `out` and checked. */
shmds_status_t smd_gather_numbers(const smd_gather_t *gather, uint64_t first, size_t count,
                                  uint64_t *out);

shmds_status_t smd_ragged_measure(smd_gather_t *gather);
shmds_status_t smd_ragged_deliver(smd_gather_t *gather);

#endif
