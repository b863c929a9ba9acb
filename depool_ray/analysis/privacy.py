"""The one gate between the user's table and a report.

Every cell that a finding, a table, a figure or an exported grid shows has come through `Gate`.

- A group is named only if it has at least five speakers, who do not all have one label or score.
- What is left over once the named groups are subtracted meets the same rule.
- A label's word names its class if at least five speakers have it.
- A number is shown only as a mean, or rounded. A date, a path or a speaker's id never is.
"""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TypeVar

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.grid.ranges import NUMBER, parse_range
from depool_ray.study.covariates import MOST_GROUPS, SMALLEST_GROUP
from depool_ray.study.table import VISIT_ORDER, ColumnKind, ColumnRole, group_named_by

OTHER_GROUPS = "(other groups together)"
NOT_GIVEN = "(not given)"
# A bare `a/b` may be a hub id or a group such as `Black/African`, so it does not count.
PLAIN_PATH = re.compile(r"^(~|\.{0,2}/|[A-Za-z]:/)[^\s/]|^~/|\\|://|\.py:\w")
DATE = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{2,4}|\d{6}")
# A speaker numbered 3 must not hide site 3.
SHORTEST_TELLING_ID = 3
MOST_DIGITS_OF_A_LIMIT = 3

GroupName = TypeVar("GroupName", bound=Hashable)


class Gate:
    """What may be published of one corpus's table. Each speaker counts once, at their first visit.

    A corpus's themes are taken together, or the differences between them would describe a few.
    """

    def __init__(self, results: Results, corpus: str) -> None:
        corpora = results.stored_plan.corpora
        themes = [name for name, one in corpora.items() if one.source == corpora[corpus].source]
        self._studies = [results.study(name) for name in themes]
        self._classes = results.task.classes
        self._examples = results.examples[results.examples["corpus"].isin(themes)]
        firsts = self._examples.sort_values("visit_order", kind="stable").drop_duplicates("speaker")
        self.speakers = firsts.sort_index().set_index("speaker")
        """Each one's first row of `Results.examples`."""
        self._ids = set(self.speakers.index).union(*corpora[corpus].roles)

    @cached_property
    def columns(self) -> dict[str, ColumnKind]:
        """The kind of each column that describes the speakers."""
        roles = ColumnRole.RIVAL, ColumnRole.SYMPTOM, ColumnRole.OUTCOME
        kinds = {one.name: one.kind for study in self._studies for one in study.having(*roles)}
        if self._examples["visit"].notna().any():
            kinds.pop(VISIT_ORDER, None)
        return kinds

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """By label, the user's words for each class. A word that few speakers have is left out."""
        if not self._label_words:
            return self._studies[0].class_names or self._classes
        names = []
        for label, plain in enumerate(self._classes):
            words = self._label_words.get(label, {})
            shown = [word for word, is_common in words.items() if is_common]
            if shown and len(shown) < len(words):
                shown.append("other")
            names.append(" or ".join(shown) or plain)
        return tuple(names)

    @property
    def classes(self) -> list[pd.Index]:
        """By label, the speakers of each class. Empty if any class is too small to count."""
        targets = self.speakers["target"]
        classes = [targets.index[targets == label] for label in range(len(self._classes))]
        return [] if any(is_small(len(speakers)) for speakers in classes) else classes

    def may_describe(self, speakers: Iterable[str]) -> bool:
        """Say whether these speakers are enough, and unlike enough, to be shown as a group."""
        targets = self.speakers["target"].reindex(list(set(speakers))).dropna()
        return len(targets) >= SMALLEST_GROUP and targets.nunique() > 1

    def names_groups(self, column: str) -> bool:
        """Say whether a column holds groups, in words or in a few codes such as sites 1 to 8."""
        if self.columns[column] is not ColumnKind.NUMBER:
            return self.columns[column] is ColumnKind.GROUP
        distinct = self._values(column).nunique()
        having = [study for study in self._studies if column in study.cells]
        are_codes = distinct <= MOST_GROUPS and any(one.may_be_names(column) for one in having)
        return are_codes or distinct < SMALLEST_GROUP

    def count_groups(self, column: str) -> int:
        """Return how many values of a column two speakers or more share."""
        return int((self._values(column).value_counts() > 1).sum())

    def named_groups(self, column: str) -> dict[str, pd.Index]:
        """Return the speakers of each group that may be named, the largest first.

        A quantity has two groups, either side of a round number, and so has a date.
        """
        names = self._group_names(column)
        groups = {}
        for name in names.dropna().sort_values().value_counts(sort=False).index:
            speakers = names.index[names == name]
            if self.may_describe(speakers) and self.is_harmless(name):
                groups[name] = speakers
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    def groups(self, column: str) -> dict[str, pd.Index]:
        """Divide all speakers by a column, into at least two groups that may be shown, or none."""
        named = list(self.named_groups(column).items())[:MOST_GROUPS]
        groups = dict(sorted(named, key=lambda group: group[0]))
        rest = self.speakers.index
        for _, speakers in named:
            rest = rest.difference(speakers)
        if self.may_describe(rest):
            groups[NOT_GIVEN if self._values(column)[rest].isna().all() else OTHER_GROUPS] = rest
        elif len(rest) and named:
            # Left out, these would be the difference between the groups and the whole.
            smallest = named[-1][0]
            groups[f"{smallest}, or other"] = groups.pop(smallest).append(rest)
        return groups if len(groups) > 1 else {}

    def quantities(self, column: str) -> pd.Series | None:
        """Return each speaker's number, for `mean_and_sd`. None for groups and dates."""
        is_quantity = self.columns[column] is ColumnKind.NUMBER and not self.names_groups(column)
        return self._values(column) if is_quantity else None

    def middle_half(self, column: str) -> str | None:
        """Return round limits for about the middle half of a quantity, as `keep` takes them."""
        numbers = self.quantities(column)
        if numbers is None:
            return None
        return "..".join(f"{_round_quantile(numbers, share):.15g}" for share in (0.25, 0.75))

    def first_visit(self) -> str | None:
        """Return the name that most first visits have, if it may be shown."""
        commonest = self.speakers["visit"].mode()
        return commonest[0] if len(commonest) and self.may_quote(commonest[0]) else None

    def may_quote(self, text: str) -> bool:
        """Say whether a grid's value may be shown: a group that many are in, or a rough range."""
        if text.strip().casefold() in self._common_cells:
            return True
        if parse_range(text) is None:
            return False
        limits = re.findall(NUMBER, text.replace("..", " "))
        digits = [re.sub(r"\D", "", limit).strip("0") for limit in limits]
        is_rough = all(len(own) <= MOST_DIGITS_OF_A_LIMIT for own in digits)
        return is_rough and all(map(self.is_harmless, limits))

    def is_harmless(self, text: str) -> bool:
        """Say whether a text is no date, path or id, which stay private however many share them."""
        is_id = len(text) >= SHORTEST_TELLING_ID and text in self._ids
        return not (is_id or DATE.search(text) or PLAIN_PATH.search(text))

    @cached_property
    def _label_words(self) -> dict[int, dict[str, bool]]:
        """By label, each word of the label's column, and whether it may be shown."""
        found: dict[int, dict[str, bool]] = {}
        for column in self._studies[0].having(ColumnRole.TARGET):
            if column.kind is ColumnKind.GROUP:
                words = self._by_example(column.name)[self._examples["example"]].to_numpy()
                for (label, word), speakers in self._examples.groupby(["target", words])["speaker"]:
                    is_common = speakers.nunique() >= SMALLEST_GROUP and self.is_harmless(word)
                    found.setdefault(label, {})[word] = is_common
        return found

    @cached_property
    def _common_cells(self) -> set[str]:
        cells = []
        for words in self._label_words.values():
            cells += [word for word, is_common in words.items() if is_common]
        for column in filter(self.names_groups, self.columns):
            cells += self.named_groups(column)
        for visit, speakers in self._examples.groupby("visit")["speaker"]:
            if self.may_describe(speakers) and self.is_harmless(visit):
                cells.append(visit)
        return {cell.strip().casefold() for cell in cells}

    def _by_example(self, column: str) -> pd.Series:
        having = [one for one in self._studies if any(c.name == column for c in one.columns)]
        values = pd.concat([study.values(column) for study in having])
        return values[~values.index.duplicated()].reindex(self._examples["example"].unique())

    def _values(self, column: str) -> pd.Series:
        return self._by_example(column)[self.speakers["example"]].set_axis(self.speakers.index)

    def _group_names(self, column: str) -> pd.Series:
        values = self._values(column)
        if self.names_groups(column):
            return values.map(group_named_by, na_action="ignore")
        if self.columns[column] is ColumnKind.DATE:
            cut, halves = values.median(), ("earlier", "later")
        else:
            cut = _round_quantile(values, 0.5)
            halves = f"{cut:,.15g} or less", f"above {cut:,.15g}"
        return (
            (values > cut).map(dict(zip((False, True), halves, strict=True))).where(values.notna())
        )


