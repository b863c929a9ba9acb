"""A cohort: a corpus, or one of its themes, with its usable examples, targets and folds."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import ClassVar

import numpy as np

from depool_ray.audio.measure import MEASUREMENT_FORMAT
from depool_ray.audio.windows import spans_key
from depool_ray.backbones.spec import model_key
from depool_ray.dates import ranks
from depool_ray.errors import BadInput, some
from depool_ray.grid.schema import Grid
from depool_ray.keys import key_of
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.study.auto_turns import FoundTurns
from depool_ray.study.members import SPEECH, TURNS, Member, Modality, TurnsModality, voice_model_of
from depool_ray.study.records import Corpus, Example, Role, Roles
from depool_ray.study.shuffling import donors
from depool_ray.study.splitters import HeldOut, Sample, Splitter, group_name
from depool_ray.study.stored import Matching, StoredCorpus
from depool_ray.tasks import Task

MAX_SHUFFLES = 200
ROLES: tuple[Role, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Folds:
    """Each example's target, and each speaker's role in each fold. Themes share them."""

    sample: Sample
    splitter: Splitter
    roles: list[Roles]

    @property
    def task(self) -> Task:
        """What the targets mean."""
        return self.sample.task

    @property
    def targets(self) -> dict[str, float]:
        """By example."""
        return self.sample.targets

    @cached_property
    def speaker_of(self) -> dict[str, str]:
        """By example."""
        return {example.id: example.speaker for example in self.sample.examples}

    def role(self, example: str, fold: int) -> Role | None:
        """An example's role, which is its speaker's. None if this fold leaves the speaker out."""
        return self.roles[fold].get(self.speaker_of[example])

    def permuted(self, modalities_of: Mapping[str, Hashable], seed: Sequence[int]) -> "Folds":
        """Shuffle the targets of the examples in `modalities_of`, and make the folds again.

        A speaker's visits move together, to a speaker with the same modalities, and are repeated
        if that one has more. Folds that do not depend on the targets stay, and targets move within
        each role. Groups are respected, as study/shuffling.py says.
        """
        examples_of: dict[str, list[str]] = defaultdict(list)
        for example in modalities_of:
            examples_of[self.speaker_of[example]].append(example)
        fixed_roles = [] if self.splitter.reads_targets else self.roles
        kind_of = {}
        for speaker, examples in examples_of.items():
            modalities = frozenset(modalities_of[example] for example in examples)
            kind_of[speaker] = modalities, tuple(fold.get(speaker) for fold in fixed_roles)

        by_id = {example.id: example for example in self.sample.examples}
        shuffled = [by_id[example] for example in modalities_of]
        generator = np.random.default_rng([self.splitter.seed, *seed])
        targets = dict(self.targets)
        for speaker, donor in donors(shuffled, self.targets, kind_of, generator).items():
            for example, given in zip(examples_of[speaker], cycle(examples_of[donor])):
                targets[example] = self.targets[given]
        sample = replace(self.sample, targets=targets)
        new_roles = fixed_roles or self.splitter.split(sample)[: len(self.roles)]
        return Folds(sample, self.splitter, new_roles)


def make_folds(
    task: Task, examples: Sequence[Example], splitter: Splitter, problems: list[Problem]
) -> Folds:
    """The splitter's folds. A speaker who has no role is left out, and joins `problems`."""
    # Readers have left out the examples that have no target.
    targets = {example.id: getattr(example, task.target_column) for example in examples}
    _check_targets_vary(targets, task)
    roles = splitter.split(Sample(task, examples, targets))
    if isinstance(splitter, HeldOut):  # it decides how many folds, and validates within groups
        return Folds(Sample(task, examples, targets), splitter, roles)
    _check_groups_stay_together(examples, roles)
    if len(roles) != splitter.folds:
        what = f"has {len(roles)} folds, and the grid asks for {splitter.folds}"
        problems.append(Problem("splits", what, f"ran {min(len(roles), splitter.folds)}"))

    placed: set[str] = set().union(*roles)
    for speaker in dict.fromkeys(example.speaker for example in examples):
        if speaker not in placed:
            where, what = f"speaker {speaker}", "has no role in the splits"
            problems.append(Problem(where, what, "skipped the speaker", ProblemKind.SKIPPED))
    kept = [example for example in examples if example.speaker in placed]
    sample = Sample(task, kept, {example.id: targets[example.id] for example in kept})
    return Folds(sample, splitter, roles[: splitter.folds])


def _check_targets_vary(targets: Mapping[str, float], task: Task) -> None:
    values = set(targets.values())
    if len(values) > 1:
        return
    if not task.classes:
        found = f"all {len(targets)} scores are {values.pop():g}" if values else "nobody has one"
        raise BadInput(
            f"a {task.name} task needs scores that differ, and {found}. Check the table."
        )
    found = "no speaker has a label"
    if values:
        found = f"all {len(targets)} speakers are {task.classes[int(values.pop())]}"
    raise BadInput(f"one class only: {found}. Check the labels, and `positive` or `threshold`.")


def _check_groups_stay_together(examples: Sequence[Example], roles: list[Roles]) -> None:
    for number, fold in enumerate(roles):
        role_of: dict[str, Role] = {}
        for example in examples:
            role, group = fold.get(example.speaker), group_name(example)
            if role and role_of.setdefault(group, role) != role:
                raise BadInput(
                    f"fold {number} gives the group '{group}' two roles, {role_of[group]} and "
                    f"{role}. Give all its speakers one."
                )


