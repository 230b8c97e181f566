dnl A CBLAS is for one example only. Sets CBLAS_CFLAGS, CBLAS_LIBS and the conditional HAVE_CBLAS.
AC_DEFUN([SHMDS_CBLAS], [
    PKG_CHECK_MODULES([CBLAS], [openblas], [have_cblas=yes],
        [PKG_CHECK_MODULES([CBLAS], [cblas], [have_cblas=yes], [have_cblas=no])])
    AM_CONDITIONAL([HAVE_CBLAS], [test "$have_cblas" = yes])
])
