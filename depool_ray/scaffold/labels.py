"""Which column is the label, and which of its values mean ill."""

import re

from depool_ray.errors import some
from depool_ray.importers.manifest.targets import PLAIN_LABELS
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.names import ILL, WELL, has_word, illnesses_in, is_class_name
from depool_ray.scaffold.questions import Answer, Question
from depool_ray.scaffold.sheets import Sheet, as_number

SCALES = "phq|bdi|hamd|hdrs|hrsd|madrs|cesd|sds|gds|epds|qids|hadsd"
TOTAL = r"(?:\d{0,2}|ii)(?:total|sum)?(?:score|index|severity)?"
# Folded titles, the surest first.
LABEL_TITLES = [
    r"labels?",
    rf"(?:is|has)?(?:depress(?:ed|ion|ive)|dep|mdd|{SCALES})\d*(?:binary|label|status)",
    r"(?:is|has)?(?:depress(?:ed|ion)|dep|mdd|patient)|diagnos[ie]s?|dx|target",
    r"class|group|status|outcome|y|\w*label|\w*binary",
    r"gruppe|groupe|grupo|gruppo|diagn[oó]stic[o]?|标签|诊断|组别|分组",
    rf"(?:{SCALES}|depression){TOTAL}",
    r"type|condition|category|cohort|score|severity",
    rf"(?:mmse|moca|(?:total)?updrs|vhi){TOTAL}",
]
# Under any other title, 1 may be the controls or a trial's arm.
ONE_IS_ILL = "|".join([*LABEL_TITLES[:3], r"class|y|\w*label|\w*binary"])
USUAL_THRESHOLDS = {
    r"phq(?:[89]|\D|$)": "10",
    "bdi": "14",
    "hamd|hdrs|hrsd": "8",
    "cesd": "16",
    "sds": "53",
    "mmse": "< 24",
    "moca": "< 26",
}
THRESHOLD = r"(?:[<>]=? *)?-?\d+(?:\.\d+)?"
MAX_CLASSES = 8
LONGEST_CLASS = 40


def label_columns(sheet: Sheet) -> list[str]:
    """Return the columns whose titles say that they may be the label, the likeliest first."""
    titles = []
    for pattern in LABEL_TITLES:
        titles += [title for title in sheet.titled(pattern) if could_be_label(sheet, title)]

    def is_doubtful(title: str) -> bool:
        """`group` may be the arm of a trial, and `status` the marital one."""
        values = sheet.distinct(title)
        is_vague = fold_title(title) in ("group", "status", "class")
        return is_vague and not (_are_plain(values) or any(map(is_class_name, values)))

    return sorted(dict.fromkeys(titles), key=is_doubtful)


def could_be_label(sheet: Sheet, title: str) -> bool:
    """Whether a column holds scores, or a few short names."""
    values = sheet.distinct(title)
    are_classes = 2 <= len(values) <= MAX_CLASSES and max(map(len, values)) <= LONGEST_CLASS
    return are_classes or holds_scores(sheet, title)


def holds_scores(sheet: Sheet, title: str) -> bool:
    """Whether a column holds scores, rather than classes."""
    values = sheet.distinct(title)
    numbers = [value for value in values if as_number(value) is not None]
    if len(values) <= 2 or len(numbers) < 0.8 * len(values):
        return False
    return len(values) > 4 or bool(re.match(f"{SCALES}|score|severity", fold_title(title)))


def choose_label(draft: Draft, sheet: Sheet) -> str | None:
    """Name the label's column, or ask for it. Returns None while that is open."""
    if candidates := label_columns(sheet):
        label, *others = candidates
        draft.name_column("label", label)
        if others:
            draft.assume(f"the label is the column {label}, rather than {some(others)}.")
        return label
    spare = [title for title in sheet.columns if could_be_label(sheet, title)]
    text = (
        "Which column is the label, such as a diagnosis or a score? In a grid, also say what means "
        "ill, with a line such as `positive: MDD` or `threshold: 10` below `columns`."
    )
    return draft.ask_for_column("label", text, dict.fromkeys(spare or sheet.columns, ""))


def ask_who_is_ill(draft: Draft, sheet: Sheet, label: str) -> None:
    """Ask which values of the label mean ill, unless its title and its values leave no doubt."""
    values = sorted(sheet.distinct(label))
    if _are_plain(values) and label in sheet.titled(ONE_IS_ILL):
        draft.assume(f"1, yes or true in {label} means ill.")
        return
    if holds_scores(sheet, label):
        task, question = "severity", _threshold_question(label, values)
        question.choices[task] = "to estimate the score (in a grid: `task: severity`, no threshold)"
    else:
        text = f"Which values of {label} mean ill? All others are controls."
        choices, proposal = dict.fromkeys(values, ""), _likely_ill(label, values)
        task, question = "classes", Question("positive", text, choices, proposal, takes_a_list=True)
        if len(values) > 2:
            choices[task] = "to tell them all apart (in a grid: `task: classes`, no positive)"
    if draft.ask(question) in (task, [task]) and task not in values:
        del draft.options[question.key]
        draft.task = task


def _are_plain(values: list[str]) -> bool:
    return set(map(fold_value, values)) <= PLAIN_LABELS.keys()


def _threshold_question(label: str, values: list[str]) -> Question:
    scores = [score for score in map(as_number, values) if score is not None]
    text = (
        f"Which scores mean ill? {label} runs from {min(scores):g} to {max(scores):g}. A number N "
        'means N or more, and "< N" means that low scores are ill.'
    )
    usual = (own for scale, own in USUAL_THRESHOLDS.items() if re.match(scale, fold_title(label)))
    return Question("threshold", text, proposal=next(usual, None), also_takes=THRESHOLD)


def _likely_ill(label: str, values: list[str]) -> Answer | None:
    """Propose the values that name an illness, or else the one that is not the controls."""
    if values == ["0", "1"]:
        return "0" if has_word(label, WELL) else "1"
    others = [value for value in values if not has_word(value, WELL)]
    ill = [value for value in others if has_word(value, ILL) or illnesses_in(value)]
    if len(values) == 2 and len(others) == 1:
        ill = others
    if len(ill) in (0, len(values)):
        return None
    return ill[0] if len(ill) == 1 else ill
