"""The checks in compiled code, the reference interpreter and the fuzzer that uses it."""
