dnl libhdf5 is needed only to load HDF5 files, and only the module shmds-hdf5.so links it.
AC_DEFUN([SHMDS_HDF5], [
AC_ARG_WITH([hdf5],
    [AS_HELP_STRING([--without-hdf5], [build without loading HDF5 and NetCDF-4 files])],
    [], [with_hdf5=check])
AS_CASE([$with_hdf5], [yes|no|check], [],
    [export PKG_CONFIG_PATH="$with_hdf5/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"])
have_hdf5=no
AS_IF([test "$with_hdf5" != no], [
    PKG_CHECK_MODULES([HDF5], [hdf5 >= 1.10.7], [have_hdf5=yes], [
        AS_IF([test "$with_hdf5" = check],
            [AC_MSG_WARN([no HDF5 1.10.7 or later (Debian: libhdf5-dev), so no HDF5 files])],
            [AC_MSG_ERROR([HDF5 1.10.7 or later is missing; on Debian, install libhdf5-dev])])])])
AS_IF([test "$have_hdf5" = yes],
    [AC_DEFINE([HAVE_HDF5], [1], [Whether the HDF5 module is built.])])
AM_CONDITIONAL([HAVE_HDF5], [test "$have_hdf5" = yes])
])
