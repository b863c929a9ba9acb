"""The Python interface. These names are importable from `depool_ray` itself."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from depool_ray import pipeline
from depool_ray.analysis.results import AXES, Results
from depool_ray.errors import BadInput, suggest
from depool_ray.grid.load import load_grid
from depool_ray.grid.schema import Grid, HeadSpec
from depool_ray.heads.registry import Head
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import DamagedFeatures, NodeCache

if TYPE_CHECKING:
    from torch import nn

    from depool_ray.publishing.folder import Exported

__all__ = [
    "BadInput",
    "Checked",
    "Grid",
    "Results",
    "check",
    "compare",
    "export",
    "make_head",
    "open_run",
    "predict",
    "read_features",
    "run_grid",
]
PathOrUri = str | PathLike[str]
GridSource = PathOrUri | Mapping[str, Any] | Grid
Run = PathOrUri | Results


def run_grid(
    grid: GridSource,
    out: PathOrUri | None = None,
    store: PathOrUri | None = None,
    *,
    address: str | None = None,
    overrides: Sequence[str] = (),
    report: bool = True,
    callbacks: Sequence[Any] = (),
) -> Results:
    """Run whatever the grid still lacks, as `depool-ray grid` does, and return its results.

    `grid` is a path, a dict or a Grid. `overrides` are like `--set`, and `callbacks` go to Ray
    Tune. A Ray that is already started is used, and left running.

    Raises BadInput where the command exits with 2. Failed trials are rows of `.trials`, and
    recordings that were given up are rows of `.problems`.
    """
    source = load_grid(grid, overrides)
    run = pipeline.run_folder(source.grid, out)
    results, _ = pipeline.run_grid(source, FeatureStore.at(store), run, address, report, callbacks)
    return results


def open_run(run: PathOrUri) -> Results:
    """Open a run, finished or not. Its `.trials`, `.predictions` and more are DataFrames."""
    return Results.open(run)


@dataclass(frozen=True)
class Checked:
    """What a grid would do."""

    trials: int
    examples: pd.DataFrame
    """A row per corpus and usable speaker or visit: its `label`, and its clips or words."""
    problems: pd.DataFrame
    """The rows that problems.csv would start with."""
    figures: dict[str, Any] = field(repr=False)
    """All that `check --json` prints: folds, power, disk and time."""


def check(
    grid: GridSource,
    out: PathOrUri | None = None,
    store: PathOrUri | None = None,
    *,
    overrides: Sequence[str] = (),
) -> Checked:
    """Read the grid's corpora and size the job, as `depool-ray check` does. No model is run."""
    source = load_grid(grid, overrides)
    figures = pipeline.check(source, FeatureStore.at(store), pipeline.run_folder(source.grid, out))
    examples, problems = [], []
    for name, corpus in figures["corpora"].items():
        examples += [{"corpus": name, **example} for example in corpus["speakers"]]
        problems += [{"corpus": name, **problem} for problem in corpus["problems"]]
    return Checked(
        figures["trials"],
        pd.DataFrame(examples).rename(columns={"id": "speaker"}),
        pd.DataFrame(problems, columns=["corpus", "where", "what", "action", "kind"], dtype=str),
        figures,
    )


def predict(
    run: Run,
    files: PathOrUri | Sequence[PathOrUri] = (),
    *,
    text: str | Sequence[str] = (),
    speaker: str | None = None,
    channel: str | int | None = None,
    corpus: str | None = None,
    backbone: str | None = None,
    head: str | None = None,
    condition: str | None = None,
    seed: int | None = None,
    fold: int | None = None,
    trust_code: bool = False,
    score_unfamiliar: bool = False,
) -> pd.DataFrame:
    """Score recordings, texts or a manifest, as `depool-ray predict` does. Not a diagnosis.

    The arguments are that command's options. What cannot be scored gets NaN, and a `note`.
    """
    from depool_ray import prediction  # imported late, as the statistics are slow to load

    paths = [files] if isinstance(files, str | PathLike) else files
    texts = [text] if isinstance(text, str) else text
    if not len(paths) and not len(texts):
        raise BadInput("name a recording or a manifest, or give a `text`.")
    axes = zip(AXES, (corpus, backbone, head, condition, seed, fold), strict=True)
    choice = {axis: value for axis, value in axes if value is not None}
    names = [fspath(path) for path in paths]
    side = None if channel is None else str(channel)
    return prediction.predict(
        _opened(run), names, choice, list(texts), speaker, trust_code, score_unfamiliar, side
    )


def compare(first: Run, second: Run) -> pd.DataFrame:
    """Compare two runs as `depool-ray compare` does: a row per pair of corpora and `models`.

    `difference` is `first` less `second`. Its interval and `p` are for that row alone; `differs`
    is the claim, at one error rate for the whole table. `note` says how the runs were compared.
    """
    from depool_ray.report.terminal import comparison_table

    return comparison_table(_opened(first), _opened(second))


def export(run: Run, folder: PathOrUri) -> "Exported":
    """Write what may be published of a run: no speaker id, no path, nothing per speaker."""
    from depool_ray.publishing import folder as publishing

    return publishing.export(_opened(run), Location.parse(folder))


def _opened(run: Run) -> Results:
    return run if isinstance(run, Results) else Results.open(run)


def read_features(
    grid: GridSource,
    corpus: str,
    backbone: str,
    store: PathOrUri | None = None,
    *,
    overrides: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """Return each speaker's stored features as `[clips, layers, dim]`, memory-mapped.

    With visits the keys are `speaker@visit`. A frozen text encoder gives `[tokens, 1, dim]`, or
    only their mean if no network reads it.
    """
    feature_store = FeatureStore.at(store)
    plan = pipeline.plan_offline(load_grid(grid, overrides), feature_store)
    feature_sets = {}
    for axes, trial in plan.model_trials.items():
        if len(trial.inputs.features) == 1:  # neither an ensemble nor a fine-tuned encoder
            cell = f"{axes.corpus} x {axes.backbone}"
            if trial.head.is_network or cell not in feature_sets:
                feature_sets[cell] = trial.inputs
    name = f"{corpus} x {backbone}"
    if name not in feature_sets:
        raise BadInput(f"the grid stores no features for '{name}'. {suggest(name, feature_sets)}")
    inputs = feature_sets[name]
    try:
        mapped = NodeCache(feature_store, uuid.uuid4().hex).open(inputs.features[0])
    except DamagedFeatures as error:
        raise BadInput(
            f"{error} in {feature_store.location}. Run `depool-ray extract` on the grid."
        ) from error
    features = {}
    for example, (array, _) in zip(inputs.speakers, mapped, strict=True):
        features[example] = array.swapaxes(0, 1)
    return features


def make_head(name: str, **args: Any) -> "nn.Module":
    """Build a new head, by any name that a grid accepts.

    A speech head is called as `head(z[B, T, 256], mask[B, T])`. A text head needs `dims`, its
    encoders' widths, and is called on a list of `(states, mask)`, one pair per encoder.
    """
    spec = HeadSpec.model_validate({"name": name, "args": args})
    return Head.resolve(spec, Location.parse(".")).build()
