"""What a run shows, as typed findings. docs/verdict.md explains the tests.

    rival      anything else that might predict the target: age, site, the recording (rivals.py)
    term       one shape of a rival's link with the target: a trend, a step, groups (terms.py)
    baseline   a regression on one rival, or on all, fitted in the run's folds (baselines.py)
    control    a rival that is itself a model, given only the silence or the other voice
    confound   a rival that does predict the target (confounds.py)

To follow a `win`: `Judgement.outcomes` in judgement.py calls `run_model_tests` in outcomes.py,
which takes each model's z-scores from association.py. `decide` then looks for anything else that
bars it. run.py joins the findings of all corpora.
"""

from depool_ray.analysis.verdict.run import Verdict, judge

__all__ = ["Verdict", "judge"]
