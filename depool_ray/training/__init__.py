"""Splits, the training loop and metrics: one trial as a pure function."""
