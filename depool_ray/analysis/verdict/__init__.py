"""What a run shows, as typed findings. docs/verdict.md explains the tests.

    rival      anything else that might predict the target: age, site, the recording (rivals.py)
    control    a rival that is itself a model, given only the silence or the other voice
    term       one shape of a rival's link with the target: a trend, a curve, groups (terms.py)
    confound   a rival that does predict the target (confounds.py)
    echo       a rival as the features predict it, which shows how well it is measured (echo.py)

To check a `win`, read association.py, which has the one regression. model_tests.py runs it for
every model, outcomes.py looks for anything else that bars a win, judgement.py ties those together
for one corpus, and run.py joins the findings of all corpora. class_pairs.py cuts three or more
classes into such corpora of two.
"""

from depool_ray.analysis.verdict.run import Verdict, judge

__all__ = ["Verdict", "judge"]
