"""Which of a run's trained models score new input."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.winner import best_cell, in_cells
from depool_ray.analysis.verdict import judge
from depool_ray.backbones.checkpoints import examine_folder
from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.errors import BadInput, suggest
from depool_ray.grid.schema import Kind
from depool_ray.heads.registry import Head
from depool_ray.screen import count, say, warn
from depool_ray.store.location import Location
from depool_ray.store.records import Status
from depool_ray.study.members import modality_of
from depool_ray.study.stored import StoredCorpus
from depool_ray.usercode import UserClass, current_source

CELL = ["corpus", "backbone", "head", "condition"]


@dataclass(frozen=True)
class ChosenModels:
    """The finished trials of one cell, whose answers are averaged."""

    trials: pd.DataFrame
    backbone: Backbone
    head: Head
    corpus_name: str
    corpus: StoredCorpus
    """What they were trained on."""
    options: dict[str, Any]
    """That corpus's options in the run's grid."""
    transcriber: Encoder | None
    """What wrote their texts, where they read text and recordings may be given."""


def usable_trials(results: Results) -> pd.DataFrame:
    """The finished trials that trained a model of their own, which rules out transfers."""
    corpora = results.stored_plan.corpora
    trained = [name for name, corpus in corpora.items() if corpus.trained_on is None]
    trials = results.trials
    return trials[(trials["status"] == Status.DONE) & trials["corpus"].isin(trained)]


def can_score(trials: pd.DataFrame, results: Results, kind: str) -> pd.Series:
    """Which trials can score this kind. Models of a machine's text can score recordings too."""
    corpora = results.stored_plan.corpora
    transcribed = [name for name in corpora if corpora[name].transcriber and kind == "speech"]
    return (trials["kind"] == kind) | trials["corpus"].isin(transcribed)


def kinds_scored(results: Results) -> set[str]:
    """Whether the run has models for speech, for text, or both."""
    trials = usable_trials(results)
    return {kind for kind in ("speech", "text") if can_score(trials, results, kind).any()}


def choose_models(
    results: Results, choice: Mapping[str, str | int], kind: Kind | None, trust_code: bool
) -> ChosenModels:
    """The models of the cell that `choice` names, or else of the one that the report names.

    `kind` is what they must be able to score. A manifest may hold either.
    """
    trials = usable_trials(results)
    if kind:
        trials = trials[can_score(trials, results, kind)]
    if trials.empty:
        fix = "Give texts with --text or as .txt files, and recordings as audio files."
        raise BadInput(f"the run has no finished {kind or 'speech or text'} trial. {fix}")
    for axis in CELL:
        if axis in choice:
            trials = _having(trials, axis, choice[axis])
    trials = _without_tables(trials, results)

    # The cell is chosen on all its seeds and folds, as the report chooses it.
    how = ""
    if len(results.trials[CELL].drop_duplicates()) > 1:
        trials, how = _preferring_those_that_add(trials, results)
    cells = len(trials[CELL].drop_duplicates())
    if cells > 1:
        trials = _best(trials, results)
        how = f", the best of {cells} on validation speakers{how}"
    for axis in ("seed", "fold"):
        if axis in choice:
            trials = _having(trials, axis, choice[axis])
    trials = trials.drop_duplicates("key")  # the linear head is one model for every seed

    first = trials.iloc[0]
    say(f"Scoring with {' x '.join(first[CELL])}{how}: {count(len(trials), 'model')}.")
    _warn_of_doubts(trials)
    backbone = results.stored_plan.backbones[first["backbone"]]
    head = results.stored_plan.heads[first["head"]]
    corpus = results.stored_plan.corpora[first["corpus"]]
    may_transcribe = kind != "text" and "text" in modality_of(backbone).kinds
    transcriber = corpus.transcriber if may_transcribe else None
    voice_model = corpus.voice_model if corpus.has_found_turns else None
    _check_checkpoints(filter(None, [*backbone.encoders, transcriber, voice_model]))
    if not trust_code:
        for code in (head.code, *(encoder.code for encoder in backbone.encoders)):
            _check_is_users_own(code)
    options = _options_of(corpus, results)
    return ChosenModels(trials, backbone, head, first["corpus"], corpus, options, transcriber)


