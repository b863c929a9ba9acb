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
            if shared := shared_speakers(plan["corpora"][spoken], plan["corpora"][written]):
                names = {"speech_corpus": spoken, "text_corpus": written, "condition": condition}
                rows += [names | row for row in _fuse(speech, text, shared)]
    return pd.DataFrame(rows)


def shared_speakers(spoken: Record, written: Record) -> set[str]:
    """Empty unless the ids in both are the same people, with the same roles in every fold."""
    first = {one["id"]: one for one in usable_speakers(spoken, "speech")}
    second = {one["id"]: one for one in usable_speakers(written, "text")}
    shared = first.keys() & second.keys()
    folds = zip(spoken["roles"], written["roles"], strict=False)
    same_roles = all(a.get(one) == b.get(one) for a, b in folds for one in shared)
    # Two sites may number their speakers alike. Two formats may spell one gender differently.
    traits = ("age", "gender", "sex") if spoken["format"] == written["format"] else ("age",)
    same_people = all(_agree(first[one], second[one], traits) for one in shared)
    return shared if same_roles and same_people else set()


def _agree(one: Record, other: Record, traits: tuple[str, ...]) -> bool:
    mine, theirs = one["attributes"], other["attributes"]
    return one["label"] == other["label"] and all(
        str(mine[name]).casefold() == str(theirs[name]).casefold()
        for name in traits
        if name in mine and name in theirs
    )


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
    if len({speaker for tested in alone["speakers"] for speaker in tested}) < SMALLEST_GROUP:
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
