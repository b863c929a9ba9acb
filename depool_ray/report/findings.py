"""The rows of findings.csv, and the few of them that open the page and the terminal's summary."""

from dataclasses import dataclass, replace

import pandas as pd

from depool_ray.analysis.budget import Power
from depool_ray.analysis.verdict import Verdict
from depool_ray.analysis.verdict.findings import (
    AssumedFinding,
    ChangeFinding,
    CollapseFinding,
    ConfoundFinding,
    DifferenceFinding,
    ExcludedFinding,
    Finding,
    FindingKind,
    LeakFinding,
    Outcome,
    PowerFinding,
    SecondVoiceFinding,
    ThresholdFinding,
)
from depool_ray.report import sentences as words
from depool_ray.report.outcome_sentences import outcome_words
from depool_ray.report.wording import listed

MOST_OPENING = 5
OUTCOMES = [FindingKind.WIN, FindingKind.SIGNAL, FindingKind.NOTHING]


@dataclass(frozen=True)
class Sentence:
    """One row of findings.csv."""

    corpus: str
    condition: str
    """Empty where the finding covers all conditions."""
    finding: FindingKind
    headline: str
    detail: str
    opens: bool = False
    """Whether it is one of those that open the report."""

    @property
    def text(self) -> str:
        """The headline and its detail."""
        return f"{self.headline} {self.detail}".strip()


def sentences(verdict: Verdict) -> list[Sentence]:
    """Return a sentence for each finding, worst news first, with those that open marked."""
    findings = verdict.findings
    leads = _lead_outcomes(verdict)
    opening_numbers = _choose_opening(findings, leads)
    rows = []
    for finding in findings:
        headline, detail = _words(verdict, finding, leads)
        condition = finding.condition if isinstance(finding, Outcome | DifferenceFinding) else ""
        rows.append(Sentence(finding.corpus, condition, finding.kind, headline, detail))

    # The last one of each kind to open speaks for those of its kind that do not.
    last_of_kind = {findings[number].kind: number for number in opening_numbers}
    for number in opening_numbers:
        finding, detail = findings[number], rows[number].detail
        if last_of_kind[finding.kind] == number:
            shown = [findings[other] for other in opening_numbers]
            rest = [one for one in findings if one.kind is finding.kind and one not in shown]
            parts = [detail, _and_the_rest(finding, rest)]
            if isinstance(finding, ConfoundFinding):  # which ends with a line for the grid
                parts.reverse()
            detail = " ".join(filter(None, parts))
        rows[number] = replace(rows[number], detail=detail, opens=True)
    return rows


def opening(rows: list[Sentence]) -> list[Sentence]:
    """Return the sentences, five at most, that open the report."""
    return [row for row in rows if row.opens]


def findings_table(rows: list[Sentence]) -> pd.DataFrame:
    """Return summary/findings.csv."""
    cells = [(row.corpus, row.condition, row.finding.value, row.text) for row in rows]
    return pd.DataFrame(cells, columns=["corpus", "condition", "finding", "text"])


def power_text(power: Power) -> str:
    """Say what a planned study can detect, for `check`."""
    return " ".join(words.power_words(power))


def _lead_outcomes(verdict: Verdict) -> dict[str, Outcome]:
    """By corpus: its best outcome, which is the one sentence to name its winner."""
    winners = {(one.cell.corpus, one.cell.kind): one for one in verdict.winners}
    leads: dict[str, Outcome] = {}
    for outcome in verdict.findings:
        if not isinstance(outcome, Outcome):
            continue
        winner = winners.get((outcome.corpus, outcome.input_kind))
        lead = leads.setdefault(outcome.corpus, outcome)
        if winner and outcome.kind is lead.kind and outcome.condition == winner.cell.condition:
            leads[outcome.corpus] = outcome
    return leads


