"""Older run formats, brought to today's. No other code knows them.

A format's rules are frozen with it. So this is the one place that reads the words of format 1's
problems, and that takes a column for the outcome by its title, as formats 1 to 3 did.
"""

import re
from collections import Counter
from typing import Any

from depool_ray.dates import visit_orders
from depool_ray.problems import Exclusion, ProblemKind

IDENTICAL_AUDIO = re.compile(r"speakers (.+), (.+) have identical audio")
UNREADABLE = re.compile(r"unreadable recording of speaker (.+?): ")
NO_LABEL = re.compile(r"speaker (.+?) has no ")
SKIPPING_WORDS = ("skipped", "left out", "dropped", "ignored")
REPAIRING_WORDS = ("trimmed", "used its first", "used it once", "took the", "added to", "is cut")

ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
TITLE_WORD = re.compile(r"[a-z]+|\d+")
INSTRUMENTS = (
    "phq|bdi|ham_?d|hdrs|hrsd|hamilton|madrs|qids|ids_?(?:sr|c)|sds|ces_?d|gds|epds|hads|dass|"
    "gad|pcl|ptsd|bai|ham_?a|stai|ymrs|cgi"
)
OUTCOMES = "label|target|outcome|diagnosis|dx|depressed|depression|mdd|severity|score"
QUALIFIERS = "is|has|true|total|baseline|pre|post|binary|class|level|status|group"
OUTCOME_TITLE = re.compile(
    rf"(?:(?:{QUALIFIERS})_)?"
    rf"(?:(?:{INSTRUMENTS})(?:_.*)?|(?:{OUTCOMES})(?:_(?:{OUTCOMES}|{QUALIFIERS}))*)"
)
GROUP_WORD = re.compile(
    "site|centre|center|clinic|hospital|ward|school|cohort|study|batch|room|device|"
    "microphone|mic|recorder|phone|interviewer|examiner|rater|assessor|clinician|"
    "doctor|therapist|operator|family|household|postcode|zip|zipcode|region|city|"
    "country|language|dialect|accent|race|ethnicity|id|code"
)


def upgraded(plan: dict[str, Any], grid: dict[str, Any]) -> dict[str, Any]:
    """The content of an older plan.json in today's format. `grid` is that of its run.json."""
    if plan["format"] == 1:
        plan = _to_format_2(plan)
    if plan["format"] <= 2:
        plan = _to_format_3(plan, grid)
    task = plan.get("task", "binary")
    corpora = {name: with_typed_columns(one, task) for name, one in plan["corpora"].items()}
    return plan | {"corpora": corpora}


def needs_measuring_again(measured: dict[str, Any]) -> bool:
    """Format 2 kept only the test speaker of a transfer's pair, which `distinct` cannot answer."""
    pairs = [one for one in measured["same_voices"] if one["kind"] == ProblemKind.SAME_VOICE]
    return any(len(pair["speakers"]) < 2 for pair in pairs)


def _to_format_2(plan: dict[str, Any]) -> dict[str, Any]:
    """The content of a format 1 plan.json, with the fields that later formats require."""
    corpora = {}
    for name, corpus in plan["corpora"].items():
        corpora[name] = corpus | {
            "speakers": [example | {"speaker": example["id"]} for example in corpus["speakers"]],
            "problems": [_with_kind(problem) for problem in corpus["problems"]],
            "excluded": _count_exclusions(corpus),
        }
    return plan | {"corpora": corpora}


def _with_kind(problem: dict[str, str]) -> dict[str, Any]:
    action = problem["action"]
    identical = IDENTICAL_AUDIO.fullmatch(problem["what"])
    if identical:
        return {**problem, "kind": ProblemKind.SHARED_AUDIO, "speakers": identical.groups()}
    if action == "kept, but they are not independent evidence":
        kind = ProblemKind.SHARED_SPEAKERS
    elif any(words in action for words in SKIPPING_WORDS):
        kind = ProblemKind.SKIPPED
    elif any(words in action for words in REPAIRING_WORDS):
        kind = ProblemKind.REPAIRED
    else:
        kind = ProblemKind.NOTE
    return {**problem, "kind": kind}


def _count_exclusions(corpus: dict[str, Any]) -> dict[Exclusion, int]:
    """The speakers whom the problems name as left out. The first cause of each counts."""
    reasons: dict[str, Exclusion] = {}
    for problem in corpus["problems"]:
        excluded = _excluded_by(problem)
        if excluded is not None:
            reasons.setdefault(*excluded)
    for example in corpus["speakers"]:
        reasons.pop(example["id"], None)
    return Counter(reasons.values())


