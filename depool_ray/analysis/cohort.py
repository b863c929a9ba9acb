"""Who was analysed: the flow of speakers, the cohort by label, and the scores of its subgroups.

privacy.py decides what of the user's table these may show.
"""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.privacy import Gate, is_small, mean_and_sd, withheld, withheld_rows
from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.answers import restricted
from depool_ray.analysis.scores.bootstrap import Bootstrap, intervals
from depool_ray.analysis.scores.summaries import SETTING
from depool_ray.problems import Exclusion
from depool_ray.study.covariates import SMALLEST_GROUP
from depool_ray.study.stored import StoredCorpus
from depool_ray.study.table import group_named_by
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
    for source, name in sources(results).items():
        gate = Gate(results, name)
        speakers = gate.speakers
        columns = {"all": speakers.index} | dict(
            zip(results.task.classes, gate.classes, strict=False)
        )
        described = _counts("speakers", {EVERYONE: speakers.index}, columns)
        if not results.task.classes:
            described += _means("severity score", speakers["target"].astype(float), columns)
        for title in gate.columns:
            numbers = gate.quantities(title)
            if numbers is None:
                described += _counts(title, gate.groups(title), columns)
            else:
                described += _means(title, numbers, columns)
        described += _means("seconds of speech", speakers["seconds"], columns)
        described += _means("words", speakers["words"], columns)
        rows += [{"source": source} | row for row in described]
    titles = list(COHORT_COLUMNS)
    if results.task.has_many_classes:
        titles = titles[: titles.index("negative")]
    for name in results.task.classes:
        titles += [name, f"{name}_sd"]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(titles)))


def sources(results: Results) -> dict[str, str]:
    """Return each corpus of the grid, with the name of one of its themes or else its own."""
    return {corpus.source: name for name, corpus in results.own_corpora.items()}


def balance_table(results: Results) -> pd.DataFrame:
    """Return how far each attribute differs between the classes, before and after matching."""
    rows = []
    for name, corpus in results.own_corpora.items():
        if corpus.matching:
            gate = Gate(results, name)
            shown = set(gate.columns)
            for column in gate.columns:
                shown |= {f"{column}: {group}" for group in gate.named_groups(column)}
            balance = [one for one in corpus.matching.balance if one.attribute in shown]
            rows += [{"corpus": name, **one.model_dump()} for one in balance]
    return pd.DataFrame(rows)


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
    shown = {column: mean_and_sd(values[speakers]) for column, speakers in columns.items()}
    if None in shown.values():  # one class's mean would give away the other's
        shown = {"all": shown["all"]}
    row: dict[str, Any] = {}
    for column, figures in shown.items():
        if figures:
            row[column], row[f"{column}_sd"] = figures
    return [{"characteristic": name, "group": None} | row] if row else []


def subgroups(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Return, for each group of each attribute, the mean of the trials' metrics on that group.

    The groups are those of the whole corpus. A score or a count is missing where it, or the rest
    of the corpus once it is subtracted, would describe fewer than five speakers.
    """
    rows = []
    for setting, trials in answers.groupby(SETTING, sort=False):
        names = dict(zip(SETTING, setting, strict=True))
        gate = Gate(results, names["corpus"])
        for attribute in gate.columns:
            groups = {name: set(members) for name, members in gate.groups(attribute).items()}
            scores = _publishable_scores(trials, groups, results.task)
            rows += [names | {"attribute": attribute} | row for row in scores]
    columns = [*SETTING, "attribute", "group", "speakers", *results.task.metrics]
    return pd.DataFrame(rows, columns=columns).astype({"speakers": "Int64"})


def _publishable_scores(trials: pd.DataFrame, groups: Groups, task: Task) -> list[dict[str, Any]]:
    speakers = np.concatenate(trials["speakers"].to_numpy())
    targets = np.concatenate(trials["targets"].to_numpy())
    tested = set(speakers.tolist())
    scorable = _large_enough(groups, tested)
    untested = {name: len(members - tested) for name, members in groups.items()}
    # The cohort table gives each group's size, so this count would give away the untested.
    uncounted = withheld(untested, frozenset(groups.keys() - scorable))

    scorable_by_class = []
    for label in range(len(task.classes)):
        having = set(speakers[targets == label].tolist())
        scorable_by_class.append(_large_enough(groups, having))

    rows = []
    for name, members in groups.items():
        if name not in scorable:
            continue
        has_enough = [name in names for names in scorable_by_class]
        shown = list(compress(task.class_metrics, has_enough))
        if all(has_enough):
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

    A group under five, or without two speakers each of two classes, is left out. `size` counts the
    speakers of every role.
    """
    task = results.task
    corpus, kind = answers.iloc[0][["corpus", "kind"]]
    examples = results.usable_examples(corpus, kind)
    gate, held_out = Gate(results, corpus), str(results.stored_plan.corpora[corpus].held_out)
    sites = examples["group"]
    if held_out in gate.columns:
        sites = examples["example"].map(results.study(corpus).values(held_out))
    rows = []
    for number, (site, members) in enumerate(examples.groupby(sites), 1):
        group = group_named_by(site) if isinstance(site, float) else str(site)
        if not gate.is_harmless(group):
            group = f"group {number}"
        tested = restricted(answers, members["example"])
        by_class = members.groupby(task.class_numbers(members["target"].to_numpy()))["speaker"]
        is_mixed = (by_class.nunique() > 1).sum() >= min(len(task.classes), 2)
        if len(tested) and is_mixed and gate.may_describe(members["speaker"]):
            # Within one group, its speakers are the independent units.
            tested = tested.assign(groups=tested["speakers"])
            bootstrap = Bootstrap(tested, size, task=task)
            row = {"corpus": corpus, "kind": kind, "group": group, "speakers": bootstrap.tested}
            rows.append(row | intervals(bootstrap, bootstrap.rows))
    return pd.DataFrame(rows)
