"""The words for a win, a signal or nothing: the one sentence of a report that everyone reads."""

from collections import Counter

from depool_ray.analysis.scores.winner import Winner
from depool_ray.analysis.verdict.findings import CLAIMS, FindingKind, Obstacle, Outcome
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.analysis.verdict.rivals import RECORDING
from depool_ray.plan.controls import UNEVEN
from depool_ray.report.sentences import MEASURE_AGAIN, Words, rival_names
from depool_ray.report.wording import decimal, listed, metric_name
from depool_ray.screen import count

MAY_NOT_REPEAT = (
    "The interval reaches chance: the test is of the models as trained here, and one trained "
    "again may do no better than chance."
)


def outcome_words(outcome: Outcome, where: str, judgement: Judgement, leads: bool) -> Words:
    """Word an outcome. `where` names the corpus, and the one that `leads` it names the winner."""
    if outcome.obstacle is Obstacle.UNFINISHED:
        return f"In {where}, no model has finished, so nothing can be said.", "Run the grid again."
    task = judgement.dataset.task
    winner = judgement.winner if leads else None
    figure = _figure(outcome, winner, judgement)
    details = [_winner_words(outcome, winner)]
    if outcome.kind in CLAIMS and winner is not None and winner.estimate.low <= task.chance:
        details.append(MAY_NOT_REPEAT)

    if outcome.kind is FindingKind.WIN:
        headline = f"a model {task.words.success} ({figure})"
        if outcome.rivals:
            headline += f", beyond what {rival_names(outcome.rivals, 5)} can explain"
        details += _limits_of_win(outcome, judgement)
    elif outcome.kind is FindingKind.SIGNAL:
        doubt, advice = _doubt(outcome)
        headline = f"a model {task.words.success} better than chance ({figure}), but {doubt}"
        details.append(advice)
    elif outcome.obstacle is Obstacle.LEAK:
        headline = f"the scores ({figure}) prove nothing because of the leak"
    elif outcome.obstacle is Obstacle.TEST_SELECTED:
        headline = f"the scores ({figure}) were picked on the test speakers and prove nothing"
        details.append("Use protocol: validation, or beat 19 or more permutations.")
    else:
        headline = f"no model does clearly better than chance ({figure}; chance is {task.chance:g})"
        details.append("That does not show that there is no signal.")
        if judgement.dataset.held_out and not judgement.dataset.has_sites:
            witnesses = count(len(set(judgement.dataset.groups)), "group")
            details.append(
                f"Speakers of one group count as one witness, and there are {witnesses}."
            )
        details.append(_what_was_tried(judgement))

    details.append(_luck_of_the_split(outcome, judgement))
    if outcome.unmeasured and outcome.obstacle is not Obstacle.UNMEASURED:
        details.append(f"This run has not measured the recording conditions. {MEASURE_AGAIN}")
    return f"In {where}, {headline}.", " ".join(filter(None, details))


def _figure(outcome: Outcome, winner: Winner | None, judgement: Judgement) -> str:
    dataset = judgement.dataset
    metric = metric_name(dataset.task.main_metric)
    speakers = count(outcome.speakers, "matched speaker" if dataset.matched_on else "speaker")
    if dataset.held_out:
        speakers += f" whose {dataset.held_out} was held out"
    if winner is None:
        return f"mean {metric} of all models {decimal(outcome.score, 2)} on {speakers}"
    value, low, high = [decimal(end, 2) for end in winner.estimate]
    figure = f"{metric} {value} on {speakers}, 95% interval {low} to {high}"
    adjusted = judgement.adjusted
    if adjusted and adjusted.covariates and adjusted.estimate.value >= 0:
        covariates = rival_names(adjusted.covariates, 3)
        value, low, high = [decimal(end, 2) for end in adjusted.estimate]
        figure += f"; {value} adjusted for {covariates}, interval {low} to {high}"
    elif adjusted and not adjusted.covariates and judgement.baselines.rivals:
        figure += f"; no covariate moves it, so the adjusted {metric} is {value} too"
    return figure


def _winner_words(outcome: Outcome, winner: Winner | None) -> str:
    if winner is None:
        return ""
    name = f"{winner.cell.backbone} + {winner.cell.head}"
    if winner.cell.condition != outcome.condition:
        name += f" under {winner.cell.condition}"
    if winner.candidates == 1:
        return f"The model is {name}."
    best = "the best that adds" if outcome.kind is FindingKind.WIN else "the best"
    return f"Of {winner.candidates:,} models, {best} is {name}. The figure allows for that choice."


def _limits_of_win(outcome: Outcome, judgement: Judgement) -> list[str]:
    """What a win does not show, and what could still undo it."""
    limits = []
    if judgement.change and judgement.change.follows:
        limits.append("It both tells people apart and follows a person between visits.")
    elif judgement.change:
        limits.append("It tells people apart, but is not shown to follow a person between visits.")
    if outcome.needed_reliability is not None:
        limits.append(
            "Errors in measuring those rivals could undo it only at a reliability under "
            f"{outcome.needed_reliability:.2f}, where 1 is exact and 0 is noise."
        )
    if judgement.dataset.has_second_rating:
        limits.append("A feature looks like a second rating of the illness: see problems.csv.")
    for control, why in judgement.dataset.missing_controls.items():
        limits.append(f"The control {control} did not run: {why}.")
    for control in judgement.dataset.uneven_controls:
        limits.append(
            f"Who has too little sound for the control {control} {UNEVEN}: see problems.csv."
        )
    is_unchecked = outcome.input_kind == "speech" and RECORDING not in outcome.rivals
    equipment = ", such as the equipment," if is_unchecked else ""
    return [*limits, f"A cause that nobody measured{equipment} could still explain it."]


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
        case Obstacle.SECOND_VOICE:
            return "the second voice may be the reason", ""
        case Obstacle.UNCONTROLLED:
            return "the controls have not finished", "Run the grid again."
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


def _what_was_tried(judgement: Judgement) -> str:
    """A `nothing` is only as good as the models behind it."""
    dataset = judgement.dataset
    features, learners = (
        listed(dataset.answers[axis].unique(), 4) for axis in ("backbone", "head")
    )
    sentence = f"Tried: {features}, with {learners}."
    if dataset.untried_yardsticks:
        sentence += f" Not tried, and often hard to beat: {listed(dataset.untried_yardsticks)}."
    return sentence


def _luck_of_the_split(outcome: Outcome, judgement: Judgement) -> str:
    """Whether the partitions of the speakers agree or, with one, whether the outcome is close."""
    kinds: Counter[FindingKind] = Counter()
    for partition in judgement.partitions:
        kinds.update(one.kind for one in partition.outcomes if one.condition == outcome.condition)
    partitions = f"{kinds.total()} partitions of the speakers"
    if list(kinds) == [outcome.kind]:
        return f"All {partitions} agree."
    if len(kinds) == 1:
        return f"Taken alone, each of the {partitions} gives {next(iter(kinds))}."
    if kinds:
        each = listed(f"{kind} in {times}" for kind, times in kinds.most_common())
        return f"The {partitions} do not all agree. Taken alone they give {each}."
    if outcome.is_close and judgement.dataset.may_be_split_again:
        return "This is close, and another split could change it: folds: 25 tries five."
    return "This is close." if outcome.is_close else ""
