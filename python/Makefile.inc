# The Python package. In a build tree, use it with PYTHONPATH=BUILD/pythonpath.

# All of the package goes beside its extension.
shmdspydir = $(pyexecdir)/shmds

include %D%/native/Makefile.inc
include %D%/shmds/Makefile.inc

.PHONY: pythonpath clean-pythonpath
if HAVE_PYTHON
# Links, so that an edit needs no make.
all-local: pythonpath
pythonpath: python/native/_native.la
	@$(MKDIR_P) pythonpath/shmds
	@for file in '$(abs_srcdir)'/python/shmds/[!_]* '$(abs_srcdir)'/python/shmds/_*.py* \
	    '$(abs_srcdir)'/python/shmds/_tables \
	    '$(abs_builddir)'/python/native/.libs/_native.abi3.so; do \
	    test -e "pythonpath/shmds/$${file##*/}" || ln -sf "$$file" pythonpath/shmds/; \
	done
clean-local: clean-pythonpath
clean-pythonpath:
	rm -rf pythonpath
endif
