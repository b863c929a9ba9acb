"""Moved to analysis/verdict/."""

from depool_ray.analysis.verdict.rivals import JOINT  # noqa: F401
