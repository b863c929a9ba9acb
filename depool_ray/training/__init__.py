"""Splits, trials and the estimators that fit them. A trial depends on nothing but its inputs."""
