"""All that the verdict knows of one corpus, for speech or for text, as plain tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.answers import are_sites, trial_answers
from depool_ray.analysis.scores.summaries import with_source
from depool_ray.analysis.verdict.regression import centred_ranks, indicators
from depool_ray.backbones.encoder import Material
from depool_ray.plan.pooled_features import PooledFeatures, leading_components, read_pooled_features
from depool_ray.problems import ProblemKind
from depool_ray.study.table import Assumptions, Study
from depool_ray.tasks import Task

# The recording baseline counts as checked when this share of the examples with audio is measured.
ENOUGH_MEASURED = 0.9
OWN_PARTS = 5


@dataclass
class Dataset:
    """The examples that one kind of model uses in one corpus, and the trials' answers for them."""

    corpus: str
    kind: str
    task: Task
    study: Study
    examples: pd.DataFrame
    """Indexed by example id: the columns of `Results.examples`, and the `amount` of speech."""
    roles: np.ndarray
    """`[folds, examples]`: `train`, `validation`, `test`, or empty."""
    answers: pd.DataFrame
    """The finished trials, as `trial_answers` gives them."""
    conditions: list[str]
    """Those planned, finished or not."""
    models: int = 1
    """How many cells are planned, over all conditions."""
    features: np.ndarray | None = None
    """`[examples, components]`: the `leading_components` of all that the models read."""
    lacks_features: bool = False
    """Whether the run has not kept them, though it could. Fine-tuned models have none."""
    recording: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The statistics of the recording channel, indexed by example id."""
    recording_unmeasured: bool = False
    """Whether the models hear audio whose channel the run has not measured."""
    leaks: dict[ProblemKind, set[str]] = field(default_factory=dict)
    """The speakers that each kind of leak involves."""
    other_training: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"speaker": []}))
    """The `examples` of another corpus that the models trained on, as a transfer's did."""
    assumptions: Assumptions = field(default_factory=Assumptions)
    counts_symptoms: bool = False
    """Whether the declared symptoms are rivals all the same."""
    held_out: str | None = None
    """The attribute whose groups no model both trained and was tested on."""
    matched_on: tuple[str, ...] = ()
    controls: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The answers of each control whose trials have all finished."""
    missing_controls: dict[str, str | None] = field(default_factory=dict)
    """The grid's other controls: why each cannot run, or None if it is only unfinished."""
    without_controls: bool = False
    """Whether the models hear audio, and the grid asks for no control."""
    second_voices: set[str] = field(default_factory=set)
    """The speakers whose audio probably holds another voice too."""
    pair: tuple[int, ...] = ()
    """If it was cut from a dataset of many classes: the numbers that its two have there."""
    theme: str | None = None
    """Its theme, if its corpus has others of this kind to compare it with."""
    source: str = ""
    """That corpus's name in the grid."""

    @property
    def excused(self) -> tuple[str, ...]:
        """What is no rival, since the grid declares it a symptom."""
        return () if self.counts_symptoms else self.assumptions.symptoms

    @cached_property
    def targets(self) -> np.ndarray:
        """Each example's label or score."""
        return self.examples["target"].to_numpy(float)

    @cached_property
    def target_ranks(self) -> np.ndarray:
        """The targets' ranks, with 1 between the lowest and the highest, as between two labels."""
        ranks = centred_ranks(self.targets)
        return ranks / (np.ptp(ranks) or 1)

    @cached_property
    def people(self) -> np.ndarray:
        """Each example's speaker, as a number from 0."""
        return pd.factorize(self.examples["speaker"])[0]

    @cached_property
    def groups(self) -> np.ndarray:
        """What the folds keep together, by name: a site, a family, a matched set or a speaker."""
        return self.examples["group"].fillna(self.examples["speaker"]).to_numpy(str)

    @cached_property
    def has_sites(self) -> bool:
        """Whether speakers are compared within their groups, or else each group is one witness."""
        return are_sites(self.groups, self.people, self.targets)

    @cached_property
    def site_columns(self) -> np.ndarray:
        """A column of ones and zeros for each held-out site. Without sites, one of ones."""
        return indicators(self.groups if self.has_sites else np.zeros_like(self.people))

    @cached_property
    def units(self) -> np.ndarray:
        """Each example's independent witness, as a number: its group, or at a site its speaker."""
        return self.people if self.has_sites else pd.factorize(self.groups)[0]

    @cached_property
    def own_parts(self) -> list[np.ndarray]:
        """Masks that deal the witnesses into parts, to cross-validate outside the run's folds."""
        means = np.bincount(self.units, self.targets) / np.bincount(self.units)
        parts = (np.argsort(np.argsort(means, kind="stable")) % OWN_PARTS)[self.units]
        return [parts == part for part in np.unique(parts)] if parts.any() else []

    @property
    def speakers(self) -> int:
        """How many people the examples come from."""
        return int(self.people.max()) + 1

    @property
    def size(self) -> int:
        """How many speakers have any role. A transfer counts those of both corpora."""
        return self.speakers + self.other_training["speaker"].nunique()

    @cached_property
    def folds(self) -> list[int]:
        """The folds with a finished trial, or all of them while there is none."""
        return sorted(set(self.answers["fold"].tolist())) or list(range(len(self.roles)))

    @cached_property
    def partitions(self) -> list[list[int]]:
        """Each run of folds that tests every example once."""
        runs, run = [], []
        for fold in self.folds if (self.roles == "train").any() else []:
            run.append(fold)
            if ((self.roles[run] == "test").sum(axis=0) == 1).all():
                runs.append(run)
                run = []
        return runs

    @cached_property
    def fair_answers(self) -> pd.DataFrame:
        """The answers whose epoch was not picked on the test speakers."""
        return self.answers[self.answers["selection"] != "test-selected"]

    @cached_property
    def is_leaked(self) -> np.ndarray:
        """For each example, whether its speaker is part of a leak."""
        return self.examples["speaker"].isin(set().union(*self.leaks.values())).to_numpy()


