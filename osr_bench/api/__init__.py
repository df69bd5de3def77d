"""Everything that the command line does, as Python calls. Import them from `osr_bench`."""
