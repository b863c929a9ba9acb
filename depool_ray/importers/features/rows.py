"""Which rows of a feature table are whose: by speaker and visit, `keep`, corpus and theme."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.ranges import parse_range
from depool_ray.importers.features.cells import FeatureCells, titles_of
from depool_ray.importers.files import AUDIO_SUFFIXES, fold_path
from depool_ray.importers.keep import kept_rows
from depool_ray.importers.tables.table import Row, Table, fold_title
from depool_ray.importers.tables.values import MissingValues, fold_value
from depool_ray.importers.voice_rows import refuse_several_voices
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.ids import cut_people, id_as_meant, ids_respelled
from depool_ray.study.records import Corpus

RowsOf = dict[str, list[int]]
"""By example id, the positions of its rows."""


def rows_by_theme(
    cells: FeatureCells, corpus: Corpus, spec: CorpusSpec, name: str, problems: list[Problem]
) -> dict[str | None, RowsOf]:
    """Each example's rows, by theme. Under None if the corpus or the table has no themes.

    `name` is the corpus's in the grid. The rows that are left out join `problems`.
    """
    table = cells.table
    if not table.rows:
        raise BadInput(f"{table.name} has no rows. Add at least one for each speaker.")
    keep, unapplied = _filters(table, corpus, spec, name)
    has_themes = bool(corpus.themes) and "theme" in table.titles
    if has_themes:
        keep[table.titles["theme"]] = _those_present(table, "theme", corpus.themes)
    elif corpus.themes:
        what = "has no column of themes"
        problems.append(Problem(table.name, what, "gave every theme the same rows"))
    rows = kept_rows(table, keep, MissingValues.of(spec), problems).rows
    if len(rows) < len(table.rows):
        what = f"{len(table.rows) - len(rows)} of its rows have another {' or '.join(keep)}"
        problems.append(Problem(table.name, what, "did not use them"))

    example_of = _examples_of_rows(cells, rows, corpus, spec, problems)
    rows = [row for row in rows if row.line in example_of]
    if unapplied and not (cells.is_by_file and corpus.owners):
        _check_rows_were_chosen(table, rows, unapplied, corpus, problems)
    refuse_several_voices(table, rows, keep, problems)

    theme_named = {fold_value(theme): theme for theme in corpus.themes}
    by_theme: dict[str | None, RowsOf] = {one: {} for one in corpus.themes} if has_themes else {}
    for row in rows:
        theme = theme_named.get(fold_value(row["theme"]))
        if theme or not has_themes:
            by_theme.setdefault(theme, {}).setdefault(example_of[row.line], []).append(row.line)
    return by_theme


def _filters(
    table: Table, corpus: Corpus, spec: CorpusSpec, corpus_name: str
) -> tuple[dict[str, list[str]], list[str]]:
    """`keep` for this table, by title; and the filters of a speaker's rows that it cannot apply."""
    ours_for = {fold_title(title): ours for ours, title in getattr(spec, "columns", {}).items()}
    keep, unapplied = {}, []
    for name, values in spec.keep.items():
        column = table.column_named(name) or table.column_named(
            ours_for.get(fold_title(name), name)
        )
        chose_people = corpus.filters.get(name) is False
        if column is None or column == "speaker":
            if not chose_people:
                unapplied.append(name)
        elif name not in corpus.filters:
            keep[table.titles[column]] = values
        # People were chosen by the label table, so this one may code their sex or site otherwise.
        elif not chose_people or _has_any(table, column, values) or table.varying_values(column):
            keep[table.titles[column]] = _those_present(table, column, values)

    # A table of one corpus may call it by another name, as may one whose ids are all apart.
    column = table.column_named("corpus")
    if column and table.titles[column] not in keep:
        if _has_any(table, column, [corpus_name]):
            keep[table.titles[column]] = [corpus_name]
        elif names := table.varying_values(column):
            raise BadInput(
                f"{table.name} gives an id rows in several corpora ({some(names)}), and none is "
                f"'{corpus_name}'. Give the corpus that name in the grid, or write "
                "`keep: {corpus: NAME}`."
            )
    return keep, unapplied


def _has_any(table: Table, column: str, values: Collection[str]) -> bool:
    return not set(map(fold_value, values)).isdisjoint(map(fold_value, set(table.cells(column))))


def _those_present(table: Table, column: str, values: Collection[str]) -> list[str]:
    """The values without those that only the label table has. If none is left, all of them."""
    present = [one for one in values if parse_range(one) or _has_any(table, column, [one])]
    return present or list(values)


