dist_man1_MANS = man/shmds-inspect.1 man/shmds-load.1
man3_MANS = man/shmds.3
CLEANFILES += $(man3_MANS)
EXTRA_DIST += man/from-header.awk

man/shmds.3: include/shmds.h man/from-header.awk
	$(AM_V_GEN)$(MKDIR_P) man && $(AWK) -v version=$(VERSION) -f $(srcdir)/man/from-header.awk \
		$(srcdir)/include/shmds.h >$@
