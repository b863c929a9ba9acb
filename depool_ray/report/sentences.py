"""The words for each finding: a headline that says what was found, and what to do about it."""

import math

import yaml

from depool_ray.analysis.budget import Power
from depool_ray.analysis.verdict.findings import (
    AssumedFinding,
    ChangeFinding,
    CollapseFinding,
    ConfoundFinding,
    DifferenceFinding,
    ExcludedFinding,
    FindingKind,
    LeakFinding,
    SecondVoiceFinding,
    ThresholdFinding,
)
from depool_ray.analysis.verdict.judgement import FAINT
from depool_ray.analysis.verdict.rivals import AMOUNT, RECORDING, VISIT
from depool_ray.audio.statistics import STATISTICS
from depool_ray.audio.voices import HIT_RATE
from depool_ray.problems import Control, Exclusion, ProblemKind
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
RIVAL_NAMES = {
    RECORDING: "the recording conditions",
    AMOUNT: "the amount of speech",
    Control.SILENCE: "the silence between words",
    Control.OTHER_VOICE: "the interviewer's speech (other-voice)",
}
MEANINGS = {
    RECORDING: "The equipment or the rooms could explain a model's result.",
    AMOUNT: "A model may hear how much is said instead.",
    VISIT: "A model may hear which visit it is instead.",
    Control.SILENCE: "With no speech to go on, the room or the microphone gives the label away.",
    Control.OTHER_VOICE: "The interviewer speaks differently to different groups.",
}
STEPS = {
    "match": "To compare only speakers who are alike, add to the corpus",
    "hold_out": "To test only on groups that no model trained on, add to the corpus",
    "keep": "To use only speakers who are alike, add to the corpus",
    "symptoms": "If everyone had the same task, so that it follows from the illness, add",
    "ignore": "If the column only restates {target}, add to the corpus",
    "controls": "To see what other sound gives {target} away, add to the grid",
    "turns": "To leave out that voice, make files that say who speaks when, and add to the corpus",
}
MEASURE_AGAIN = "Run the grid again to measure them: nothing is retrained."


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
    """What the confound means, and then the line for the grid, which must come last."""
    remedy = confound.remedy
    meaning = MEANINGS.get(confound.rivals[0], "A model may hear that instead.")
    if confound.rivals == (RECORDING,) and "level" in confound.variables:
        meaning += " If the equipment was the same, quiet speech may be one of the symptoms "
        meaning += "(symptoms: [loudness])."
    if remedy.option == "turns":
        meaning = "The second voice could be the cause, as could the equipment or the rooms."
    step = STEPS[remedy.option].format(target=target)
    if confound.separates and remedy.option in ("match", "hold_out", "keep"):
        step = f"Record speakers who share it but differ in {target}, and then add to the corpus"
    if remedy.new_column:
        what = (
            "who interviewed each" if Control.OTHER_VOICE in confound.rivals else "room and device"
        )
        step = f"Give the table a column {remedy.new_column}, for {what}, and add to the corpus"
    value = yaml.safe_dump([remedy.value], default_flow_style=True, allow_unicode=True, width=10**6)
    return f"{meaning} {step}: {remedy.option}: {value.strip()[1:-1]}"


def second_voice_words(found: SecondVoiceFinding) -> Words:
    """Word the audio that holds two voices."""
    return (
        f"In {found.corpus}, the audio of {found.speakers:,} of {count(found.analysed, 'speaker')} "
        "probably holds a second voice, so a model may be hearing the interviewer.",
        "problems.csv says where to listen. Give the corpus turns that say who speaks when.",
    )


def change_words(change: ChangeFinding, task: Task) -> Words:
    """Word whether predictions follow a person."""
    speakers = count(change.speakers, "speaker")
    figure = f"correlation {_with_interval(*change.within_r)}, {speakers} who changed"
    if change.follows:
        headline = f"predictions follow change within a person ({figure})"
    elif change.goes_with_change:
        headline = (
            f"predictions move with change within a person ({figure}), but the visit or a confound "
            "could explain that"
        )
    else:
        headline = f"predictions are not shown to follow change within a person ({figure})"
    ours, carried = decimal(change.rmse, 2), decimal(change.carried_forward_rmse, 2)
    detail = (
        f"At later visits their error (RMSE) is {ours}, against {carried} for carrying "
        f"{task.words.target} forward from the first. Their test-retest reliability (ICC) is "
        f"{decimal(change.icc, 2)}."
    )
    return f"In {change.corpus}, {headline}.", detail


def threshold_words(found: ThresholdFinding) -> Words:
    """Word a threshold at which the best model misses most of a class."""
    missed = "positive" if found.measure == "sensitivity" else "negative"
    groups = listed([f"{decimal(value, 2)} for {name}" for name, value in found.groups.items()], 3)
    figure = f"{found.measure} {decimal(found.overall, 2)}"
    where = ""
    if found.overall >= 0.5:
        figure, where = (
            f"{found.measure} {groups}, against {decimal(found.overall, 2)}",
            " in some groups",
        )
    elif groups:
        figure += f"; {groups}"
    headline = (
        f"In {found.corpus}, the best model ranks well (AUC {decimal(found.auc, 2)}), but at its "
        f"threshold misses most {missed} speakers{where} ({figure})."
    )
    aim = f"operating_point: {{{found.measure}: 0.8}}"
    return headline, f"The grid's {aim} sets the threshold on validation speakers."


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


def difference_words(found: DifferenceFinding, where: str, task: Task) -> Words:
    """Word a difference between heads, backbones or conditions."""
    gap = f"a gap in {metric_name(task.main_metric)} of {_with_interval(*found.gap[:3])}"
    headline = f"In {where}, models with {found.better} beat those with {found.worse} ({gap})."
    if found.pairs == 1:
        return headline, ""
    detail = f"The data separate {found.separated} of {found.pairs} such pairs."
    if found.separated < found.pairs:
        detail += " The order of the others may be chance."
    return headline, detail


def collapse_words(collapse: CollapseFinding, task: Task) -> Words:
    """Word the trials that collapsed."""
    trained = count(collapse.trials, "trained model")
    headline = (
        f"In {collapse.corpus}, {collapse.collapsed:,} of {trained} "
        f"({percent(collapse.collapsed / collapse.trials)}) collapsed, giving every test speaker "
        f"{task.words.collapsed_answer}."
    )
    if not collapse.culprits:
        return headline, "The data do not show that any one model is more prone to it."
    names = [f"{one.name} ({percent(one.rate)})" for one in collapse.culprits]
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


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{decimal(value, 2)}, 95% interval {decimal(low, 2)} to {decimal(high, 2)}"
