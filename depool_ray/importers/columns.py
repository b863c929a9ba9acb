"""The last step of every importer: each column gets its kind from its cells.

One that has no kind is refused, since a rival that is dropped makes a false win.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean

from depool_ray.dates import as_dates
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.importers.features.titles import names_a_group
from depool_ray.importers.tables.values import (
    MissingValues,
    fold_value,
    is_number,
    parse_clock_time,
    parse_number,
)
from depool_ray.problems import Problem
from depool_ray.study.records import Corpus, Example
from depool_ray.study.table import (
    MOST_NAMES_PER_SPEAKER,
    Column,
    ColumnKind,
    ColumnRole,
    Value,
    group_named_by,
)

# A column with this share of numbers or dates is of that kind, and its other cells are missing.
MOSTLY = 0.8
# So few different values name groups, whatever they look like.
FEW = 4
# Groups are numbered 1, 2, 3 up to about this many.
MOST_NUMBERED = 12
MAX_GROUP_NAME = 80
OWN_TEXT = "(a text of their own)"
SPEAKER = "{speaker}"
USES = {
    ColumnRole.RIVAL: "used as a rival",
    ColumnRole.OUTCOME: "used as a measure of the illness",
    ColumnRole.SYMPTOM: "used as a symptom",
}

Said = list[tuple[str, str]]
"""A column's filled cells, each with its speaker: (speaker, cell)."""


@dataclass(frozen=True)
class Typed:
    """What a column's cells mean."""

    kind: ColumnKind
    meanings: Mapping[str, float | str]
    """By cell: its number, its day or its group. A cell that has none counts as missing."""
    is_free_text: bool = False
    """Whether most speakers have a text that nobody else has."""
    codes: Sequence[float] = ()
    """The numbers that seem to stand for "no value"."""


def kind_of(cells: Sequence[str], speakers: Sequence[str]) -> ColumnKind | None:
    """The kind of a column, given each cell's speaker. None if a grid would have to declare it."""
    missing = MissingValues(None)
    said = [(who, cell) for who, cell in zip(speakers, cells, strict=True) if cell not in missing]
    typed = _typed(said, len(set(speakers)), missing)
    return None if typed.is_free_text else typed.kind


def with_typed_columns(corpus: Corpus, spec: CorpusSpec) -> Corpus:
    """The corpus with its `columns`, and with each example's cells made into its `attributes`."""
    missing = MissingValues.of(spec)
    speakers = len({example.speaker for example in corpus.examples})
    problems, uses = list(corpus.problems), dict(corpus.uses)
    said_in: dict[str, Said] = defaultdict(list)
    for example in chain(corpus.examples, *corpus.themes.values()):
        for name, cells in example.cells.items():
            said_in[name] += [(example.speaker, cell) for cell in cells if cell]

    columns, typed_by_name, free_text = [], {}, []
    for name, heading in corpus.headings.items():
        role, use = heading.role, heading.use or "not used: it is empty"
        if role is ColumnRole.IGNORED:
            columns.append(Column(name, ColumnKind.GROUP, role))
            use = "not used: `ignore` names it"
        elif said_in[name] and role is not ColumnRole.ID:
            typed = _typed_as_declared(corpus, name, said_in[name], speakers, missing)
            # A column that the grid or the reader has a use for was not overlooked.
            if (
                typed.is_free_text
                and role is ColumnRole.RIVAL
                and heading.table
                and not heading.use
            ):
                free_text.append(heading.title)
            where = f"{heading.table}, column {heading.title}" if heading.table else name
            problems += _lost_cells(where, said_in[name], typed, missing)
            columns.append(Column(name, typed.kind, role))
            typed_by_name[name] = typed
            if role in USES:
                use = "; ".join(filter(None, [heading.use, f"{USES[role]} ({typed.kind})"]))
        if name in (*corpus.match_on, corpus.hold_out) and name not in typed_by_name:
            raise BadInput(
                f"`{'hold_out' if name == corpus.hold_out else 'match'}`: the column "
                f"'{heading.title}' is empty, is under `ignore`, or says who or where an example "
                "is. Name another."
            )
        uses[f"{heading.table or 'the corpus'}, {heading.title}"] = use
    if free_text:
        raise BadInput(
            f"most speakers have a text of their own in {some(map(repr, free_text), 50)}, so it "
            "cannot be tested as a rival of the voice. If it is only names, ids or notes, write "
            f"`ignore: {as_typed([*spec.ignore, *free_text])}` for the corpus. If it names groups, "
            "put it under `categorical`. Write numbers without units, and dates as 2024-01-31."
        )
    corpus = _with_attributes(corpus, typed_by_name, speakers)
    return replace(corpus, columns=columns, uses=uses, problems=problems)


