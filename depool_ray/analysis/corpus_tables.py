"""A run's corpora as tables: their examples, folds, problems and leaks."""

from collections.abc import Mapping

import pandas as pd

from depool_ray.plan.same_people import judged_voices
from depool_ray.plan.stored import MeasuredCorpus, StoredPlan
from depool_ray.problems import LEAK_KINDS, Exclusion, Problem, ProblemKind

Measured = Mapping[str, MeasuredCorpus]


def examples(plan: StoredPlan) -> pd.DataFrame:
    """A row per corpus and example. `target` is what the task predicts: the label or the score."""
    rows = []
    for name, corpus in plan.corpora.items():
        for example in corpus.examples:
            cells = example.model_dump(exclude={"id"})
            target = example.score if plan.task == "severity" else example.label
            rows.append({"corpus": name, "example": example.id, "target": target, **cells})
    return pd.DataFrame(rows)


def speakers(examples: pd.DataFrame) -> pd.DataFrame:
    """The table of examples, with the target under `label` as in predictions.csv."""
    columns = ["corpus", "speaker", "label", "clips", "seconds", "words", "attributes"]
    if examples["visit"].notna().any():
        columns.append("visit")
    return examples.assign(label=examples["target"])[columns]


def splits(plan: StoredPlan) -> pd.DataFrame:
    """A row per corpus, fold and speaker."""
    rows = []
    for name, corpus in plan.corpora.items():
        for fold, roles in enumerate(corpus.roles):
            rows += [(name, fold, speaker, role) for speaker, role in roles.items()]
    return pd.DataFrame(rows, columns=["corpus", "fold", "speaker", "role"])


def problems(plan: StoredPlan, measured: Measured) -> pd.DataFrame:
    """A row per problem."""
    rows = []
    for name in plan.corpora:
        for problem in _problems_of(name, plan, measured):
            rows.append((name, problem.where, problem.what, problem.action, problem.kind.value))
    return pd.DataFrame(rows, columns=["corpus", "where", "what", "action", "kind"])


def leaks(plan: StoredPlan, measured: Measured) -> pd.DataFrame:
    """A row per problem that puts one person under two ids, or on both sides of a transfer."""
    rows = []
    for name, corpus in plan.corpora.items():
        found = _problems_of(name, plan, measured)
        kinds = set(LEAK_KINDS)
        if corpus.tested_on is not None:
            kinds.add(ProblemKind.SHARED_SPEAKERS)
            # A person who is twice in the test corpus would count as two witnesses.
            tested = _problems_of(corpus.tested_on, plan, measured)
            found += [problem for problem in tested if problem.kind in LEAK_KINDS]
        rows += [(name, p.kind, p.speakers) for p in found if p.kind in kinds]
    return pd.DataFrame(rows, columns=["corpus", "kind", "speakers"])


def flow(plan: StoredPlan) -> pd.DataFrame:
    """A row per corpus, with a column of speakers for each reason of exclusion."""
    rows = []
    for name, corpus in plan.corpora.items():
        analysed = len({example.speaker for example in corpus.examples})
        row = {"corpus": name, "in_table": analysed + sum(corpus.excluded.values())}
        for reason in Exclusion:
            row[reason.value] = corpus.excluded.get(reason, 0)
        rows.append(row | {"analysed": analysed, "rows_filtered": corpus.rows_filtered})
    return pd.DataFrame(rows)


def recording_statistics(measured: Measured) -> pd.DataFrame:
    """A row per corpus and measured example."""
    rows = []
    for name, corpus in measured.items():
        for example, statistics in corpus.statistics.items():
            rows.append({"corpus": name, "example": example, **statistics})
    return pd.DataFrame(rows, columns=None if rows else ["corpus", "example"])


def _problems_of(name: str, plan: StoredPlan, measured: Measured) -> list[Problem]:
    """Those found while planning, and those that measuring the audio added."""
    corpus = plan.corpora[name]
    found = list(corpus.problems)
    if name in measured:
        found += [judged_voices(pair, corpus, plan) for pair in measured[name].same_voices]
    return found
