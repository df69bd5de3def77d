"""Define, read and check what a run stores, without importing torch."""
