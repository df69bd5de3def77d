"""Measure speed against baselines. `python -m benchmarks --help` says how to run the suites."""
