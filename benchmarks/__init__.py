"""Benchmarks: the paper's figures, tuning regret and speed. Run each with `python -m`."""
