dnl The Python package is built if PYTHON has its headers; numpy is needed only to run it.
dnl Sets PYTHON, pythondir, pyexecdir, PYTHON_CFLAGS and the conditional HAVE_PYTHON.
AC_DEFUN([SHMDS_PYTHON], [
AC_ARG_WITH([python],
    [AS_HELP_STRING([--without-python], [do not build the Python package])],
    [], [AS_IF([test -n "$PYTHON"], [with_python=yes], [with_python=check])])
: "${PYTHON:=$TEST_PYTHON}"
AS_IF(["$PYTHON" -c 'import sys; sys.exit(sys.hexversion < 0x03090000)' 2>/dev/null], [], [PYTHON=:])
AM_PATH_PYTHON([], [], [:])

have_python=no
AS_IF([test "$with_python" != no], [
    AC_MSG_CHECKING([for the headers of Python 3.9 or later])
    python_include=`"$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))'`
    AS_IF([test -f "$python_include/Python.h"], [have_python=yes])
    AC_MSG_RESULT([$have_python])
    AS_CASE([$have_python,$with_python],
        [no,yes], [AC_MSG_ERROR([PYTHON must be 3.9 or later, with headers (Debian: python3-dev)])],
        [no,*], [AC_MSG_WARN([no Python headers (Debian: python3-dev), so no Python package])])])
AC_SUBST([PYTHON_CFLAGS], ["-isystem $python_include"])
AM_CONDITIONAL([HAVE_PYTHON], [test "$have_python" = yes])
])
