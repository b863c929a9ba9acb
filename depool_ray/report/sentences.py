"""The words for each finding: what was found, what it means, and what to do about it."""

from typing import NamedTuple

from depool_ray.analysis.budget import Power
from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.analysis.verdict.findings import (
    AssumedFinding,
    ChangeFinding,
    CollapseFinding,
    ConfoundFinding,
    DifferenceFinding,
    ExcludedFinding,
    FindingKind,
    FragileFinding,
    LeakFinding,
    SecondVoiceFinding,
    ThresholdFinding,
)
from depool_ray.analysis.verdict.judgement import FAINT
from depool_ray.analysis.verdict.rivals import AMOUNT, FEATURE_GROUPS, RECORDING, VISIT
from depool_ray.audio.statistics import STATISTICS
from depool_ray.problems import Control, Degradation, Exclusion, ProblemKind
from depool_ray.report.advice import advice_on, may_be_an_outcome
from depool_ray.report.wording import capitalized, decimal, listed, metric_name, percent
from depool_ray.screen import count
from depool_ray.tasks import Task
from depool_ray.voices.doubles import HIT_RATE


class Words(NamedTuple):
    """One finding in words."""

    headline: str
    """What was found, in one sentence."""
    meaning: str = ""
    """Why that matters, for a reader who knows neither the grid nor the run's files."""
    advice: str = ""
    """What to do about it. The page folds this away."""


LEAKS = {
    ProblemKind.SHARED_AUDIO: "the same audio is under two ids",
    ProblemKind.MADE_FROM_OTHERS: "some examples seem to be copies or blends of others",
    ProblemKind.CONFLICTING_LABELS: "the same recording has two different labels",
    ProblemKind.SHARED_TEXT: "the same transcript is under two ids",
    ProblemKind.LOOK_ALIKE_IDS: "some ids look like two spellings of one",
    ProblemKind.NUMBERED_IDS: "the ids seem to number each person's recordings",
    ProblemKind.SAME_VOICE: "what sounds like the same voice is under two ids",
    ProblemKind.SHARED_SPEAKERS: "the same people seem to be in both corpora",
}
JOIN_OR_PART = "problems.csv lists them, with the line for the grid that joins or parts the ids."
MENDING = {
    ProblemKind.SHARED_AUDIO: "problems.csv lists the shared audio: give each person one id.",
    ProblemKind.MADE_FROM_OTHERS: "problems.csv lists the copies and blends, such as SMOTE makes. "
    "Remove them: training already weighs the classes equally.",
    ProblemKind.CONFLICTING_LABELS: "Two labels for one recording are a labelling error. "
    "problems.csv lists them: keep the row whose label is right, or remove both.",
    ProblemKind.SAME_VOICE: f"{JOIN_OR_PART} In trials, voices gave away only {percent(HIT_RATE)} "
    "of doubles.",
    ProblemKind.SHARED_SPEAKERS: "problems.csv has the details: keep each person in one corpus.",
}
REASONS = {
    Exclusion.FILTERED: "removed by the option keep",
    Exclusion.NO_LABEL: "no label",
    Exclusion.NOT_CHOSEN: "not in the option speakers",
    Exclusion.UNMATCHED: "in no matched set",
    Exclusion.NOT_IN_SPLITS: "not in the splits",
    Exclusion.NO_RECORDING: "no recording",
    Exclusion.UNREADABLE: "damaged or silent audio",
    Exclusion.UNSURE_VOICE: "not clear which voice is theirs",
    Exclusion.TOO_SHORT: "speech too short for one clip",
    Exclusion.NO_TEXT: "no transcript",
    Exclusion.NO_FEATURES: "no row of features",
}
INPUTS = {"audio": "usable audio", "text": "a transcript", "table": "a row of features"}
RIVAL_NAMES = {
    RECORDING: "the recording conditions",
    AMOUNT: "the amount of speech",
    VISIT: "the order of visits",
    FEATURE_GROUPS: "groups that stand out in the features",
    Control.SILENCE: "the silence between words",
    Control.OTHER_VOICE: "the interviewer's speech (other-voice)",
}
MEANINGS = {
    RECORDING: "The equipment or the rooms could explain a model's result.",
    AMOUNT: "A model may hear how much is said instead.",
    VISIT: "A model may hear which visit it is instead.",
    FEATURE_GROUPS: "They may be sites, devices or sessions that the table does not record.",
    Control.SILENCE: "With no speech to go on, the room or the microphone gives the label away.",
    Control.OTHER_VOICE: "The interviewer speaks differently to different groups.",
}
MEASURE_AGAIN = "Run the grid again to measure them: nothing is retrained."


def rival_names(rivals: tuple[str, ...], most: int = 6) -> str:
    """Join rivals' names for a sentence. An attribute goes by the title of its column."""
    return listed([RIVAL_NAMES.get(name, name) for name in rivals], most)


