/* Capsules for Arrow's PyCapsule interface. Each owns one struct, which starts as released and is
 * then filled by the library. A consumer moves the struct out; if none does, the capsule releases
 * it. */
#include "native.h"

#include <shmds_arrow.h>

#define SCHEMA "arrow_schema"
#define ARRAY  "arrow_array"
#define STREAM "arrow_array_stream"

typedef union {
    struct ArrowSchema schema;
    struct ArrowArray array;
    struct ArrowArrayStream stream;
} contents_t;

static void destroy(PyObject *capsule)
{
    const char *name = PyCapsule_GetName(capsule);
    contents_t *contents = PyCapsule_GetPointer(capsule, name);
    PyThreadState *thread = PyEval_SaveThread();

    if (strcmp(name, SCHEMA) == 0 && contents->schema.release != NULL)
        contents->schema.release(&contents->schema);
    if (strcmp(name, ARRAY) == 0 && contents->array.release != NULL)
        contents->array.release(&contents->array);
    if (strcmp(name, STREAM) == 0 && contents->stream.release != NULL)
        contents->stream.release(&contents->stream);
    PyEval_RestoreThread(thread);
    free(contents);
}

/* A capsule keeps the pointer to its name, so the name must be one of the constants. */
static PyObject *capsule_and_address(const char *name)
{
    contents_t *contents = calloc(1, sizeof *contents);

    if (contents == NULL)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(contents, name, destroy);
    if (capsule == NULL) {
        free(contents);
        return NULL;
    }
    return Py_BuildValue("Nn", capsule, (Py_ssize_t)contents);
}

static PyObject *schema_capsule(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return capsule_and_address(SCHEMA);
}

static PyObject *array_capsule(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return capsule_and_address(ARRAY);
}

static PyObject *stream_capsule(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return capsule_and_address(STREAM);
}

static PyObject *read_schema(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *from, *into;

    if (!PyArg_ParseTuple(arguments, "OO", &from, &into))
        return NULL;
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(from, STREAM);
    struct ArrowSchema *schema = stream != NULL ? PyCapsule_GetPointer(into, SCHEMA) : NULL;
    if (schema == NULL)
        return NULL;
    if (stream->get_schema(stream, schema) != 0)
        return PyErr_NoMemory(); /* the library has checked all else when it made the stream */
    Py_RETURN_NONE;
}

int smd_add_capsules(PyObject *module)
{
    static PyMethodDef functions[] = {{"schema_capsule", schema_capsule, METH_NOARGS, NULL},
                                      {"array_capsule", array_capsule, METH_NOARGS, NULL},
                                      {"stream_capsule", stream_capsule, METH_NOARGS, NULL},
                                      {"read_schema", read_schema, METH_VARARGS, NULL},
                                      {0}};

    return PyModule_AddFunctions(module, functions);
}
