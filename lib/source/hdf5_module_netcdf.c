/* What NetCDF-4 adds to HDF5: dimensions that variables share. */
#include "source/hdf5_module.h"

#include "base/checked.h"

#include <stdlib.h>

/* An entry of a dimension's attribute REFERENCE_LIST. */
typedef struct {
    hobj_ref_t variable;
    int axis;
} use_t;

/* Measuring a dimension opens every variable that uses it, so the results are kept. */
static struct {
    hid_t file;
    hobj_ref_t dimension;
    uint64_t length;
} measured[8];
static size_t measured_count;

void smd_hdf5_forget_dimensions(void)
{
    measured_count = 0;
}

/* Before NetCDF 4.4.1, a file had no _NCProperties. */
bool smd_hdf5_is_netcdf(hid_t dataset)
{
    return H5Aexists(dataset, "_Netcdf4Dimid") > 0 ||
           H5Aexists(dataset, "_Netcdf4Coordinates") > 0 ||
           H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0;
}

/* Reads all of an attribute into new memory, which is the caller's to free even after a failure. */
static shmds_status_t read_list(hid_t object, const char *name, hid_t type, void **items,
                                size_t *count)
{
    hid_t id = H5Aopen(object, name, H5P_DEFAULT), space = H5Aget_space(id);
    hssize_t length = H5Sget_simple_extent_npoints(space);
    shmds_status_t status = SHMDS_OK;

    if (length >= 0 && (*items = calloc((size_t)length + 1, H5Tget_size(type))) == NULL)
        status = smd_fail_memory("the list of dimensions");
    else if (length < 0 || H5Aread(id, type, *items) < 0)
        status = smd_hdf5_fail("read its dimensions");
    else
        *count = (size_t)length;
    H5Sclose(space);
    H5Aclose(id);
    return status;
}

/* A variable that has been deleted may still be listed. It has no length. */
static uint64_t length_of(hid_t dimension, const use_t *use)
{
    hsize_t extents[H5S_MAX_RANK];
    hid_t variable = H5Rdereference2(dimension, H5P_DEFAULT, H5R_OBJECT, &use->variable);
    hid_t space = H5Dget_space(variable);
    int rank = H5Sget_simple_extent_dims(space, extents, NULL);

    H5Sclose(space);
    H5Oclose(variable);
    return use->axis >= 0 && use->axis < rank ? extents[use->axis] : 0;
}

/* Raises `length` to that of the dimension's coordinates, and of each variable that uses it. */
static shmds_status_t reach_longest(hid_t dimension, uint64_t *length)
{
    hsize_t extents[H5S_MAX_RANK];
    hid_t space = H5Dget_space(dimension);
    void *uses = NULL;
    size_t count = 0;

    if (H5Sget_simple_extent_dims(space, extents, NULL) > 0 &&
        !smd_hdf5_is_bare_dimension(dimension))
        *length = smd_max(*length, extents[0]);
    H5Sclose(space);
    if (H5Aexists(dimension, "REFERENCE_LIST") <= 0)
        return SHMDS_OK;

    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof(use_t));
    H5Tinsert(type, "dataset", offsetof(use_t, variable), H5T_STD_REF_OBJ);
    H5Tinsert(type, "dimension", offsetof(use_t, axis), H5T_NATIVE_INT);
    shmds_status_t status = read_list(dimension, "REFERENCE_LIST", type, &uses, &count);
    H5Tclose(type);
    for (size_t i = 0; i < count; i++)
        *length = smd_max(*length, length_of(dimension, (const use_t *)uses + i));
    free(uses);
    return status;
}

static shmds_status_t measure(hid_t dataset, hobj_ref_t reference, uint64_t *length)
{
    hid_t file = H5Iget_file_id(dataset);

    if (file < 0)
        return smd_hdf5_fail("find its file");
    H5Fclose(file); /* the reader still holds it */
    for (size_t i = 0; i < measured_count; i++)
        if (measured[i].file == file && measured[i].dimension == reference) {
            *length = measured[i].length;
            return SHMDS_OK;
        }
    hid_t dimension = H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, &reference);
    if (dimension < 0)
        return smd_hdf5_fail("open one of its dimensions");
    shmds_status_t status = reach_longest(dimension, length);
    H5Oclose(dimension);
    if (status == SHMDS_OK && measured_count < SMD_COUNT(measured)) {
        measured[measured_count].file = file;
        measured[measured_count].dimension = reference;
        measured[measured_count++].length = *length;
    }
    return status;
}

shmds_status_t smd_hdf5_extend_shape(hid_t dataset, const hsize_t *limits, size_t ndim,
                                     uint64_t *shape)
{
    void *lists = NULL;
    size_t count = 0;

    if (!smd_hdf5_is_netcdf(dataset))
        return SHMDS_OK;
    if (H5Aexists(dataset, "DIMENSION_LIST") <= 0) /* then it is its own first dimension */
        return limits[0] == H5S_UNLIMITED ? reach_longest(dataset, shape) : SHMDS_OK;

    hid_t type = H5Tvlen_create(H5T_STD_REF_OBJ);
    shmds_status_t status = read_list(dataset, "DIMENSION_LIST", type, &lists, &count);
    H5Tclose(type);
    for (size_t i = 0; i < count; i++) {
        const hvl_t *list = (const hvl_t *)lists + i;

        if (status == SHMDS_OK && i < ndim && limits[i] == H5S_UNLIMITED && list->len > 0) {
            uint64_t length = 0;

            status = measure(dataset, *(const hobj_ref_t *)list->p, &length);
            shape[i] = smd_max(shape[i], length);
        }
        H5free_memory(list->p);
    }
    free(lists);
    return status;
}
