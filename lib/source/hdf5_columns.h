/* An HDF5 dataset as columns: one, or "name.field" for each field of a compound. */
#ifndef SMD_SOURCE_HDF5_COLUMNS_H
#define SMD_SOURCE_HDF5_COLUMNS_H

#include "source/hdf5_table.h"
#include "source/schema.h"

shmds_status_t smd_hdf5_describe(const smd_hdf5_dataset_t *dataset, const char *name,
                                 smd_schema_t *schema);
shmds_status_t smd_hdf5_fill(const smd_hdf5_dataset_t *dataset, const char *name, smd_fill_t *fill);

#endif