def contrast_of(class_names: tuple[str, ...]) -> str:
    """Name a negative and a positive class, as in: a model tells *“MDD” from “control”*."""
    return "“{1}” from “{0}”".format(*class_names)


def leak_words(leak: LeakFinding) -> Words:
    """Word a leak."""
    headline = capitalized(listed(LEAKS[kind] for kind in leak.leaks))
    risk = "A model may score well just by recognising people."
    if leak.leaks == (ProblemKind.CONFLICTING_LABELS,):
        risk = "One of the labels must be wrong."
    # No screen finds every double, so the count is a floor and stays out of the headline.
    if leak.speakers:
        floor = "At least" if leak.speakers < leak.analysed else "All"
        risk += f" {floor} {count(leak.speakers, 'speaker')} are affected."
    effect = "They are set aside in the tests for a signal, but still count in the scores."
    if leak.bars_win:
        effect = "No model can be said to work until this is mended."
    advice = dict.fromkeys(MENDING.get(kind, JOIN_OR_PART) for kind in leak.leaks)
    return Words(f"{headline}.", f"{risk} {effect}", " ".join(advice))


def confound_words(confound: ConfoundFinding, results: Results) -> Words:
    """Word a confound."""
    task = results.task
    target = task.words.target
    names = [RIVAL_NAMES.get(name, name) for name in confound.rivals]
    measured = [STATISTICS[name].family for name in confound.variables if name in STATISTICS]
    if measured and RECORDING in confound.rivals:
        names[confound.rivals.index(RECORDING)] += f" ({listed(dict.fromkeys(measured), 4)})"
    if confound.feature_groups and FEATURE_GROUPS in confound.rivals:
        groups = f"{confound.feature_groups} groups that stand out in the features"
        names[confound.rivals.index(FEATURE_GROUPS)] = groups
    source = f"{listed(names)} {'together' if len(names) > 1 else 'alone'}"
    headline = f"{capitalized(target)} can be predicted from {source}{_how_well(confound, task)}."
    others = ""
    if confound.class_pairs:
        classes = Gate(results, confound.corpus).class_names
        best, *rest = [(classes[one], classes[other]) for one, other in confound.class_pairs]
        how_well = _how_well(confound, task)
        headline = f"“{best[1]}” can be told from “{best[0]}” by {source}{how_well}."
        others = f"So can {listed(map(contrast_of, rest), 4)}. " if rest else ""
    meaning = MEANINGS.get(confound.rivals[0], "A model may pick that up instead.")
    is_of_the_sound = confound.rivals[0] in (RECORDING, FEATURE_GROUPS, Control.SILENCE)
    if is_of_the_sound and results.speakers_with(ProblemKind.SECOND_VOICE, confound.corpus):
        meaning = "The second voice could be the cause, and otherwise the equipment or the rooms."
    if may_be_an_outcome(confound, results):
        meaning = "Either a model may pick that up instead, or it is a measure of the illness."
    return Words(headline, others + meaning, advice_on(confound, results))


def _how_well(confound: ConfoundFinding, task: Task) -> str:
    metric = metric_name(task.main_metric)
    score = f"{metric} {decimal(confound.score, 2)}"
    if confound.separates:
        return f", perfectly ({score}), which leaves a model nothing to add"
    if confound.overall_score >= task.chance + FAINT:
        overall = decimal(confound.overall_score, 2)
        return f" over all speakers ({metric} {overall}), though hardly within each test set"
    if not confound.score >= task.chance + FAINT / 2:
        return ", though weakly"
    if round(confound.score, 2) >= round(confound.best_model, 2):
        return f" ({score}), as well as by any model"
    return f" ({score})"


