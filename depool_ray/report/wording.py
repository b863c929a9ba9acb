"""Phrases that the terminal, the page and the captions share."""

from collections.abc import Iterable

import pandas as pd

from depool_ray.analysis.summaries import SETTING
from depool_ray.screen import count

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
        found.insert(0, f"Synthetic data ({listed(synthetic)}): not a clinical result.")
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


def setting_names(trials: pd.DataFrame) -> dict[tuple[str, ...], str]:
    """Each corpus, with its condition and kind where the run has more than one."""
    settings = trials[SETTING].drop_duplicates()
    kinds = settings.groupby("corpus")["kind"].nunique()
    conditions = settings["condition"].nunique() > 1
    return {
        (corpus, condition, kind): ", ".join(
            [corpus, *[condition] * conditions, *[kind] * int(kinds[corpus] > 1)]
        )
        for corpus, condition, kind in settings.itertuples(index=False)
    }


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(low: float, high: float) -> str:
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def decimal(value: float, digits: int = 3) -> str:
    return "n/a" if pd.isna(value) else f"{value:z.{digits}f}"
