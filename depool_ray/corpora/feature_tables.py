"""Features that were made elsewhere: a table with a speaker column and numeric columns."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from depool_ray.corpora.feature_cells import FeatureCells, read_feature_cells
from depool_ray.corpora.feature_leaks import check_for_targets
from depool_ray.corpora.gaps import mean_of_known
from depool_ray.corpora.missing import MissingValues
from depool_ray.corpora.numbers import fold_value
from depool_ray.corpora.outcomes import names_an_outcome
from depool_ray.corpora.records import Example
from depool_ray.corpora.table import fold_title
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CorpusOptions, CorpusSpec, Manifest
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

CLINICAL_SPEAKER_TITLES = ["Participant_ID", "subject id"]
# Tables are often sorted by diagnosis, so a row's number or a file's can give the label away.
BOOKKEEPING = re.compile(
    r"unnamed\d*|index|level\d|x|row(id|number)?|no|number|"
    r"(record|subject|participant|patient|speaker)?id|speaker|subject|participant|file(name)?|name|"
    r"(visit|session|fold|split|segment|clip|turn|frame|chunk)(id|index|number)?|frametime|"
    r"(start|end|stop)(time)?|timestamp"
)


def read_feature_table(
    location: Location, examples: Sequence[Example], spec: CorpusSpec, problems: list[Problem]
) -> dict[str, np.ndarray]:
    """Each example's rows of a feature table, as float32 [rows, columns], by example id.

    `spec` is that of the examples' corpus. An example without a row is absent from the result.
    The columns depend on the table alone. A cell is NaN where the example has no value in that
    column at all. What is left out or missing joins `problems`.
    A column that repeats the label or score raises BadInput.
    """
    names = spec.columns if isinstance(spec, Manifest) else {}
    speaker_titles = [names.get("speaker", "speaker"), "speaker"]
    if not isinstance(spec, Manifest):
        speaker_titles += CLINICAL_SPEAKER_TITLES
    ids = {"speaker": speaker_titles}
    if any(example.visit is not None for example in examples):
        ids["visit"] = [names.get("visit", "visit"), "visit"]
    location.check_reachable()
    cells = read_feature_cells(
        location,
        ids,
        MissingValues(spec.missing if isinstance(spec, Manifest) else None),
        spec.encoding if isinstance(spec, CorpusOptions) else None,
        problems,
    )
    rows_of = _rows_by_example(cells, examples, problems)
    used = [example for example in examples if example.id in rows_of]
    means = np.stack([mean_of_known(cells.values[rows_of[example.id]]) for example in used])

    reasons = [_why_no_feature(cells, column) for column in range(len(cells.titles))]
    check_for_targets(cells, means, used, reasons, names.get("label", "label"), problems)
    _note_left_out(cells, reasons, problems)
    columns = [column for column, reason in enumerate(reasons) if reason is None]
    if not columns:
        raise BadInput(f"{location} has no column of numbers that could be a feature. Add one.")
    return _filled(cells, rows_of, columns, problems)


def _rows_by_example(
    cells: FeatureCells, examples: Sequence[Example], problems: list[Problem]
) -> dict[str, list[int]]:
    """The positions of each example's rows. Ids that match no example are listed."""
    id_of = {(example.speaker, fold_value(example.visit or "")): example.id for example in examples}
    speaker_of = _speakers_meant({speaker for speaker, _ in cells.ids}, examples)
    rows_of = defaultdict(list)
    unmatched: dict[str, None] = {}
    for position, (speaker, visit) in enumerate(cells.ids):
        example_id = id_of.get((speaker_of.get(speaker, ""), fold_value(visit)))
        if example_id is None:
            unmatched[f"{speaker}@{visit}" if visit else speaker or "(empty)"] = None
        else:
            rows_of[example_id].append(position)
    if not cells.ids:
        raise BadInput(f"{cells.name} has no rows. Add at least one for each speaker.")
    if not rows_of:
        raise BadInput(
            f"{cells.name}: none of its ids ({some(unmatched, 3)}) is in the "
            f"corpus ({some(id_of.values(), 3)}). Spell them alike."
        )
    respelled = [f"{typed} as {meant}" for typed, meant in speaker_of.items() if typed != meant]
    if respelled:
        what = f"{len(respelled)} of its ids differ from the corpus's in letter case or zeros"
        problems.append(
            Problem(cells.name, what, f"read {some(respelled, 3)}", ProblemKind.REPAIRED)
        )
    if unmatched:
        what = f"{len(unmatched)} of its ids have no label in the corpus: {some(unmatched, 20)}"
        problems.append(Problem(cells.name, what, "skipped their rows", ProblemKind.SKIPPED))
    return rows_of


