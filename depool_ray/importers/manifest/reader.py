"""From a manifest's rows to examples: who they are, their targets, and what is heard or read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from depool_ray.errors import Complaints
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.keep import kept_rows
from depool_ray.importers.manifest.cells import Cells
from depool_ray.importers.manifest.columns import Columns, find_columns
from depool_ray.importers.manifest.contents import Contents
from depool_ray.importers.manifest.joining import refuse_repeated_rows
from depool_ray.importers.manifest.paths import with_path_columns
from depool_ray.importers.manifest.table import read_manifest, table_locations
from depool_ray.importers.manifest.targets import Targets
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row
from depool_ray.importers.tables.values import MissingValues, fold_value, without_zero_decimals
from depool_ray.importers.voice_rows import refuse_several_voices
from depool_ray.problems import Exclusion, Problem
from depool_ray.study.records import Corpus, Example


def read(spec: Manifest, reading: Reading) -> Corpus:
    """Read a manifest. Raises BadInput with every mistake that can be found at once."""
    problems: list[Problem] = []
    table = read_manifest(spec, reading, problems)
    columns = find_columns(table, spec, reading, problems)
    spec = spec.model_copy(update={"keep": reading.own_filters(spec.keep, table)})
    kept = kept_rows(table, spec.keep, MissingValues.of(spec), problems)
    rows = kept.rows
    refuse_repeated_rows(rows, columns.has_visits)
    if reading.kinds and not columns.has_turn_files:
        settled = [*spec.keep, *filter(None, [columns.voice])]
        refuse_several_voices(table, rows, settled, problems)

    complaints = Complaints()
    rows_of = _rows_by_example(columns, rows, complaints)
    examples = [Example(speaker, None, visit=visit) for speaker, visit in rows_of]
    targets = Targets(spec, reading.task, table)
    if reading.needs_labels:
        examples = targets.examples(rows_of, problems, complaints)
    headings = columns.headings | targets.headings(columns.headings)
    used = [row for example in examples for row in rows_of[example.speaker, example.visit]]
    cells = Cells(table, headings if reading.needs_labels else {}, spec, used)

    folder = spec.folder(reading.folder)
    contents = Contents(spec, columns, rows, folder, reading.kinds, problems, complaints)
    theme_names = _first_spellings(rows, "theme")
    themes = defaultdict(list)
    paths = {}
    for position, example in enumerate(examples):
        own_rows = rows_of[example.speaker, example.visit]
        example = replace(example, cells=cells.of_example(example.visit, own_rows) | example.cells)
        if theme_names:
            for theme, part in _rows_by_theme(own_rows, theme_names, complaints).items():
                answer = replace(example, cells=example.cells | cells.of_rows(part))
                themes[theme].append(contents.fill(answer, part))
                paths[example.id, theme] = contents.paths_of(part)
        else:
            example = contents.fill(example, own_rows)
            paths[example.id, ""] = contents.paths_of(own_rows)
        examples[position] = example
    contents.finish()
    complaints.raise_any()
    problems += cells.problems()
    corpus = Corpus(
        examples,
        problems,
        dict(themes),
        excluded=_excluded(table.rows, rows, examples),
        rows_filtered=len(table.rows) - len(rows),
        class_names=targets.class_names,
        uses=table.uses,
        files=frozenset([*table_locations(spec, reading.folder), *contents.turn_files_read]),
        headings=headings,
        filters=kept.within_speakers,
        rows_before=_rows_before(table.rows, rows),
        owners=contents.owners(rows_of) if reading.needs_owners else {},
    )
    return with_path_columns(corpus, paths, spec.audio or "")


def _rows_before(all_rows: Sequence[Row], kept: Sequence[Row]) -> dict[str, int]:
    """For each speaker who lost some rows but not all, how many they had."""
    before = Counter(row["speaker"] for row in all_rows)
    after = Counter(row["speaker"] for row in kept)
    return {speaker: before[speaker] for speaker in after if after[speaker] < before[speaker]}


def _rows_by_example(
    columns: Columns, rows: Sequence[Row], complaints: Complaints
) -> dict[tuple[str, str | None], list[Row]]:
    """The rows of each speaker and visit. The visit is None unless `columns` names one."""
    speakers = _first_spellings(rows, "speaker")
    visits: dict[str, str] = {}
    rows_of: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        speaker = row["speaker"]
        if not speaker:
            complaints.add(f"{row.where}: the speaker is empty. Give it on every row.")
        elif speakers[speaker.casefold()] != speaker:
            complaints.add(
                f"{row.where}: the speakers '{speakers[speaker.casefold()]}' and '{speaker}' "
                "differ only in letter case. Spell them alike if they are one person, or else "
                "rename one."
            )
        elif not columns.has_visits:
            rows_of[speaker, None].append(row)
        elif not row["visit"]:
            complaints.add(f"{row.where}: the visit is empty. Give it on every row.")
        elif "@" in row["visit"]:
            complaints.add(f"{row.where}: a visit's name cannot hold '@'. Rename it.")
        else:
            visit = visits.setdefault(fold_value(row["visit"]), without_zero_decimals(row["visit"]))
            rows_of[speaker, visit].append(row)
    return dict(rows_of)


def _rows_by_theme(
    rows: Sequence[Row], theme_names: dict[str, str], complaints: Complaints
) -> dict[str, list[Row]]:
    rows_of = defaultdict(list)
    for row in rows:
        if row["theme"]:
            rows_of[theme_names[row["theme"].casefold()]].append(row)
        else:
            complaints.add(f"{row.where}: the theme is empty. Give it on every row.")
    return rows_of


def _first_spellings(rows: Sequence[Row], column: str) -> dict[str, str]:
    """Each of a column's values in lower case, mapped to the way it is first written."""
    spellings: dict[str, str] = {}
    for row in rows:
        if row[column]:
            spellings.setdefault(row[column].casefold(), row[column])
    return spellings


def _excluded(
    all_rows: Sequence[Row], kept: Sequence[Row], examples: Sequence[Example]
) -> dict[str, Exclusion]:
    kept_speakers = _first_spellings(kept, "speaker")
    analysed = {example.speaker for example in examples}
    excluded = {}
    for folded, speaker in _first_spellings(all_rows, "speaker").items():
        if folded not in kept_speakers:
            excluded[speaker] = Exclusion.FILTERED
        elif kept_speakers[folded] not in analysed:
            excluded[kept_speakers[folded]] = Exclusion.NO_LABEL
    return excluded
