/* Owns one object of the library. The library writes straight into the handle, and no Python code
 * runs to release it, so Ctrl-C can neither leak the object nor get lost in a __del__. */
#include "native.h"

typedef struct {
    PyObject head;
    void *pointer;
    void (*release)(void *);
} handle_t;

static PyObject *handle_type;

PyObject *smd_handle_new(void (*release)(void *))
{
    PyObject *handle = PyType_GenericAlloc((PyTypeObject *)handle_type, 0);

    if (handle != NULL)
        ((handle_t *)handle)->release = release;
    return handle;
}

void smd_handle_set(PyObject *handle, void *pointer)
{
    ((handle_t *)handle)->pointer = pointer;
}

void *smd_handle_pointer(PyObject *handle)
{
    return ((handle_t *)handle)->pointer;
}

bool smd_handle_is(PyObject *object, void (*release)(void *))
{
    return PyObject_TypeCheck(object, (PyTypeObject *)handle_type) &&
           ((handle_t *)object)->release == release;
}

static int initialize(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *release;

    if (!PyArg_ParseTuple(arguments, "O!", &PyLong_Type, &release))
        return -1;
    ((handle_t *)self)->release = (void (*)(void *))PyLong_AsVoidPtr(release);
    return PyErr_Occurred() ? -1 : 0;
}

static void destroy(PyObject *self)
{
    handle_t *handle = (handle_t *)self;
    PyTypeObject *type = Py_TYPE(self);

    if (handle->pointer != NULL) {
        PyThreadState *thread = PyEval_SaveThread();
        handle->release(handle->pointer);
        PyEval_RestoreThread(thread);
    }
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyObject *get_pointer(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromVoidPtr(smd_handle_pointer(self));
}

static PyObject *get_out(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromVoidPtr(&((handle_t *)self)->pointer);
}

int smd_add_handle(PyObject *module)
{
    static PyGetSetDef properties[] = {{.name = "pointer", .get = get_pointer},
                                       {.name = "_as_parameter_", .get = get_pointer},
                                       {.name = "out", .get = get_out},
                                       {0}};
    static PyType_Slot slots[] = {
        {Py_tp_init, initialize}, {Py_tp_dealloc, destroy}, {Py_tp_getset, properties}, {0}};
    static PyType_Spec spec = {.name = "shmds._native.Handle",
                               .basicsize = sizeof(handle_t),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                               .slots = slots};

    handle_type = PyType_FromSpec(&spec);
    return handle_type != NULL ? PyObject_SetAttrString(module, "Handle", handle_type) : -1;
}
