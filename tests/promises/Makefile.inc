if HAVE_PYTHON
SCRIPT_TESTS += %D%/test_promises.py
endif

EXTRA_DIST += %D%/baseline %D%/baselines.py %D%/commands.py %D%/conftest.py %D%/json_fields.py \
	%D%/pickles.py %D%/python_surface.py %D%/renew.py
