"""What `init` assumes or asks about every corpus: which is the label, and who is who."""

import posixpath
import re
from collections.abc import Sequence

from depool_ray.corpora.manifest.targets import PLAIN_LABELS
from depool_ray.corpora.outcomes import names_an_outcome
from depool_ray.corpora.people import find_numbered_ids
from depool_ray.corpora.tables.table import fold_title
from depool_ray.corpora.tables.values import NUMBER, fold_value
from depool_ray.errors import some
from depool_ray.grid.corpus_options import PERSON
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, Sheet
from depool_ray.scaffold.links import ATOM, id_key

SCALES = "phq|bdi|hamd|hdrs|hrsd|madrs|cesd|sds|gds|epds|qids|hadsd"
# Folded titles, the surest first.
LABEL_TITLES = [
    re.compile(r"labels?"),
    re.compile(rf"(?:is|has)?(?:depress(?:ed|ion|ive)|dep|mdd|{SCALES})\d*(?:binary|label|status)"),
    re.compile(r"(?:is|has)?(?:depress(?:ed|ion)|dep|mdd|patient)|diagnos[ie]s?|dx|target"),
    re.compile(r"class|group|status|outcome|y|\w*label|\w*binary"),
    re.compile(r"gruppe|groupe|grupo|gruppo|diagn[oó]stic[o]?|标签|诊断|组别|分组"),
    re.compile(rf"(?:{SCALES}|depression)(?:\d{{0,2}}|ii)(?:total|sum)?(?:score|index|severity)?"),
    re.compile(r"type|condition|category|cohort|score|severity"),
]
USUAL_THRESHOLDS = {
    "phq": "10 on the PHQ-8 and PHQ-9",
    "bdi": "14 on the BDI-II",
    "hamd|hdrs|hrsd": "8 on the HAM-D",
    "cesd": "16 on the CES-D",
    "sds": "53 on the SDS index",
}
POSITIVE_WORD = re.compile(r"depress\w*|dep|mdd|patients?|pt|cases?|positive|pos|clinical|sick")
NEGATIVE_WORD = re.compile(r"controls?|ctrl|hc|nc|healthy|normal|negative|neg|non\w*|not\w*|no")
MAX_CLASSES = 8
LONGEST_SHOWN = 40

FEWEST_SPEAKERS = 5
# `p01` in `p01_task2` and `sub-01` in `sub-01_ses-1`; or else `ana` in `ana_2`.
NAME_STARTS = (re.compile(r"\D*\d+"), re.compile(r"[^\W_]+"))


def label_columns(sheet: Sheet) -> list[str]:
    """Return the columns whose titles say that they may be the label, the likeliest first."""
    titles = []
    for pattern in LABEL_TITLES:
        titles += [title for title in sheet.titled(pattern) if _could_be_label(sheet, title)]
    return list(dict.fromkeys(titles))


def with_labels_from(tables: list[Sheet], sheet: Sheet, speaker: str) -> tuple[Sheet, str] | None:
    """Add the columns of a table that has a label for most of the sheet's speakers.

    `speaker` is the sheet's column of speakers. Returns the wider sheet and that table's file, or
    None if there is no such table.
    """
    speakers = {id_key(name) for name in sheet.distinct(speaker)}
    for table in tables:
        if not label_columns(table):
            continue
        for title in table.titles:
            by_speaker = {id_key(row.get(title, "")): row for row in table.rows}
            covers_most = len(speakers & set(by_speaker)) > len(speakers) / 2
            if not covers_most or len(by_speaker) < len(table.rows):
                continue
            theirs = [by_speaker.get(id_key(row.get(speaker, "")), {}) for row in sheet.rows]
            present = {fold_title(own) for own in [*sheet.titles, title]}
            for other in table.titles:
                if fold_title(other) not in present:
                    sheet = sheet.with_column(other, [row.get(other, "") for row in theirs])
            return sheet, table.file
    return None


def is_class_name(name: str) -> bool:
    """Whether a name is one that studies give to their patients or their controls."""
    words = ATOM.findall(name.casefold())
    return any(POSITIVE_WORD.fullmatch(word) or NEGATIVE_WORD.fullmatch(word) for word in words)


def set_label(draft: Draft, sheet: Sheet, taken: list[str]) -> str | None:
    """Name the label column in the draft, or ask for it. `taken` columns have another use."""
    spare = [title for title in sheet.titles if title not in taken]
    candidates = [title for title in label_columns(sheet) if title in spare]
    if not candidates:
        draft.ask(
            "columns.label",
            f"which column is the label? The table has: {some(spare, 20) or 'no other'}. If its "
            "values are not 0 and 1, add `positive` (the one that means depressed) or `threshold`.",
        )
        return None
    title = candidates[0]
    draft.name_column("label", title)
    rivals = f", rather than {some(candidates[1:])}" if candidates[1:] else ""
    draft.assumptions.append(f"the label is the column {title}{rivals}.")
    ask_about_values(draft, sheet, title)
    _ignore_restatements(draft, [other for other in spare if other != title])
    return title


def ask_about_values(draft: Draft, sheet: Sheet, title: str) -> None:
    """Ask which value of the label means depressed, unless the values are 0 and 1 or yes and no."""
    values = _classes(sheet, title)
    if {fold_value(value) for value in values} <= PLAIN_LABELS.keys():
        draft.assumptions.append("a label of 1, yes or true means depressed.")
    elif _is_score(title, values):
        draft.ask("threshold", _threshold_question(title, values))
    else:
        draft.ask("positive", f"which label means depressed: {_choices(values)}?{_guess(values)}")
        if len(values) > 2:
            draft.ask(
                f"keep.{title}",
                f"which two of {_choices(values)} are compared? Write them as [A, B].",
            )


