/* The stratum or group of each position of a selection. */
#ifndef SMD_ROWS_LABELS_H
#define SMD_ROWS_LABELS_H

#include "rows/lookup.h"
#include "rows/numbers.h"

typedef struct {
    smd_numbers_t at; /* each position's label */
    uint64_t count;   /* of different labels */
    uint64_t *starts; /* count + 1 of them: how many positions have a lower label */
} smd_labels_t;

/* Free the labels even after a failure. */
shmds_status_t smd_labels_read(smd_labels_t *labels, const shmds_rows_t *rows,
                               const smd_row_lookup_t *lookup, const shmds_progress_t *progress);
/* Also takes a zeroed struct. */
void smd_labels_free(smd_labels_t *labels);

/* The positions, ordered by label and then by position. */
shmds_status_t smd_labels_sort(const smd_labels_t *labels, smd_numbers_t *out);

static inline uint64_t smd_labels_size(const smd_labels_t *labels, uint64_t label)
{
    return labels->starts[label + 1] - labels->starts[label];
}

#endif
