"""Phrases that the terminal, the page and the captions share."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.summaries import with_source
from depool_ray.screen import count
from depool_ray.tasks import TASKS

BLANK = "n/a"
# Speech researchers know balanced accuracy as unweighted average recall.
SHORT_TITLES = {"balanced_accuracy": "UAR"}
SELECTION_CAVEATS = {
    "test-selected": "Speech scores are test-selected: the epoch was picked on the test "
    "speakers, so they are optimistic.",
    "last-epoch": "Text scores are last-epoch: no validation speakers were held out.",
}


def metric_name(metric: str) -> str:
    """Return the title of any task's metric."""
    for task in TASKS.values():
        if metric in task.metric_titles:
            return SHORT_TITLES.get(metric, task.metric_titles[metric])
    return metric


def caveats(trials: pd.DataFrame) -> list[str]:
    """Return the sentences that must stand beside any figure that comes from `trials`."""
    found = []
    is_synthetic = trials["synthetic"].astype(bool)
    if is_synthetic.all() and len(trials):
        found.append("Synthetic data: not a clinical result.")
    elif is_synthetic.any():
        corpora = listed(trials.loc[is_synthetic, "corpus"].unique())
        found.append(f"Synthetic data in {corpora}: not a clinical result.")
    selections = set(trials["selection"])
    return found + [text for name, text in SELECTION_CAVEATS.items() if name in selections]


def unfinished(trials: pd.DataFrame) -> str:
    """Say how many trials failed or have not run. Empty when every trial is done."""
    counts = Counter(trials["status"])
    if counts["done"] == len(trials):
        return ""
    parts = [f"{counts['done']:,} of {count(len(trials), 'trial')} finished"]
    if counts["failed"]:
        parts.append(f"{counts['failed']:,} failed (trials.csv gives the causes)")
    if counts["missing"]:
        parts.append(f"{counts['missing']:,} not run yet (run the grid again to go on)")
    return "; ".join(parts) + "."


def setting_namer(results: Results) -> Callable[[Mapping[str, Any]], str]:
    """Return a function that names a row's corpus, and its condition and kind if there are more."""
    trials = with_source(results.trials, results)
    # A row may name a corpus, or the source whose themes it takes together.
    kinds = trials.groupby("corpus")["kind"].nunique().to_dict()
    kinds |= trials.groupby("source")["kind"].nunique().to_dict()
    several_conditions = trials["condition"].nunique() > 1

    def name(row: Mapping[str, Any]) -> str:
        corpus = row.get("corpus", row.get("source"))
        condition = row.get("condition") if several_conditions else None
        kind = row.get("kind") if kinds.get(corpus, 0) > 1 else None
        return ", ".join(part for part in (corpus, condition, kind) if isinstance(part, str))

    return name


def listed(names: Iterable[str], most: int = 6) -> str:
    """Join names as `a, b and c`. More than `most` end in `and 3 more`."""
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def capitalized(words: str) -> str:
    """Start a sentence with these words, and leave their other capitals as they are."""
    return words[:1].upper() + words[1:]


def span(low: float, high: float) -> str:
    """Format a range of counts, or the one count if both ends are equal."""
    if pd.isna(low):
        return BLANK
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def decimal(value: Any, digits: int = 3) -> str:
    """Format a number, which may be missing."""
    return BLANK if pd.isna(value) else f"{value:z.{digits}f}"


def percent(value: Any) -> str:
    """Format a share, which may be missing."""
    return BLANK if pd.isna(value) else f"{value:.0%}"


def p_value(value: Any) -> str:
    """Format a p-value, which may be missing."""
    return "<0.001" if pd.notna(value) and value < 0.001 else decimal(value)
