/* A file for the sweep of an HDF5 load, and a way to keep faults out of libhdf5. */
#include "faults/hdf5_path.h"

#include "faults/inject.h"
#include "source/hdf5_table.h"

#include <hdf5.h>

const smd_hdf5_table_t *__real_smd_hdf5_lock(void);
const smd_hdf5_table_t *__wrap_smd_hdf5_lock(void);
void __real_smd_hdf5_unlock(void);
void __wrap_smd_hdf5_unlock(void);

/* libhdf5 does not survive failed allocations, and runs only under this lock. */
const smd_hdf5_table_t *__wrap_smd_hdf5_lock(void)
{
    inject_spare_thread(true);
    return __real_smd_hdf5_lock();
}

void __wrap_smd_hdf5_unlock(void)
{
    __real_smd_hdf5_unlock();
    inject_spare_thread(false);
}

static void write_dataset(hid_t file, const char *name, hid_t type, int ndim, const void *values)
{
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE), scalar = H5Screate(H5S_SCALAR);
    hid_t space = H5Screate_simple(ndim, (hsize_t[]){FEW_ROWS / 2, WIDTH}, NULL);

    cr_assert_geq(H5Pset_chunk(creation, ndim, (hsize_t[]){100, WIDTH}), 0);
    cr_assert_geq(H5Pset_deflate(creation, 1), 0);
    hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    cr_assert_geq(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
    hid_t offset =
        H5Acreate2(dataset, "add_offset", H5T_NATIVE_INT, scalar, H5P_DEFAULT, H5P_DEFAULT);
    cr_assert_geq(H5Awrite(offset, H5T_NATIVE_INT, &(int){2}), 0);
    H5Aclose(offset);
    H5Dclose(dataset);
    H5Sclose(space);
    H5Sclose(scalar);
    H5Pclose(creation);
}

void hdf5_write_files(void)
{
    const char *const paths[] = {"part-1.h5", "part-2.h5"}, *const words[] = {"a", "longer"};
    const char *strings[FEW_ROWS / 2];
    hid_t string = H5Tcopy(H5T_C_S1);

    H5Tset_size(string, H5T_VARIABLE);
    for (size_t part = 0; part < 2; part++) {
        hid_t file = H5Fcreate(paths[part], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);

        for (size_t row = 0; row < FEW_ROWS / 2; row++)
            strings[row] = words[part];
        write_dataset(file, "x", H5T_NATIVE_INT32, 2, sample_values[part * FEW_ROWS / 2]);
        write_dataset(file, "word", string, 1, strings);
        cr_assert_geq(H5Fclose(file), 0);
    }
    H5Tclose(string);
    assert_ok(smd_hdf5_load());
}

shmds_status_t path_load_hdf5(const scene_t *scene, shmds_dataset_t **made)
{
    shmds_status_t status = path_load(scene, made);

    CHILD_CHECK(status != SHMDS_OK ||
                strcmp(shmds_attrs(*made), "{\"column_attrs\":{\"word\":{\"add_offset\":2.0},"
                                           "\"x\":{\"add_offset\":2.0}}}") == 0);
    return status;
}
