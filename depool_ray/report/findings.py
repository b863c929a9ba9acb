"""The rows of findings.csv, and the doubts among them that the first screen shows."""

from dataclasses import dataclass, replace

import pandas as pd

from depool_ray.analysis.budget import Power
from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.analysis.verdict import Verdict
from depool_ray.analysis.verdict.findings import (
    AssumedFinding,
    ChangeFinding,
    CollapseFinding,
    ConfoundFinding,
    DifferenceFinding,
    ExcludedFinding,
    Finding,
    FragileFinding,
    LeakFinding,
    Outcome,
    PowerFinding,
    SecondVoiceFinding,
    ThresholdFinding,
)
from depool_ray.report import sentences as words
from depool_ray.report.answers import AnswerText, place
from depool_ray.report.sentences import Words
from depool_ray.report.wording import listed

MOST_DOUBTS = 5
GRAVE = (LeakFinding, SecondVoiceFinding, ConfoundFinding, ExcludedFinding, AssumedFinding)


@dataclass(frozen=True)
class Sentence:
    """A finding in words: one row of findings.csv."""

    finding: Finding
    where: str
    """Names its corpus, condition and kind of input, as far as the run has several."""
    words: Words

    @property
    def lead(self) -> str:
        """The headline, after the place that it is about."""
        return f"{self.where}: {self.words.headline}" if self.where else self.words.headline

    @property
    def rest(self) -> str:
        """The meaning and the advice."""
        return f"{self.words.meaning} {self.words.advice}".strip()

    @property
    def text(self) -> str:
        """All of it."""
        return f"{self.lead} {self.rest}".strip()


def sentences(verdict: Verdict, results: Results) -> list[Sentence]:
    """Return a sentence for each finding, worst news first."""
    rows = []
    for finding in verdict.findings:
        if isinstance(finding, Outcome):
            rows.append(answer_sentence(AnswerText(finding, verdict, results)))
        else:
            where = place(verdict, finding.corpus, _condition(finding))
            rows.append(Sentence(finding, where, _words(finding, results)))
    return rows


def answer_sentence(answer: AnswerText) -> Sentence:
    """Return an answer's row of findings.csv."""
    return Sentence(answer.outcome, answer.where, answer.words)


def doubts(rows: list[Sentence]) -> list[Sentence]:
    """Return the rows that cast doubt on an answer. What several corpora share is said once.

    The first MOST_DOUBTS hold the worst of each GRAVE kind, however many confounds there are.
    """
    alike: dict[Words, list[Sentence]] = {}
    for row in rows:
        if _casts_doubt(row.finding):
            alike.setdefault(row.words, []).append(row)
    merged = [replace(same[0], where=listed(row.where for row in same)) for same in alike.values()]
    firsts: dict[str, Sentence] = {}
    for row in merged:
        if isinstance(row.finding, GRAVE):
            firsts.setdefault(row.finding.kind, row)
    by_urgency = [*firsts.values(), *[row for row in merged if row not in firsts.values()]]
    return sorted(by_urgency[:MOST_DOUBTS], key=merged.index) + by_urgency[MOST_DOUBTS:]


def findings_table(rows: list[Sentence]) -> pd.DataFrame:
    """Return summary/findings.csv."""
    cells = []
    for row in rows:
        finding = row.finding
        cells.append((finding.corpus, _condition(finding), finding.kind.value, row.text))
    return pd.DataFrame(cells, columns=["corpus", "condition", "finding", "text"])


def power_text(power: Power) -> str:
    """Say what a planned study can detect, for `check`."""
    return " ".join(words.power_words(power)).strip()


def _condition(finding: Finding) -> str:
    """Empty where the finding covers all conditions."""
    return finding.condition if isinstance(finding, Outcome | DifferenceFinding) else ""


def _casts_doubt(finding: Finding) -> bool:
    if isinstance(finding, ChangeFinding):
        return not finding.follows
    return not isinstance(finding, Outcome | DifferenceFinding | PowerFinding)


def _words(finding: Finding, results: Results) -> Words:
    task = results.task
    match finding:
        case LeakFinding():
            return words.leak_words(finding)
        case ConfoundFinding():
            return words.confound_words(finding, results)
        case ExcludedFinding():
            return words.excluded_words(finding)
        case AssumedFinding():
            return words.assumed_words(finding)
        case SecondVoiceFinding():
            return words.second_voice_words(finding)
        case FragileFinding():
            return words.fragile_words(finding, task)
        case ChangeFinding():
            return words.change_words(finding, task)
        case ThresholdFinding():
            return words.threshold_words(finding, Gate(results, finding.corpus).class_names)
        case DifferenceFinding():
            return words.difference_words(finding, task)
        case CollapseFinding():
            return words.collapse_words(finding, task)
        case PowerFinding():
            return words.power_words(finding.power)
    raise TypeError(finding)
