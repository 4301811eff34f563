"""Data, training loop, run folders and plots behind `train.py` and the benchmarks."""
