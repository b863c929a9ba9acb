"""The product, timed against a plain PyTorch reference. `python -m benchmarks --help`."""
