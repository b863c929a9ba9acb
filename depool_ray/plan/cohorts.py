"""A cohort: a corpus, or one of its themes, with its usable examples and its folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from depool_ray.corpora.records import Role
from depool_ray.errors import BadInput, some
from depool_ray.grid.schema import Grid
from depool_ray.plan.folds import Folds
from depool_ray.plan.members import FeatureTable, Material, Member
from depool_ray.plan.stored import Assumptions
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.tasks import BINARY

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
    materials: list[Material]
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
    trained_on: "Cohort | None" = None
    """For a transfer, the cohort whose models score these members."""
    tested_on: "Cohort | None" = None
    """For a transfer, the cohort that these members belong to."""

    @property
    def name(self) -> str:
        """Its name in tables."""
        return f"{self.source}/{self.theme}" if self.theme else self.source

    @property
    def is_synthetic(self) -> bool:
        """Whether its examples, or those that its models trained on, were generated."""
        if self.trained_on is not None and self.trained_on.is_synthetic:
            return True
        return self.format == "synthetic"

    @cached_property
    def speakers(self) -> set[str]:
        """The speakers that its members belong to."""
        return {member.example.speaker for member in self.members}

    def having(self, material: Material) -> list[Member]:
        """The members that a backbone of this material can use."""
        return [member for member in self.members if member.has(material)]

    def targets_by_role(self, material: Material, fold: int) -> dict[Role, list[float]]:
        """The targets of the usable examples in each role of one fold."""
        targets: dict[Role, list[float]] = {role: [] for role in ROLES}
        for member in self.having(material):
            role = self.folds.role(member.example.id, fold)
            if role is not None:
                targets[role].append(self.folds.targets[member.example.id])
        return targets


def why_unusable(cohort: Cohort, grid: Grid) -> Iterator[str]:
    """A message for each material with which some fold could not be trained or scored."""
    for material in cohort.materials:
        lack = _first_lack(cohort, material, grid)
        if lack is None:
            continue
        message = (
            f"corpus '{cohort.name}': too few speakers with {material} "
            f"({len(cohort.having(material))}): {lack}. Add speakers, or change `split_seed` or "
            "`splits`."
        )
        if material == "speech" and cohort.shorter_clips_would_keep:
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
    materials_of = {}
    for member in cohort.members:
        materials_of[member.example.id] = tuple(map(member.has, cohort.materials))
    for draw in range(MAX_SHUFFLES):
        folds = cohort.folds.permuted(materials_of, [number, draw])
        if not any(why_unusable(replace(cohort, folds=folds), grid)):
            return folds
    raise BadInput(
        f"corpus '{cohort.name}' has too few usable speakers to shuffle. Set permutations: 0."
    )


def _first_lack(cohort: Cohort, material: Material, grid: Grid) -> str | None:
    """What the first unusable fold lacks, if any is unusable."""
    for fold in range(len(cohort.folds.roles)):
        for role, targets in cohort.targets_by_role(material, fold).items():
            if role == "validation" and grid.protocol == "paper":
                continue
            if cohort.folds.task is not BINARY:
                if len(targets) < 2:
                    return f"fold {fold} has fewer than two {role} speakers"
            elif 0 not in targets:
                return f"there is no negative {role} speaker in fold {fold}"
            elif 1 not in targets:
                return f"there is no positive {role} speaker in fold {fold}"
    return None