def _with_attributes(corpus: Corpus, typed: Mapping[str, Typed], speakers: int) -> Corpus:
    """The corpus with a value for each typed column in place of each example's cells."""
    quantities = set()
    for name, one in typed.items():
        has_many = len(set(one.meanings.values())) > MOST_NAMES_PER_SPEAKER * speakers
        if one.kind is ColumnKind.NUMBER and has_many:
            quantities.add(name)

    def with_values(example: Example) -> Example:
        attributes = {}
        for name, cells in example.cells.items():
            meaning_of = typed[name].meanings if name in typed else {}
            meanings = [meaning_of[cell] for cell in cells if cell in meaning_of]
            if meanings:
                attributes[name] = _value(meanings, is_quantity=name in quantities)
        return replace(example, attributes=attributes, cells={})

    return corpus.with_each(with_values)


def _typed_as_declared(
    corpus: Corpus, name: str, said: Said, speakers: int, missing: MissingValues
) -> Typed:
    """A column's reader, or the grid, may know its kind."""
    cells = dict.fromkeys(cell for _, cell in said)
    kind = corpus.headings[name].kind
    if kind is ColumnKind.NUMBER:
        return Typed(kind, {cell: float(cell) for cell in cells})
    if kind is ColumnKind.GROUP:
        return Typed(kind, _spellings(cells))
    if name in corpus.assumptions.categorical:
        numbers = {cell: parse_number(cell) for cell in cells if is_number(cell)}
        return Typed(ColumnKind.GROUP, numbers if len(numbers) == len(cells) else _spellings(cells))
    typed = _typed(said, speakers, missing)
    values = set(typed.meanings.values())
    are_whole = all(isinstance(value, float) and value.is_integer() for value in values)
    if name in corpus.match_on and len(values) > FEW and are_whole:
        # Pairs must share a site, and only be near in years. No cell tells those apart.
        return replace(typed, kind=ColumnKind.GROUP if names_a_group(name) else ColumnKind.NUMBER)
    if name in (*corpus.match_on, corpus.hold_out) and OWN_TEXT in values:
        return Typed(ColumnKind.GROUP, _spellings(cells))  # a site of one speaker counts too
    return typed


def _typed(said: Said, speakers: int, missing: MissingValues) -> Typed:
    """Read a column as numbers, or else as dates, or else as groups."""
    counts = Counter(cell for _, cell in said)

    def is_most(cells: Collection[str]) -> bool:
        return sum(counts[cell] for cell in cells) >= MOSTLY * len(said)

    numbers = {cell: number for cell in counts if (number := _number(cell)) is not None}
    if is_most(numbers):
        if len(set(numbers.values())) <= FEW:
            return Typed(ColumnKind.GROUP, {**_spellings(counts), **numbers})
        return _typed_numbers(numbers, missing)
    with_digits = [cell for cell in counts if re.search(r"\d", cell)]
    readings = as_dates(with_digits) if is_most(with_digits) else []
    if len(readings) == 1:
        has_few = len(set(readings[0].values())) <= FEW
        return Typed(ColumnKind.GROUP if has_few else ColumnKind.DATE, readings[0])
    return _typed_texts(said, speakers)


