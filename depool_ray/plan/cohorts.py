"""A corpus made ready for trials: its usable speakers, its folds, and what was left out."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

from depool_ray.audio.windows import RATE, STRIDE, WINDOW, Span
from depool_ray.corpora.records import Corpus, Example, Reading, Role, Roles
from depool_ray.corpora.registry import read_corpus
from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import CorpusOptions, CorpusSpec
from depool_ray.grid.schema import Grid, Kind
from depool_ray.keys import key_of
from depool_ray.plan.recordings import Recordings, identical_audio
from depool_ray.problems import Problem
from depool_ray.store.location import Location
from depool_ray.training.splits import read_splits, rotations, shuffled

MAX_DRAWS = 200
DAIC_FORMATS = {"e-daic", "daic-woz"}
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THEIR_PUNCTUATION = "\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}{THEIR_PUNCTUATION}]+")


@dataclass(frozen=True)
class Member:
    speaker: Example
    spans: tuple[Span, ...]

    @cached_property
    def clips(self) -> int:
        return sum(span.clips for span in self.spans)

    @cached_property
    def words(self) -> int:
        return len(WORD.findall(self.speaker.text))

    @property
    def seconds(self) -> float:
        return sum(span.seconds for span in self.spans)

    @cached_property
    def audio_key(self) -> str:
        turns = [
            (span.digest, span.first, span.clips, span.frames) for span in self.spans if span.clips
        ]
        return key_of(RATE, WINDOW, STRIDE, turns)

    def has(self, kind: Kind) -> bool:
        return bool(self.clips if kind == "speech" else self.words)


@dataclass(frozen=True)
class Folds:
    """The label table and its folds, which every theme and kind of a corpus shares."""

    labels: dict[str, int]
    roles: list[Roles]
    origin: str
    split_seed: int

    def permuted(self, kinds_of: Mapping[str, Hashable], seed: Sequence[int]) -> "Folds":
        """Labels shuffled among speakers who have the same kinds of data, and folds made again.
        Given folds stand, and keep their class counts."""
        given = [] if self.origin == "ours" else self.roles
        alike = defaultdict(list)
        for speaker, kinds in kinds_of.items():
            alike[kinds, *(roles.get(speaker) for roles in given)].append(speaker)
        labels = shuffled(self.labels, list(alike.values()), [self.split_seed, *seed])
        return replace(
            self, labels=labels, roles=given or rotations(labels, len(self.roles), self.split_seed)
        )


@dataclass(frozen=True)
class Cohort:
    source: str
    theme: str | None
    format: str
    members: list[Member]
    kinds: list[Kind]
    folds: Folds
    problems: list[Problem] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.source}/{self.theme}" if self.theme else self.source

    def having(self, kind: Kind) -> list[Member]:
        return [member for member in self.members if member.has(kind)]

    def balance(self, kind: Kind, fold: int) -> dict[Role, list[int]]:
        """Per role, the negative and the positive speakers."""
        counts: dict[Role, list[int]] = {"train": [0, 0], "validation": [0, 0], "test": [0, 0]}
        for member in self.having(kind):
            if role := self.folds.roles[fold].get(member.speaker.id):
                counts[role][self.folds.labels[member.speaker.id]] += 1
        return counts


def read_cohorts(
    name: str, spec: CorpusSpec, grid: Grid, reading: Reading, given_up: Mapping[str, str]
) -> list[Cohort]:
    corpus = read_corpus(spec, reading)
    shared = list(corpus.problems)
    labels = _chosen_labels(corpus, spec)
    folds = _folds(name, spec, grid, corpus, labels, reading.folder, shared)
    parts: Mapping[str | None, list[Example]] = dict(corpus.themes.items()) or {
        None: corpus.examples
    }
    parts = {theme: [s for s in part if s.id in folds.labels] for theme, part in parts.items()}
    recordings = Recordings((s for part in parts.values() for s in part), reading.store, given_up)
    cohorts = []
    for theme, speakers in parts.items():
        problems, shared = shared, []  # the whole corpus's are listed once, with its first theme
        speakers = sorted(speakers, key=lambda speaker: speaker.id)
        members = [Member(speaker, recordings.spans(speaker, problems)) for speaker in speakers]
        offered: dict[Kind, bool] = {
            "speech": any(s.turns for s in speakers),
            "text": any(s.text for s in speakers),
        }
        kinds = [kind for kind, present in offered.items() if present and kind in reading.kinds]
        problems += _left_out(members, kinds)
        problems += identical_audio({member.speaker.id: member.spans for member in members})
        usable = [member for member in members if any(map(member.has, kinds))]
        cohorts.append(Cohort(name, theme, spec.format, usable, kinds, folds, problems))
    return cohorts


def permuted_folds(cohort: Cohort, grid: Grid, number: int) -> Folds:
    """Drawn until they pass the check that the true folds passed."""
    kinds_of = {m.speaker.id: tuple(map(m.has, cohort.kinds)) for m in cohort.members}
    for draw in range(MAX_DRAWS):
        folds = cohort.folds.permuted(kinds_of, [number, draw])
        if not any(unusable_folds(replace(cohort, folds=folds), grid)):
            return folds
    raise BadInput(
        f"corpus '{cohort.name}' has too few usable speakers to shuffle. Set permutations: 0."
    )


def unusable_folds(cohort: Cohort, grid: Grid) -> Iterator[str]:
    for kind in cohort.kinds:
        lacking = [
            f"{('negative', 'positive')[counts.index(0)]} {role} speaker in fold {fold}"
            for fold in range(len(cohort.folds.roles))
            for role, counts in cohort.balance(kind, fold).items()
            if 0 in counts and (role != "validation" or grid.protocol == "validation")
        ]
        if lacking:
            skipped = [
                f"{p.where}: {p.what}" for p in cohort.problems if p.action.startswith("skipped")
            ]
            yield (
                f"corpus '{cohort.name}': too few speakers with {kind} "
                f"({len(cohort.having(kind))}): there is "
                f"no {lacking[0]}. Add speakers, or change `split_seed` or `splits`."
                + f" Skipped: {some(skipped, 3)}."
                * bool(skipped)
            )


def note_shared_speakers(cohorts: Sequence[Cohort]) -> None:
    """Two corpora with the same people are not independent evidence."""
    sources: dict[str, list[Cohort]] = defaultdict(list)
    for cohort in cohorts:
        sources[cohort.source].append(cohort)
    for first, second in combinations(sources.values(), 2):
        formats = {first[0].format, second[0].format}
        same_ids = formats <= DAIC_FORMATS or (
            len(formats) == 1 and not formats & {"manifest", "synthetic"}
        )
        earlier = {mark for cohort in first for m in cohort.members for mark in _marks(m, same_ids)}
        shared = {
            m.speaker.id
            for cohort in second
            for m in cohort.members
            if _marks(m, same_ids) & earlier
        }
        if shared:
            what = f"shares {len(shared)} speakers with the corpus '{first[0].source}'"
            second[0].problems.append(
                Problem(second[0].source, what, "kept, but they are not independent evidence")
            )


def _marks(member: Member, by_id: bool) -> set[object]:
    """What recognizes a person in another corpus."""
    if by_id:
        return {member.speaker.id}
    marks: set[object] = {(span.digest, span.first) for span in member.spans}
    return marks | {(member.speaker.id, member.speaker.text)} if member.words else marks


def _chosen_labels(corpus: Corpus, spec: CorpusSpec) -> dict[str, int]:
    labels = {speaker.id: speaker.label for speaker in corpus.examples}
    if isinstance(spec, CorpusOptions) and (chosen := spec.speakers) is not None:
        if unknown := [speaker for speaker in chosen if speaker not in labels]:
            raise BadInput(
                f"`speakers` names {some(unknown)}, without a label in it. "
                f"{suggest(unknown[0], labels)}"
            )
        labels = {speaker: labels[speaker] for speaker in chosen}
    if len(classes := set(labels.values())) < 2:
        found = (
            f"all {len(labels)} speakers are {('negative', 'positive')[classes.pop()]}"
            if classes
            else "no speaker has a label"
        )
        raise BadInput(f"one class only: {found}. Check the labels, and `positive` or `threshold`.")
    return labels


def _folds(
    name: str,
    spec: CorpusSpec,
    grid: Grid,
    corpus: Corpus,
    labels: dict[str, int],
    folder: Location,
    problems: list[Problem],
) -> Folds:
    if spec.splits is None:
        return Folds(
            labels, rotations(labels, grid.folds, grid.split_seed), "ours", grid.split_seed
        )
    if spec.splits == "official":
        origin, roles = "official", corpus.official
        if not roles:
            raise BadInput(
                f"the {spec.format} format has no official splits. Name a table, or remove "
                "`splits`."
            )
    else:
        numbered = read_splits(Location.parse(spec.splits, folder), name)
        origin, roles = "table", list(numbered.values())
        if list(numbered) != list(range(len(roles))):
            what = f"numbers its folds {some(f'{fold:g}' for fold in numbered)}"
            problems.append(Problem("splits", what, "numbered them in that order, from 0"))
        known = {speaker.id for speaker in corpus.examples}
        if unknown := sorted({speaker for fold in roles for speaker in fold} - known):
            problems.append(
                Problem(
                    "splits", f"names speakers without a label: {some(unknown)}", "skipped them"
                )
            )
    if len(roles) != grid.folds:
        used = min(len(roles), grid.folds)
        problems.append(
            Problem(
                "splits",
                f"has {len(roles)} folds, and the grid asks for {grid.folds}",
                f"ran {used}",
            )
        )
    placed = {speaker for fold in roles for speaker in fold}
    problems += [
        Problem(f"speaker {s}", "has no role in the splits", "skipped the speaker")
        for s in labels
        if s not in placed
    ]
    return Folds(
        {s: label for s, label in labels.items() if s in placed},
        roles[: grid.folds],
        origin,
        grid.split_seed,
    )


def _left_out(members: list[Member], kinds: list[Kind]) -> Iterator[Problem]:
    lacks = {"speech": "has no full clip of 3 s", "text": "has no text"}
    for member in members:
        for kind in kinds:
            if not member.has(kind):
                action = (
                    f"skipped the speaker for {kind}" if len(kinds) > 1 else "skipped the speaker"
                )
                yield Problem(f"speaker {member.speaker.id}", lacks[kind], action)
