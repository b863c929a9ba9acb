"""Moved to analysis/verdict/."""

from depool_ray.analysis.verdict.evidence import Evidence, intervals  # noqa: F401
