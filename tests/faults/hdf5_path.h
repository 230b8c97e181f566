/* Loading HDF5, in a build that has libhdf5. */
#ifndef TESTS_FAULTS_HDF5_PATH_H
#define TESTS_FAULTS_HDF5_PATH_H

#include "faults/paths.h"

/* Writes FEW_ROWS of "x" and of strings as "part-*.h5", and loads the module. */
void hdf5_write_files(void);

path_fn path_load_hdf5;

#endif
