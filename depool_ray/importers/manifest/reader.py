"""From a manifest's rows to examples: who they are, their targets, and what is heard or read."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, Complaints
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.files import merge_encoding_notes
from depool_ray.importers.keep import kept_rows, own_filters
from depool_ray.importers.manifest.attributes import Attributes
from depool_ray.importers.manifest.columns import (
    Columns,
    read_columns,
    refuse_interviewer_rows,
    table_locations,
)
from depool_ray.importers.manifest.contents import Contents
from depool_ray.importers.manifest.joining import refuse_repeated_rows
from depool_ray.importers.manifest.targets import Targets
from depool_ray.importers.named.tree import clinical_format, format_advice
from depool_ray.importers.tables.table import Row, column_in_option
from depool_ray.importers.tables.values import MissingValues, fold_value, without_zero_decimals
from depool_ray.problems import Exclusion, Problem
from depool_ray.store.location import Location
from depool_ray.study.records import AS_ATTRIBUTE, Corpus, Example, Reading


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
    columns = read_columns(location, spec, reading, problems)
    table, missing = columns.table, MissingValues(spec.missing)
    spec = spec.model_copy(update={"keep": own_filters(table, spec.keep, reading)})
    kept = kept_rows(table, spec.keep, missing, problems)
    rows = kept.rows
    refuse_repeated_rows(rows, columns.has_visits)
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
    kept_ids = {id(row) for row in rows}
    left_out = [row for row in table if id(row) not in kept_ids]
    attributes = Attributes(
        table, rows_of, left_out + table.spare_rows, examples, missing, problems
    )
    uses = _read_attributes(attributes, columns, spec, reading)

    contents = Contents(spec, columns, rows, location.parent, reading.kinds, problems, complaints)
    theme_names = _first_spellings(rows, "theme")
    themes = defaultdict(list)
    for position, example in enumerate(examples):
        own_rows = rows_of[example.speaker, example.visit]
        example = replace(example, attributes=attributes.of[example.speaker, example.visit])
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
        filters=kept.within_speakers,
        rows_before=_rows_before(table.rows, rows),
        ignored=columns.ignored,
        columns=table.described(uses),
        files=frozenset([*table_locations(spec, reading.folder), *contents.turn_files_read]),
        owners=contents.owners(rows_of, left_out) if reading.needs_owners else {},
    )


def _read_attributes(
    attributes: Attributes, columns: Columns, spec: Manifest, reading: Reading
) -> dict[str, str]:
    """Read every column that may be an attribute. Returns the use of each column, by its key."""
    table = columns.table
    categorical = set()
    for name in spec.categorical:
        if not reading.is_only_in_features(name, table):
            categorical.add(column_in_option(table, "categorical", name))
    # These have a use even where they make no attribute.
    other_uses = {column_in_option(table, "keep", name): "used by `keep`" for name in spec.keep}
    for name in re.findall(r"\{([^{}:]+)", f"{spec.audio} {spec.turns}"):
        other_uses[table.column_named(name.strip()) or ""] = "used to find the files"
    other_uses[columns.channel or ""] = "used as the channel"
    uses = {}
    for column in table.titles:
        if column in columns.uses:
            uses[column] = columns.uses[column]
            continue
        use = attributes.read(column, column in categorical, quietly=column == columns.channel)
        if column in other_uses:
            use = other_uses[column] + (", and as an attribute" if use == AS_ATTRIBUTE else "")
        uses[column] = use
    return uses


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
