"""The refusal of a pattern that hands one file to two speakers, or to two visits."""

from collections.abc import Sequence

from depool_ray.corpora.manifest.columns import Columns
from depool_ray.corpora.manifest.files import PatternFiles
from depool_ray.corpora.numbers import fold_value
from depool_ray.corpora.table import Row
from depool_ray.errors import BadInput


def refuse_shared_files(found: PatternFiles, columns: Columns, kept: Sequence[Row]) -> None:
    """Raise BadInput if two examples get one file, with no times, channel or voice to part them.

    A row that `keep` leaves out still owns its files: p1 never gets those of a filtered p1a.
    """
    parting = [*columns.times.keys, *filter(None, [columns.channel, columns.voice, columns.turns])]
    kept_ids = {id(row) for row in kept}
    filtered = [row for row in columns.table if id(row) not in kept_ids]
    claimant: dict[object, Row] = {}
    seen = set()
    for row in [*kept, *filtered]:
        is_kept = id(row) in kept_ids
        share = tuple(fold_value(row[column]) for column in parting)
        values = found.values_of(row)
        claim = (values, share, _owner(row, columns) if is_kept else None)
        if claim in seen:
            continue
        seen.add(claim)
        for file in found.of(row):
            first = claimant.get((file.location, share))
            if first is None:
                if is_kept:
                    claimant[file.location, share] = row
                continue
            is_another_example = is_kept and _owner(first, columns) != _owner(row, columns)
            is_namesake = first["speaker"] != row["speaker"] and found.values_of(first) != values
            if is_another_example or is_namesake:
                raise _shared(found, found.folder.where(file.location), first, row)


def _owner(row: Row, columns: Columns) -> tuple[str, str]:
    return row["speaker"], fold_value(row["visit"]) if columns.has_visits else ""


def _shared(found: PatternFiles, name: str, first: Row, second: Row) -> BadInput:
    if first["speaker"] == second["speaker"]:
        return BadInput(
            f"`{found.option}` gives {name} to two visits of speaker {first['speaker']} (rows "
            f"{first.line} and {second.line}). Put {{visit}} in the pattern."
        )
    return BadInput(
        f"`{found.option}` gives {name} to both speaker {first['speaker']} and speaker "
        f"{second['speaker']}. Write the pattern so that it tells them apart. If they do share "
        "the file, give each their times, channel or voice."
    )
