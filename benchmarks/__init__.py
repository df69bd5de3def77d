"""Speed, each figure beside its baseline. `python -m benchmarks --help` says how to run them."""