def datasets_of(results: Results, answers: pd.DataFrame) -> list[Dataset]:
    """Return a dataset for each corpus and kind that has a planned trial."""
    plan, controls = results.stored_plan, results.controls
    pooled = read_pooled_features(results.folder)
    datasets = []
    themes = with_source(results.trials, results).groupby(["source", "kind"])["theme"].nunique()
    for (name, kind), planned in results.trials.groupby(["corpus", "kind"], sort=False):
        corpus = plan.corpora[name]
        materials = frozenset().union(*results.materials(name, kind))
        examples = _with_amounts(results.usable_examples(name, kind), materials)
        statistics = results.recording_statistics
        recording = statistics[statistics["corpus"] == name].drop(columns="corpus")
        recording = recording.set_index("example").reindex(examples.index).dropna(axis=1, how="all")
        measured = recording.notna().any(axis=1)[examples["clips"] > 0]
        backbones = set(planned["backbone"])
        kept = [one for one in pooled if one.corpus == name and one.backbone in backbones]
        dataset = Dataset(
            name,
            kind,
            results.task,
            results.study(name),
            examples,
            _roles(results, name, examples),
            answers[(answers["corpus"] == name) & (answers["kind"] == kind)],
            conditions=list(planned["condition"].unique()),
            models=len(planned.drop_duplicates(["condition", "backbone", "head"])),
            features=_features(kept, examples.index),
            lacks_features=not kept,
            recording=recording,
            recording_unmeasured="audio" in materials and not measured.mean() >= ENOUGH_MEASURED,
            leaks=_leaks(results, name, materials),
            assumptions=corpus.assumptions,
            held_out=corpus.held_out,
            matched_on=corpus.matching.on if corpus.matching else (),
            missing_controls=dict(corpus.skipped_controls),
            theme=corpus.theme if themes[corpus.source, kind] > 1 else None,
            source=corpus.source,
        )
        if "audio" in materials or corpus.transcribed:  # a machine writes down both voices
            dataset.second_voices = results.speakers_with(ProblemKind.SECOND_VOICE, name)
        for control, trials in _controls_for(controls[controls["corpus"] == name], kind, materials):
            dataset.missing_controls.pop(control, None)  # with no turns, it may still read words
            if (trials["status"] == "done").all():
                dataset.controls[control] = trial_answers(results, trials)
            else:
                dataset.missing_controls[control] = None
        has_controls = bool(dataset.controls or dataset.missing_controls)
        dataset.without_controls = "audio" in materials and not has_controls
        if name in results.transfers:
            dataset.without_controls = False  # it trains nothing
            dataset.other_training = results.usable_examples(results.transfers[name][0], kind)
            # Whatever picked the epoch, it was none of this corpus's speakers.
            dataset.answers = dataset.answers.assign(selection="transfer")
        datasets.append(dataset)
    return datasets


def _controls_for(
    controls: pd.DataFrame, kind: str, materials: frozenset[Material]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each control's trials. One that has both gives text models words, and others sound."""
    for control, trials in controls.groupby("control"):
        words, sound = trials[trials["reads_words"]], trials[~trials["reads_words"]]
        if "text" in materials and len(words) and (kind == "text" or sound.empty):
            yield str(control), words
        elif len(sound):
            yield str(control), sound


def _with_amounts(examples: pd.DataFrame, materials: frozenset[Material]) -> pd.DataFrame:
    """Index the examples by id, and add how much each says: seconds, or else words or rows."""
    examples = examples.set_index("example")
    amounts = {
        "audio": examples["seconds"].where(examples["clips"] > 0),
        "text": examples["words"],
        "table": examples["rows"],
    }
    return examples.assign(amount=amounts[min(materials, key=list(amounts).index)])


def _features(kept: list[PooledFeatures], examples: pd.Index) -> np.ndarray | None:
    """Join the backbones' features. An example that one of them cannot read gets its mean."""
    blocks = [
        one.table().reindex(examples, fill_value=0.0).to_numpy() for one in kept if one.values
    ]
    return leading_components(blocks) if blocks else None


def _roles(results: Results, corpus: str, examples: pd.DataFrame) -> np.ndarray:
    plan = results.stored_plan
    folds = []
    for role_of in plan.corpora[corpus].roles:
        folds.append([role_of.get(speaker, "") for speaker in examples["speaker"]])
    roles = np.array(folds, dtype="U10")
    if plan.protocol == "paper":
        roles[roles == "validation"] = "train"
    return roles


def _leaks(
    results: Results, corpus: str, materials: frozenset[Material]
) -> dict[ProblemKind, set[str]]:
    found: dict[ProblemKind, set[str]] = {}
    for leak in results.leaks[results.leaks["corpus"] == corpus].itertuples():
        found.setdefault(ProblemKind(leak.kind), set()).update(leak.speakers)
    if "text" not in materials:  # different people may read the same passage aloud
        found.pop(ProblemKind.SHARED_TEXT, None)
    return found
