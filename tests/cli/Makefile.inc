TEST_TOOLS += %D%/dump
%C%_dump_LDADD = lib/libinternal.la

TEST_TOOLS += %D%/holder
%C%_holder_LDADD = lib/libinternal.la

TEST_TOOLS += %D%/read-rows
%C%_read_rows_LDADD = lib/libinternal.la

SCRIPT_TESTS += %D%/test_accidental_copy.py %D%/test_inspect.py %D%/test_load_command.py \
	%D%/test_load_formats.py %D%/test_load_parts.py %D%/test_load_refusals.py
EXTRA_DIST += %D%/conftest.py %D%/loading.py
