"""Which speech task? The themes of one corpus: which of them differ, and which is the best."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations

import pandas as pd

from depool_ray.analysis.budget import holm
from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.scores.paired import paired_test
from depool_ray.analysis.scores.summaries import TableRow
from depool_ray.analysis.scores.winner import Winner, choose_winner
from depool_ray.analysis.verdict.findings import Answer, FindingKind
from depool_ray.analysis.verdict.judgement import Judgement


class Themes:
    """The judgements of two or more themes of one corpus, for speech or for text."""

    def __init__(self, judgements: list[Judgement]) -> None:
        self.judgements = judgements
        first = judgements[0].dataset
        self.corpus, self.kind, self._task = first.source, first.kind, first.task

    @cached_property
    def pairs(self) -> list[TableRow]:
        """A row for each two themes that share speakers, with `separated` where they differ."""
        tested = [one for one in self.judgements if len(one.dataset.fair_answers)]
        rows = [row for two in combinations(tested, 2) if (row := self._pair(*two))]
        level = sum(one.difference_level for one in self.judgements)
        for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True):
            row |= {"p_holm": float(p), "separated": row.pop("may_claim") and bool(p <= level)}
        return rows

    @cached_property
    def best(self) -> Judgement | None:
        """The theme whose winner did best on validation, among those with the best outcome."""
        corpus = self._winner and self._winner.cell.corpus
        return next((one for one in self.judgements if one.dataset.corpus == corpus), None)

    @cached_property
    def best_answer(self) -> Answer:
        """The answer of `best`, with the score that choosing a theme in each fold gives."""
        best, chosen = self.best, self._winner
        if best is None or best.winner is None or chosen is None:
            raise LookupError("no theme is named the best")
        answer = best.answer
        score = best.agreeing_with_signal(chosen.estimate)
        excess = answer.score.value - score.value
        if not excess > 0:  # a correction never raises a score
            return answer
        adjusted = answer.adjusted
        if isinstance(adjusted, Estimate):
            lowered = adjusted._replace(value=max(adjusted.value - excess, adjusted.low))
            adjusted = lowered if answer.adjusted_for else score
        winner = replace(best.winner, estimate=score, answers=chosen.answers)
        return replace(answer, winner=winner, score=score, trials=chosen.answers, adjusted=adjusted)

    @cached_property
    def _winner(self) -> Winner | None:
        """The choice of a theme and a model, repeated in each fold."""
        outcome = min(map(_outcome, self.judgements), key=list(FindingKind).index)
        leaders, candidates = set(), []
        for one in self.judgements:
            if _outcome(one) is outcome and one.winner:
                leaders.add(one.winner.cell.name)
            # Beside a win, a theme that a confound may explain is no candidate, as no such cell is.
            if _outcome(one) is outcome or not one.answer.outcome.rivals:
                candidates.append(one.candidates)
        if not leaders:
            return None
        size = max(one.dataset.size for one in self.judgements)
        return choose_winner(pd.concat(candidates), self._task, size, among=leaders)

    def _pair(self, first: Judgement, second: Judgement) -> TableRow | None:
        """Compare two themes' winners, or else all their models, on the examples that both have."""
        sides = [first.dataset.fair_answers, second.dataset.fair_answers]
        if first.winner and second.winner:
            sides = [first.winner.answers, second.winner.answers]
        size = min(first.dataset.size, second.dataset.size)
        test = paired_test(sides[0], sides[1], self._task, corpus_size=size)
        if not test.paired or pd.isna(test.p):
            return None
        gap = {"difference": test.difference, "low": test.low, "high": test.high}
        if test.difference < 0:
            first, second = second, first
            gap = {"difference": -test.difference, "low": -test.high, "high": -test.low}
        row = {"corpus": self.corpus, "condition": None, "kind": self.kind, "by": "theme"}
        row |= {"metric": self._task.main_metric}
        row |= {"first": first.dataset.theme, "second": second.dataset.theme}
        # Without a win, the better theme may just be the one in which a confound is loudest.
        return row | gap | {"p": test.p, "may_claim": _outcome(first) is FindingKind.WIN}


def themes_of(judgements: list[Judgement]) -> list[Themes]:
    """Return the themes of each corpus that has several, for speech and for text."""
    together: dict[tuple[str, str], list[Judgement]] = {}
    for one in judgements:
        if one.dataset.theme:
            together.setdefault((one.dataset.source, one.dataset.kind), []).append(one)
    return [Themes(own) for own in together.values()]


def _outcome(judgement: Judgement) -> FindingKind:
    return judgement.answer.outcome.kind
