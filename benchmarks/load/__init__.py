"""One workload, on Holdover and on its floor, for the benchmarks of cost and speed. Linux only."""
