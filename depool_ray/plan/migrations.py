"""Migrations of plan.json from older run formats.

Format 1's problems have words but no kind. Those words are frozen with the format, so this is the
one place that reads them. Formats 1 and 2 lack assumptions and the order of visits.
"""

import re
from collections import Counter
from typing import Any

from depool_ray.importers.visits import visit_orders
from depool_ray.problems import Exclusion, ProblemKind

IDENTICAL_AUDIO = re.compile(r"speakers (.+), (.+) have identical audio")
UNREADABLE = re.compile(r"unreadable recording of speaker (.+?): ")
NO_LABEL = re.compile(r"speaker (.+?) has no ")
SKIPPING_WORDS = ("skipped", "left out", "dropped", "ignored")
REPAIRING_WORDS = ("trimmed", "used its first", "used it once", "took the", "added to", "is cut")


def upgrade_to_2(plan: dict[str, Any]) -> dict[str, Any]:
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


def upgrade_to_3(plan: dict[str, Any], grid: dict[str, Any]) -> dict[str, Any]:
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
