/* Notes which arrays are in memory when a watch reaches a new peak. shmds/_growth.py makes the
 * report from that. */
#include "growth.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    STEP_PER_ARRAY = 16 << 10,
    STEP_DIVISOR = 256,
    RESOLUTION = 64
};

/* An array takes memory only where it has been touched. 0 if it has been unmapped meanwhile. */
static size_t count_resident(uintptr_t block, size_t size)
{
    unsigned char flags[4096];
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE), bytes = 0;

    for (uintptr_t at = block - block % page_size; at < block + size;) {
        size_t left = (block + size - at + page_size - 1) / page_size;
        size_t count = left < sizeof flags ? left : sizeof flags;

        if (mincore((void *)at, count * page_size, flags) != 0)
            return 0;
        for (size_t i = 0; i < count; i++)
            bytes += (flags[i] & 1) * page_size;
        at += count * page_size;
    }
    return bytes < size ? bytes : size;
}

/* (address, size, stack, resident bytes). An array that was found whole is not asked about again.
 */
static PyObject *describe_array(PyObject *address, PyObject *record)
{
    size_t size = PyLong_AsSize_t(PyList_GetItem(record, SMD_BLOCK_SIZE));
    size_t resident = PyList_GetItem(record, SMD_BLOCK_IS_RESIDENT) == Py_True
                          ? size
                          : count_resident((uintptr_t)PyLong_AsVoidPtr(address), size);

    PyList_SetItem(record, SMD_BLOCK_IS_RESIDENT, PyBool_FromLong(resident == size));
    return Py_BuildValue("OnOn", address, (Py_ssize_t)size, PyList_GetItem(record, SMD_BLOCK_STACK),
                         (Py_ssize_t)resident);
}

static PyObject *list_arrays(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *items = smd_list_blocks();

    for (Py_ssize_t i = 0; items != NULL && i < PyList_Size(items); i++) {
        PyObject *item = PyList_GetItem(items, i);
        PyObject *array = describe_array(PyTuple_GetItem(item, 0), PyTuple_GetItem(item, 1));

        if (array == NULL || PyList_SetItem(items, i, array) < 0)
            Py_CLEAR(items);
    }
    return items;
}

/* A list takes time for each array, and for each page of those that are not whole. So the more it
 * costs, the higher the next peak must be to get another: but at most a 64th higher. */
static uint64_t next_peak(uint64_t peak_bytes, PyObject *arrays)
{
    uint64_t step = 0;

    for (Py_ssize_t i = 0; i < PyList_Size(arrays); i++) {
        PyObject *array = PyList_GetItem(arrays, i);
        size_t size = PyLong_AsSize_t(PyTuple_GetItem(array, 1));

        step += STEP_PER_ARRAY;
        if (PyLong_AsSize_t(PyTuple_GetItem(array, 3)) < size)
            step += size / STEP_DIVISOR;
    }
    step = step < peak_bytes / RESOLUTION ? step : peak_bytes / RESOLUTION;
    return peak_bytes + (step > SMD_LARGE ? step : SMD_LARGE);
}

int smd_note_peak(PyObject *entry, uint64_t peak_bytes)
{
    PyObject *peak = PyTuple_GetItem(entry, SMD_WATCH_PEAK);

    if (peak_bytes < PyLong_AsUnsignedLongLong(PyList_GetItem(peak, 2)))
        return 0;
    PyObject *arrays = list_arrays(NULL, NULL);
    if (arrays == NULL)
        return -1;
    PyObject *higher = Py_BuildValue("[KNK]", (unsigned long long)peak_bytes, arrays,
                                     (unsigned long long)next_peak(peak_bytes, arrays));
    int result = higher != NULL ? PyList_SetSlice(peak, 0, 3, higher) : -1;

    Py_XDECREF(higher);
    return result;
}

/* Keeps the GIL, so that no array comes or goes between the figures. One may be filled meanwhile,
 * so the growth is measured both before and after the arrays. */
static PyObject *measure(PyObject *Py_UNUSED(module), PyObject *entry)
{
    shmds_watch_t *watch = smd_handle_pointer(PyTuple_GetItem(entry, SMD_WATCH_HANDLE));
    shmds_watch_report_t before = {.struct_size = sizeof before}, after = before;

    if (smd_check(shmds_watch_report(watch, &before, NULL)) < 0 ||
        smd_note_peak(entry, before.peak_private_bytes) < 0)
        return NULL;
    PyObject *arrays = list_arrays(NULL, NULL);
    if (arrays == NULL || smd_check(shmds_watch_report(watch, &after, NULL)) < 0) {
        Py_XDECREF(arrays);
        return NULL;
    }
    return Py_BuildValue("KNK", (unsigned long long)before.private_bytes, arrays,
                         (unsigned long long)after.private_bytes);
}

/* sys._current_frames() can deadlock if it starts a garbage collection, up to Python 3.11. So that
 * is turned off around it, here where no other thread can run and notice. */
static PyObject *list_frames(void)
{
    PyObject *function = PySys_GetObject("_current_frames"), *frames = NULL;
    PyObject *gc = function != NULL ? PyImport_ImportModule("gc") : NULL;
    PyObject *enabled = gc != NULL ? PyObject_CallMethod(gc, "isenabled", NULL) : NULL;
    PyObject *restore = enabled != NULL
                            ? PyObject_GetAttrString(gc, enabled == Py_True ? "enable" : "disable")
                            : NULL;

    if (restore != NULL) {
        PyObject *type, *value, *traceback;

        Py_XDECREF(PyObject_CallMethod(gc, "disable", NULL));
        frames = PyErr_Occurred() ? NULL : PyObject_CallObject(function, NULL);
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(PyObject_CallObject(restore, NULL));
        PyErr_Restore(type, value, traceback);
    }
    Py_XDECREF(restore);
    Py_XDECREF(enabled);
    Py_XDECREF(gc);
    return frames;
}

/* Empty if the thread has ended, or an audit hook refuses to show it. */
static PyObject *stack_of_thread(PyObject *Py_UNUSED(module), PyObject *identifier)
{
    PyObject *frames = list_frames();

    PyErr_Clear();
    PyObject *stack = smd_stack_from(frames != NULL ? PyDict_GetItem(frames, identifier) : NULL);
    Py_XDECREF(frames);
    return stack;
}

int smd_add_growth(PyObject *module)
{
    static PyMethodDef functions[] = {{"list_arrays", list_arrays, METH_NOARGS, NULL},
                                      {"measure", measure, METH_O, NULL},
                                      {"stack_of_thread", stack_of_thread, METH_O, NULL},
                                      {0}};

    return PyModule_AddFunctions(module, functions);
}
