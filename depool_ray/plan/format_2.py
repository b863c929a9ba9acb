"""The migration of a plan from run formats 1 and 2, which lack assumptions and visits' order."""

from typing import Any

from depool_ray.corpora.visits import visit_orders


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
