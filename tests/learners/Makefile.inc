if HAVE_PYTHON
SCRIPT_TESTS += %D%/test_ensembles.py %D%/test_newest.py %D%/test_ranks.py %D%/test_routes.py \
	%D%/test_validation.py
endif
EXTRA_DIST += %D%/conftest.py %D%/ranks_job.py %D%/samples.py