@dataclass(frozen=True)
class Cohort:
    """What the tables and the report call a corpus."""

    source: str
    """The corpus's name in the grid, which its themes share."""
    theme: str | None
    format: str
    corpus: Corpus
    """As it was imported: its columns, and all its examples."""
    members: list[Member]
    """The examples that at least one backbone can use, in order of id."""
    modalities: list[Modality]
    """What it offers of all that the grid's backbones read."""
    folds: Folds
    problems: list[Problem] = field(default_factory=list)
    excluded: dict[str, Exclusion] = field(default_factory=dict)
    """The speakers of the label table who have no member, and why."""
    distinct: list[tuple[str, ...]] = field(default_factory=list)
    """Sets of speakers who are different people. For a transfer, a tested and a trained one."""
    shorter_clips_would_keep: int = 0
    """How many speakers have no clip, but would have one with `clips: {short: keep}`."""
    matching: Matching | None = None
    found_turns: FoundTurns | None = None
    """What `turns: auto` found in its corpus, with the recordings that were left out."""
    trains_models: ClassVar[bool] = True
    """False for a transfer, which is scored by another cohort's models."""

    @property
    def name(self) -> str:
        """Its name in tables."""
        return f"{self.source}/{self.theme}" if self.theme else self.source

    @property
    def held_out(self) -> str | None:
        """The column whose groups are never split between training and test."""
        return self.corpus.hold_out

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

    @property
    def hears(self) -> list[Modality]:
        """The ways in which its backbones read audio. A machine's text is one."""
        parts = [part for modality in self.modalities for part in modality.parts]
        if any(member.transcriber for member in self.members):
            parts.append(TURNS)
        return [part for part in parts if isinstance(part, TurnsModality)]

    def is_heard(self, member: Member) -> bool:
        """Whether some backbone can read the member's audio."""
        return any(modality.is_in(member) for modality in self.hears)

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
        if not self.hears:
            return None
        heard = filter(self.is_heard, self.members)
        audio = [(member.example.id, spans_key(member.measured_spans)) for member in heard]
        model = voice_model_of(self.members)
        prints = [model_key(model)] if model.location else []
        return key_of(MEASUREMENT_FORMAT, audio, trained_on, *prints)

    def stored(self) -> StoredCorpus:
        """The cohort as plan.json holds it."""
        speakers = dict.fromkeys(member.example.speaker for member in self.members)
        roles = []
        for fold in self.folds.roles:
            roles.append({speaker: fold[speaker] for speaker in speakers if speaker in fold})
        examples = sorted((one.example for one in self.members), key=lambda one: one.visit_order)
        order = ranks((example.speaker, example.id) for example in examples)
        transcribers = [one.transcriber for one in self.members if one.transcriber and one.words]
        channels = {turn.channel for one in self.members for turn in one.example.turns}
        return StoredCorpus(
            format=self.format,
            source=self.source,
            theme=self.theme,
            synthetic=self.is_synthetic,
            splits=self.folds.splitter.name,
            roles=roles,
            examples=[
                one.stored(order[one.example.speaker, one.example.id], self.is_heard(one))
                for one in self.members
            ],
            columns=self.corpus.columns,
            class_names=self.corpus.class_names,
            problems=self.problems,
            excluded=Counter(self.excluded.values()),
            rows_filtered=self.corpus.rows_filtered,
            assumptions=self.corpus.assumptions,
            distinct=self.distinct,
            matching=self.matching,
            held_out=self.held_out,
            transcribed_by=transcribers[0].name if transcribers else None,
            transcribed=len(transcribers),
            transcriber=transcribers[0] if transcribers else None,
            channels=sorted((one for one in channels if one is not None), key=str),
            with_other_turns=sum(bool(one.other_spans) for one in self.members),
            voice_model=voice_model_of(self.members),
            has_found_turns=any(member.has_found_turns for member in self.members),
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
        if SPEECH in modality.parts and cohort.shorter_clips_would_keep:
            message += f" {advice_on_short_turns(cohort)}"
        skipped = [p for p in cohort.problems if p.kind is ProblemKind.SKIPPED]
        if skipped:
            message += f" Skipped: {some((f'{p.where}: {p.what}' for p in skipped), 3)}."
        yield message


def common_classes(cohorts: Sequence[Cohort]) -> tuple[str, ...]:
    """The classes that all the cohorts have, however they spell them. Raises BadInput otherwise."""
    first, *others = cohorts
    ours = first.corpus.class_names
    for other in others:
        theirs = other.corpus.class_names
        if list(map(str.casefold, ours)) != list(map(str.casefold, theirs)):
            raise BadInput(
                f"a grid's corpora must have the same classes, and '{first.source}' has "
                f"{some(ours, 12)}, while '{other.source}' has {some(theirs, 12)}. Name them "
                "alike, choose the shared ones with `keep`, or give each corpus its own grid."
            )
    return ours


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
            if role == "test" and targets and cohort.held_out:
                continue  # a site may have one class, or one speaker
            for number, name in enumerate(cohort.folds.task.classes):
                if number not in targets:
                    return f"there is no {name} {role} speaker in fold {fold}"
            if len(targets) < 2:
                return f"fold {fold} has fewer than two {role} speakers"
    return None
