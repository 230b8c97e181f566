SCRIPT_TESTS += %D%/test_bagging.py
