"""Turn the options of a command into jobs, without importing torch."""
