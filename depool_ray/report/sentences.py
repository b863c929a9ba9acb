"""The words for each finding: a headline that says what was found, and what to do about it."""

import math

from depool_ray.analysis.budget import Power
from depool_ray.analysis.scores.winner import Winner
from depool_ray.analysis.verdict.findings import (
    CLAIMS,
    AssumedFinding,
    CollapseFinding,
    ConfoundFinding,
    DifferenceFinding,
    ExcludedFinding,
    FindingKind,
    LeakFinding,
    Obstacle,
    Outcome,
)
from depool_ray.analysis.verdict.judgement import FAINT
from depool_ray.analysis.verdict.rivals import AMOUNT, RECORDING, VISIT
from depool_ray.audio.statistics import STATISTICS
from depool_ray.audio.voices import HIT_RATE
from depool_ray.corpora.outcomes import names_a_circumstance
from depool_ray.problems import Exclusion, ProblemKind
from depool_ray.report.wording import decimal, listed, metric_name, percent
from depool_ray.screen import count
from depool_ray.tasks import Task

Words = tuple[str, str]
"""A headline of one sentence, and its detail."""

LEAKS = {
    ProblemKind.SHARED_AUDIO: "the same audio is under two ids",
    ProblemKind.SHARED_TEXT: "the same transcript is under two ids",
    ProblemKind.LOOK_ALIKE_IDS: "some ids look like two spellings of one",
    ProblemKind.NUMBERED_IDS: "the ids seem to number each person's recordings",
    ProblemKind.SAME_VOICE: "what sounds like the same voice is under two ids",
    ProblemKind.SHARED_SPEAKERS: "the same people seem to be in both corpora",
}
REASONS = {
    Exclusion.FILTERED: "removed by the option keep",
    Exclusion.NO_LABEL: "no label",
    Exclusion.NOT_CHOSEN: "not in the option speakers",
    Exclusion.UNMATCHED: "in no matched set",
    Exclusion.NOT_IN_SPLITS: "not in the splits",
    Exclusion.NO_RECORDING: "no recording",
    Exclusion.UNREADABLE: "damaged or silent audio",
    Exclusion.TOO_SHORT: "speech too short for one clip",
    Exclusion.NO_TEXT: "no transcript",
    Exclusion.NO_FEATURES: "no row of features",
}
INPUTS = {"audio": "usable audio", "text": "a transcript", "table": "a row of features"}
RIVAL_NAMES = {RECORDING: "the recording conditions", AMOUNT: "the amount of speech"}
MEASURE_AGAIN = "Run the grid again to measure them: nothing is retrained."
MAY_NOT_REPEAT = (
    "The interval reaches chance: the test is of the models as trained here, and one trained "
    "again may do no better than chance."
)


def rival_names(rivals: tuple[str, ...], most: int = 6) -> str:
    """Join rivals' names for a sentence. An attribute goes by the title of its column."""
    return listed([RIVAL_NAMES.get(name, name) for name in rivals], most)


def leak_words(leak: LeakFinding) -> Words:
    """Word a leak."""
    headline = f"In {leak.corpus}, {listed(LEAKS[kind] for kind in leak.leaks)}"
    if leak.speakers:
        headline += f" ({leak.speakers:,} of {count(leak.analysed, 'speaker')})"
    headline += ", so a model may score well just by recognising people."
    effect = "They are set aside in the tests for a signal, but still count in the scores."
    if leak.bars_win:
        effect = "No model can be said to work until this is mended."
    advice = "problems.csv lists them: give each person one id, and run the grid again."
    if ProblemKind.SHARED_AUDIO not in leak.leaks:
        advice = "problems.csv lists them, with the line for the grid that joins or parts the ids."
    if ProblemKind.SHARED_SPEAKERS in leak.leaks:
        advice = "problems.csv has the details: keep each person in one corpus only."
    if ProblemKind.SAME_VOICE in leak.leaks:
        advice += f" There may be more: in trials, voices gave away {percent(HIT_RATE)} of doubles."
    return headline, f"{effect} {advice}"