def _choose_opening(findings: list[Finding], leads: dict[str, Outcome]) -> list[int]:
    """The positions of one finding of each kind while there is room, and then of more."""
    lead_outcomes = list(leads.values())
    by_kind: dict[FindingKind, list[int]] = {}
    for number, finding in enumerate(findings):
        by_kind.setdefault(finding.kind, []).append(number)
    for numbers in by_kind.values():
        numbers.sort(key=lambda number: findings[number] not in lead_outcomes)
    best, *lesser = [kind for kind in OUTCOMES if kind in by_kind] or OUTCOMES
    urgency = [FindingKind.LEAK, FindingKind.SECOND_VOICE, FindingKind.CONFOUND, best]
    urgency += [FindingKind.ASSUMED, FindingKind.EXCLUDED, FindingKind.CHANGE, *lesser]
    urgency += [FindingKind.THRESHOLD, FindingKind.COLLAPSE, FindingKind.DIFFERENCE]
    urgency += [FindingKind.POWER]
    # What was assumed of a corpus with a win matters most.
    winning = [outcome.corpus for outcome in lead_outcomes if outcome.kind is FindingKind.WIN]
    by_kind.get(FindingKind.ASSUMED, []).sort(key=lambda n: findings[n].corpus not in winning)
    chosen = [by_kind[kind][0] for kind in urgency if kind in by_kind][:MOST_OPENING]
    for kind in (FindingKind.ASSUMED, FindingKind.CONFOUND, *OUTCOMES):
        more = [number for number in by_kind.get(kind, []) if number not in chosen]
        if kind in OUTCOMES:
            more = [number for number in more if findings[number] in lead_outcomes]
        if len(chosen) + len(more) <= MOST_OPENING:
            chosen += more
    return sorted(chosen)


def _words(verdict: Verdict, finding: Finding, leads: dict[str, Outcome]) -> words.Words:
    match finding:
        case LeakFinding():
            return words.leak_words(finding)
        case ConfoundFinding():
            return words.confound_words(finding, verdict.task)
        case ExcludedFinding():
            return words.excluded_words(finding)
        case AssumedFinding():
            return words.assumed_words(finding)
        case Outcome():
            where = _where(verdict, finding.corpus, finding.condition, finding.input_kind)
            judgement = verdict.judgement_of(finding.corpus, finding.input_kind)
            return outcome_words(finding, where, judgement, finding is leads[finding.corpus])
        case SecondVoiceFinding():
            return words.second_voice_words(finding)
        case ChangeFinding():
            return words.change_words(finding, verdict.task)
        case ThresholdFinding():
            return words.threshold_words(finding)
        case DifferenceFinding():
            where = _where(verdict, finding.corpus, finding.condition)
            return words.difference_words(finding, where, verdict.task)
        case CollapseFinding():
            return words.collapse_words(finding, verdict.task)
        case PowerFinding():
            return words.power_words(finding.power, f"The study of {finding.corpus}")


def _where(verdict: Verdict, corpus: str, condition: str, input_kind: str = "") -> str:
    """The corpus, with the condition and the kind of input where it has several."""
    datasets = [one.dataset for one in verdict.judgements if one.dataset.corpus == corpus]
    notes = []
    if condition and any(len(dataset.conditions) > 1 for dataset in datasets):
        notes.append(condition)
    if input_kind and len(datasets) > 1:
        notes.append(input_kind)
    return f"{corpus} ({', '.join(notes)})" if notes else corpus


def _and_the_rest(shown: Finding, rest: list[Finding]) -> str:
    """Sum up the findings of one kind that do not open the report."""
    if not rest or isinstance(shown, PowerFinding):
        return ""
    if isinstance(shown, DifferenceFinding):
        return f"findings.csv lists {len(rest):,} more such differences."
    names: dict[str, None] = {}
    for finding in rest:
        name = finding.corpus
        if isinstance(finding, ConfoundFinding):
            name = words.rival_names(finding.rivals)
            if finding.corpus != shown.corpus:
                name += f" in {finding.corpus}"
        elif isinstance(finding, Outcome) and finding.corpus == shown.corpus:
            name = finding.condition
        names[name] = None
    return f"findings.csv has the same finding for {listed(names, 4)}."
