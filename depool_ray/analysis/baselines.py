"""What can be scored without listening or reading, on the same folds as the trials."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from depool_ray.analysis.answers import usable_speakers
from depool_ray.analysis.attributes import attribute_table
from depool_ray.store.runs import Record

ALWAYS_POSITIVE = "always positive"
BASELINES = (ALWAYS_POSITIVE, "amount of speech", "gender", "age")


def baseline_answers(plan: Record, corpus: str, kind: str, folds: Iterable[int]) -> pd.DataFrame:
    """Each is a class-weighted logistic regression on one fact, named in `baseline`. Nothing
    in it is random, so it has no seed."""
    speakers = usable_speakers(plan["corpora"][corpus], kind)
    ids, labels = (np.array([one[name] for one in speakers]) for name in ("id", "label"))
    training = ["train", "validation"] if plan["protocol"] == "paper" else ["train"]
    facts = _facts(speakers, kind)
    rows = []
    for fold in folds:
        roles = np.array([plan["corpora"][corpus]["roles"][fold].get(one, "") for one in ids])
        train, test = np.isin(roles, training), roles == "test"
        answers = {ALWAYS_POSITIVE: np.ones(len(ids))}
        answers |= {name: _fitted(column, labels, train) for name, column in facts.items()}
        rows += [
            {"baseline": name, "fold": fold, "seed": np.nan, "speakers": ids[test]}
            | {"labels": labels[test], "probabilities": probabilities[test]}
            for name, probabilities in answers.items()
        ]
    return pd.DataFrame(rows)


def _facts(speakers: list[Record], kind: str) -> dict[str, pd.Series]:
    attributes = attribute_table(speakers)
    amounts = pd.Series([one["seconds" if kind == "speech" else "words"] for one in speakers])
    facts = {
        "amount of speech": np.log1p(amounts.astype(float)),
        "gender": attributes.get("gender", attributes.get("sex")),
        "age": attributes.get("age"),
    }
    return {name: fact for name, fact in facts.items() if fact is not None and fact.nunique() > 1}


def _fitted(fact: pd.Series, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    if len(set(labels[train])) < 2:
        return np.full(len(labels), 0.5)
    if pd.api.types.is_numeric_dtype(fact):
        standard = (fact - fact[train].mean()) / (fact[train].std() or 1)
        features = standard.fillna(0).to_numpy()[:, None]
    else:
        features = pd.get_dummies(fact).to_numpy(float)
    model = LogisticRegression(class_weight="balanced").fit(features[train], labels[train])
    return model.predict_proba(features)[:, 1]
