/* What the files of the module shmds-hdf5.so share. It has its own smd_set_error(), and can call
 * nothing else of the library. */
#ifndef SMD_SOURCE_HDF5_MODULE_H
#define SMD_SOURCE_HDF5_MODULE_H

#include "base/error.h"
#include "source/hdf5_table.h"

#include <hdf5.h>

/* Reports libhdf5's reason for the call that has just failed. Any other call erases that. */
shmds_status_t smd_hdf5_fail(const char *action);

/* Sets the fields from the dataset's type. */
shmds_status_t smd_hdf5_find_fields(smd_hdf5_dataset_t *dataset);

/* Sets the fill values and the attributes of a dataset that has its fields. */
shmds_status_t smd_hdf5_find_attrs(smd_hdf5_dataset_t *dataset, hid_t creation);

bool smd_hdf5_is_netcdf(hid_t dataset);

/* In NetCDF, an unlimited dimension is as long as its longest variable, but each variable is stored
 * only as far as it was written. Raises the stored shape to the one that NetCDF gives. */
shmds_status_t smd_hdf5_extend_shape(hid_t dataset, const hsize_t *limits, size_t ndim,
                                     uint64_t *shape);

/* Call it when a file closes. */
void smd_hdf5_forget_dimensions(void);

/* Whether NetCDF wrote this dataset only to give a dimension its length. */
bool smd_hdf5_is_bare_dimension(hid_t dataset);

#endif
