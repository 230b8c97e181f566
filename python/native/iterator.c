/* BlockIterator(read, count) gives the items of the lists read(0) to read(count - 1). It moves only
 * when it gives an item, so it can go on after Ctrl-C. A generator would end, and `map` would skip
 * the item. */
#include "native.h"

typedef struct {
    PyObject head;
    PyObject *read;  /* NULL after the last block */
    PyObject *block; /* the current list, or NULL before the first */
    Py_ssize_t block_count, next_block, next_item;
} iterator_t;

/* Returns -1 with an exception set, and the iterator unchanged, if it cannot. */
static int read_block(iterator_t *iterator)
{
    Py_ssize_t index = iterator->next_block;
    PyObject *read = iterator->read;

    Py_INCREF(read); /* another thread may reach the end meanwhile */
    PyObject *block = PyObject_CallFunction(read, "n", index);
    Py_DECREF(read);
    if (block == NULL || PyList_Size(block) < 0 || PyErr_CheckSignals() < 0) {
        Py_XDECREF(block);
        return -1;
    }
    PyObject *unused = block;
    if (iterator->next_block == index) { /* unless another thread was quicker */
        unused = iterator->block;
        iterator->block = block;
        iterator->next_block++;
        iterator->next_item = 0;
    }
    Py_XDECREF(unused);
    return 0;
}

static int clear(PyObject *self)
{
    Py_CLEAR(((iterator_t *)self)->read);
    Py_CLEAR(((iterator_t *)self)->block);
    return 0;
}

static PyObject *next(PyObject *self)
{
    iterator_t *iterator = (iterator_t *)self;

    while (iterator->block == NULL || iterator->next_item >= PyList_Size(iterator->block)) {
        if (iterator->read == NULL || iterator->next_block >= iterator->block_count) {
            clear(self); /* an iterator that has ended must not keep a dataset alive */
            return NULL;
        }
        if (read_block(iterator) < 0)
            return NULL;
    }
    PyObject *item = PyList_GetItem(iterator->block, iterator->next_item++);
    Py_XINCREF(item);
    return item;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *read;
    Py_ssize_t count;

    if (!PyArg_ParseTuple(arguments, "On", &read, &count))
        return NULL;
    iterator_t *iterator = (iterator_t *)PyType_GenericAlloc(type, 0);
    if (iterator != NULL) {
        Py_INCREF(read);
        iterator->read = read;
        iterator->block_count = count;
    }
    return (PyObject *)iterator;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((iterator_t *)self)->read);
    Py_VISIT(((iterator_t *)self)->block);
    return 0;
}

static void destroy(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);

    PyObject_GC_UnTrack(self);
    clear(self);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

int smd_add_iterator(PyObject *module)
{
    static PyType_Slot slots[] = {{Py_tp_new, create},
                                  {Py_tp_dealloc, destroy},
                                  {Py_tp_traverse, traverse},
                                  {Py_tp_clear, clear},
                                  {Py_tp_iter, PyObject_SelfIter},
                                  {Py_tp_iternext, next},
                                  {0}};
    static PyType_Spec spec = {.name = "shmds._native.BlockIterator",
                               .basicsize = sizeof(iterator_t),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
                               .slots = slots};

    return smd_add_value(module, "BlockIterator", PyType_FromSpec(&spec));
}
