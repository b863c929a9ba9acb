"""Phrases that the terminal, the page and the captions share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import with_source
from depool_ray.screen import count

BLANK = "n/a"
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "f1": "F1",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "utility": "Utility",
}
SELECTION_CAVEATS = {
    "test-selected": "Speech scores are test-selected: the epoch was picked on the test "
    "speakers, so they are optimistic.",
    "last-epoch": "Text scores are last-epoch: no validation speakers were held out.",
}


def caveats(trials: pd.DataFrame) -> list[str]:
    """What must stand beside any figure that comes from `trials`."""
    found = [text for name, text in SELECTION_CAVEATS.items() if name in set(trials["selection"])]
    if synthetic := list(trials.loc[trials["synthetic"].astype(bool), "corpus"].unique()):
        which = "" if trials["synthetic"].all() else f" in {listed(synthetic)}"
        found.insert(0, f"Synthetic data{which}: not a clinical result.")
    return found


def unfinished(trials: pd.DataFrame) -> str:
    """Empty when every trial is done."""
    done, failed, missing = (
        int((trials["status"] == status).sum()) for status in ("done", "failed", "missing")
    )
    if done == len(trials):
        return ""
    parts = [f"{done:,} of {count(len(trials), 'trial')} finished"]
    parts += [f"{failed:,} failed (trials.csv gives the causes)"] * bool(failed)
    parts += [f"{missing:,} not run yet (run the grid again to go on)"] * bool(missing)
    return "; ".join(parts) + "."


def setting_namer(results: Results) -> Callable[[Mapping[str, Any]], str]:
    """Names a row's corpus, with its condition and kind where there is more than one."""
    trials = with_source(results.trials, results)
    # A row may name a corpus, or the source whose themes it takes together.
    kinds = trials.groupby("corpus")["kind"].nunique().to_dict()
    kinds |= trials.groupby("source")["kind"].nunique().to_dict()
    conditions = trials["condition"].nunique() > 1

    def name(row: Mapping[str, Any]) -> str:
        corpus = row.get("corpus", row.get("source"))
        condition = row.get("condition") if conditions else None
        kind = row.get("kind") if kinds.get(corpus, 0) > 1 else None
        return ", ".join(part for part in (corpus, condition, kind) if isinstance(part, str))

    return name


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(low: float, high: float) -> str:
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def decimal(value: Any, digits: int = 3) -> str:
    return BLANK if pd.isna(value) else f"{value:z.{digits}f}"


def percent(value: Any) -> str:
    return BLANK if pd.isna(value) else f"{value:.0%}"


def p_value(value: Any) -> str:
    return "<0.001" if pd.notna(value) and value < 0.001 else decimal(value)
