"""Late fusion: the mean of a speech model's probability and a text model's."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from depool_ray.analysis.answers import averaged, restricted, usable_speakers
from depool_ray.analysis.attributes import SMALLEST_GROUP
from depool_ray.analysis.bootstrap import Bootstrap
from depool_ray.analysis.evidence import Row, adjusted, intervals
from depool_ray.store.runs import Record

ROTATION = ["seed", "fold"]


def late_fusion(plan: Record, answers: pd.DataFrame) -> pd.DataFrame:
    """Per pair of corpora: speech alone, text alone and fused, all on the speakers they share."""
    rows = []
    for condition, trials in answers.groupby("condition", sort=False):
        sides = (
            list(trials[trials["kind"] == kind].groupby("corpus", sort=False))
            for kind in ("speech", "text")
        )
        for (spoken, speech), (written, text) in product(*sides):
            shared = shared_speakers(plan["corpora"][spoken], plan["corpora"][written])
            if len(shared) >= SMALLEST_GROUP:
                names = {"speech_corpus": spoken, "text_corpus": written, "condition": condition}
                rows += [names | row for row in _fuse(speech, text, shared)]
    return pd.DataFrame(rows)


def shared_speakers(spoken: Record, written: Record) -> set[str]:
    """Empty unless the speakers in both have the same labels and the same roles in every fold."""
    first = {one["id"]: one["label"] for one in usable_speakers(spoken, "speech")}
    second = {one["id"]: one["label"] for one in usable_speakers(written, "text")}
    shared = first.keys() & second.keys()
    tables = [(first, second), *zip(spoken["roles"], written["roles"], strict=False)]
    return shared if all(a.get(one) == b.get(one) for a, b in tables for one in shared) else set()


def representative(trials: pd.DataFrame) -> pd.DataFrame:
    """Per seed and fold, the model that is best on that rotation's own validation speakers.
    Without validation speakers nothing can be chosen, so all models are averaged."""
    if trials["validation_f1"].isna().all():
        return averaged(trials, ROTATION)
    ranked = trials.sort_values(["validation_auc", "validation_f1"], ascending=False, kind="stable")
    return ranked.drop_duplicates(ROTATION)


def _fuse(speech: pd.DataFrame, text: pd.DataFrame, shared: set[str]) -> Iterator[Row]:
    alone = pd.concat(
        restricted(representative(trials), shared).assign(source=name)
        for name, trials in {"speech": speech, "text": text}.items()
    )
    alone = alone[alone.duplicated(ROTATION, keep=False)]
    if alone.empty:
        return
    both = averaged(alone, ROTATION).assign(source="fused")
    bootstrap = Bootstrap(pd.concat([alone, both]), len(shared))
    parts = dict(iter(bootstrap.rows.groupby("source", sort=False)))
    gains = adjusted(
        [
            bootstrap.difference("auc", parts["fused"], parts[name], ROTATION)._asdict()
            for name in ("speech", "text")
        ]
    )
    for (name, rows), gain in zip(parts.items(), [*gains, {}], strict=True):
        yield {"input": name, "speakers": bootstrap.tested, **intervals(bootstrap, rows), **gain}