def _check_rows_were_chosen(
    table: Table, rows: Sequence[Row], names: list[str], corpus: Corpus, problems: list[Problem]
) -> None:
    """Refuse a table that still has all the rows which `keep` chose among, or else warn."""
    counts = Counter(row["speaker"] for row in rows)
    before = {name: count for name, count in corpus.rows_before.items() if name in counts}
    if before and all(counts[name] == count for name, count in before.items()):
        raise BadInput(
            f"{table.name} has as many rows for each speaker as the label table had before "
            f"`keep`, and no column '{names[0]}' to choose them by. Add it, or remove the rows "
            "that are not wanted."
        )
    what = f"has no column {some(names)}, by which `keep` chooses a speaker's rows"
    action = "used all its rows; make sure that they are the ones to keep"
    problems.append(Problem(table.name, what, action))


def _examples_of_rows(
    cells: FeatureCells,
    rows: Sequence[Row],
    corpus: Corpus,
    spec: CorpusSpec,
    problems: list[Problem],
) -> dict[int, str]:
    """The example's id for each row that has one. The other rows join `problems`."""
    table = cells.table
    has_visits = any(example.visit is not None for example in corpus.examples)
    visit_column = table.column_named(titles_of("visit", spec)[0]) or table.column_named("visit")
    if has_visits and not (visit_column or cells.is_by_file):
        title = titles_of("visit", spec)[0]
        raise BadInput(f"{table.name} has no column '{title}', and the corpus has visits. Add it.")
    id_of = {}
    for example in corpus.examples:
        for name in {example.speaker, *example.own_ids} - corpus.unused_ids:
            id_of[name, fold_value(example.visit or "")] = example.id

    # A recording that the corpus does not list may be named after its speaker.
    name_in = {row["speaker"]: row["speaker"] for row in rows}
    owners = {}
    if cells.is_by_file:
        owners = _owners(name_in, corpus)
        name_in = {path: _path_parts(path)[-1] for path in name_in}
    typed = dict.fromkeys(name_in.values())
    known = {name for example in corpus.examples for name in (example.speaker, *example.own_ids)}
    meant = ids_respelled(typed, known, table.name, problems)
    if spec.person:  # the long ids may be in the feature table alone
        listed = {id_as_meant(name) for name in corpus.person_of}
        meant |= cut_people(spec.person, sorted(n for n in typed if id_as_meant(n) not in listed))

    example_of, unmatched = {}, []
    for row in rows:
        cell, visit = row["speaker"], row[visit_column] if has_visits and visit_column else ""
        name, visit = owners.get(cell, (meant.get(name_in[cell], ""), visit))
        if (name, fold_value(visit)) in id_of:
            example_of[row.line] = id_of[name, fold_value(visit)]
        else:
            unmatched.append(f"{cell}@{visit}" if visit else cell or "(empty)")
    unmatched = list(dict.fromkeys(unmatched))
    if not example_of:
        fix = "Spell them alike, or cut the person out of them with the option `person`."
        if cells.is_by_file:
            fix = "Name the recordings with `audio`, or add a column 'speaker'."
        raise BadInput(
            f"{table.name}: none of its ids ({some(unmatched, 3)}) is in the corpus "
            f"({some((example.id for example in corpus.examples), 3)}). {fix}"
        )
    if unmatched:
        what = f"{len(unmatched)} of its ids have no label in the corpus: {some(unmatched, 20)}"
        problems.append(Problem(table.name, what, "skipped their rows", ProblemKind.SKIPPED))
    return example_of


def _owners(files: Collection[str], corpus: Corpus) -> dict[str, tuple[str, str]]:
    """The id and visit of each file that the corpus knows, by the end of its path.

    One that `keep` left out, or that could be two people's, has empty ones.
    """
    owners_of = dict(corpus.owners)
    for example in corpus.examples if not owners_of else ():
        for turn in example.turns:
            owners_of.setdefault(turn.audio.path, set()).add((example.speaker, example.visit))
    paths_ending = defaultdict(list)
    for path in owners_of:
        for ending in _endings(path):
            paths_ending[ending].append(path)
    found = {}
    closest: dict[str, int] = defaultdict(int)
    for file in files:
        if ending := next((one for one in _endings(file) if one in paths_ending), ()):
            found[file] = ending
            path = paths_ending[ending][0]
            closest[path] = max(closest[path], len(ending))
    owners = {}
    for file, ending in found.items():
        path, *rivals = paths_ending[ending]
        owner, *others = owners_of[path]
        # controls/01.wav is not patients/01.wav, where the table has that too.
        if owner is None or others or rivals or len(ending) < closest[path]:
            owners[file] = "", ""
        else:
            owners[file] = owner[0], owner[1] or ""
    return owners


def _path_parts(path: str) -> list[str]:
    """The folders and the name of a recording, without its suffix or openSMILE's quotes."""
    path = path.strip("'").replace("\\", "/")
    stem, suffix = posixpath.splitext(path)
    return (stem if suffix.lower() in AUDIO_SUFFIXES else path).split("/")


def _endings(path: str) -> list[tuple[str, ...]]:
    """The ends of a path as they are compared, the longest first."""
    parts = _path_parts(fold_path(path))
    return [tuple(parts[first:]) for first in range(len(parts))]
