cmakedir = $(libdir)/cmake/shmds
cmake_DATA = cmake/shmds-config.cmake cmake/shmds-config-version.cmake
CLEANFILES += $(cmake_DATA)
EXTRA_DIST += cmake/shmds-config.cmake.in cmake/shmds-config-version.cmake.in

# Not by configure, which leaves ${prefix} in directories.
$(cmake_DATA): cmake/shmds-config.cmake.in cmake/shmds-config-version.cmake.in Makefile
	$(AM_V_GEN)$(MKDIR_P) cmake && sed -e 's|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|' -e 's|@version[@]|$(VERSION)|' \
		-e 's|@private_libs[@]|$(DEPS_LIBS) -pthread $(LIBS)|' $(srcdir)/$@.in >$@
