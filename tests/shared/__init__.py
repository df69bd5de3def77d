"""Fixtures that several test files use. `tests/conftest.py` registers these modules."""
