/* A table of strings, categories and attrs whose every value follows from its row number. The
 * checks end the process, so that ranks can use them too. */
#ifndef TESTS_READ_TABLE_H
#define TESTS_READ_TABLE_H

#include <shmds.h>

#define TABLE_ATTRS                                                                                \
    "{\"units\": \"\xc2\xb0"                                                                       \
    "C\", \"id\": 123456789012345678901234567890}"

/* "text" is masked utf8, "blob" is binary, "kind" has codes and "level" has NaN under its mask. A
 * part has a mask only if one of its rows is missing. */
shmds_status_t table_create(shmds_range_t part, shmds_create_options_t options,
                            shmds_dataset_t **out);

/* Gathers `count` random rows of strings with random options. */
shmds_status_t table_check_gather(shmds_dataset_t *dataset, size_t count, uint64_t *seed);
shmds_status_t table_check_batches(shmds_dataset_t *dataset, size_t batch_size);
/* Complete rows, and folds by groups of text. */
shmds_status_t table_check_selections(shmds_dataset_t *dataset);

#endif
