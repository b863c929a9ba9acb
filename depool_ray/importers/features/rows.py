"""Which rows of a feature table are whose: by speaker and visit, `keep`, corpus and theme."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import CorpusSpec, Manifest
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.importers.features.cells import FeatureCells
from depool_ray.importers.files import AUDIO_SUFFIXES, fold_path
from depool_ray.importers.keep import Filter
from depool_ray.importers.manifest.columns import VOICE_TITLE
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import (
    NUMBER,
    MissingValues,
    fold_value,
)
from depool_ray.importers.turn_files.segments import INTERVIEWER, is_role, is_short
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.ids import cut_people, id_as_meant, ids_meant
from depool_ray.study.records import Corpus

RowsOf = dict[str, list[int]]
"""By example id, the positions of its rows."""


def titles_of(column: str, spec: CorpusSpec) -> list[str]:
    """The titles that one of our columns may have in a feature table, best first."""
    names = spec.columns.items() if isinstance(spec, Manifest) else ()
    return [*(title for ours, title in names if ours == column.casefold()), column]


def titles_in_option(name: str, spec: CorpusSpec) -> list[str]:
    """The titles that a column which an option names may have: the user's, and ours for it."""
    names = spec.columns.items() if isinstance(spec, Manifest) else ()
    ours = [column for column, title in names if fold_title(title) == fold_title(name)]
    return [name, *titles_of(name, spec), *ours]


def missing_values(spec: CorpusSpec) -> MissingValues:
    """What means "no value" in the corpus. Only a manifest has the option `missing`."""
    return MissingValues(spec.missing if isinstance(spec, Manifest) else None)


def rows_by_theme(
    cells: FeatureCells, corpus: Corpus, spec: CorpusSpec, name: str, problems: list[Problem]
) -> dict[str | None, RowsOf]:
    """Each example's rows, by theme. Under None if the corpus or the table has no themes.

    `name` is the corpus's in the grid. The rows that are left out join `problems`.
    """
    if not cells.speakers:
        raise BadInput(f"{cells.name} has no rows. Add at least one for each speaker.")
    chooser = _Chooser(cells, corpus, spec, problems)
    chooser.keep_corpus(name)
    for column, values in spec.keep.items():
        chooser.keep(column, values)
    rows_of = chooser.by_example()
    chooser.check_unapplied_filters()
    chooser.check_voices()
    return chooser.by_theme(rows_of)


