"""The options of `run`, `select` and `reproduce`."""
