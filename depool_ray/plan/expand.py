"""A grid, expanded into keyed trials and the features that they need."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple, get_args

from depool_ray.audio.windows import Span
from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.corpora.records import Reading
from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Grid, Kind, Precision
from depool_ray.keys import key_of
from depool_ray.plan.cohorts import (
    Cohort,
    Member,
    note_shared_speakers,
    permuted_folds,
    read_cohorts,
    unusable_folds,
)
from depool_ray.plan.models import Models, resolve_models
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.training.recipe import Recipe
from depool_ray.training.trial import Inputs, Split, Trial

MAX_TRIALS = 200_000
TOKENS_PER_WORD = 1.5


class Axes(NamedTuple):
    corpus: str
    backbone: str
    head: str
    condition: str
    seed: int
    fold: int
    permutation: int
    """0 for the true labels."""


class Source(NamedTuple):
    """What one speaker's features are made from."""

    ref: FeatureRef
    spans: tuple[Span, ...]
    text: str
    size: int

    @property
    def units(self) -> int:
        """Of work: clips, or one for a text."""
        return sum(span.clips for span in self.spans) or 1


@dataclass(frozen=True)
class Extraction:
    """One frozen model, and the speakers to pass through it."""

    key: str
    encoder: Encoder
    precision: Precision
    max_tokens: int
    sources: dict[FeatureRef, Source] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    grid: Grid
    cohorts: list[Cohort]
    models: Models
    trials: dict[Axes, Trial] = field(default_factory=dict)
    extractions: dict[str, Extraction] = field(default_factory=dict)

    def unpaired(self) -> list[str]:
        """What the grid names but no trial uses, for want of a partner of its kind."""
        named = {
            "corpus": [cohort.name for cohort in self.cohorts],
            "backbone": [backbone.name for backbone in self.models.backbones],
            "head": [head.name for head in self.models.heads],
        }
        used = {axis: {getattr(axes, axis) for axes in self.trials} for axis in named}
        return [
            f"{axis} '{name}'"
            for axis, names in named.items()
            for name in names
            if name not in used[axis]
        ]


def make_plan(
    source: GridFile, store: FeatureStore, online: bool, given_up: Mapping[str, str] | None = None
) -> Plan:
    """Raises BadInput with everything that is wrong, not only the first thing."""
    grid, complaints = source.grid, Complaints()
    models = resolve_models(source, store, online, complaints)
    repeats = len(grid.conditions) * len(grid.seeds) * (1 + grid.permutations)
    _limit_trials(
        repeats * grid.folds * len(grid.corpora) * min(map(models.pairs, models.kinds), default=0)
    )
    # With no valid pair the corpora are read all the same, to report their faults too.
    kinds = models.kinds or frozenset(get_args(Kind))
    cohorts: list[Cohort] = []
    for name, spec in grid.corpora.items():
        with complaints.gather(f"corpus '{name}': "):
            cohorts += read_cohorts(
                name, spec, grid, Reading(source.folder, kinds, store, name), given_up or {}
            )
    for cohort in cohorts:
        complaints.causes += unusable_folds(cohort, grid)
    if len({cohort.name for cohort in cohorts}) < len(cohorts):
        complaints.add("a corpus has the name of another's theme. Rename it.")
    complaints.raise_any()
    if not any(cohort.kinds for cohort in cohorts):
        raise BadInput(
            f"no corpus fits any backbone: the grid needs {' or '.join(sorted(kinds))}, and "
            f"{some(grid.corpora)} has none. Change the backbones and heads, or the corpus."
        )
    _limit_trials(
        repeats * sum(len(c.folds.roles) * models.pairs(kind) for c in cohorts for kind in c.kinds)
    )
    note_shared_speakers(cohorts)
    plan = Plan(grid, cohorts, models)
    for cohort in cohorts:
        plan.trials.update(_trials(plan, cohort))
    return plan


def _limit_trials(count: int) -> None:
    if count > MAX_TRIALS:
        raise BadInput(
            f"the grid has at least {count:,} trials, over the limit of {MAX_TRIALS:,}. Split it, "
            "or use fewer seeds or permutations."
        )


def _trials(plan: Plan, cohort: Cohort) -> Iterator[tuple[Axes, Trial]]:
    grid, models = plan.grid, plan.models
    dealings = [
        cohort.folds,
        *(permuted_folds(cohort, grid, n + 1) for n in range(grid.permutations)),
    ]

    @cache
    def split(kind: Kind, permutation: int, fold: int) -> Split:
        folds, speakers = dealings[permutation], [m.speaker.id for m in cohort.having(kind)]
        return Split(
            tuple(folds.labels[s] for s in speakers), tuple(map(folds.roles[fold].get, speakers))
        )

    for backbone in (b for b in models.backbones if b.kind in cohort.kinds):
        heads = [head for head in models.heads if head.kind == backbone.kind]
        for condition, recipes in models.recipes.items():
            recipe = recipes[backbone.kind]
            inputs = _inputs(plan, backbone, cohort.having(backbone.kind), recipe)
            for permutation, head, seed, fold in product(
                range(len(dealings)), heads, grid.seeds, range(len(cohort.folds.roles))
            ):
                axes = Axes(
                    cohort.name, backbone.name, head.name, condition, seed, fold, permutation
                )
                yield (
                    axes,
                    Trial(
                        inputs,
                        split(backbone.kind, permutation, fold),
                        head,
                        recipe,
                        seed,
                        not permutation,
                    ),
                )


def _inputs(plan: Plan, backbone: Backbone, members: list[Member], recipe: Recipe) -> Inputs:
    """Also enters the features that these inputs read into the plan's extractions."""
    speakers = tuple(member.speaker.id for member in members)
    if recipe.finetune:
        return Inputs(backbone, speakers, texts=tuple(member.speaker.text for member in members))
    features, size = [], 0
    for encoder in backbone.encoders:
        key = encoder.key(plan.grid.precision, recipe.max_tokens)
        extraction = plan.extractions.setdefault(
            key, Extraction(key, encoder, plan.grid.precision, recipe.max_tokens)
        )
        sources = [_source(extraction, member) for member in members]
        extraction.sources.update((source.ref, source) for source in sources)
        features.append(tuple(source.ref for source in sources))
        size += sum(source.size for source in sources)
    return Inputs(backbone, speakers, tuple(features), size=size)


def _source(extraction: Extraction, member: Member) -> Source:
    encoder = extraction.encoder
    row_bytes = 4 * (encoder.dim or 0)
    if encoder.kind == "text":
        text = member.speaker.text
        tokens = min(extraction.max_tokens, int(TOKENS_PER_WORD * member.words) + 2)
        return Source(FeatureRef(extraction.key, key_of(text)), (), text, tokens * row_bytes)
    spans = tuple(span for span in member.spans if span.clips)
    size = member.clips * (encoder.layers or 0) * row_bytes
    return Source(FeatureRef(extraction.key, member.audio_key), spans, "", size)
