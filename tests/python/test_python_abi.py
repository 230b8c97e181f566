"""The binding declares shmds.h and a part of numpy's C interface. The compiler checks both."""

import ctypes
import importlib.util
import os
import re
import shlex
import subprocess
import sysconfig
import types
from pathlib import Path

import numpy as np
import pytest
import shmds
from shmds import _abi, _errors
from shmds._library import lib

ROOT = Path(__file__).resolve().parents[2]
_spec = importlib.util.spec_from_file_location("generate_abi", ROOT / "scripts/generate_abi.py")
generator = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(generator)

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


def type_claims(c_type, ctype):
    """That a ctypes type has the size, the kind and the sign of a C type."""
    c_type = f"__typeof__({c_type})"
    yield f"sizeof({c_type}) == {ctypes.sizeof(ctype)}"
    if issubclass(ctype, ctypes.Array):
        yield from type_claims(f"(*({c_type} *)0)[0]", ctype._type_)
    elif issubclass(ctype, ctypes.Structure):
        yield f"SAME({c_type}, {ctype.__doc__})"
    elif ctype is ctypes.c_void_p:
        yield f"__builtin_classify_type(({c_type})0) == __builtin_classify_type((void *)0)"
    elif ctype._type_ in "bBhHiIlLqQ":
        yield f"(({c_type})-1 < 0) == {int(ctype(-1).value < 0)} && ({c_type})2.5 == 2"
    else:
        names = {"?": "bool", "c": "char", "f": "float", "d": "double", "z": "const char *"}
        yield f"SAME({c_type}, {names[ctype._type_]})"


def struct_claims(header, module):
    for name in header.structs:
        struct = getattr(module, generator.class_name(name))
        yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for field, ctype in struct._fields_:
            yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            yield from type_claims(f"(({name} *)0)->{field}", ctype)


def function_claims(header, module):
    for name, (result, *parameters) in module.FUNCTIONS.items():
        c_result = header.functions[name].result.c_type
        c_types = [parameter.c_type for parameter in header.functions[name].parameters]
        yield f"SAME({name}, {c_result} ({', '.join(c_types) or 'void'}))"
        assert len(parameters) == len(c_types)
        for c_type, ctype in zip(c_types, parameters):
            yield from type_claims(c_type, ctype)
        if result is None or result is module.STATUS:
            yield f"SAME({c_result}, {'void' if result is None else 'shmds_status_t'})"
        else:
            yield from type_claims(c_result, result)


def constant_claims(header, module):
    for name in header.constants:
        yield f"{name} == {getattr(module, name.removeprefix('SHMDS_'))}"


CLAIMS = struct_claims, function_claims, constant_claims


def test_the_declarations_are_what_the_header_generates():
    fresh = generator.render(generator.Header(generator.HEADER.read_text()))
    assert generator.OUTPUT.read_text() == fresh, "run scripts/generate_abi.py"


def test_every_function_of_the_header_is_bound():
    code = re.sub(r"/\*.*?\*/", "", generator.HEADER.read_text(), flags=re.DOTALL)
    assert set(vars(lib)) == set(re.findall(r"\bshmds_(\w+)\(", code))


@pytest.mark.parametrize("claims", CLAIMS)
def test_the_compiler_agrees_with_the_declarations(claims):
    code = asserting(claims(generator.Header(generator.HEADER.read_text()), _abi))
    assert code and complaints(HEADER + code) == ""


def test_no_struct_that_may_grow_ends_in_padding():
    """A later field would take over bytes that older programs leave unset."""
    structs = [it for it in vars(_abi).values() if hasattr(it, "struct_size")]
    ends = {it: getattr(it, it._fields_[-1][0]) for it in structs}
    padded = [it for it, last in ends.items() if last.offset + last.size < ctypes.sizeof(it)]
    assert len(structs) > 10 and padded == []


