SCRIPT_TESTS += %D%/test_installed_library.py
