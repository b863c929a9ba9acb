"""Moved to analysis/verdict/."""

from depool_ray.analysis.verdict.baselines import trivial_name  # noqa: F401
