"""The binding declares parts of two C interfaces a second time. The compiler checks both."""

import ctypes
import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import shmds
from shmds import _abi, _errors
from shmds._library import lib

ROOT = Path(__file__).resolve().parents[2]
HEADER = """
#include <shmds.h>
#define SAME(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))
"""


def complaints(code, *folders):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    command = [*compiler, "-fsyntax-only", "-xc", "-", f"-I{ROOT}/include"]
    command += [f"-I{folder}" for folder in folders]
    done = subprocess.run(command, input=code, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def asserting(claims):
    return "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)


def struct_claims(name, struct):
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for c_type, member in struct.members:
        field, place = f"(({name} *)0)->{member}", getattr(struct, member)
        yield f"offsetof({name}, {member}) == {place.offset} && sizeof({field}) == {place.size}"
        if member != "report":  # a function, which only the extension fills in
            yield f"SAME({field}, {c_type})"


def scalar_claims(name, ctype):
    yield f"sizeof({name}) == {ctypes.sizeof(ctype)}"
    if ctype._type_ in "iIlLqQ":
        yield f"(({name})-1 < 0) == {int(ctype(-1).value < 0)}"


def test_every_prototype_is_the_headers():
    names = re.findall(r"(shmds_\w+)\(", _abi.PROTOTYPES)
    known = "".join(f"void *has_{name} = {name};\n" for name in names)
    assert complaints(HEADER + known + _abi.PROTOTYPES) == ""
    assert all(getattr(lib, name.removeprefix("shmds_")) for name in names)


def test_every_struct_and_scalar_has_the_headers_layout():
    claims = []
    for name, ctype in _abi.CTYPES.items():
        if ctype is not None:
            claims += (struct_claims if hasattr(ctype, "members") else scalar_claims)(name, ctype)
    assert complaints(HEADER + asserting(claims)) == ""


def test_every_constant_has_the_headers_value():
    enums = [("", _abi.LIFETIMES), ("", _abi.LAYOUTS), ("", _abi.TYPES)]
    enums += [("SPLIT_", _abi.UNEVEN), ("SCOPE_", _abi.SCOPES)]
    claims = [f"SHMDS_ID_SIZE == {_abi.ID_SIZE}", f"SHMDS_MAX_DIMS == {_abi.MAX_DIMS}"]
    for prefix, names in enums:
        claims += [f"SHMDS_{prefix}{name.upper()} == {i}" for i, name in enumerate(names)]
    assert complaints(HEADER + asserting(claims)) == ""


@pytest.mark.parametrize(
    "code",
    [
        "uint32_t shmds_row_count(const shmds_dataset_t *);",
        asserting(["SAME(((shmds_range_t *)0)->first, int64_t)"]),
    ],
)
def test_a_mismatch_would_be_noticed(code):
    assert "error" in complaints(HEADER + code)


def test_every_status_has_a_public_exception():
    statuses = re.findall(r"^ +SHMDS_E_(\w+)", (ROOT / "include/shmds.h").read_text(), re.MULTILINE)
    assert list(_errors.BY_STATUS) == statuses
    assert all(getattr(shmds, error.__name__) is error for error in _errors.BY_STATUS.values())


def test_what_the_extension_uses_of_numpy_is_as_in_this_numpys_headers():
    own = ROOT / "python/native/numpy_abi.h"
    table = Path(np.get_include(), "numpy/__multiarray_api.h").read_text()
    slots = re.findall(r"SMD_SLOT_(\w+) = (\d+)", own.read_text())
    assert len(slots) == 6
    for name, slot in slots:
        assert re.search(rf"#define {name} [^#]*PyArray_API\[{slot}\]", table)

    claims = [
        "SMD_NUMPY_WRITEABLE == NPY_ARRAY_WRITEABLE",
        "offsetof(smd_array_t, data) == offsetof(PyArrayObject_fields, data)",
        "sizeof(smd_handler_t) == sizeof(PyDataMem_Handler)",
        "SAME((Py_ssize_t)0, (npy_intp)0)",
    ]
    members = [
        "version",
        *(f"allocator.{m}" for m in ("ctx", "malloc", "calloc", "realloc", "free")),
    ]
    for member in members:
        claims.append(f"offsetof(smd_handler_t, {member}) == offsetof(PyDataMem_Handler, {member})")
        claims.append(f"SAME(((smd_handler_t *)0)->{member}, ((PyDataMem_Handler *)0)->{member})")
    claims += [f"SAME(&{name}, smd_{name})" for name, _ in slots if not name.endswith("_Type")]
    # We pass arrays and dtypes as the Python objects that they are.
    code = f"""#include "{own}"
        #define NPY_TARGET_VERSION NPY_1_22_API_VERSION
        #include <numpy/arrayobject.h>
        #define PyArray_Descr PyObject
        #define PyArrayObject PyObject
        {HEADER}{asserting(claims)}"""
    assert complaints(code, np.get_include(), sysconfig.get_path("include")) == ""
