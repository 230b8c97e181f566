/* A read of whole rows, given by their numbers or by a selection. */
#ifndef SMD_READ_GATHER_H
#define SMD_READ_GATHER_H

#include "read/ragged.h"

/* Open `read`, set the rows, and leave the rest zero. */
typedef struct {
    smd_read_t read;
    smd_row_list_t rows;
    bool only_measure;
    smd_ragged_t ragged;
} smd_gather_t;

/* Checks the rows and sets the read's extent. End the gather afterwards, even if this fails. */
shmds_status_t smd_gather_measure(smd_gather_t *gather);
shmds_status_t smd_gather_into(smd_gather_t *gather, void *out, size_t out_size);
void smd_gather_end(smd_gather_t *gather);

/* All three. */
shmds_status_t smd_gather_run(smd_gather_t *gather, void *out, size_t out_size);

#endif
