/* Reading the rows that other hosts hold. Callers have checked that the row numbers exist. */
#ifndef SMD_CLUSTER_FETCH_H
#define SMD_CLUSTER_FETCH_H

#include "dataset/dataset.h"

typedef struct smd_fetch smd_fetch_t;

/* For each i among `positions`, starts to read the values or the mask of rows[i], which another
 * host has, to slot i of `out`. Of ragged columns, only for the mask of strings. Both arrays must
 * be the library's own, since they are read more than once; neither is needed after this returns.
 */
shmds_status_t smd_fetch_rows(shmds_dataset_t *dataset, const smd_column_t *column, smd_part_t part,
                              const uint64_t *rows, const size_t *positions, size_t count,
                              void *out, smd_fetch_t **fetch);

/* Bytes on the host that owns `row`, which is not resident. `offset` counts from the start of
 * that row in the part; for the entries of a ragged column and their mask, from the start of the
 * owner's part, as its offsets do. A piece outside the owner's part is SHMDS_E_FORMAT. */
typedef struct {
    uint64_t row;
    uint64_t offset;
    uint64_t size;
    void *out;
} smd_piece_t;

/* `pieces` is read before this returns. */
shmds_status_t smd_fetch_pieces(shmds_dataset_t *dataset, const smd_column_t *column,
                                smd_part_t part, const smd_piece_t *pieces, size_t count,
                                smd_fetch_t **fetch);

/* Waits, on any thread, and frees the fetch. Nothing is written to its buffers afterwards, even
 * after a failure. The caller counts rows and bytes in the handle's statistics. */
shmds_status_t smd_fetch_finish(smd_fetch_t *fetch, const shmds_progress_t *progress);

#endif
