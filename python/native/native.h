/* shmds._native: the few things that the binding cannot do through ctypes. It uses Python's stable
 * ABI and no numpy header, so one build serves every later Python and both numpy 1 and 2. */
#ifndef SMD_NATIVE_H
#define SMD_NATIVE_H

#define Py_LIMITED_API 0x03090000
#include <Python.h>

#include <shmds.h>

/* Each adds its names to the module, and returns -1 with an exception set if it cannot. */
int smd_add_allocator(PyObject *module);
int smd_add_arrays(PyObject *module);
int smd_add_calls(PyObject *module);
int smd_add_handle(PyObject *module);

/* What a Handle owns. */
void *smd_handle_pointer(PyObject *handle);

/* Takes over `value`, which may be NULL from a call that failed. */
int smd_add_value(PyObject *module, const char *name, PyObject *value);

#endif