def second_voice_words(found: SecondVoiceFinding) -> Words:
    """Word the audio that holds two voices."""
    return Words(
        f"The audio of {found.speakers:,} of {count(found.analysed, 'speaker')} probably holds a "
        "second voice.",
        "A model may be hearing the interviewer.",
        "problems.csv says where to listen. To leave it out, add to the corpus: turns: auto",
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
    return Words(f"{capitalized(headline)}.", advice=detail)


def fragile_words(found: FragileFinding, task: Task) -> Words:
    """Word what a model loses on worse recordings."""
    where = {
        Degradation.PHONE: "Over a phone line",
        Degradation.NOISE: "In noise",
        Degradation.ROOM: "In an echoing room",
    }[Degradation(found.degradation)]
    changes = []
    for loss in found.losses:
        name = metric_name(loss.metric)
        changes.append(f"{name} goes from {loss.clean:.2f} to {loss.degraded:.2f}.")
    lost = "threshold" if task.classes else "scale"
    advice = f"It was not shown to rank worse, so set its {lost} again on such recordings."
    if any(loss.metric == task.main_metric for loss in found.losses):
        lost, advice = "ranking", "To use it there, train it on such recordings."
    return Words(f"{where}, the model loses its {lost}.", " ".join(changes), advice)


def threshold_words(found: ThresholdFinding, class_names: tuple[str, ...]) -> Words:
    """Word a threshold at which the best model misses most of a class."""
    missed = class_names[found.measure == "sensitivity"]
    headline = f"At its threshold, the model gets most “{missed}” speakers wrong"
    if found.overall >= 0.5:
        headline += " in some groups"
    groups = listed([f"{percent(value)} for {name}" for name, value in found.groups.items()], 3)
    meaning = f"Its {found.measure} is {percent(found.overall)}"
    meaning += f" over all, and {groups}." if groups else ", though it ranks the speakers well."
    aim = f"operating_point: {{{found.measure}: 0.8}}"
    return Words(
        f"{headline}.", meaning, f"The grid's {aim} sets the threshold on validation speakers."
    )


def assumed_words(assumed: AssumedFinding) -> Words:
    """Word what the user declared, which the verdict takes on trust."""
    assumptions = assumed.assumptions
    declared, risks = [], []
    if assumed.without_controls:
        declared.append("runs no controls")
        risks.append("Nobody checked whether the silence or the interviewer gives the answer away.")
    if assumptions.ignored:
        declared.append(f"ignores {listed(assumptions.ignored, 30)}")
        risks.append("An ignored column is not checked, and a model may be hearing it.")
    if assumptions.outcomes:
        declared.append(f"takes {listed(assumptions.outcomes, 30)} to measure the illness itself")
        risks.append("If that is wrong, a confound goes unchecked.")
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
    headline = f"The answer rests on the grid, which {'; '.join(declared)}."
    advice = ""
    if assumed.without_controls:
        advice = "Run the grid again, without the line controls: []."
    return Words(headline, " ".join(risks), advice)


def excluded_words(excluded: ExcludedFinding) -> Words:
    """Word the speakers who were left out."""
    table = count(excluded.in_table, "speaker")
    lacking = [f"{n:,} of {table} lack {INPUTS[name]}" for name, n in excluded.lacking.items()]
    headline = f"{listed(lacking)}, so only some models use them."
    meaning = "The results may not hold for people like them."
    if excluded.left_out:
        if lacking:
            meaning = f"Another {headline} {meaning}"
        reasons = listed(REASONS[reason] for reason in excluded.reasons)
        verb = "was" if excluded.left_out == 1 else "were"
        headline = f"{excluded.left_out:,} of {table} {verb} not analysed ({reasons})."
    advice = "problems.csv says who they are."
    if Exclusion.TOO_SHORT in excluded.reasons:
        advice += " Setting clips: {short: keep} uses short turns too."
    return Words(headline, meaning, advice)


def difference_words(found: DifferenceFinding, task: Task) -> Words:
    """Word a difference between themes, heads, backbones or conditions."""
    gap = f"a gap in {metric_name(task.main_metric)} of {_with_interval(*found.gap[:3])}"
    headline = f"Models with {found.better} beat those with {found.worse} ({gap})."
    if found.axis == "theme":
        headline = f"For {found.input_kind}, “{found.better}” beats “{found.worse}” ({gap})."
    if found.pairs == 1:
        return Words(headline)
    detail = f"The data separate {found.separated} of {found.pairs} such pairs."
    if found.separated < found.pairs:
        detail += " The order of the others may be chance."
    return Words(headline, detail)


def collapse_words(collapse: CollapseFinding, task: Task) -> Words:
    """Word the trials that collapsed."""
    trained = count(collapse.trials, "trained model")
    headline = (
        f"{collapse.collapsed:,} of {trained} "
        f"({percent(collapse.collapsed / collapse.trials)}) collapsed, giving every test speaker "
        f"{task.words.collapsed_answer}."
    )
    if not collapse.culprits:
        return Words(headline, "The data do not show that any one model is more prone to it.")
    names = [f"{one.name} ({percent(one.rate)})" for one in collapse.culprits]
    return Words(headline, f"It is more common with {listed(names, 4)} than luck explains.")


def power_words(power: Power) -> Words:
    """Word what a study can detect."""
    metric = metric_name(power.task.main_metric)
    tested = count(power.tested, "tested speaker")
    if power.detectable_score is None:
        headline = f"This corpus, with {tested}, is too small to find even a good model reliably."
    else:
        score = f"{metric} {decimal(power.detectable_score, 2)}"
        headline = f"This corpus, with {tested}, can reliably detect a model of {score} or more"
        headline += " between its two smallest classes, " if power.task.has_many_classes else ", "
        if power.detectable_gap is None:
            headline += "but cannot tell two models apart."
        else:
            headline += f"and a gap of {decimal(power.detectable_gap, 2)} between two models."
    needs = [f"{gap:.2f} needs about {speakers:,}" for gap, speakers in power.speakers_for.items()]
    detail = f"A gap of {' speakers, and one of '.join(needs)}, to be found four times in five."
    if power.tested < power.speakers:
        detail += f" Five folds would test all {power.speakers:,} speakers."
    return Words(headline, detail)


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{decimal(value, 2)}, 95% interval {decimal(low, 2)} to {decimal(high, 2)}"
