/* Between arrays and addresses. From Python either way takes microseconds, for each batch. */
#include "native.h"

#include "numpy_abi.h"

enum {
    MOST_AXES = SHMDS_MAX_DIMS + 2 /* a padded row's, and one for the rows */
};

void **smd_numpy;

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *array)
{
    if (!PyObject_TypeCheck(array, SMD_NUMPY_TYPE(PyArray_Type)))
        return PyErr_Format(PyExc_TypeError, "%R is not a numpy array", Py_TYPE(array));
    return PyLong_FromVoidPtr(((smd_array_t *)array)->data);
}

static int read_shape(PyObject *tuple, Py_ssize_t shape[MOST_AXES])
{
    Py_ssize_t ndim = PyTuple_Size(tuple);

    if (ndim > MOST_AXES) {
        PyErr_Format(PyExc_ValueError, "an array cannot have %zd axes", ndim);
        return -1;
    }
    for (Py_ssize_t axis = 0; axis < ndim; axis++)
        if ((shape[axis] = PyLong_AsSsize_t(PyTuple_GetItem(tuple, axis))) == -1 &&
            PyErr_Occurred())
            return -1;
    return (int)ndim;
}

static PyObject *wrap(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static max_align_t nothing; /* given NULL for no elements, numpy would allocate */
    PyObject *owner, *start, *tuple, *dtype;
    Py_ssize_t shape[MOST_AXES];
    int writable, ndim;

    if (!PyArg_ParseTuple(arguments, "OOO!O!p", &owner, &start, &PyTuple_Type, &tuple,
                          SMD_NUMPY_TYPE(PyArrayDescr_Type), &dtype, &writable))
        return NULL;
    void *data = start != Py_None ? PyLong_AsVoidPtr(start) : &nothing;
    if (PyErr_Occurred() || (ndim = read_shape(tuple, shape)) < 0)
        return NULL;

    /* Each of these calls takes over a reference, even if it fails. */
    Py_INCREF(dtype);
    PyObject *array =
        SMD_NUMPY(PyArray_NewFromDescr)(SMD_NUMPY_TYPE(PyArray_Type), dtype, ndim, shape, NULL,
                                        data, writable ? SMD_NUMPY_WRITEABLE : 0, NULL);
    if (array == NULL)
        return NULL;
    Py_INCREF(owner);
    if (SMD_NUMPY(PyArray_SetBaseObject)(array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *use_numpy(PyObject *Py_UNUSED(module), PyObject *table)
{
    if ((smd_numpy = PyCapsule_GetPointer(table, NULL)) == NULL)
        return NULL;
    Py_RETURN_NONE;
}

int smd_add_arrays(PyObject *module)
{
    static PyMethodDef functions[] = {{"address", address, METH_O, NULL},
                                      {"wrap", wrap, METH_VARARGS, NULL},
                                      {"use_numpy", use_numpy, METH_O, NULL},
                                      {0}};

    return PyModule_AddFunctions(module, functions);
}