def test_an_enums_names_are_in_the_order_of_their_values():
    enums = [("", _abi.LIFETIME_NAMES), ("", _abi.LAYOUT_NAMES), ("", _abi.TYPE_NAMES)]
    enums += [("SPLIT_", _abi.UNEVEN_NAMES), ("SCOPE_", _abi.SCOPE_NAMES)]
    claims = [
        f"SHMDS_{prefix}{name.upper()} == {value}"
        for prefix, names in enums
        for value, name in enumerate(names)
    ]
    assert complaints(HEADER + asserting(claims)) == ""


@pytest.mark.parametrize(
    "ctype", [ctypes.c_int64, ctypes.c_uint32, ctypes.c_double, ctypes.c_void_p, ctypes.c_char_p]
)
def test_a_mismatch_would_be_noticed(ctype):
    claims = type_claims("((shmds_range_t *)0)->first", ctype)
    assert "error" in complaints(HEADER + asserting(claims))


ADDITIONS = """
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_NULLABLE 2
struct ArrowSchema {
    const char *format;
    struct ArrowSchema **children;
    void (*release)(struct ArrowSchema *);
};
#endif
struct ArrowArrayStream;
typedef enum { SHMDS_FIRST_BIT = 1u << 0, SHMDS_FIFTH_BIT = 0x10, SHMDS_AFTER } shmds_bits_t;
typedef struct {
    int8_t small;
    float single;
    uint16_t id[SHMDS_ID_SIZE];
    shmds_bits_t bits;
    struct ArrowSchema schema;
} shmds_example_t;
shmds_status_t shmds_example(const struct ArrowSchema *schema, struct ArrowArrayStream *stream,
                             shmds_example_t example, const char *const *names);
"""


def test_new_declarations_need_no_change_to_the_generator():
    header = generator.Header(generator.HEADER.read_text() + ADDITIONS)
    module = types.ModuleType("generated")
    exec(generator.render(header), vars(module))
    assert module.AFTER == 17 and len(module.FUNCTIONS["shmds_example"]) == 5
    code = "".join(asserting(claims(header, module)) for claims in CLAIMS)
    assert complaints(HEADER + ADDITIONS + code) == ""


@pytest.mark.parametrize(
    "code",
    [
        "typedef struct { int a : 3; } shmds_x_t;",
        "typedef struct { int a, b; } shmds_x_t;",
        "typedef struct { union { int a; float b; } u; } shmds_x_t;",
        "typedef struct { int a; } __attribute__((packed)) shmds_x_t;",
        "typedef struct { shmds_dataset_t whole; } shmds_x_t;",
        "typedef enum { SHMDS_X = -1 } shmds_x_t;",
        "void shmds_x(unsigned long);",
        "void shmds_x(long double x);",
        "void shmds_x(const char *format, ...);",
        "void shmds_x(shmds_misspelt_t *x);",
        "void shmds_x();",
        "void shmds_x(void)",
        "static inline int shmds_x(void) { return 1; }",
        "#define SHMDS_X 010",
        "#define SHMDS_X(a) a",
        "#pragma pack(1)",
        "#ifdef __x86_64__",
    ],
)
def test_the_generator_refuses_what_it_cannot_read_and_names_the_line(code):
    text = generator.HEADER.read_text()
    with pytest.raises(generator.HeaderError, match=f"^line {len(text.splitlines()) + 1}: "):
        generator.Header(text + code)


def test_the_generator_refuses_two_declarations_with_one_python_name():
    with pytest.raises(generator.HeaderError, match="Range"):
        generator.render(generator.Header("struct Range { int a; };\nstruct range { int a; };"))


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
        "SMD_NUMPY_ALIGNED == NPY_ARRAY_ALIGNED",
        "SMD_NUMPY_C_CONTIGUOUS == NPY_ARRAY_C_CONTIGUOUS",
        *(
            f"offsetof(smd_array_t, {member}) == offsetof(PyArrayObject_fields, {member})"
            for member in ("data", "nd", "dimensions", "descr", "flags")
        ),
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