def _speakers_meant(typed_ids: set[str], examples: Sequence[Example]) -> dict[str, str]:
    """The corpus's speaker for each id of the table. 36 is 0036 only if nothing else could be."""
    speakers = {example.speaker for example in examples}
    meant = {typed: typed for typed in typed_ids & speakers}
    alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, ids in enumerate([typed_ids, speakers]):
        for name in sorted(ids):
            alike[_loose_id(name)][side].append(name)
    for in_table, in_corpus in alike.values():
        if len(in_table) == len(in_corpus) == 1:
            meant[in_table[0]] = in_corpus[0]
    return meant


def _loose_id(name: str) -> str:
    folded = fold_value(name)
    return folded.lstrip("0").zfill(1) if folded.isdecimal() else folded


def _why_no_feature(cells: FeatureCells, column: int) -> str | None:
    title = cells.titles[column]
    if cells.is_text[column]:
        return "text"
    if not title or BOOKKEEPING.fullmatch(fold_title(title)):
        return "ids, positions or times"
    if names_an_outcome(title):
        return "a diagnosis or a questionnaire"
    if np.isnan(cells.values[:, column]).mean() > 0.5:
        return "no value in most rows"
    return None


def _note_left_out(
    cells: FeatureCells, reasons: Sequence[str | None], problems: list[Problem]
) -> None:
    titles_of = defaultdict(list)
    for title, reason in zip(cells.titles, reasons, strict=True):
        if reason:
            titles_of[reason].append(title[:60] or "(untitled)")
    for reason, titles in titles_of.items():
        what = f"these columns hold {reason}: {some(titles, 20)}"
        problems.append(Problem(cells.name, what, "not used as features", ProblemKind.NOTE))


def _filled(
    cells: FeatureCells,
    rows_of: dict[str, list[int]],
    columns: list[int],
    problems: list[Problem],
) -> dict[str, np.ndarray]:
    """Give a missing cell the mean of its example's other rows.

    Where there is none it stays NaN, and each trial fills it from its own training speakers.
    """
    features = {}
    empty_rows = 0
    gaps_by_column = np.zeros(len(columns), dtype=int)
    for example_id, positions in rows_of.items():
        rows = cells.values[positions][:, columns]
        has_values = ~np.isnan(rows).all(axis=1)
        empty_rows += int((~has_values).sum())
        rows = rows[has_values]
        if len(rows):
            gaps = np.isnan(rows)
            gaps_by_column += gaps.sum(axis=0)
            features[example_id] = np.where(gaps, mean_of_known(rows), rows).astype(np.float32)
    if empty_rows:
        what = f"{empty_rows} of its rows have no values"
        problems.append(Problem(cells.name, what, "skipped them", ProblemKind.SKIPPED))
    if gaps_by_column.any():
        titles = [cells.titles[columns[at]] for at in np.flatnonzero(gaps_by_column)]
        what = f"{gaps_by_column.sum()} of its cells have no value, in: {some(titles)}"
        action = "gave each the mean of its example's other rows, or else of the training speakers"
        problems.append(Problem(cells.name, what, action, ProblemKind.REPAIRED))
    return features
