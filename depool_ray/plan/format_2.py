"""The migration of a plan from run formats 1 and 2, which hold no assumptions."""

from typing import Any


def with_ignored_columns(plan: dict[str, Any], grid: dict[str, Any]) -> dict[str, Any]:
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
        corpora[name] = corpus | {"assumptions": {"ignored": list(dict.fromkeys(ignored))}}
    return plan | {"corpora": corpora}