def confound_words(confound: ConfoundFinding, task: Task) -> Words:
    """Word a confound."""
    target = task.words.target
    names = [RIVAL_NAMES.get(name, name) for name in confound.rivals]
    measured = [STATISTICS[name].family for name in confound.variables if name in STATISTICS]
    if measured and RECORDING in confound.rivals:
        names[confound.rivals.index(RECORDING)] += f" ({listed(dict.fromkeys(measured), 4)})"
    verb = "alone predicts"
    if len(names) > 1:
        verb = "together predict"
    elif confound.rivals == (RECORDING,):
        verb = "alone predict"
    headline = f"In {confound.corpus}, {listed(names)} {verb} {target}{_how_well(confound, task)}."
    return headline, _advice_on_confound(confound, target)


def _how_well(confound: ConfoundFinding, task: Task) -> str:
    metric = metric_name(task.main_metric)
    score, best = decimal(confound.score, 2), decimal(confound.best_model, 2)
    if confound.separates:
        return f" perfectly ({metric} {score}), which leaves a model nothing to add"
    if confound.overall_score >= task.chance + FAINT:
        overall = decimal(confound.overall_score, 2)
        return f" over all speakers ({metric} {overall}), though hardly within each test set"
    if not confound.score >= task.chance + FAINT / 2:
        return ", though weakly"
    if math.isnan(confound.best_model):
        return f" ({metric} {score})"
    if score == best:
        return f" as well as the highest-scoring model ({metric} {score})"
    if confound.score > confound.best_model:
        return f" better than every model ({metric} {score} against {best} at most)"
    return f" ({metric} {score}, where the models reach {best} at most)"


def _advice_on_confound(confound: ConfoundFinding, target: str) -> str:
    [name, *others] = confound.rivals
    if others:
        return "A model may hear those instead: use speakers who share them."
    if name == RECORDING:
        advice = (
            "That could explain a model's result. Record everyone with the same equipment and "
            "rooms, or keep only speakers who were."
        )
        if "level" in confound.variables:
            advice += " If they were, quiet speech may be a symptom: symptoms: [loudness]."
        return advice
    if name == AMOUNT:
        return f"If everyone had the same task, it may be a symptom: symptoms: [{AMOUNT}]."
    if name == VISIT:
        return "A model may hear the visit instead, so keep all visits' set-up the same."
    advice = f"A model may hear that instead: use speakers who share it but differ in {target}."
    # Ignoring a true confound would make a false win.
    if confound.separates and not names_a_circumstance(name):
        advice += f" If the column only restates {target}, give the corpus ignore: [{name}]."
    return advice


def assumed_words(assumed: AssumedFinding) -> Words:
    """Word what the user declared, which the verdict takes on trust."""
    assumptions = assumed.assumptions
    declared, risks = [], []
    if assumptions.ignored:
        declared.append(f"ignores {listed(assumptions.ignored, 30)}")
        risks.append("An ignored column is not checked, and a model may be hearing it.")
    if assumptions.symptoms:
        declared.append(f"takes {listed(assumptions.symptoms, 30)} to follow from the illness")
        if assumed.with_symptoms is FindingKind.WIN:
            risks.append("With the symptoms counted as rivals, there is still a win.")
        elif assumed.with_symptoms is FindingKind.SIGNAL:
            risks.append("With the symptoms counted as rivals, there is a signal but no win.")
        else:
            risks.append("With the symptoms counted as rivals or not, there is no signal.")
    if assumptions.distinct:
        sets = count(assumptions.distinct, "set")
        declared.append(f"declares {sets} of ids to be distinct people")
        risks.append("If such ids are one person, a model may score well by recognising them.")
    if assumptions.same:
        declared.append(f"joins the ids of {count(assumptions.same, 'speaker')}")
    headline = f"In {assumed.corpus}, the verdict rests on the grid, which {'; '.join(declared)}."
    return headline, " ".join(risks)


