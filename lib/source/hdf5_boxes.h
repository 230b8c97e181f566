/* Decoding rows of an HDF5 dataset, box by box. A box is made of whole chunks, so each chunk is
 * decoded once. */
#ifndef SMD_SOURCE_HDF5_BOXES_H
#define SMD_SOURCE_HDF5_BOXES_H

#include "source/hdf5_table.h"
#include "source/progress.h"

/* Takes `count` adjacent items. `position` counts items from the first requested row. It is called
 * on several threads at once, unless the dataset has pointers. */
typedef shmds_status_t (*smd_hdf5_take_fn)(void *context, const uint8_t *items, uint64_t count,
                                           uint64_t position);

/* Gives each item of these rows to `take`, in no particular order. `progress` may be NULL. */
shmds_status_t smd_hdf5_read_rows(const smd_hdf5_dataset_t *dataset, shmds_range_t rows,
                                  smd_hdf5_take_fn take, void *context,
                                  smd_read_progress_t *progress);

#endif
