"""What a run shows, as typed findings. docs/verdict.md explains the tests.

`run` joins the findings of each `dataset`, and `judgement` runs one dataset's tests.
"""

from depool_ray.analysis.verdict.run import Verdict, judge

__all__ = ["Verdict", "judge"]
