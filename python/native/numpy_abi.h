/* The part of numpy's C interface that we use. Its own headers would tie a build to one major
 * version; a test compares this with those of each numpy that the tests run under. */
#ifndef SMD_NUMPY_ABI_H
#define SMD_NUMPY_ABI_H

#include <Python.h>

/* Places in numpy's table of functions. */
enum {
    SMD_SLOT_PyArray_Type = 2,
    SMD_SLOT_PyArrayDescr_Type = 3,
    SMD_SLOT_PyArray_NewFromDescr = 94,
    SMD_SLOT_PyArray_SetBaseObject = 282,
    SMD_SLOT_PyDataMem_SetHandler = 304,
    SMD_SLOT_PyDataMem_GetHandler = 305
};

typedef PyObject *(*smd_PyArray_NewFromDescr)(PyTypeObject *type, PyObject *dtype, int ndim,
                                              const Py_ssize_t *shape, const Py_ssize_t *strides,
                                              void *data, int flags, PyObject *parent);
typedef int (*smd_PyArray_SetBaseObject)(PyObject *array, PyObject *base);
typedef PyObject *(*smd_PyDataMem_SetHandler)(PyObject *handler);
typedef PyObject *(*smd_PyDataMem_GetHandler)(void);

extern void **smd_numpy;
#define SMD_NUMPY(name)      ((smd_##name)smd_numpy[SMD_SLOT_##name])
#define SMD_NUMPY_TYPE(name) ((PyTypeObject *)smd_numpy[SMD_SLOT_##name])

#define SMD_NUMPY_C_CONTIGUOUS 0x0001
#define SMD_NUMPY_ALIGNED      0x0100
#define SMD_NUMPY_WRITEABLE    0x0400

/* The start of an array. */
typedef struct {
    PyObject head;
    char *data;
    int nd;
    Py_ssize_t *dimensions, *strides;
    PyObject *base, *descr;
    int flags;
} smd_array_t;

typedef struct {
    void *ctx;
    void *(*malloc)(void *ctx, size_t size);
    void *(*calloc)(void *ctx, size_t count, size_t size);
    void *(*realloc)(void *ctx, void *block, size_t size);
    void (*free)(void *ctx, void *block, size_t size);
} smd_allocator_t;

typedef struct {
    char name[127];
    uint8_t version;
    smd_allocator_t allocator;
} smd_handler_t;

#endif
