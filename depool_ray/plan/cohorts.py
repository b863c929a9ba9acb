"""A cohort: a corpus, or one of its themes, with its usable examples and its folds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from depool_ray.audio.measure import MEASUREMENT_FORMAT
from depool_ray.audio.windows import spans_key
from depool_ray.corpora.records import Role
from depool_ray.corpora.visits import ranks
from depool_ray.errors import BadInput, some
from depool_ray.grid.schema import Grid
from depool_ray.keys import key_of
from depool_ray.plan.folds import Folds
from depool_ray.plan.members import SPEECH, FeatureTable, Member, Modality
from depool_ray.plan.stored import Assumptions, StoredCorpus
from depool_ray.problems import Exclusion, Problem, ProblemKind

MAX_SHUFFLES = 200
ROLES: tuple[Role, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Cohort:
    """What the tables and the report call a corpus."""

    source: str
    """The corpus's name in the grid, which its themes share."""
    theme: str | None
    format: str
    members: list[Member]
    """The examples that at least one backbone can use, in order of id."""
    modalities: list[Modality]
    """What it offers of all that the grid's backbones read."""
    folds: Folds
    problems: list[Problem] = field(default_factory=list)
    excluded: dict[str, Exclusion] = field(default_factory=dict)
    """The speakers of the label table who have no member, and why."""
    rows_filtered: int = 0
    assumptions: Assumptions = field(default_factory=Assumptions)
    person_of: dict[str, str] = field(default_factory=dict)
    """The speaker of every id in the label table."""
    distinct: list[tuple[str, ...]] = field(default_factory=list)
    """Sets of speakers who are different people. For a transfer, a tested and a trained one."""
    visit_order: dict[tuple[str, str], int] = field(default_factory=dict)
    """By speaker and visit, among all their visits that have a target."""
    feature_titles: dict[FeatureTable, list[str]] = field(default_factory=dict)
    shorter_clips_would_keep: int = 0
    """How many speakers have no clip, but would have one with `clips: {short: keep}`."""
    trains_models: ClassVar[bool] = True
    """False for a transfer, which is scored by another cohort's models."""

    @property
    def name(self) -> str:
        """Its name in tables."""
        return f"{self.source}/{self.theme}" if self.theme else self.source

    @property
    def is_synthetic(self) -> bool:
        """Whether its examples were generated."""
        return self.format == "synthetic"

    @cached_property
    def speakers(self) -> set[str]:
        """The speakers that its members belong to."""
        return {member.example.speaker for member in self.members}

    def having(self, modality: Modality) -> list[Member]:
        """The members that a backbone of this modality can use."""
        return [member for member in self.members if modality.is_in(member)]

    def targets_by_role(self, modality: Modality, fold: int) -> dict[Role, list[float]]:
        """The targets of the usable examples in each role of one fold."""
        targets: dict[Role, list[float]] = {role: [] for role in ROLES}
        for member in self.having(modality):
            role = self.folds.role(member.example.id, fold)
            if role is not None:
                targets[role].append(self.folds.targets[member.example.id])
        return targets

    def amounts(self, member: Member) -> dict[str, int]:
        """The member's clips and words, as far as the grid reads them."""
        amounts: dict[str, int] = {}
        for modality in self.modalities:
            amounts |= modality.amounts(member)
        return amounts

    def audio_key(self) -> str | None:
        """The digest of all that its measurements depend on. None if no audio is used."""
        return self._audio_key(trained_on=None)

    def _audio_key(self, trained_on: str | None) -> str | None:
        if SPEECH not in self.modalities:
            return None
        audio = [(member.example.id, spans_key(member.spans)) for member in self.having(SPEECH)]
        return key_of(MEASUREMENT_FORMAT, audio, trained_on)

    def stored(self) -> StoredCorpus:
        """The cohort as plan.json holds it."""
        speakers = dict.fromkeys(member.example.speaker for member in self.members)
        roles = []
        for fold in self.folds.roles:
            roles.append({speaker: fold[speaker] for speaker in speakers if speaker in fold})
        visits = [(member.example.speaker, member.example.visit or "") for member in self.members]
        order = ranks(sorted(visits, key=lambda visit: self.visit_order.get(visit, 0)))
        return StoredCorpus(
            format=self.format,
            source=self.source,
            theme=self.theme,
            synthetic=self.is_synthetic,
            splits=self.folds.splitter.name,
            roles=roles,
            examples=[one.stored(order[at]) for one, at in zip(self.members, visits, strict=True)],
            problems=self.problems,
            excluded=Counter(self.excluded.values()),
            rows_filtered=self.rows_filtered,
            assumptions=self.assumptions,
            distinct=self.distinct,
            audio_key=self.audio_key(),
        )


def why_unusable(cohort: Cohort, grid: Grid) -> Iterator[str]:
    """A message for each modality with which some fold could not be trained or scored."""
    for modality in cohort.modalities:
        lack = _first_lack(cohort, modality, grid)
        if lack is None:
            continue
        message = (
            f"corpus '{cohort.name}': too few speakers with {modality} "
            f"({len(cohort.having(modality))}): {lack}. Add speakers, or change `split_seed` or "
            "`splits`."
        )
        if modality == SPEECH and cohort.shorter_clips_would_keep:
            message += f" {advice_on_short_turns(cohort)}"
        skipped = [p for p in cohort.problems if p.kind is ProblemKind.SKIPPED]
        if skipped:
            message += f" Skipped: {some((f'{p.where}: {p.what}' for p in skipped), 3)}."
        yield message


def advice_on_short_turns(cohort: Cohort) -> str:
    """How to keep the speakers whose turns are all shorter than a clip."""
    return (
        f"Speakers with no turn as long as a clip are left out; `clips: {{short: keep}}` would "
        f"keep {cohort.shorter_clips_would_keep} of them."
    )


def permuted_folds(cohort: Cohort, grid: Grid, number: int) -> Folds:
    """Folds on shuffled targets, drawn again until they pass the check that the true ones did."""
    modalities_of = {}
    for member in cohort.members:
        modalities_of[member.example.id] = tuple(one.is_in(member) for one in cohort.modalities)
    for draw in range(MAX_SHUFFLES):
        folds = cohort.folds.permuted(modalities_of, [number, draw])
        if not any(why_unusable(replace(cohort, folds=folds), grid)):
            return folds
    raise BadInput(
        f"corpus '{cohort.name}' has too few usable speakers to shuffle. Set permutations: 0."
    )


def _first_lack(cohort: Cohort, modality: Modality, grid: Grid) -> str | None:
    """What the first unusable fold lacks, if any is unusable."""
    for fold in range(len(cohort.folds.roles)):
        for role, targets in cohort.targets_by_role(modality, fold).items():
            if role == "validation" and grid.protocol == "paper":
                continue
            for number, name in enumerate(cohort.folds.task.classes):
                if number not in targets:
                    return f"there is no {name} {role} speaker in fold {fold}"
            if len(targets) < 2:
                return f"fold {fold} has fewer than two {role} speakers"
    return None