def excluded_words(excluded: ExcludedFinding) -> Words:
    """Word the speakers who were left out."""
    table = count(excluded.in_table, "speaker")
    lacking = [f"{n:,} of {table} lack {INPUTS[name]}" for name, n in excluded.lacking.items()]
    detail = "The results may not hold for people like them. problems.csv says who they are."
    if excluded.left_out:
        reasons = listed(REASONS[reason] for reason in excluded.reasons)
        verb = "was" if excluded.left_out == 1 else "were"
        headline = f"In {excluded.corpus}, {excluded.left_out:,} of {table} {verb} not analysed"
        headline += f" ({reasons})."
        if lacking:
            detail = f"Another {listed(lacking)}, so only some models use them. {detail}"
    else:
        headline = f"In {excluded.corpus}, {listed(lacking)}, so only some models use them."
    if Exclusion.TOO_SHORT in excluded.reasons:
        detail += " Setting clips: {short: keep} uses short turns too."
    return headline, detail


def outcome_words(outcome: Outcome, where: str, winner: Winner | None, task: Task) -> Words:
    """Word a win, a signal or nothing. `where` names the corpus and, if needed, the condition."""
    if outcome.obstacle is Obstacle.UNFINISHED:
        return f"In {where}, no trial has finished, so nothing can be said.", "Run the grid again."
    figure = _figure(outcome, winner, task)
    finds = task.words.success
    advice = ""
    if outcome.kind is FindingKind.WIN:
        headline = f"a model {finds} ({figure})"
        if outcome.rivals:
            headline += f", beyond what {rival_names(outcome.rivals, 5)} can explain"
        advice = "A cause that nobody measured could still explain it."
        if RECORDING not in outcome.rivals:
            advice = "A cause that was not measured, such as the equipment, could still explain it."
        advice = f"{_needed_reliability(outcome)} {advice}"
    elif outcome.kind is FindingKind.SIGNAL:
        doubt, advice = _doubt(outcome)
        headline = f"a model {finds} better than chance ({figure}), but {doubt}"
    elif outcome.obstacle is Obstacle.LEAK:
        headline = f"the scores ({figure}) prove nothing because of the leak"
    elif outcome.obstacle is Obstacle.TEST_SELECTED:
        headline = f"the scores ({figure}) were picked on the test speakers and prove nothing"
        advice = "Use protocol: validation, or beat 19 or more permutations."
    else:
        headline = f"no model does clearly better than chance ({figure}; chance is {task.chance:g})"
        advice = "That allows for every model tried, and does not show that there is no signal."
    if outcome.kind in CLAIMS and winner is not None and winner.estimate.low <= task.chance:
        advice = f"{MAY_NOT_REPEAT} {advice}"
    if outcome.unmeasured and outcome.obstacle is not Obstacle.UNMEASURED:
        advice += f" This run has not measured the recording conditions. {MEASURE_AGAIN}"
    return f"In {where}, {headline}.", f"{_winner_words(outcome, winner)} {advice.strip()}".strip()


def difference_words(found: DifferenceFinding, where: str, task: Task) -> Words:
    """Word a difference between heads, backbones or conditions."""
    gap = f"{_with_interval(*found.gap[:3])} in {metric_name(task.main_metric)}"
    headline = f"In {where}, the {found.axis} {found.better} beats {found.worse} by {gap}."
    if found.pairs == 1:
        return headline, ""
    detail = f"The data separate {found.separated} of {found.pairs} pairs of {found.axis}s."
    if found.separated < found.pairs:
        detail += " The order of the others may be chance."
    return headline, detail