def _number(cell: str) -> float | None:
    """A number, or a time such as 10:32 as one."""
    if is_number(cell):
        return parse_number(cell)
    return parse_clock_time(cell) if ":" in cell else None


def _typed_numbers(numbers: Mapping[str, float], missing: MissingValues) -> Typed:
    """An age of 999 would weaken the rival that the models must beat, so it is left blank."""
    codes = missing.codes_among(numbers.values())
    real = {cell: number for cell, number in numbers.items() if number not in codes}
    values = sorted(set(real.values()))
    is_numbering = values[0] in (0, 1) and values == [values[0] + n for n in range(len(values))]
    are_names = len(values) <= FEW or (is_numbering and len(values) <= MOST_NUMBERED)
    return Typed(ColumnKind.GROUP if are_names else ColumnKind.NUMBER, real, codes=codes)


def _typed_texts(said: Said, speakers: int) -> Typed:
    """Groups, by what speakers share: `ward/p1.txt` and `ward/p2.txt` are one.

    A text that only one speaker has can explain nothing, and may be private. Where there are many,
    as in a column of notes, they are one group, and the run stores none.
    """
    names = _spellings(cell for _, cell in said)
    for cell, speaker in _own_texts(said, names).items():
        without_id = without_own_id(cell, [speaker])
        if without_id != cell:
            names[cell] = re.sub(r"\d+", "#", without_id)
    own = _own_texts(said, names)
    owners = set(own.values())
    for cell in own:
        if len(owners) > FEW or len(cell) > MAX_GROUP_NAME:
            names[cell] = OWN_TEXT
    return Typed(ColumnKind.GROUP, names, is_free_text=len(owners) > max(FEW, speakers / 2))


def without_own_id(text: str, ids: Collection[str]) -> str:
    """The text with `{speaker}` wherever one of these ids stands in it: not in p10, for p1."""
    for name in ids:
        before = r"(?<!\d)" if name[0].isdecimal() else r"(?<![^\W\d_])"
        after = r"(?!\d)" if name[-1].isdecimal() else r"(?![^\W\d_])"
        if name.casefold() in text.casefold():
            text = re.sub(before + re.escape(name) + after, SPEAKER, text, flags=re.IGNORECASE)
    return text


def _spellings(cells: Iterable[str]) -> dict[str, str]:
    """Each cell, mapped to the way that it is first written, however it is typed."""
    first: dict[str, str] = {}
    return {cell: first.setdefault(fold_value(cell), cell) for cell in cells}


def _own_texts(said: Said, names: Mapping[str, str]) -> dict[str, str]:
    """The cells whose group has one speaker alone, each with that speaker."""
    speakers_in = defaultdict(set)
    for speaker, cell in said:
        speakers_in[names[cell]].add(speaker)
    return {cell: speaker for speaker, cell in said if len(speakers_in[names[cell]]) == 1}


def _value(meanings: Sequence[float | str], is_quantity: bool) -> Value:
    """What an example's rows say together: one value, a quantity's mean, or else shares."""
    if len(set(meanings)) == 1:
        return meanings[0]
    if is_quantity:
        return fmean(map(float, meanings))
    counts = Counter(map(group_named_by, meanings))
    return {group: count / len(meanings) for group, count in counts.items()}


def _lost_cells(where: str, said: Said, typed: Typed, missing: MissingValues) -> list[Problem]:
    """The problems that list the cells which count as missing, though they are filled."""
    problems = [missing.blanked(where, typed.codes)] if typed.codes else []
    lost = [cell for _, cell in said if cell not in typed.meanings]
    remarks = [cell for cell in lost if _number(cell) not in typed.codes]
    if remarks:
        what = f"holds numbers or dates, but for {len(remarks)} of its cells. Correct those"
        problems.append(Problem(where, what, "counted them as missing"))
    return problems
