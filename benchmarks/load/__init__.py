"""One workload, on Holdover and on the baseline, for the benchmarks of cost and speed."""
