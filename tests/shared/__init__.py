"""Several test files use these fixtures. `tests/conftest.py` registers their modules."""
