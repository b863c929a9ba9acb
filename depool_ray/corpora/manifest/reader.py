"""From a manifest's rows to examples: who they are, their targets, and what is heard or read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from depool_ray.corpora.files import merge_encoding_notes
from depool_ray.corpora.manifest.attributes import read_attributes
from depool_ray.corpora.manifest.columns import (
    Columns,
    chooses_within_speakers,
    kept_rows,
    read_columns,
    refuse_interviewer_rows,
    rows_before,
)
from depool_ray.corpora.manifest.contents import Contents
from depool_ray.corpora.manifest.targets import Targets
from depool_ray.corpora.named.tree import clinical_format, format_advice
from depool_ray.corpora.records import Corpus, Example, Reading
from depool_ray.corpora.tables.table import Row, fold_title
from depool_ray.corpora.tables.values import fold_value, without_zero_decimals
from depool_ray.errors import BadInput, Complaints
from depool_ray.grid.corpus_options import Manifest
from depool_ray.problems import Exclusion, Problem
from depool_ray.store.location import Location


def read(spec: Manifest, reading: Reading) -> Corpus:
    """Read a manifest. Raises BadInput with every mistake that can be found at once."""
    location = Location.parse(spec.path, reading.folder)
    location.check_reachable()
    if location.is_folder():
        fix = "Name the table in it, or let `depool-ray init` look at the folder."
        looks_like = clinical_format(location)
        if looks_like:
            fix = format_advice(looks_like)
        raise BadInput(f"{location} is a folder, and a manifest is a table. {fix}")
    problems: list[Problem] = []
    columns = read_columns(location, spec, reading.kinds, problems)
    keep = {}
    for name, values in spec.keep.items():  # the rest choose only the rows of feature tables
        if columns.table.column_named(name) or fold_title(name) not in reading.feature_tags:
            keep[name] = values
    spec = spec.model_copy(update={"keep": keep})
    rows = kept_rows(columns.table, spec.keep, problems)
    if reading.kinds and not columns.has_turn_files:
        refuse_interviewer_rows(columns.table, rows, spec)

    complaints = Complaints()
    targets = Targets(spec, reading.task, columns.table)
    rows_of = _rows_by_example(columns, rows, complaints)
    with complaints.gather():
        targets.check(rows, problems)
    complaints.raise_any()

    examples = []
    for (speaker, visit), own_rows in rows_of.items():
        with complaints.gather():
            example = targets.example(speaker, visit, own_rows, problems)
            if example:
                examples.append(example)
    attributes = read_attributes(columns, spec, rows_of, examples, problems)

    contents = Contents(spec, columns, rows, location.parent, reading.kinds, problems, complaints)
    theme_names = _first_spellings(rows, "theme")
    themes = defaultdict(list)
    for position, example in enumerate(examples):
        own_rows = rows_of[example.speaker, example.visit]
        example = replace(example, attributes=attributes[example.speaker, example.visit])
        if theme_names:
            for theme, part in _rows_by_theme(own_rows, theme_names, complaints).items():
                themes[theme].append(contents.fill(example, part))
        else:
            example = contents.fill(example, own_rows)
        examples[position] = example
    contents.finish()
    complaints.raise_any()
    return Corpus(
        examples,
        list(dict.fromkeys(merge_encoding_notes(problems))),  # rows may share a turn file
        dict(themes),
        excluded=_excluded(columns.table.rows, rows, examples),
        rows_filtered=len(columns.table.rows) - len(rows),
        filters={name: chooses_within_speakers(columns.table, name, keep[name]) for name in keep},
        rows_before=rows_before(columns.table, rows),
        ignored=columns.ignored,
    )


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
