/* Reads by an array of row numbers that another thread keeps shuffling. */
#ifndef TESTS_READ_CHANGING_H
#define TESTS_READ_CHANGING_H

#include <shmds.h>

#define CHANGING_ROWS 20000 /* more than one block of a ragged gather */

/* Makes rows `part` of a dataset of CHANGING_ROWS, each of which says which row it is. */
shmds_dataset_t *changing_create(shmds_range_t part, const shmds_create_options_t *options);

/* Every row or window of every result must be a whole one of the dataset. Uses CHILD_CHECK. */
void changing_check(shmds_dataset_t *dataset);

#endif
