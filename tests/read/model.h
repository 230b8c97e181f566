/* A seeded dataset kept in plain arrays too, and random reads checked element by element against
 * those. It serves one host and several alike, so it fails with CHILD_CHECK, not Criterion. */
#ifndef TESTS_READ_MODEL_H
#define TESTS_READ_MODEL_H

#include <shmds.h>

/* The columns:
 *   image   uint8 (6, 20)          field   int16 (5, 9), masked
 *   label   int64                  empty   uint8 (0)
 *   text    uint8, ragged          tokens  int16 (3), ragged and masked */
void model_init(uint64_t rows);

/* Makes the dataset, or in a group brings `part` of it. */
shmds_dataset_t *model_create(const char *name, shmds_range_t part,
                              const shmds_create_options_t *options);

/* Each makes one read of up to `most` rows or windows, with random options, and checks its
 * result, its size and, unless `model_counts` is false, the handle's statistics. */
void model_check_gather(shmds_dataset_t *dataset, size_t most, uint64_t *seed);
void model_check_windows(shmds_dataset_t *dataset, size_t most, uint64_t *seed);
void model_check_batches(shmds_dataset_t *dataset, size_t most, uint64_t *seed);
extern bool model_counts;

#endif
