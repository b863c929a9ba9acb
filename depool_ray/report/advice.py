"""What to do about a confound. The advice ends with the line of the grid that would settle it."""

import yaml

from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.analysis.verdict.findings import ConfoundFinding
from depool_ray.analysis.verdict.rivals import AMOUNT, RECORDING, VISIT
from depool_ray.grid.corpus_options import AUTO
from depool_ray.problems import Control, ProblemKind

STEPS = {
    "match": "To compare only speakers who are alike, add to the corpus",
    "hold_out": "To test only on groups that no model trained on, add to the corpus",
    "keep": "To use only speakers who are alike, add to the corpus",
    "symptoms": "If everyone had the same task, so that it follows from the illness, add",
    "outcomes": "If it measures the illness itself, say so in the corpus",
    "controls": "To see what other sound gives it away, add to the grid",
    "turns": "To leave the second voice out, add to the corpus",
}
QUIET_SPEECH = (
    "If the equipment was the same, quiet speech may be one of the symptoms (symptoms: [loudness])."
)


def advice_on(confound: ConfoundFinding, results: Results) -> str:
    """Return what would settle a confound."""
    gate = Gate(results, confound.corpus)
    corpus = results.stored_plan.corpora[confound.corpus]
    columns = _columns_of(confound, gate)
    if columns:
        return _on_columns(confound, columns, results, gate)
    if VISIT in confound.rivals:
        if first := gate.first_visit():
            return _step("keep", {VISIT: first})
        return _with_column("order", "that counts each speaker's visits", "keep", {"order": 1})
    if AMOUNT in confound.rivals:
        return _step("symptoms", [*corpus.assumptions.symptoms, AMOUNT])
    if Control.OTHER_VOICE in confound.rivals:
        return _with_column("interviewer", "for who interviewed each", "hold_out", "interviewer")
    if results.speakers_with(ProblemKind.SECOND_VOICE, confound.corpus):
        return _step("turns", AUTO)

    asked = {*results.controls["control"], *corpus.skipped_controls}
    if RECORDING in confound.rivals and Control.SILENCE not in asked:
        step = _step("controls", [control.value for control in Control])
    elif results.task.has_threshold:
        matched = corpus.matching.on if corpus.matching else ()
        step = _with_column("setup", "for site, room and device", "match", [*matched, "setup"])
    else:
        step = _with_column("setup", "for site, room and device", "hold_out", "setup")
    is_level = confound.rivals == (RECORDING,) and "level" in confound.variables
    return f"{QUIET_SPEECH} {step}" if is_level else step


def may_be_an_outcome(confound: ConfoundFinding, results: Results) -> bool:
    """Say whether it is one column, so close to the target that it may measure the illness."""
    is_column = bool(_columns_of(confound, Gate(results, confound.corpus)))
    is_close = confound.nearly_the_target or confound.separates
    return is_column and is_close and len(confound.rivals) == 1


def _columns_of(confound: ConfoundFinding, gate: Gate) -> list[str]:
    """Those of its rivals that are columns of the table."""
    columns = []
    for rival in confound.rivals:
        title = rival.removesuffix(" (column)")
        if title in gate.columns and rival not in (RECORDING, AMOUNT, *Control):
            columns.append(title)
    return columns


def _on_columns(confound: ConfoundFinding, columns: list[str], results: Results, gate: Gate) -> str:
    corpus, first = results.stored_plan.corpora[confound.corpus], columns[0]
    steps = []
    if may_be_an_outcome(confound, results):
        declared = corpus.assumptions.outcomes
        steps.append(f"{_step('outcomes', [*declared, first])}. Otherwise it is a confound.")
    if confound.separates:
        steps.append(
            f"First record speakers who share it but differ in {results.task.words.target}."
        )

    is_like_a_site = gate.names_groups(first) and gate.count_groups(first) > 2
    if is_like_a_site and not corpus.held_out:
        if results.task.has_threshold:
            steps.append(f"If it is a trait of the person, use {_line('match', columns)}.")
        steps.append(_step("hold_out", first))
    elif results.task.has_threshold:
        matched = corpus.matching.on if corpus.matching else ()
        steps.append(_step("match", list(dict.fromkeys([*matched, *columns]))))
    # Scores cannot be matched, so the cohort is narrowed to speakers who are alike.
    elif limits := gate.middle_half(first):
        steps.append(_step("keep", {first: limits}))
    elif gate.names_groups(first) and (named := gate.named_groups(first)):
        steps.append(_step("keep", {first: next(iter(named))}))
    else:
        what = f"that sorts {first} into a few broad bands, from 1"
        steps.append(_with_column("band", what, "keep", {"band": 1}))
    return " ".join(steps)


def _step(option: str, value: object) -> str:
    return f"{STEPS[option]}: {_line(option, value)}"


def _with_column(column: str, what: str, option: str, value: object) -> str:
    return (
        f"Give the table a column {column}, {what}, and add to the corpus: {_line(option, value)}"
    )


def _line(option: str, value: object) -> str:
    in_list = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**6)
    return f"{option}: {in_list.strip()[1:-1]}"
