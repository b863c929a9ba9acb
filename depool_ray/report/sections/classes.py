"""Three or more classes: which pairs are told apart, and which class is taken for which."""

from functools import partial

import numpy as np
import pandas as pd

from depool_ray.analysis.privacy import is_small
from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.report.answers import AnswerText
from depool_ray.report.blocks import (
    MODEL_COLUMNS,
    Parts,
    ResultTable,
    interval,
    prose,
    share,
    whole,
    words,
)
from depool_ray.report.figures import result_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.sections.best import with_ends
from depool_ray.study.covariates import SMALLEST_GROUP
from depool_ray.tasks.classes import confusion

ABOUT_CONFUSION = (
    "The share of each class that was given each answer, over the trials behind the headline "
    f"score. UAR is about the mean of the diagonal. A class of fewer than {SMALLEST_GROUP} tested "
    "speakers is left out."
)


def confusion_figure(study: RunView) -> Parts:
    """Yield the confusion matrix of each answer."""
    table = _confusion_table(study)
    if len(table):
        draw = partial(result_figures.confusion_matrices, len(study.task.classes))
        title = "Which class is taken for which"
        yield from paged("confusion", title, ABOUT_CONFUSION, draw, study.panels(table), most=6)


def told_apart(study: RunView) -> Parts:
    """Yield the answer for each pair of classes, and the confusion matrices as a table."""
    rows = [_pair_row(pair) for answer in study.answers for pair in answer.pairs]
    if not rows:
        return
    yield ResultTable(
        "class-pairs",
        "Each pair of classes",
        "Each pair is judged on its own speakers, against its own confounds, and the pairs share "
        "the report's error rate. The model is the one named for that pair. Adjusted is the AUC "
        "among speakers who are alike in the rivals that go with it.",
        pd.DataFrame(rows),
        {"Class": words("first"), "Against": words("second"), "Finding": words("finding")}
        | {"Speakers": whole("speakers"), "AUC": interval("auc")}
        | {"Adjusted": interval("adjusted_auc"), **MODEL_COLUMNS, "Main doubt": prose("doubt")},
        study.where,
    )
    table = _confusion_table(study)
    if len(table):
        columns = {"Class": words("true"), "Answer": words("predicted"), "Share": share("share")}
        title = "The confusion matrix"
        yield ResultTable(
            "confusion", title, ABOUT_CONFUSION, table, columns, study.where, folded=True
        )


def _pair_row(pair: AnswerText) -> dict[str, object]:
    answer, outcome = pair.answer, pair.outcome
    cell = answer.winner.cell if answer.winner else None
    adjusted = answer.adjusted if isinstance(answer.adjusted, Estimate) else [None] * 3
    return {
        "corpus": outcome.corpus,
        "kind": outcome.input_kind,
        "first": pair.class_names[0],
        "second": pair.class_names[1],
        "finding": outcome.kind.value,
        "speakers": outcome.speakers,
        **with_ends("auc", answer.score),
        **with_ends("adjusted_auc", adjusted),
        "adjusted_for": ", ".join(answer.adjusted_for),
        "condition": outcome.condition,
        "backbone": cell and cell.backbone,
        "head": cell and cell.head,
        "doubt": pair.pair_doubt,
    }


def _confusion_table(study: RunView) -> pd.DataFrame:
    """A row for each answer, `true` class and `predicted` class."""
    rows = []
    for text in study.answers:
        trials, outcome = text.answer.trials, text.outcome
        if not study.task.has_many_classes or not text.has_scores:
            continue
        speakers, targets, predictions = (
            np.concatenate(trials[name].to_numpy())
            for name in ("speakers", "targets", "predictions")
        )
        for label, counts in enumerate(confusion(targets, predictions)):
            tested = len(set(speakers[targets == label]))
            if not tested or is_small(tested):
                continue
            row = {"corpus": outcome.corpus, "kind": outcome.input_kind}
            row["true"] = text.class_names[label]
            for name, given in zip(text.class_names, counts / counts.sum(), strict=True):
                rows.append(row | {"predicted": name, "share": given, "speakers": tested})
    return pd.DataFrame(rows)
