/* Takes an iterator's next batch and makes its arrays. Filling a batch empties the caches, so the
 * same steps in Python would add a third to its time. */
#include "native.h"

static void release_batch(void *batch)
{
    shmds_batch_release(batch);
}

typedef struct {
    PyObject *owner; /* a Handle of the batch */
    size_t count;
    PyObject *mask_dtype, *index_dtype;
} parts_t;

static PyObject *index_array(const parts_t *parts, const uint64_t *data, size_t count,
                             bool writable)
{
    smd_shape_t shape = {1, {(Py_ssize_t)count}};

    return smd_array_new(parts->owner, (void *)data, &shape, parts->index_dtype, writable);
}

static PyObject *bounds_array(const parts_t *parts, const shmds_batch_data_t *data)
{
    if (data->lengths != NULL)
        return index_array(parts, data->lengths, parts->count, true);
    if (data->offsets != NULL)
        return index_array(parts, data->offsets, parts->count + 1, true);
    return Py_BuildValue("");
}

/* `join` makes one result of (values, mask, bounds), where there are more than values. */
static PyObject *column_result(const parts_t *parts, const shmds_batch_data_t *data,
                               PyObject *row_shape, PyObject *dtype, PyObject *join)
{
    smd_shape_t shape = {1, {(Py_ssize_t)parts->count}};

    if (data->offsets != NULL)
        shape.extents[0] = (Py_ssize_t)data->extent.entries;
    if (data->lengths != NULL)
        shape.extents[shape.ndim++] = (Py_ssize_t)data->extent.width;
    if (smd_shape_extend(&shape, row_shape) < 0)
        return NULL;
    PyObject *values = smd_array_new(parts->owner, data->data, &shape, dtype, true);
    if (values == NULL || (data->mask == NULL && data->offsets == NULL && data->lengths == NULL))
        return values;

    PyObject *mask = data->mask != NULL
                         ? smd_array_new(parts->owner, data->mask, &shape, parts->mask_dtype, true)
                         : Py_BuildValue("");
    return PyObject_CallFunction(join, "NNN", values, mask,
                                 mask != NULL ? bounds_array(parts, data) : NULL);
}

static int add_columns(PyObject *into, const parts_t *parts, const shmds_batch_t *batch,
                       PyObject *columns)
{
    for (size_t i = 0; i < batch->column_count; i++) {
        PyObject *column = PyTuple_GetItem(columns, (Py_ssize_t)i), *name, *shape, *dtype, *join;

        if (column == NULL || !PyArg_UnpackTuple(column, NULL, 4, 4, &name, &shape, &dtype, &join))
            return -1;
        PyObject *result = column_result(parts, batch->columns[i], shape, dtype, join);
        int status = result != NULL ? PyDict_SetItem(into, name, result) : -1;
        Py_XDECREF(result);
        if (status < 0)
            return -1;
    }
    return 0;
}

static PyObject *fill(PyObject *into, parts_t *parts, PyObject *iterator, PyObject *columns)
{
    shmds_batches_t *batches = smd_handle_pointer(iterator);
    const shmds_batch_t *batch = NULL;

    PyThreadState *thread = PyEval_SaveThread();
    shmds_status_t status = shmds_batches_take(batches, &batch);
    PyEval_RestoreThread(thread);
    smd_handle_set(parts->owner, (void *)batch);
    if (smd_check(status) < 0)
        return NULL;
    if (batch == NULL)
        Py_RETURN_NONE;
    parts->count = batch->count;
    if (add_columns(into, parts, batch, columns) < 0)
        return NULL;
    return Py_BuildValue("NK", index_array(parts, batch->rows, batch->count, false),
                         (unsigned long long)batch->position);
}

static PyObject *take_batch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *iterator, *into, *columns;
    parts_t parts;

    if (!PyArg_UnpackTuple(arguments, "take_batch", 5, 5, &iterator, &into, &columns,
                           &parts.mask_dtype, &parts.index_dtype) ||
        (parts.owner = smd_handle_new(release_batch)) == NULL)
        return NULL;
    PyObject *result = fill(into, &parts, iterator, columns);
    Py_DECREF(parts.owner);
    return result;
}

int smd_add_batches(PyObject *module)
{
    static PyMethodDef functions[] = {{"take_batch", take_batch, METH_VARARGS, NULL}, {0}};

    return PyModule_AddFunctions(module, functions);
}
