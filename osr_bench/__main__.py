"""Run the command line as `python -m osr_bench`."""

from osr_bench.cli import main

main()
