"""For each confound, the line of the grid that would settle it."""

import numpy as np

from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.findings import Remedy
from depool_ray.analysis.verdict.rivals import AMOUNT, RECORDING, VISIT, Rival, shared_groups
from depool_ray.importers.outcomes import names_a_circumstance, names_a_group
from depool_ray.problems import Control

# With more groups than this, exact matching leaves few speakers.
MOST_MATCHED_GROUPS = 6


def remedy_for(names: tuple[str, ...], separates: bool, baselines: Baselines) -> Remedy:
    """Return what to add to the grid, for a confound of these rivals."""
    dataset = baselines.dataset
    columns = [rival for rival in baselines.rivals if rival.name in names and rival.is_attribute]
    if columns:
        return _remedy_for_columns(columns, separates, baselines)
    if AMOUNT in names:
        return Remedy("symptoms", [*dataset.assumptions.symptoms, AMOUNT])
    if VISIT in names:
        first = dataset.examples.loc[dataset.examples["visit_order"] == 0, "visit"].mode()
        return Remedy("keep", {VISIT: first.iloc[0]})
    if dataset.second_voices and Control.OTHER_VOICE not in names:
        return Remedy("turns", "diarized/{speaker}.rttm")
    # An interviewer whom no turns mark changes the statistics of a recording, as a room does.
    telling = list(Control) if dataset.one_voice_assumed else [Control.SILENCE]
    untried = [control.value for control in telling if control not in dataset.asked_controls]
    if RECORDING in names and untried:
        return Remedy("controls", [*dataset.asked_controls, *untried])
    if Control.OTHER_VOICE in names:
        return Remedy("hold_out", "interviewer", new_column="interviewer")
    if dataset.task.has_threshold:
        return Remedy("match", [*dataset.matched_on, "setup"], new_column="setup")
    return Remedy("hold_out", "setup", new_column="setup")


def _remedy_for_columns(rivals: list[Rival], separates: bool, baselines: Baselines) -> Remedy:
    dataset = baselines.dataset
    variable = rivals[0].variables[0]
    titles = [rival.variables[0].name for rival in rivals]
    # Ignoring a true confound would make a false win.
    if separates and len(titles) == 1 and not names_a_circumstance(variable.name):
        return Remedy("ignore", [*dataset.assumptions.ignored, *titles])

    groups = shared_groups(variable.groups, dataset.units).max() if variable.names_groups else 0
    is_like_a_site = groups > (2 if names_a_group(variable.name) else MOST_MATCHED_GROUPS)
    if is_like_a_site and not dataset.held_out:
        return Remedy("hold_out", variable.name)
    if dataset.task.has_threshold:
        return Remedy("match", list(dict.fromkeys([*dataset.matched_on, *titles])))

    # Scores cannot be matched, so the cohort is narrowed to speakers who are alike.
    cells = dataset.examples["attributes"].map(lambda own: own.get(variable.name)).dropna()
    if variable.numbers is None or variable.groups.max() < 2 or isinstance(cells.iloc[0], str):
        return Remedy("keep", {variable.name: cells.mode().iloc[0]})
    low, high = np.nanquantile(variable.numbers, [0.25, 0.75])
    return Remedy("keep", {variable.name: f"{low:.3g}..{high:.3g}"})
