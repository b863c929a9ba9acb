"""Which column is the label, what its values mean, and which other columns only repeat it."""

import re
from itertools import pairwise

from depool_ray.errors import some
from depool_ray.importers.manifest.targets import PLAIN_LABELS
from depool_ray.importers.outcomes import names_a_circumstance, names_an_outcome
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.times import TIME_TITLE
from depool_ray.importers.tables.values import NUMBER, fold_value
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.links import ATOM
from depool_ray.scaffold.sheets import Sheet
from depool_ray.study.assumptions import RECORDING_TITLE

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
# The manifest's reader needs these, whatever they go with.
READERS_TITLE = re.compile(rf"{TIME_TITLE.pattern}|channel|voice|turns|text|theme")
MAX_CLASSES = 8
LONGEST_SHOWN = 40


def label_columns(sheet: Sheet) -> list[str]:
    """Return the columns whose titles say that they may be the label, the likeliest first."""
    titles = []
    for pattern in LABEL_TITLES:
        titles += [title for title in sheet.titled(pattern) if _could_be_label(sheet, title)]
    return list(dict.fromkeys(titles))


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
    _ignore_restatements(draft, sheet, title, [other for other in spare if other != title])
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


def holds_scores(sheet: Sheet, title: str) -> bool:
    """Whether a column holds scores, rather than classes."""
    return _is_score(title, _classes(sheet, title))


def _classes(sheet: Sheet, title: str) -> list[str]:
    """Return a column's values, once each however they are capitalised."""
    spellings: dict[str, str] = {}
    for value in sheet.distinct(title):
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


def _ignore_restatements(draft: Draft, sheet: Sheet, label: str, titles: list[str]) -> None:
    """As a baseline, a copy of the label predicts it perfectly, and hides every result."""
    other_labels = label_columns(sheet)
    is_score = holds_scores(sheet, label)
    for title in titles:
        if READERS_TITLE.fullmatch(fold_title(title)):
            continue
        if is_score:
            is_copy = _is_cut_from(sheet, title, label)
        else:
            # A diagnosis may have more classes than the label that was made of it.
            is_copy = _gives(sheet, title, label) and (
                title in other_labels or not sheet.varies(title, [label])
            )
        if names_a_circumstance(title) or RECORDING_TITLE.fullmatch(fold_title(title)):
            if is_copy:  # ignoring a true confound would make a false win
                draft.assumptions.append(
                    f"{title} gives the label away and is a confound, so no model can beat it. "
                    "Only if it is the label under another name, put it under `ignore`."
                )
        elif names_an_outcome(title):
            draft.ignore(title, "a diagnosis or a symptom score is no baseline")
        elif is_copy:
            draft.ignore(title, "it equals the label; take it out of `ignore` if it is a confound")


def _gives(sheet: Sheet, title: str, label: str) -> bool:
    """Whether a column has few values, is filled in for both classes, and decides the label."""
    if not 2 <= len(sheet.distinct(title)) <= MAX_CLASSES or sheet.varies(label, [title]):
        return False
    labels = [own for own, cell in zip(*map(sheet.cells, (label, title)), strict=True) if cell]
    return len(labels) > len(sheet.values(label)) / 2 and len(set(labels) - {""}) > 1


def _is_cut_from(sheet: Sheet, title: str, score: str) -> bool:
    """Whether a column's few values are bands of the score, such as `mild` and `severe`."""
    if not 2 <= len(sheet.distinct(title)) <= MAX_CLASSES:
        return False
    scores_of: dict[str, list[float]] = {}
    for band, cell in zip(sheet.cells(title), sheet.cells(score), strict=True):
        if band and _numbers([cell]):
            scores_of.setdefault(fold_value(band), []).extend(_numbers([cell]))
    bands = sorted(scores_of.values(), key=min)
    is_filled = sum(map(len, bands)) > len(sheet.values(score)) / 2
    return is_filled and len(bands) > 1 and all(max(a) < min(b) for a, b in pairwise(bands))
