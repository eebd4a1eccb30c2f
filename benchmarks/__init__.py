"""Benchmarks. Each module named in `__main__` has `run(options)`, which yields figures."""