def collapse_words(collapse: CollapseFinding, task: Task) -> Words:
    """Word the trials that collapsed."""
    headline = (
        f"In {collapse.corpus}, {collapse.collapsed:,} of {count(collapse.trials, 'trial')} "
        f"({percent(collapse.collapsed / collapse.trials)}) collapsed, giving every test speaker "
        f"{task.words.collapsed_answer}."
    )
    if not collapse.culprits:
        return headline, "The data do not show that any one model is more prone to it."
    names = [f"the {one.axis} {one.name} ({percent(one.rate)})" for one in collapse.culprits]
    return headline, f"It is more common with {listed(names, 4)} than luck explains."


def power_words(power: Power, subject: str = "This corpus") -> Words:
    """Word what a study can detect. `subject` names it."""
    metric = metric_name(power.task.main_metric)
    tested = count(power.tested, "tested speaker")
    if power.detectable_score is None:
        headline = f"{subject}, with {tested}, is too small to find even a good model reliably."
    else:
        score = f"{metric} {decimal(power.detectable_score, 2)}"
        headline = f"{subject}, with {tested}, can reliably detect a model of {score} or more, "
        if power.detectable_gap is None:
            headline += "but cannot tell two models apart."
        else:
            headline += f"and a gap of {decimal(power.detectable_gap, 2)} between two models."
    needs = [f"{gap:.2f} needs about {speakers:,}" for gap, speakers in power.speakers_for.items()]
    detail = f"A gap of {' speakers, and one of '.join(needs)}, to be found four times in five."
    if power.tested < power.speakers:
        detail += f" Five folds would test all {power.speakers:,} speakers."
    return headline, detail


def _doubt(outcome: Outcome) -> tuple[str, str]:
    """Why a signal is not a win, and what would help."""
    match outcome.obstacle:
        case Obstacle.LEAK:
            return "the leak may be the reason", ""
        case Obstacle.TEST_SELECTED:
            doubt = "its scores were picked on the test speakers, and only beat shuffled labels"
            return doubt, "Use protocol: validation to test it against the baselines."
        case Obstacle.UNMEASURED:
            return "this run has not measured the recording conditions, which could explain that", (
                MEASURE_AGAIN
            )
        case Obstacle.LARGE_ERRORS:
            return "its errors are no smaller than those of guessing the training mean", ""
        case Obstacle.SEPARATED:
            return f"that cannot be told from the effect of {rival_names(outcome.rivals)}", ""
        case Obstacle.EXPLAINED:
            return f"{rival_names(outcome.rivals, 4)} could explain that", ""
    advice = "More speakers could settle it."
    if outcome.rivals:
        advice = f"It does not seem to rest on any confound. {advice}"
    return "it does not clearly add to the baselines", advice


def _needed_reliability(outcome: Outcome) -> str:
    """How badly a win's rivals would have to be measured for it to vanish."""
    if outcome.needed_reliability is None:
        return ""
    return (
        f"It would vanish if those were measured with a reliability under "
        f"{outcome.needed_reliability:.2f}, where 1 is exact and 0 is noise."
    )


def _figure(outcome: Outcome, winner: Winner | None, task: Task) -> str:
    metric, speakers = metric_name(task.main_metric), count(outcome.speakers, "speaker")
    if winner is None:
        return f"mean {metric} of all models {decimal(outcome.score, 2)} on {speakers}"
    value, low, high = [decimal(end, 2) for end in winner.estimate]
    return f"{metric} {value} on {speakers}, 95% interval {low} to {high}"


def _winner_words(outcome: Outcome, winner: Winner | None) -> str:
    if winner is None:
        return ""
    name = f"{winner.cell.backbone} with the {winner.cell.head} head"
    if winner.cell.condition != outcome.condition:
        name += f" under {winner.cell.condition}"
    if winner.candidates == 1:
        return f"The model is {name}."
    return f"The best of {winner.candidates:,} is {name}, and the figure allows for that choice."


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{decimal(value, 2)} (95% interval {decimal(low, 2)} to {decimal(high, 2)})"
