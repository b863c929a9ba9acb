"""The one result that each planned trial reports: a search's pick, or a transfer's scores."""

from collections.abc import Mapping
from typing import NamedTuple

from depool_ray.plan.stored import Candidate, PlannedTrial
from depool_ray.store.records import Status, TrialResult
from depool_ray.tasks import Task

NOT_RUN = TrialResult(status=Status.MISSING)


class Reported(NamedTuple):
    """A planned trial, the candidate that stands for it, and that candidate's result."""

    trial: PlannedTrial
    candidate: Candidate
    result: TrialResult


def reported(trial: PlannedTrial, stored: Mapping[str, TrialResult], task: Task) -> Reported:
    """Pick among a trial's candidates by their validation answers. Test answers play no part.

    A search counts as missing until every candidate has run, and as failed if all of them failed.
    """
    outcomes = [Reported(trial, c, _result_of(c, stored)) for c in trial.trainings]
    for outcome in outcomes:
        if outcome.result.status is Status.MISSING:
            return outcome
    finished = [outcome for outcome in outcomes if outcome.result.status is Status.DONE]
    if len(finished) < 2:
        return (finished or outcomes)[0]
    answers = []
    for outcome in finished:
        validation = outcome.result.validation
        assert validation is not None, "a search is refused where nobody validates"
        answers.append((validation.targets, validation.values))
    return finished[task.best_candidate(answers)]


def _result_of(candidate: Candidate, stored: Mapping[str, TrialResult]) -> TrialResult:
    """A transfer has its own test answers, and all else from the trial that trained its model."""
    result = stored.get(candidate.key, NOT_RUN)
    if candidate.trained_by is None:
        return result
    trained = stored.get(candidate.trained_by, NOT_RUN)
    if trained.status is not Status.DONE:
        return trained
    if result.status is not Status.DONE:
        return result
    own = {"test": result.test, "seconds": result.seconds, "key": result.key}
    return trained.model_copy(update=own | {"history": {}, "texts_cut": None})
