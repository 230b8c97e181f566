SCRIPT_TESTS += %D%/test_architecture.py %D%/test_manual.py
