"""Who was analysed: the flow of speakers, the cohort by label, and the scores of its subgroups.

No table gives a group of fewer than five speakers, by subtraction either.
"""

from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.attributes import (
    SMALLEST_GROUP,
    attribute_table,
    first_attributes,
    first_visits,
    groups_of,
    is_measurement,
    is_small,
    withheld,
    withheld_rows,
)
from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.answers import restricted
from depool_ray.analysis.scores.bootstrap import Bootstrap, intervals
from depool_ray.analysis.scores.summaries import SETTING
from depool_ray.plan.stored import StoredCorpus
from depool_ray.problems import Exclusion
from depool_ray.tasks import Task

IN_TABLE = "in-table"
LEFT_OUT = "left-out"
ANALYSED = "analysed"
TESTED = "tested"
EVERYONE = "(everyone)"
COHORT_COLUMNS = [
    *["source", "characteristic", "group", "all", "all_sd"],
    *["negative", "negative_sd", "positive", "positive_sd"],
]
Groups = dict[str, set[str]]


def speaker_flow(results: Results) -> pd.DataFrame:
    """Return each corpus's steps from table to analysis: `step`, `reasons` and `speakers`.

    Reasons that apply to few speakers share a row. A count that is still too small is missing.
    """
    rows = []
    for name, corpus in results.own_corpora.items():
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
    rows = []
    for source in dict.fromkeys(corpus.source for corpus in results.own_corpora.values()):
        speakers = first_visits(results, source)
        columns = {"all": speakers.index}
        if labels_may_be_counted(speakers["target"]):
            for label, name in enumerate(results.task.classes):
                columns[name] = speakers.index[speakers["target"] == label]
        described = _counts("speakers", {EVERYONE: speakers.index}, columns)
        for name, values in _characteristics(results, source).items():
            if is_measurement(values):
                described += _means(name, values, columns)
            else:
                described += _counts(name, groups_of(values), columns)
        rows += [{"source": source} | row for row in described]
    titles = list(COHORT_COLUMNS)
    for name in results.task.classes:
        titles += [name, f"{name}_sd"]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(titles)))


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
    if not results.task.classes:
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


def subgroups(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Return, for each group of each attribute, the mean of the trials' metrics on that group.

    The groups are those of the whole corpus. A score or a count is missing where it, or the rest
    of the corpus once it is subtracted, would describe fewer than five speakers.
    """
    groups_by_corpus = {}
    for name, corpus in results.stored_plan.corpora.items():
        groups_by_corpus[name] = _groups(first_attributes(results, corpus.source))
    rows = []
    for setting, trials in answers.groupby(SETTING, sort=False):
        names = dict(zip(SETTING, setting, strict=True))
        for attribute, groups in groups_by_corpus[names["corpus"]].items():
            scores = _publishable_scores(trials, groups, results.task)
            rows += [names | {"attribute": attribute} | row for row in scores]
    columns = [*SETTING, "attribute", "group", "speakers", *results.task.metrics]
    return pd.DataFrame(rows, columns=columns).astype({"speakers": "Int64"})


def _groups(attributes: pd.DataFrame) -> dict[str, Groups]:
    found = {}
    for attribute, column in attributes.items():
        groups = groups_of(column)
        if groups:
            found[attribute] = {name: set(members) for name, members in groups.items()}
    return found


def _publishable_scores(trials: pd.DataFrame, groups: Groups, task: Task) -> list[dict[str, Any]]:
    speakers = np.concatenate(trials["speakers"].to_numpy())
    targets = np.concatenate(trials["targets"].to_numpy())
    tested = set(speakers.tolist())
    scorable = _large_enough(groups, tested)
    untested = {name: len(members - tested) for name, members in groups.items()}
    # The cohort table gives each group's size, so this count would give away the untested.
    uncounted = withheld(untested, frozenset(groups.keys() - scorable))

    scorable_by_metric = {}
    for label, metric in enumerate(task.class_metrics):
        having = set(speakers[targets == label].tolist())
        scorable_by_metric[metric] = _large_enough(groups, having)

    rows = []
    for name, members in groups.items():
        if name not in scorable:
            continue
        shown = [metric for metric, names in scorable_by_metric.items() if name in names]
        if len(shown) == len(scorable_by_metric):
            shown = list(task.metrics)
        count = None if name in uncounted else len(members & tested)
        scores = _mean_scores(trials, members, task)
        rows.append({"group": name, "speakers": count} | scores[shown].to_dict())
    return rows


def _large_enough(groups: Groups, among: set[str]) -> set[str]:
    """The groups whose part of `among` may be scored."""
    counts = {name: len(members & among) for name, members in groups.items()}
    return {name for name, count in counts.items() if count >= SMALLEST_GROUP} - withheld(counts)


def _mean_scores(trials: pd.DataFrame, members: set[str], task: Task) -> pd.Series:
    rows = []
    arrays = zip(trials["speakers"], trials["targets"], trials["predictions"], strict=True)
    for speakers, targets, predictions in arrays:
        inside = np.array([speaker in members for speaker in speakers.tolist()])
        if not inside.any():
            continue
        scores = task.score(targets[inside], predictions[inside])
        if "f1" in scores and not targets[inside].any():
            scores["f1"] = np.nan  # with no positive member it is undefined, not zero
        rows.append(scores)
    return pd.DataFrame(rows).mean()


def scores_by_site(results: Results, answers: pd.DataFrame, size: int) -> pd.DataFrame:
    """Return the main metric of one corpus's `answers` on each held-out group, with its interval.

    A group under five, or with fewer than two speakers of a class, is left out. `size` counts the
    speakers of every role.
    """
    task = results.task
    corpus, kind = answers.iloc[0][["corpus", "kind"]]
    examples = results.usable_examples(corpus, kind)
    held_out = results.stored_plan.corpora[corpus].held_out
    names = attribute_table(examples, [str(held_out)]).get(held_out, examples["group"])
    rows = []
    for group, members in examples.groupby(names):
        tested = restricted(answers, members["example"])
        by_class = members.groupby(task.class_numbers(members["target"].to_numpy()))["speaker"]
        is_mixed = (by_class.nunique() > 1).sum() >= len(task.classes)
        if len(tested) and is_mixed and not is_small(members["speaker"].nunique()):
            # Within one group, its speakers are the independent units.
            tested = tested.assign(groups=tested["speakers"])
            bootstrap = Bootstrap(tested, size, task=task)
            row = {"corpus": corpus, "kind": kind, "group": group, "speakers": bootstrap.tested}
            rows.append(row | intervals(bootstrap, bootstrap.rows))
    return pd.DataFrame(rows)
