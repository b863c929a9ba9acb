"""A user's own corpus: a table with a row per turn."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from depool_ray.corpora.attributes import read_attributes
from depool_ray.corpora.records import Corpus, Example, Reading, Turn
from depool_ray.corpora.table import Row, Table, fold_title, read_table
from depool_ray.errors import BadInput, Complaints, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.problems import Problem
from depool_ray.store.location import Location

OUR_COLUMNS = ("speaker", "label", "audio", "start", "end", "text", "theme")
SECONDS = ("", " s", " sec", " secs", " seconds")
# Were these taken for attributes, whole recordings would be used, with the interviewer in them.
TIME_TITLES = {
    column: ["".join(parts) for parts in product(names, ("", " time"), SECONDS)]
    for column, names in (("start", ["start", "begin"]), ("end", ["end", "stop"]))
}
# These may be in another unit, or no time in a recording at all, so they are never guessed at.
PERHAPS_TIMES = re.compile(
    r"(turn|segment|t)?(start|begin|end|stop|onset|offset|from|to|tmin|tmax|dur|duration)(time)?"
    r"(s|secs?|seconds|ms|msec|milliseconds|min|minutes|samples?|frames?)?"
)
YES_OR_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}


def read(spec: Manifest, reading: Reading) -> Corpus:
    location = Location.parse(spec.path, reading.folder)
    location.check_reachable()
    titles = {column: [column] for column in OUR_COLUMNS} | TIME_TITLES
    titles.update((column, [title]) for column, title in spec.columns.items())
    needed: dict[str, list[str]] = {
        column: titles[column] for column in ("speaker", "label", *spec.columns)
    }
    table = read_table(location, needed, titles)
    if not {"audio", "text"} & set(table.titles):
        raise BadInput(
            f"{location} has no column 'audio' or 'text'. {suggest('audio', table.titles.values())}"
        )
    if not table.rows:
        raise BadInput(f"{location} has no rows yet. Add one for each recording or text.")
    return _ManifestReader(spec, table, location.parent, reading).read()


class _ManifestReader:
    def __init__(self, spec: Manifest, table: Table, folder: Location, reading: Reading) -> None:
        self.spec, self.table, self.folder, self.kinds = spec, table, folder, reading.kinds
        self.complaints = Complaints()
        self.problems: list[Problem] = []
        self.absent: list[str] = []
        self.listing = cache(_listing)

    def read(self) -> Corpus:
        rows_of = self._grouped("speaker", self.table.rows)
        self._check_label_values()
        self.complaints.raise_any()
        if "speech" in self.kinds:
            self._note_unread_times()
        others = [column for column in self.table.titles if column not in OUR_COLUMNS]
        attributes = read_attributes(self.table, others, rows_of, self.problems)
        speakers, themes = [], defaultdict(list)
        theme_names = {row["theme"].casefold(): row["theme"] for row in reversed(self.table.rows)}
        for name, rows in rows_of.items():
            with self.complaints.gather():
                if (label := self._label(name, rows)) is None:
                    continue
                speaker = Example(name, label, attributes=attributes[name])
                if not any(theme_names):
                    speakers.append(self._filled(speaker, rows))
                    continue
                speakers.append(speaker)
                for theme, part in self._grouped("theme", rows).items():
                    themes[theme_names[theme.casefold()]].append(self._filled(speaker, part))
        if self.absent:
            self._complain_of_absent_audio()
        self.complaints.raise_any()
        return Corpus(speakers, self.problems, dict(themes))

    def _complain_of_absent_audio(self) -> None:
        causes = self.absent
        if len(causes) > 1 and len(causes) == sum(bool(row["audio"]) for row in self.table):
            causes = [f"{causes[0]} Nor do the other {len(causes) - 1}."]
        self.complaints.causes += causes
        self.complaints.add(
            "Audio paths start at the manifest's folder. If you copied it here, point the grid's "
            "`path` at the original."
        )

    def _note_unread_times(self) -> None:
        absent = " and ".join(f"`{c}`" for c in ("start", "end") if c not in self.table.titles)
        for column, title in self.table.titles.items():
            if absent and column not in OUR_COLUMNS and PERHAPS_TIMES.fullmatch(fold_title(title)):
                what = f"may hold the times of turns, which need {absent}, in seconds"
                self.problems.append(
                    Problem(
                        f"{self.table.name}, column {title}", what, "did not cut the audio by it"
                    )
                )

    def _grouped(self, column: str, rows: Sequence[Row]) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = defaultdict(list)
        spellings: dict[str, str] = {}
        for row in rows:
            first = spellings.setdefault(row[column].casefold(), row[column])
            if not first:
                self.complaints.add(f"{row.where}: the {column} is empty. Give it on every row.")
            elif first != row[column] and column == "speaker":
                self.complaints.add(
                    f"{row.where}: the speakers '{first}' and '{row[column]}' differ only in "
                    "letter "
                    "case. Spell them alike if they are one person, or else rename one."
                )
            else:
                groups[first].append(row)
        return groups

    def _check_label_values(self) -> None:
        """With `positive`, all else is negative: so a third value may be a slip, and is refused."""
        if self.spec.positive is None:
            return
        given = {_plain(r["label"]): r["label"] for r in self.table if self._has_label(r)}
        if _plain(self.spec.positive) not in given:
            known = suggest(self.spec.positive, given.values())
            self.complaints.add(
                f"{self.table.name}: no row has the label '{self.spec.positive}'. {known}"
            )
        elif len(given) > 2:
            self.complaints.add(
                f"{self.table.name}: there are {len(given)} labels ({some(given.values())}), and "
                "two are needed. Correct the others, or empty them to leave those speakers out."
            )

    def _label(self, speaker: str, rows: list[Row]) -> int | None:
        labelled = {
            label: row for row in reversed(rows) if (label := self._row_label(row)) is not None
        }
        if len(labelled) > 1:
            first, second = sorted(labelled.values(), key=lambda row: row.line)
            raise BadInput(
                f"{second.where}: speaker {speaker} has conflicting labels, '{second['label']}' "
                f"here and '{first['label']}' in row {first.line}. Give each speaker one."
            )
        if not labelled:
            self.problems.append(
                Problem(rows[0].where, f"speaker {speaker} has no label", "skipped the speaker")
            )
        return next(iter(labelled), None)

    def _has_label(self, row: Row) -> bool:
        """A dash means "not given", except where the labels are plus and minus."""
        is_minus = row["label"] == "-" and self.spec.positive in ("+", "-")
        return is_minus or not row.is_missing("label")

    def _row_label(self, row: Row) -> int | None:
        if not self._has_label(row):
            return None
        if self.spec.threshold is not None:
            score = row.number("label") or 0.0
            if score < 0 < self.spec.threshold:  # such as -99, a common code for "not given"
                return None
            return int(score >= self.spec.threshold)
        value = _plain(row["label"])
        if self.spec.positive is not None:
            return int(value == _plain(self.spec.positive))
        if value not in ("0", "1", *YES_OR_NO):
            raise BadInput(
                f"{row.where}: the label '{row['label'][:30]}' is not 0 or 1. In the grid, name "
                "the "
                "depressed label with `positive`, or cut a score with `threshold`."
            )
        return YES_OR_NO[value] if value in YES_OR_NO else int(value)

    def _filled(self, speaker: Example, rows: list[Row]) -> Example:
        turns: dict[Turn, Turn] = {}
        for row in rows:
            if not row["audio"] and not row["text"]:
                self.problems.append(Problem(row.where, "no audio and no text", "skipped the row"))
            elif row["audio"] and "speech" in self.kinds:
                with self.complaints.gather():
                    turn = self._turn(row)
                    first = turns.setdefault(replace(turn, where=""), turn)
                    if first is not turn:
                        self.problems.append(
                            Problem(row.where, f"repeats the turn of {first.where}", "used it once")
                        )
        text = (
            " ".join(" ".join(row["text"] for row in rows).split()) if "text" in self.kinds else ""
        )
        return replace(speaker, turns=tuple(turns.values()), text=text)

    def _turn(self, row: Row) -> Turn:
        start, end = row.number("start") or 0.0, row.number("end")
        if start < 0 or (end is not None and end < start):
            raise BadInput(
                f"{row.where}: start {row['start']} and end {row['end']} are no span of seconds. "
                "Correct them."
            )
        given = [column for column in ("start", "end") if not row.is_missing(column)]
        if len(given) == 1 and {"start", "end"} <= self.table.titles.keys():
            lacking = "end" if end is None else "start"
            action = f"took the recording's {lacking}"
            self.problems.append(Problem(row.where, f"the turn has no {lacking}", action))
        named = Location.parse(row["audio"], self.folder)
        audio = self._spelled_as_stored(named)
        if audio is None:
            self.absent.append(f"{row.where}: the audio file {named} does not exist.")
        return Turn(audio or named, start, end, row.where)

    def _spelled_as_stored(self, location: Location) -> Location | None:
        """Windows and macOS ignore letter case in paths, so manifests made there may too."""
        if location == self.folder or "/" not in location.path.strip("/"):
            return location
        matches = self.listing(location.parent).get(_fold(location.name))
        if matches is None and (parent := self._spelled_as_stored(location.parent)):
            matches = self.listing(parent).get(_fold(location.name))
        if matches and location in matches:
            return location
        return matches[0] if matches and len(matches) == 1 else None


def _plain(label: str) -> str:
    """Spreadsheets save 1 as 1.0 or 1,00, and change letter case."""
    whole, _, decimals = label.replace(",", ".").partition(".")
    return whole if whole.isdigit() and not decimals.strip("0") else label.casefold()


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listing(folder: Location) -> dict[str, list[Location]]:
    children = defaultdict(list)
    for child in folder.children():
        children[_fold(child.name)].append(child)
    return children