def mean_and_sd(numbers: pd.Series) -> tuple[float, float] | None:
    """Return the two, unless the numbers are so few or so alike that they would give one away."""
    if numbers.count() < SMALLEST_GROUP or numbers.nunique() < 3:
        return None
    return numbers.mean(), numbers.std()


def _round_quantile(numbers: pd.Series, share: float) -> float:
    """A quantile, rounded to the power of ten that suits the spread: it is nobody's own number."""
    low, high = numbers.quantile([0.25, 0.75])
    spread = (high - low) or numbers.std()
    return round(float(numbers.quantile(share)), -math.floor(math.log10(spread / 2))) + 0.0


def is_small(count: float) -> bool:
    """Say whether a count is of a group too small to publish. Nobody is not a group."""
    return 0 < count < SMALLEST_GROUP


def withheld(
    counts: Mapping[GroupName, int], already: frozenset[GroupName] = frozenset()
) -> set[GroupName]:
    """Return which of `counts` to withhold, given that their total is published.

    Those are the small ones and the ones withheld `already`, and then the next smallest, until
    subtracting what is shown from the total no longer gives a small group.
    """
    hidden = set(already) | {name for name, count in counts.items() if is_small(count)}
    for name in sorted(counts, key=counts.__getitem__):
        if counts[name] and is_small(sum(counts[other] for other in hidden)):
            hidden.add(name)
    return hidden


def withheld_rows(counts: pd.DataFrame) -> set:
    """Return which rows of `counts` to withhold, given that its row and column totals are shown."""
    hidden: set = set()
    while True:
        more = set(hidden)
        for _, column in counts.items():
            more |= withheld(column.to_dict(), frozenset(more))
        if more == hidden:
            return hidden
        hidden = more
