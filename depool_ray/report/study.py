"""A run as the report's sections see it, with what several of them need worked out once."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import pandas as pd
from matplotlib.figure import Figure as Drawing

from depool_ray.analysis.answers import trial_answers
from depool_ray.analysis.evidence import Evidence, weigh
from depool_ray.analysis.permutations import permutation_tests
from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import collapse, over_seeds
from depool_ray.report.blocks import Figure
from depool_ray.report.wording import setting_namer

Panels = dict[str, pd.DataFrame]


class Study:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.plan = results.plan
        self.done = trial_answers(results)
        self.where = setting_namer(results)

    @cached_property
    def evidence(self) -> Evidence:
        return weigh(self.plan, self.done)

    @cached_property
    def collapse(self) -> pd.DataFrame:
        return collapse(self.results)

    @cached_property
    def models(self) -> pd.DataFrame:
        return over_seeds(self.done)

    @cached_property
    def permutations(self) -> pd.DataFrame:
        return permutation_tests(self.results)

    def with_format(self, frame: pd.DataFrame, column: str = "corpus") -> pd.DataFrame:
        """Adds the format of each row's corpus, which `column` names as a corpus or a source."""
        formats = {
            name if column == "corpus" else corpus["source"]: corpus["format"]
            for name, corpus in self.plan["corpora"].items()
        }
        return frame.assign(format=[formats[name] for name in frame[column]])

    def panels(self, frame: pd.DataFrame) -> Panels:
        """`frame`, split by corpus, condition and kind, under their names."""
        names = pd.Series([self.where(row) for row in frame.to_dict("records")], frame.index)
        return dict(iter(frame.groupby(names, sort=False)))


def paged(
    name: str, title: str, note: str, draw: Callable[[Panels], Drawing], panels: Panels, most: int
) -> Iterator[Figure]:
    """As many figures as it takes for each to fit a page. Later ones start folded."""
    items = list(panels.items())
    pages = [dict(items[start : start + most]) for start in range(0, len(items), most)]
    for number, page in enumerate(pages, 1):
        counted = title if len(pages) == 1 else f"{title} ({number} of {len(pages)})"
        file = name if number == 1 else f"{name}-{number}"
        yield Figure(file, counted, note, partial(draw, page), folded=number > 1)