def _classes(sheet: Sheet, title: str) -> list[str]:
    """Return a column's values, once each however they are capitalised."""
    spellings: dict[str, str] = {}
    for value in sheet.values(title):
        spellings.setdefault(fold_value(value), value)
    return sorted(spellings.values())


def _numbers(values: list[str]) -> list[float]:
    pointed = [value.replace(",", ".") for value in values]
    return [float(value) for value in pointed if NUMBER.fullmatch(value)]


def _is_score(title: str, values: list[str]) -> bool:
    if len(values) <= 2 or len(_numbers(values)) < 0.8 * len(values):
        return False
    return len(values) > 4 or bool(re.match(f"{SCALES}|score|severity", fold_title(title)))


def _could_be_label(sheet: Sheet, title: str) -> bool:
    values = _classes(sheet, title)
    if _is_score(title, values):
        return True
    return 2 <= len(values) <= MAX_CLASSES and all(len(value) <= LONGEST_SHOWN for value in values)


def _threshold_question(title: str, values: list[str]) -> str:
    numbers = _numbers(values)
    question = (
        f"from which score on is a speaker depressed? {title} runs from {min(numbers):g} to "
        f"{max(numbers):g}."
    )
    for scale, threshold in USUAL_THRESHOLDS.items():
        if re.match(scale, fold_title(title)):
            question += f" A usual threshold is {threshold}."
    return f"{question} To estimate the score itself, delete this line and add `task: severity`."


def _choices(values: list[str]) -> str:
    return f"{', '.join(values[:-1])} or {values[-1]}"


def _guess(values: list[str]) -> str:
    likely = []
    for value in values:
        words = ATOM.findall(value.casefold())
        is_negated = any(NEGATIVE_WORD.fullmatch(word) for word in words)
        if not is_negated and any(POSITIVE_WORD.fullmatch(word) for word in words):
            likely.append(value)
    return f" Probably {likely[0]}." if len(likely) == 1 else ""


def _ignore_restatements(draft: Draft, titles: list[str]) -> None:
    """As a baseline, the score behind a label predicts it perfectly, and hides every result."""
    restating = [title for title in titles if names_an_outcome(title)]
    if restating:
        draft.set("ignore", restating)
        draft.assumptions.append(
            f"diagnoses and symptom scores are no baselines, so it ignores {some(restating)}."
        )


def groupings(files: Sequence[str]) -> dict[str, list[str]]:
    """Return the ways in which paths could name speakers: a speaker for each file, by way.

    `files` are paths without their suffixes, or ids.
    """
    names = [posixpath.basename(file) for file in files]
    ways = {}
    # The shallowest level with many folders: below it, a person's folders may be tasks or days.
    for depth in range(1, max((file.count("/") for file in files), default=0) + 1):
        folders = ["/".join(posixpath.dirname(file).split("/")[:depth]) for file in files]
        if _groups_files(folders, files):
            ways["folder"] = folders
            break
    for start in NAME_STARTS:
        matches = [start.match(name) for name in names]
        starts = [match[0] for match in matches if match]
        if len(starts) == len(files) and _groups_files(starts, files):
            ways["name"] = starts
            break
    ways["file"] = names if len(set(names)) == len(set(files)) else list(files)
    return ways


def _groups_files(speakers: Sequence[str], files: Sequence[str]) -> bool:
    return FEWEST_SPEAKERS <= len(set(speakers)) < len(set(files))


def ask_about_numbered_ids(draft: Draft, sheet: Sheet, speaker: str, label: str | None) -> bool:
    """Ask whether ids such as S01_1 and S01_2 are one person. Returns whether there are such."""
    rows = [row for row in sheet.rows if row.get(speaker) and label and row.get(label)]
    numbered = find_numbered_ids({row[speaker]: fold_value(row[label or ""]) for row in rows})
    if numbered is None:
        return False
    ids = " and ".join(numbered.sets[0][:2])
    if numbered.pattern is None:
        draft.assumptions.append(f"ids such as {ids} may be one person: `check` says what to add.")
    else:
        draft.ask(
            "person",
            f"are ids such as {ids} one person? One person under two ids makes every score too "
            f'good. Write "{numbered.pattern}" if they are, or "{PERSON}" if each id is another '
            "person, with the quotes.",
        )
    return True


def ask_who_is_who(draft: Draft, folder: Folder, sheet: Sheet, ways: dict[str, list[str]]) -> None:
    """Write a table for each way of naming the speakers, and ask which one is right."""
    choices = []
    for way, speakers in ways.items():
        name = folder.free_name(f"speakers-by-{way}")
        table = sheet.with_column("speaker", speakers)
        draft.tables[name] = Sheet(["speaker", *table.titles[:-1]], table.rows).as_csv()
        people = list(dict.fromkeys(speakers))
        choices.append(f"{name} if the {len(people)} speakers are {some(people, 3)}")
    draft.ask(
        "path",
        "is each file another person? One person under two ids makes every score too good. "
        f"Write {'; or '.join(choices)}. Or else correct the speaker column of such a table, and "
        "write its name.",
    )
