"""The one reader and the one writer of a run's plan.json."""

from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.plan.format_1 import upgrade_plan
from depool_ray.plan.format_2 import upgrade_to_3
from depool_ray.plan.stored import StoredPlan
from depool_ray.store.ownership import output_files
from depool_ray.store.records import RUN_FORMAT, RunInfo
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record


def read_plan(run: RunFolder) -> StoredPlan:
    """The run's current plan, in today's format. Raises BadInput if there is none to read."""
    location = run.location / "plan.json"
    if not location.stamp():
        raise BadInput(f"{run.location} holds no run. Name the folder that `grid` wrote.")
    try:
        return _read(run)
    except Damaged as error:
        fix = "Run the same grid again: it keeps the finished trials."
        raise BadInput(f"{location} is damaged. {fix}") from error


def write_plan(run: RunFolder, plan: StoredPlan) -> bool:
    """Make `plan` the run's current one, and return whether its trials are new here.

    If the plan before it had other trials, its tables and report move to earlier/. Its trials stay
    where they are, under their keys.
    """
    try:
        previous = _read(run)
    except Damaged:
        previous = None
    content = plan.model_dump(mode="json")
    has_new_trials = previous is None or previous.trials != plan.trials
    if previous and has_new_trials and (run.location / "trials.csv").stamp():
        _archive(run, previous)
    if previous is None or previous.model_dump(mode="json") != content:
        write_record(run.location / "plan.json", content)
    return has_new_trials


def _read(run: RunFolder) -> StoredPlan:
    content = read_record(run.location / "plan.json")
    if content["format"] > RUN_FORMAT:
        raise BadInput(
            f"{run.location} has format {content['format']}, and this release reads up to "
            f"{RUN_FORMAT}. Upgrade depool-ray."
        )
    if content["format"] == 1:
        content = upgrade_plan(content)
    if content["format"] <= 2:
        content = upgrade_to_3(content, (run.read_info() or RunInfo()).grid)
    return StoredPlan.model_validate(content)


def _archive(run: RunFolder, plan: StoredPlan) -> None:
    """Move the outputs that we wrote for `plan` to a folder of their own."""
    folder = run.location / f"earlier/{key_of(plan.model_dump(mode='json'))[:12]}"
    for location in output_files(run):
        (folder / location.relative_to(run.location)).write(location.read())
        location.delete()
    (folder / "plan.json").write((run.location / "plan.json").read())
