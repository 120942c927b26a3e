from benchmarks.wide.timing import main

main()
