from osr_bench.cli import main

main()
