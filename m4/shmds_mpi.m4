dnl MPI is for tests and benchmarks only: the library never links it.
dnl Sets MPI_CFLAGS, MPI_LIBS and the conditional HAVE_MPI.
AC_DEFUN([SHMDS_MPI], [
    PKG_CHECK_MODULES([MPI], [ompi-c], [have_mpi=yes],
        [PKG_CHECK_MODULES([MPI], [mpich], [have_mpi=yes], [have_mpi=no])])
    AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])
])