def _excluded_by(problem: dict[str, str]) -> tuple[str, Exclusion] | None:
    what, speaker = problem["what"], problem["where"].removeprefix("speaker ")
    unreadable = UNREADABLE.match(what)
    if unreadable:
        return unreadable[1], Exclusion.UNREADABLE
    unlabelled = NO_LABEL.match(what)
    if unlabelled and problem["action"] in ("skipped the speaker", "speaker left out"):
        return unlabelled[1], Exclusion.NO_LABEL
    if what.startswith(("no recording", "no transcript")):
        return speaker, Exclusion.NO_RECORDING
    reasons = {
        "has no role in the splits": Exclusion.NOT_IN_SPLITS,
        "has no full clip of 3 s": Exclusion.TOO_SHORT,
        "has no text": Exclusion.NO_TEXT,
    }
    return (speaker, reasons[what]) if what in reasons else None


def _to_format_3(plan: dict[str, Any], grid: dict[str, Any]) -> dict[str, Any]:
    """The content of an older plan.json, with what `ignore` says in the grid of its run.json."""
    corpora = {}
    for name, corpus in plan["corpora"].items():
        sides = [name]
        if corpus.get("trained_on"):
            sides = [corpus["tested_on"], corpus["trained_on"]]
        ignored = []
        for side in sides:
            options = grid.get("corpora", {}).get(plan["corpora"][side]["source"], {})
            ignored += [column.casefold() for column in options.get("ignore", [])]
        corpora[name] = corpus | {
            "assumptions": {"ignored": list(dict.fromkeys(ignored))},
            "speakers": _with_visit_order(corpus["speakers"]),
        }
    return plan | {"corpora": corpora}


def _with_visit_order(examples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Numbers and dates give the order. The table's own order was not stored."""
    visits = [(example["speaker"], example.get("visit") or "") for example in examples]
    order = visit_orders(visits)
    return [one | {"visit_order": order[key]} for one, key in zip(examples, visits, strict=True)]


def with_typed_columns(corpus: dict[str, Any], task: str) -> dict[str, Any]:
    """A corpus of format 3 with what format 4 adds: its columns, and the names of its classes."""
    declared = corpus.get("assumptions", {})
    examples = [one | {"attributes": dict(one.get("attributes", {}))} for one in corpus["speakers"]]
    rows = [example["attributes"] for example in examples]
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        having = [row for row in rows if name in row]
        kind = _kind_of(name, [row[name] for row in having], declared)
        for row in having:
            if kind != "group" and _kind_of_cell(row[name]) != kind:
                del row[name]  # a remark among numbers counted as missing
        columns.append({"name": name, "kind": kind, "role": _role_of(name, declared)})
    if any(example.get("visit") is not None for example in examples):
        for example in examples:
            example["attributes"]["visit"] = float(example.get("visit_order", 0))
        columns.append({"name": "visit", "kind": "number", "role": "rival"})
    taken = {column["name"] for column in columns}
    for name in declared.get("ignored", ()):
        if name not in taken:
            columns.append({"name": name, "kind": "group", "role": "ignored"})
    class_names = () if task == "severity" else ("negative", "positive")
    return corpus | {"speakers": examples, "columns": columns, "class_names": class_names}


def _kind_of(name: str, cells: list[Any], declared: dict[str, Any]) -> str:
    [(kind, count)] = Counter(map(_kind_of_cell, cells)).most_common(1)
    if name in declared.get("categorical", ()) or count < 0.8 * len(cells) or len(set(cells)) <= 4:
        return "group"
    is_whole = all(_kind_of_cell(cell) == "number" and cell % 1 == 0 for cell in cells)
    return "group" if is_whole and _names_a_group(name) else kind


def _kind_of_cell(cell: Any) -> str:
    if not isinstance(cell, str):
        return "number"
    return "date" if ISO_DAY.fullmatch(cell) else "group"


def _role_of(name: str, declared: dict[str, Any]) -> str:
    if name in declared.get("symptoms", ()):
        return "symptom"
    is_outcome = OUTCOME_TITLE.fullmatch("_".join(TITLE_WORD.findall(name[:200].lower())))
    return "outcome" if is_outcome and not _names_a_group(name) else "rival"


def _names_a_group(name: str) -> bool:
    return any(map(GROUP_WORD.fullmatch, TITLE_WORD.findall(name.lower())))
