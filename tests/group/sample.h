/* A dataset whose every byte follows from its row's number:
 *
 *   x   uint32 (width)     row * 2654435761 + j
 *   m   int16 (3), masked  row % 1000 + j + 1; from row 10 on, every fifth element is missing
 *   r   uint16, ragged     row + j; rows below 500 have about 2,000 entries, the others 0 to 4 */
#ifndef TESTS_GROUP_SAMPLE_H
#define TESTS_GROUP_SAMPLE_H

#include <shmds.h>

enum {
    SAMPLE_PLAIN = 2, /* the columns that are not ragged come first */
    SAMPLE_COLUMNS = 3
};

typedef struct {
    uint64_t width;
    shmds_column_spec_t columns[SAMPLE_COLUMNS];
} sample_t;

/* Columns without data. */
void sample_describe(sample_t *sample, uint64_t width);
/* Adds these rows to them. A part without missing elements gets no mask. */
void sample_make_part(sample_t *sample, shmds_range_t rows);
void sample_free(sample_t *sample);

/* Fills a draft of the plain columns. */
shmds_status_t sample_fill(shmds_draft_t *draft, uint64_t width);

/* Describes these rows as a rank's part for a build, without data. */
void sample_describe_part(sample_t *sample, shmds_range_t rows);
/* Fills such a draft. */
shmds_status_t sample_fill_part(shmds_draft_t *draft, uint64_t width);

/* Gathers every row of whichever of the columns it has. Sets *wrong to how many differ. */
shmds_status_t sample_check(shmds_dataset_t *dataset, uint64_t *wrong);

#endif