class _Chooser:
    """Narrows a table's rows down to those of one corpus."""

    def __init__(
        self, cells: FeatureCells, corpus: Corpus, spec: CorpusSpec, problems: list[Problem]
    ) -> None:
        self.cells = cells
        self.corpus = corpus
        self.spec = spec
        self.problems = problems
        self.rows = list(range(len(cells.speakers)))
        self.filtered_on: set[str] = set()
        self.unapplied: list[str] = []

    def keep_corpus(self, name: str) -> None:
        """A table of one corpus may call it by another name, as may one whose ids are all apart."""
        title = self.cells.tag_titled(["corpus"])
        if title is None or "corpus" in map(fold_title, self.spec.keep):
            return
        names = self._values(title)
        if fold_value(name) in names:
            self._narrow(title, {fold_value(name)})
        elif self._varying(title):
            raise BadInput(
                f"{self.cells.name} gives an id rows in several corpora ({some(names.values())}), "
                f"and none is '{name}'. Give the corpus that name in the grid, or write "
                "`keep: {corpus: NAME}`."
            )

    def keep(self, column: str, values: Sequence[str]) -> None:
        """Apply one filter of `keep`, if the table has its column."""
        title = self.cells.tag_titled(titles_in_option(column, self.spec))
        if title is None or title == self.cells.speaker_title:
            self.unapplied.append(column)
            return
        within_speakers = self.corpus.filters.get(column)
        is_coded_alike = not self._values(title).keys().isdisjoint(map(fold_value, values))
        if within_speakers is False and not is_coded_alike and not self._varying(title):
            return  # a fact of the person, by which the corpus has already chosen them
        cells = [self.cells.tags[title][row] for row in self.rows]
        where = f"{self.cells.name}, column {title}"
        chosen = Filter(where, values, cells, missing_values(self.spec))
        # The label table has checked the spelling of its own filters.
        if not chosen.wanted or (chosen.absent and within_speakers is None):
            value = some(chosen.absent or values, 1) or "a value"
            names = [name for name in chosen.present.values() if name and is_short(name)]
            known = suggest(value, names) if names else "Fill the column in, or remove it."
            raise BadInput(
                f"`keep`: no row of {self.cells.name} has '{value}' in '{title}'. {known}"
            )
        chosen.note_losses(cells, self.problems)
        self._narrow(title, chosen.wanted, values)

    def by_example(self) -> RowsOf:
        """The remaining rows of each example. Ids that match no example are listed."""
        cells, examples = self.cells, self.corpus.examples
        visits = [""] * len(cells.speakers)
        if any(example.visit is not None for example in examples):
            titles = titles_of("visit", self.spec)
            title = cells.tag_titled(titles)
            if title is None and not cells.is_by_file:
                raise BadInput(
                    f"{cells.name} has no column '{titles[0]}', and the corpus has visits. Add it."
                )
            visits = cells.tags[title] if title else visits
        id_of = {}
        for example in examples:
            for name in {example.speaker, *example.own_ids} - self.corpus.unused_ids:
                id_of[name, fold_value(example.visit or "")] = example.id
        owners = self._owners() if cells.is_by_file else {}
        meant = self._ids_meant()

        rows_of = defaultdict(list)
        unmatched: dict[str, None] = {}
        for row in self.rows:
            typed, visit = cells.speakers[row], visits[row]
            name, visit = owners.get(typed, (meant.get(typed, ""), visit))
            example_id = id_of.get((name, fold_value(visit)))
            if example_id is None:
                unmatched[f"{typed}@{visit}" if visit else typed or "(empty)"] = None
            else:
                rows_of[example_id].append(row)
        if not rows_of and cells.is_by_file:
            raise BadInput(
                f"{cells.name}: none of its files ({some(unmatched, 3)}) is one speaker's "
                "recording in the corpus. Name the recordings with `audio`, or add a column "
                f"'{titles_of('speaker', self.spec)[0]}'."
            )
        if not rows_of:
            raise BadInput(
                f"{cells.name}: none of its ids ({some(unmatched, 3)}) is in the corpus "
                f"({some((example.id for example in examples), 3)}). Spell them alike, or cut the "
                "person out of them with the option `person`."
            )
        if unmatched:
            what = f"{len(unmatched)} of its ids have no label in the corpus: {some(unmatched, 20)}"
            self._list(what, "skipped their rows", ProblemKind.SKIPPED)
        self.rows = [row for rows in rows_of.values() for row in rows]
        return rows_of

    def check_unapplied_filters(self) -> None:
        """Refuse a table that still has all the rows which `keep` chose among, or else warn."""
        columns = [name for name in self.unapplied if self.corpus.filters.get(name, True)]
        if not columns or (self.cells.is_by_file and self.corpus.owners):
            return
        counts = Counter(self.cells.speakers[row] for row in self.rows)
        before = {name: rows for name, rows in self.corpus.rows_before.items() if name in counts}
        if before and all(counts[name] == rows for name, rows in before.items()):
            raise BadInput(
                f"{self.cells.name} has as many rows for each speaker as the label table had "
                f"before `keep`, and no column '{columns[0]}' to choose them by. Add it, or "
                "remove the rows that are not wanted."
            )
        what = f"has no column {some(columns)}, by which `keep` chooses a speaker's rows"
        self._list(what, "used all its rows; make sure that they are the ones to keep")

    def check_voices(self) -> None:
        """Refuse rows of several voices under one id, unless `keep` has chosen among them."""
        for title in self.cells.tags:
            if title in self.filtered_on or not VOICE_TITLE.fullmatch(fold_title(title)):
                continue
            voices = [voice for voice in self._varying(title) if is_short(voice)]
            if not voices:
                continue
            others = [voice for voice in voices if not INTERVIEWER.fullmatch(voice)]
            what = f"the column '{title}' gives speakers rows of several voices ({some(voices)})"
            fix = "remove the rows that are not the participant's"
            if isinstance(self.spec, Manifest):
                line = f"keep: {{{as_typed(title)}: {as_typed((others or voices)[0])}}}"
                fix = f"name the participant's, as in `{line}`"
            are_names = all(is_role(voice) and not NUMBER.fullmatch(voice) for voice in voices)
            if are_names or others != voices:
                raise BadInput(
                    f"{self.cells.name}: {what}, and an interviewer's speech can give the label "
                    f"away. To go on, {fix}."
                )
            self._list(what, f"used them all; if they are different people, {fix}")

    def by_theme(self, rows_of: RowsOf) -> dict[str | None, RowsOf]:
        """Share the rows out among the corpus's themes."""
        if not self.corpus.themes:
            return {None: rows_of}
        title = self.cells.tag_titled(titles_of("theme", self.spec))
        if title is None:
            self._list("has no column of themes", "gave every theme the same rows")
            return {None: rows_of}
        theme_of = {fold_value(theme): theme for theme in self.corpus.themes}
        present = self._values(title)
        if present.keys().isdisjoint(theme_of):
            raise BadInput(
                f"{self.cells.name}: none of its themes is one of the corpus's "
                f"({some(self.corpus.themes)}). Spell them alike."
            )
        self._narrow(title, set(theme_of))
        by_theme: dict[str | None, RowsOf] = {theme: {} for theme in self.corpus.themes}
        for example_id, rows in rows_of.items():
            for row in rows:
                theme = theme_of.get(fold_value(self.cells.tags[title][row]))
                if theme is not None:
                    by_theme[theme].setdefault(example_id, []).append(row)
        return by_theme

    def _ids_meant(self) -> dict[str, str]:
        """The corpus's id for each of the table's. 36 is 0036 only if nothing else could be."""
        examples = self.corpus.examples
        id_in = {self.cells.speakers[row]: self.cells.speakers[row] for row in self.rows}
        if self.cells.is_by_file:  # a recording may be named after its speaker
            id_in = {typed: _path_parts(typed)[-1] for typed in id_in}
        typed_ids = set(id_in.values())
        known = {name for example in examples for name in (example.speaker, *example.own_ids)}
        meant = ids_meant(typed_ids, known)
        respelled = [f"{typed} as {name}" for typed, name in meant.items() if typed != name]
        if respelled:
            what = f"{len(respelled)} of its ids differ from the corpus's in letter case or zeros"
            self._list(what, f"read {some(respelled, 3)}", ProblemKind.REPAIRED)
        if self.spec.person:
            # The long ids may be in the feature table alone.
            listed = {id_as_meant(name) for name in self.corpus.person_of}
            rest = sorted(typed for typed in typed_ids if id_as_meant(typed) not in listed)
            meant |= cut_people(self.spec.person, rest)
        return {typed: meant[name] for typed, name in id_in.items() if name in meant}

    def _owners(self) -> dict[str, tuple[str, str]]:
        """The id and visit of each recording that the corpus knows, by the end of its path.

        One that `keep` left out, or that could be two people's, has empty ones.
        """
        owners_of = dict(self.corpus.owners)
        for example in self.corpus.examples if not owners_of else ():
            for turn in example.turns:
                owners_of.setdefault(turn.audio.path, set()).add((example.speaker, example.visit))
        paths_ending = defaultdict(list)
        for path in owners_of:
            for ending in _endings(path):
                paths_ending[ending].append(path)
        found = {}
        closest: dict[str, int] = defaultdict(int)
        for typed in dict.fromkeys(self.cells.speakers[row] for row in self.rows):
            ending = next((one for one in _endings(typed) if one in paths_ending), ())
            if ending:
                found[typed] = ending
                path = paths_ending[ending][0]
                closest[path] = max(closest[path], len(ending))
        owners = {}
        for typed, ending in found.items():
            path, *rivals = paths_ending[ending]
            owner, *others = owners_of[path]
            # controls/01.wav is not patients/01.wav, where the table has that too.
            if owner is None or others or rivals or len(ending) < closest[path]:
                owners[typed] = "", ""
            else:
                owners[typed] = owner[0], owner[1] or ""
        return owners

    def _values(self, title: str) -> dict[str, str]:
        """A column's values in the remaining rows: each one folded, and as it is written."""
        written = dict.fromkeys(self.cells.tags[title][row] for row in self.rows)
        return {fold_value(value): value for value in written}

    def _varying(self, title: str) -> list[str]:
        """A column's values under the ids that have more than one."""
        values_of: dict[str, dict[str, str]] = defaultdict(dict)
        for row in self.rows:
            value = self.cells.tags[title][row]
            if value:
                values_of[self.cells.speakers[row]][fold_value(value)] = value
        several = [values for values in values_of.values() if len(values) > 1]
        return sorted({value for values in several for value in values.values()})

    def _narrow(self, title: str, wanted: set[str], as_asked: Sequence[str] = ()) -> None:
        kept = [row for row in self.rows if fold_value(self.cells.tags[title][row]) in wanted]
        if len(kept) < len(self.rows):
            what = f"{len(self.rows) - len(kept)} of its rows have another {title}"
            self._list(what, f"used those with {some(as_asked or sorted(wanted))}")
        self.rows = kept
        self.filtered_on.add(title)

    def _list(self, what: str, action: str, kind: ProblemKind = ProblemKind.NOTE) -> None:
        self.problems.append(Problem(self.cells.name, what, action, kind))


def _path_parts(path: str) -> list[str]:
    """The folders and the name of a recording, without its suffix or openSMILE's quotes."""
    path = path.strip("'").replace("\\", "/")
    stem, suffix = posixpath.splitext(path)
    return (stem if suffix.lower() in AUDIO_SUFFIXES else path).split("/")


def _endings(path: str) -> list[tuple[str, ...]]:
    """The ends of a path as they are compared, the longest first."""
    parts = _path_parts(fold_path(path))
    return [tuple(parts[first:]) for first in range(len(parts))]
