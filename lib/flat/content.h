/* The bytes of a flat view, any range of which can be gathered at any time, on any thread. */
#ifndef SMD_FLAT_CONTENT_H
#define SMD_FLAT_CONTENT_H

#include "read/read.h"

/* It points into itself, so it must stay at one address. */
typedef struct {
    shmds_dataset_t *dataset;
    shmds_rows_t *rows;
    smd_read_t read;
    void *read_storage;
    shmds_column_t column; /* of the result: `entries` rows, in `bytes` bytes */
    uint64_t shape[SHMDS_MAX_DIMS];
} smd_content_t;

/* Finds every error that can be known beforehand, since a page cannot return one. `content` starts
 * as zeros. Close it even if this fails. */
shmds_status_t smd_content_open(smd_content_t *content, shmds_dataset_t *dataset,
                                const char *column, shmds_rows_t *rows,
                                const shmds_gather_options_t *options);
void smd_content_close(smd_content_t *content);

/* Where the bytes lie in shared memory, if they are one local run as it is stored. Else NULL. */
const void *smd_content_in_place(const smd_content_t *content);

/* Gathers all of it, with the caller's threads and progress. Only for the call that opened it. */
shmds_status_t smd_content_gather_all(const smd_content_t *content, void *out);

/* Gathers `size` bytes from `offset`. It writes whole rows, so `out` needs room for one more row
 * before it and after its end. */
shmds_status_t smd_content_gather(const smd_content_t *content, uint64_t offset, size_t size,
                                  uint8_t *out, shmds_progress_t progress);

#endif