def _options_of(corpus: StoredCorpus, results: Results) -> dict[str, Any]:
    """The corpus's options in the grid. Of several that were pooled, those that they share."""
    in_grid = results.info.grid.get("corpora", {})
    stored = results.stored_plan.corpora
    names = [stored[name].source if name in stored else name for name in corpus.pooled_from]
    first, *others = (in_grid.get(name, {}) for name in names or [corpus.source])
    return {
        key: value for key, value in first.items() if all(one.get(key) == value for one in others)
    }


def _having(trials: pd.DataFrame, axis: str, value: str | int) -> pd.DataFrame:
    """The trials with this value on an axis. A user's class may be named without its file."""
    names = list(trials[axis].unique())
    by_class = [name for name in names if str(name).endswith(f":{value}")]
    if value not in names and len(by_class) == 1:
        value = by_class[0]
    if value not in names:
        kind, known = trials["kind"].iloc[0], suggest(str(value), map(str, names))
        raise BadInput(f"no finished {kind} trial has the {axis} '{value}'. {known}")
    return trials[trials[axis] == value]


def _without_tables(trials: pd.DataFrame, results: Results) -> pd.DataFrame:
    backbones = results.stored_plan.backbones
    tables = [name for name in trials["backbone"].unique() if "table" in backbones[name].reads]
    others = trials[~trials["backbone"].isin(tables)]
    if others.empty:
        raise BadInput(
            f"'{tables[0]}' reads a table of features made elsewhere, so its models cannot score a "
            "recording. Add a backbone such as mfcc to the grid, or name one with --backbone."
        )
    if tables:
        say(f"Models of the table '{tables[0]}' cannot score a recording, and are passed over.")
    return others


def _preferring_those_that_add(trials: pd.DataFrame, results: Results) -> tuple[pd.DataFrame, str]:
    """The trials of the cells that add to the baselines, if any do, and words that say so."""
    adding = set().union(*(one.adding_cells for one in judge(results).judgements))
    adds = in_cells(trials, adding)
    if adding and not adds.any():
        warn("the report finds that other models add to the baselines, but not this one.")
    if adds.any() and not adds.all():
        return trials[adds], ", which adds to the baselines"
    return trials, ""


def _best(trials: pd.DataFrame, results: Results) -> pd.DataFrame:
    best = best_cell(trials, results.task)
    if best is None:
        open_axes = [f"--{axis}" for axis in CELL if trials[axis].nunique() > 1]
        raise BadInput(
            "a `paper` run has no validation scores to choose by. Name a cell with "
            f"{', '.join(open_axes)}."
        )
    for axis in CELL:
        trials = trials[trials[axis] == getattr(best, axis)]
    return trials


def _warn_of_doubts(trials: pd.DataFrame) -> None:
    collapsed = int(trials["collapsed"].sum())
    if collapsed:
        warn(
            f"{collapsed} of these {len(trials)} models collapsed: they gave every test speaker "
            "the same answer."
        )
    if trials["synthetic"].any():
        warn("these models were trained on synthetic data.")


def _check_checkpoints(encoders: Iterable[Encoder]) -> None:
    for encoder in encoders:
        if encoder.yardstick and encoder.yardstick.revision != encoder.revision:
            raise BadInput(
                f"'{encoder.name}' is computed otherwise than when these models were trained. Run "
                "the grid again, or name another --backbone."
            )
        is_folder = encoder.location.startswith("/")
        if is_folder and examine_folder(Location(encoder.location))[0] != encoder.revision:
            raise BadInput(
                f"the checkpoint in {encoder.location} has changed since the run. Restore it, or "
                "run the grid again."
            )


def _check_is_users_own(code: UserClass | None) -> None:
    """A run may come from someone else, so its code runs only if this user has the same file."""
    if code is not None and current_source(code.module) != code.source:
        raise BadInput(
            f"the run was trained with code from {code.module}, which is missing here or has "
            "changed. Pass --trust-code to run the copy in the run's plan.json."
        )
