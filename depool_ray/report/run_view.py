"""A run as the report's sections see it, with what several of them need worked out once."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.robustness.training import conditions_left_to_the_curve
from depool_ray.analysis.scores.answers import trial_answers
from depool_ray.analysis.scores.summaries import collapse, marked, over_seeds, robustness
from depool_ray.analysis.verdict import Verdict, judge
from depool_ray.analysis.verdict.evidence import Evidence
from depool_ray.report.answers import AnswerText
from depool_ray.report.blocks import Column, Figure, interval
from depool_ray.report.findings import (
    MOST_DOUBTS,
    Sentence,
    answer_sentence,
    doubts,
    findings_table,
    sentences,
)
from depool_ray.report.table_files import csv_text
from depool_ray.report.wording import metric_name, setting_namer

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing

Panels = dict[str, pd.DataFrame]
"""The rows that each part of a figure shows, by the part's title."""


class RunView:
    """One run's finished trials, its verdict, and the tables that sections share."""

    def __init__(self, results: Results, for_export: bool = False) -> None:
        self.results = results
        self.for_export = for_export
        self.plan = results.stored_plan
        self.task = results.task
        self.metrics = results.task.lead_metrics
        self.done = trial_answers(results)
        self.where = setting_namer(results)

    @cached_property
    def verdict(self) -> Verdict:
        """What the run shows, as typed findings."""
        return judge(self.results, self.done)

    @cached_property
    def sentences(self) -> list[Sentence]:
        """Every finding in words, worst news first."""
        return sentences(self.verdict, self.results)

    @cached_property
    def answers(self) -> list[AnswerText]:
        """The one answer for each corpus, for speech and for text."""
        return [AnswerText(one.outcome, self.verdict, self.results) for one in self.verdict.answers]

    @property
    def first_answers(self) -> list[AnswerText]:
        """Those that open the report. A corpus's best theme stands for all its themes."""
        return [one for one in self.answers if one.best_theme in (None, one.judgement)]

    @cached_property
    def doubts(self) -> list[Sentence]:
        """The findings that cast doubt on those answers, in the order in which they are shown."""
        return doubts(self.sentences)

    @property
    def opening(self) -> list[Sentence]:
        """The answers and the worst doubts, which open the page and end the terminal's output."""
        return [*map(answer_sentence, self.first_answers), *self.doubts[:MOST_DOUBTS]]

    @property
    def findings(self) -> pd.DataFrame:
        """The rows of findings.csv."""
        return findings_table(self.sentences)

    @property
    def evidence(self) -> Evidence:
        """The intervals and tests behind the verdict."""
        return self.verdict.evidence

    @cached_property
    def collapse(self) -> pd.DataFrame:
        """The rows of collapse.csv."""
        return collapse(self.results)

    @cached_property
    def models(self) -> pd.DataFrame:
        """Each cell's mean metrics, and their spread over seeds."""
        return over_seeds(self.done, self.task)

    @cached_property
    def text_trials(self) -> pd.DataFrame:
        """The finished trials of text encoders, which Senn et al. studied."""
        return self.done[self.done["kind"] == "text"]

    @property
    def interval_columns(self) -> dict[str, Column]:
        """A table's columns for the metrics that have intervals."""
        return {metric_name(metric): interval(metric) for metric in self.task.interval_metrics}

    def summary_files(self) -> dict[str, bytes]:
        """Return the files that summary/ has even without a report."""
        tables = {
            "findings.csv": self.findings,
            "collapse.csv": self.collapse,
            "robustness.csv": robustness(self.results),
        }
        return {name: self.csv_file(table) for name, table in tables.items()}

    def csv_file(self, table: pd.DataFrame) -> bytes:
        """Return a table as CSV, with the marks that say how its scores were made."""
        return csv_text(marked(table, self.results)).encode()

    def with_format(self, frame: pd.DataFrame, column: str = "corpus") -> pd.DataFrame:
        """Add the format of each row's corpus, which `column` names as a corpus or a source.

        A transfer has none: it is not the experiment that a paper made on that corpus.
        """
        formats = {}
        for name, corpus in self.plan.corpora.items():
            key = name if column == "corpus" else corpus.source
            formats[key] = "" if name in self.results.transfers else corpus.format
        return frame.assign(format=[formats[name] for name in frame[column]])

    def panels(self, frame: pd.DataFrame) -> Panels:
        """Split `frame` by corpus, condition and kind."""
        names = pd.Series([self.where(row) for row in frame.to_dict("records")], frame.index)
        return dict(iter(frame.groupby(names, sort=False)))

    def drawn(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that figures show: of a sweep over layers, only the middle layer's."""
        if frame.empty:
            return frame
        return frame[~frame["condition"].isin(self._layers_not_drawn)]

    def figure_note(self, note: str) -> str:
        """Return the caption of a figure that shows `drawn` rows."""
        if self._layers_not_drawn:
            return f"{note} Of the sweep over layers, only the middle layer is shown."
        return note

    @cached_property
    def _layers_not_drawn(self) -> set[str]:
        return conditions_left_to_the_curve(self.plan, self.done)


@lru_cache(maxsize=1)
def view_of(results: Results) -> RunView:
    """Return the study of these results. The tables and the report share it, and so its verdict."""
    return RunView(results)


def paged(
    name: str, title: str, note: str, draw: Callable[[Panels], "Drawing"], panels: Panels, most: int
) -> Iterator[Figure]:
    """Yield as many figures as it takes for each to fit a page. Later ones start folded."""
    items = list(panels.items())
    pages = [dict(items[start : start + most]) for start in range(0, len(items), most)]
    for number, page in enumerate(pages, 1):
        counted = title if len(pages) == 1 else f"{title} ({number} of {len(pages)})"
        file = name if number == 1 else f"{name}-{number}"
        yield Figure(file, counted, note, partial(draw, page), folded=number > 1)
