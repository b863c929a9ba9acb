"""Who was analysed: the flow of speakers from the label table, and the cohort by label.

Neither table gives a group of fewer than five speakers, by subtraction either.
"""

from typing import Any

import pandas as pd

from depool_ray.analysis.attributes import first_attributes, first_visits
from depool_ray.analysis.privacy import (
    SMALLEST_GROUP,
    groups_of,
    is_measurement,
    is_small,
    withheld,
    withheld_rows,
)
from depool_ray.analysis.results import Results
from depool_ray.plan.stored import StoredCorpus
from depool_ray.problems import Exclusion
from depool_ray.tasks import BINARY

IN_TABLE = "in-table"
LEFT_OUT = "left-out"
ANALYSED = "analysed"
TESTED = "tested"
EVERYONE = "(everyone)"
COHORT_COLUMNS = [
    *["source", "characteristic", "group", "all", "all_sd"],
    *["negative", "negative_sd", "positive", "positive_sd"],
]


def speaker_flow(results: Results) -> pd.DataFrame:
    """Return each corpus's steps from table to analysis: `step`, `reasons` and `speakers`.

    Reasons that apply to few speakers share a row. A count that is still too small is missing.
    """
    rows = []
    for name, corpus in results.stored_plan.corpora.items():
        if corpus.trained_on:
            continue
        analysed = len({example.speaker for example in corpus.examples})
        steps = [(IN_TABLE, "", analysed + sum(corpus.excluded.values()))]
        steps += _exclusions(corpus)
        steps.append((ANALYSED, "", analysed))
        tested = len(_tested_speakers(corpus))
        if tested < analysed and not is_small(analysed - tested):
            steps.append((TESTED, "", tested))
        for step, reasons, speakers in steps:
            rows.append((name, step, reasons, None if is_small(speakers) else speakers))
    flow = pd.DataFrame(rows, columns=["corpus", "step", "reasons", "speakers"])
    return flow.astype({"speakers": "Int64"})


def cohort_table(results: Results) -> pd.DataFrame:
    """Describe each corpus's speakers, at their first visit: all of them, and by label.

    A row of a `group` holds counts. Any other holds a mean and its standard deviation. A corpus's
    themes are taken together, or the differences between them would describe a few speakers.
    """
    corpora = results.stored_plan.corpora
    trained = [name for name, corpus in corpora.items() if not corpus.trained_on]
    rows = []
    for source in dict.fromkeys(corpora[name].source for name in trained):
        speakers = first_visits(results, source)
        columns = {"all": speakers.index}
        if results.task is BINARY and labels_may_be_counted(speakers["target"]):
            columns["negative"] = speakers.index[speakers["target"] == 0]
            columns["positive"] = speakers.index[speakers["target"] == 1]

        described = _counts("speakers", {EVERYONE: speakers.index}, columns)
        for name, values in _characteristics(results, source).items():
            if is_measurement(values):
                described += _means(name, values, columns)
            else:
                described += _counts(name, groups_of(values), columns)
        rows += [{"source": source} | row for row in described]
    return pd.DataFrame(rows, columns=COHORT_COLUMNS)


def labels_may_be_counted(labels: pd.Series) -> bool:
    """Say whether each label has enough speakers for its count to be published."""
    return not any(map(is_small, labels.value_counts()))


def _exclusions(corpus: StoredCorpus) -> list[tuple[str, str, int]]:
    counts = {reason: number for reason, number in corpus.excluded.items() if number}
    together = withheld(counts)
    reasons = sorted(counts, key=list(Exclusion).index)
    steps = [(LEFT_OUT, str(one), counts[one]) for one in reasons if one not in together]
    if together:
        names = " ".join(reason for reason in reasons if reason in together)
        steps.append((LEFT_OUT, names, sum(counts[reason] for reason in together)))
    return steps


def _tested_speakers(corpus: StoredCorpus) -> set[str]:
    tested: set[str] = set()
    for roles in corpus.roles:
        tested.update(speaker for speaker, role in roles.items() if role == "test")
    return tested & {example.speaker for example in corpus.examples}


def _characteristics(results: Results, source: str) -> dict[str, pd.Series]:
    speakers = first_visits(results, source)
    found = {}
    if results.task is not BINARY:
        found["severity score"] = speakers["target"].astype(float)
    for name, values in first_attributes(results, source).items():
        found[name] = values
    for amount, title in (("seconds", "seconds of speech"), ("words", "words")):
        if is_measurement(speakers[amount]):
            found[title] = speakers[amount]
    return found


def _counts(
    name: str, groups: dict[str, pd.Index], columns: dict[str, pd.Index]
) -> list[dict[str, Any]]:
    counts = pd.DataFrame(0, index=list(groups), columns=list(columns))
    for group, members in groups.items():
        for column, speakers in columns.items():
            counts.loc[group, column] = len(members.intersection(speakers))
    hidden = withheld_rows(counts.drop(columns="all"))
    rows = []
    for group, row in counts.iterrows():
        shown = row[["all"]] if group in hidden else row
        if not is_small(row["all"]):
            rows.append({"characteristic": name, "group": group} | shown.to_dict())
    return rows


def _means(name: str, values: pd.Series, columns: dict[str, pd.Index]) -> list[dict[str, Any]]:
    known = {column: values[speakers].dropna() for column, speakers in columns.items()}
    if min(map(len, known.values())) < SMALLEST_GROUP:
        known = {"all": known["all"]}
    row: dict[str, Any] = {"characteristic": name, "group": None}
    for column, part in known.items():
        row[column] = part.mean()
        row[f"{column}_sd"] = part.std()
    return [row]
