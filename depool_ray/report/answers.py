"""The one answer for each corpus, which everyone reads: it works, it may, or nothing was found."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.winner import Winner
from depool_ray.analysis.verdict import Verdict
from depool_ray.analysis.verdict.findings import FindingKind, Obstacle, Outcome
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.plan.controls import UNEVEN
from depool_ray.problems import ProblemKind
from depool_ray.report.sentences import MEASURE_AGAIN, Words, rival_names
from depool_ray.report.wording import decimal, listed, metric_name, percent
from depool_ray.screen import count

PLAIN_ANSWERS = {
    FindingKind.WIN: "It works",
    FindingKind.SIGNAL: "It may work",
    FindingKind.NOTHING: "Nothing was found",
}
RUN_AGAIN = "Run the grid again."
# What stands in the way of a better answer, and what would help.
DOUBTS = {
    Obstacle.UNFINISHED: ("No model has finished.", RUN_AGAIN),
    Obstacle.LEAK: ("The leak could be the reason for any good score.", ""),
    Obstacle.TEST_SELECTED: (
        "The scores were picked on the test speakers, which flatters them.",
        "Use protocol: validation. Otherwise a signal needs 19 or more permutations, and no model "
        "can win.",
    ),
    Obstacle.UNMEASURED: ("The recording conditions were not measured, and could explain it.", ""),
    Obstacle.SECOND_VOICE: ("The second voice in the recordings could explain it.", ""),
    Obstacle.UNCONTROLLED: ("The controls have not finished.", RUN_AGAIN),
    Obstacle.LARGE_ERRORS: ("Its errors are no smaller than those of guessing the mean.", ""),
    Obstacle.SEPARATED: ("That cannot be told from the effect of {rivals}.", ""),
    Obstacle.EXPLAINED: ("It could be explained by {rivals}.", ""),
    Obstacle.UNCLEAR: (
        "It does not clearly add to what is known without it.",
        "More speakers could settle it.",
    ),
}


@dataclass(frozen=True)
class Answer:
    """An outcome for readers. It gives one score: the best model's, or else all models' mean."""

    outcome: Outcome
    judgement: Judgement
    results: Results
    where: str
    """Names the corpus, and its kind of input, where the run has several."""
    class_names: tuple[str, ...]
    winner: Winner | None = None
    at_threshold: tuple[float, float] | None = None
    """The winner's sensitivity and specificity."""

    @property
    def plain(self) -> str:
        """The answer in three words."""
        if self.outcome.obstacle is Obstacle.UNFINISHED:
            return "No answer yet"
        return PLAIN_ANSWERS[self.outcome.kind]

    @property
    def contrast(self) -> str:
        """The two classes that are to be told apart. Empty for any other task."""
        return "“{1}” from “{0}”".format(*self.class_names) if len(self.class_names) == 2 else ""

    @property
    def claim(self) -> str:
        """What the models were shown to do, in the classes' own names."""
        success = f"tells {self.contrast}" if self.contrast else self.results.task.words.success
        if self.outcome.kind is FindingKind.WIN:
            return f"a model {success}"
        if self.outcome.kind is FindingKind.SIGNAL:
            return f"a model {success} better than chance"
        if self.outcome.obstacle is Obstacle.CHANCE:
            return f"no model {success} clearly better than chance"
        return f"this run cannot show that a model {success}"

    @property
    def speakers(self) -> str:
        """On whom the models were tested."""
        corpus = self.results.stored_plan.corpora[self.outcome.corpus]
        speakers = count(self.outcome.speakers, "matched speaker" if corpus.matching else "speaker")
        return f"{speakers} whose {corpus.held_out} was held out" if corpus.held_out else speakers

    @property
    def figures(self) -> list[tuple[str, str, str]]:
        """The score, and then sensitivity and specificity: each one's name, value and remark."""
        metric = metric_name(self.results.task.main_metric)
        if self.outcome.obstacle is Obstacle.UNFINISHED:
            return []
        if self.winner is None:
            return [(metric, decimal(self.outcome.score, 2), "mean of all models")]
        value, low, high = [decimal(end, 2) for end in self.winner.estimate]
        figures = [(metric, value, f"95% interval {low} to {high}")]
        if self.at_threshold:
            sensitivity, specificity = map(percent, self.at_threshold)
            negative, positive = self.class_names
            figures.append(("sensitivity", sensitivity, f"of “{positive}” called right"))
            figures.append(("specificity", specificity, f"of “{negative}” called right"))
        return figures

    @property
    def doubt(self) -> str:
        """The main reason not to rely on the answer."""
        obstacle = self.outcome.obstacle
        if obstacle is None:
            return " ".join(self._limits_of_win())
        if obstacle is not Obstacle.CHANCE:
            return DOUBTS[obstacle][0].format(rivals=rival_names(self.outcome.rivals, 4))
        detectable = self.judgement.power.detectable_score
        if detectable is None:
            return "With so few speakers, even a good model could be missed."
        metric = metric_name(self.results.task.main_metric)
        return f"With these speakers, a model under {metric} {detectable:.2f} could be missed."

    @property
    def particulars(self) -> str:
        """Which model it is, how firm the answer is, and what to try next."""
        outcome, sentences = self.outcome, list(self._about_the_winner())
        if outcome.kind is FindingKind.WIN:
            sentences += self._about_the_controls()
        elif outcome.obstacle is Obstacle.CHANCE:
            sentences += self._what_was_tried()
        elif outcome.obstacle:
            sentences.append(DOUBTS[outcome.obstacle][1])
        sentences.append(self._luck_of_the_split())
        if outcome.unmeasured:
            sentences.append(f"This run lacks measurements of its recordings. {MEASURE_AGAIN}")
        return " ".join(filter(None, sentences))

    @property
    def words(self) -> Words:
        """All of it as running text, for findings.csv and the terminal."""
        if not self.figures:
            return Words(f"{self.plain}.", self.doubt, self.particulars)
        (metric, score, remark), *rates = self.figures
        figures = [f"{metric} {score} on {self.speakers}, {remark}"]
        figures += [f"{name} {value}" for name, value, _ in rates]
        headline = f"{self.plain}: {self.claim} ({'; '.join(figures)})."
        return Words(headline, self.doubt, self.particulars)

    def _limits_of_win(self) -> Iterator[str]:
        """What a win was tested against, what it was not, and what could still undo it."""
        corpus = self.results.stored_plan.corpora[self.outcome.corpus]
        if self.outcome.rivals:
            yield f"It was tested against {rival_names(self.outcome.rivals, 10)}."
        else:
            yield "The study records nothing else to test it against."
        declared = corpus.assumptions.ignored + corpus.assumptions.symptoms
        if declared:
            yield f"The grid leaves out {listed(declared)}."
        if skipped := tuple(self._skipped_controls):
            yield f"A control could not run: {rival_names(skipped)}."
        if any(problem.kind is ProblemKind.SECOND_RATING for problem in corpus.problems):
            yield "One of its features looks like a second rating of the illness."
        yield "A cause that nobody recorded could still explain it."

    @property
    def _skipped_controls(self) -> dict[str, str]:
        return skipped_controls(self.results, self.outcome.corpus, self.outcome.input_kind)

    def _about_the_controls(self) -> Iterator[str]:
        for control, why in self._skipped_controls.items():
            yield f"The control {control} did not run: {why}."
        for control in self.results.stored_plan.corpora[self.outcome.corpus].uneven_controls:
            yield f"Who has too little sound for the control {control} {UNEVEN}: see problems.csv."

    def _about_the_winner(self) -> Iterator[str]:
        if self.winner is None:
            return
        cell, candidates = self.winner.cell, self.winner.candidates
        name = f"{cell.backbone} + {cell.head}"
        if self.results.trials["condition"].nunique() > 1:
            name += f" under {cell.condition}"
        if candidates == 1:
            yield f"The model is {name}."
        else:
            yield f"Of {candidates:,} models, the best is {name}. The score allows for that choice."
        adjusted = self.judgement.adjusted
        if adjusted and adjusted.covariates and adjusted.estimate.value >= 0:
            value, low, high = [decimal(end, 2) for end in adjusted.estimate]
            covariates = rival_names(adjusted.covariates, 3)
            yield f"Its score is {value} adjusted for {covariates} (interval {low} to {high})."
        change = self.judgement.change
        if change and change.follows:
            yield "It also follows a person between visits."

    def _what_was_tried(self) -> Iterator[str]:
        """A `nothing` is only as good as the models behind it."""
        dataset = self.judgement.dataset
        yield "That does not show that there is no signal."
        if dataset.held_out and not dataset.has_sites:
            witnesses = count(len(set(dataset.groups)), "group")
            yield f"Speakers of one group count as one witness, and there are {witnesses}."
        backbones, heads = (dataset.answers[axis].unique() for axis in ("backbone", "head"))
        yield f"Tried: {listed(backbones, 4)}, with {listed(heads, 4)}."
        if untried := _untried_yardsticks(self.results, self.outcome.corpus):
            yield f"Not tried, and often hard to beat: {listed(untried)}."

    def _luck_of_the_split(self) -> str:
        """Whether the partitions of the speakers agree or, with one, whether it is close."""
        outcome = self.outcome
        kinds: Counter[FindingKind] = Counter()
        for partition in self.judgement.partitions:
            kinds.update(o.kind for o in partition.outcomes if o.condition == outcome.condition)
        partitions = f"{kinds.total()} partitions of the speakers"
        if list(kinds) == [outcome.kind]:
            return f"All {partitions} agree."
        if kinds:
            each = listed(f"{kind} in {times}" for kind, times in kinds.most_common())
            return f"Taken alone, the {partitions} give {each}."
        if outcome.is_close and self.results.stored_plan.corpora[outcome.corpus].splits == "ours":
            return "This is close, and another split could change it: folds: 25 tries five."
        return "This is close." if outcome.is_close else ""


def answers(verdict: Verdict, results: Results) -> list[Answer]:
    """Return the best outcome of each corpus, for speech and for text, in the grid's order."""
    rates = {}
    for winner, table in zip(verdict.winners, verdict.at_threshold, strict=False):
        rates[winner.cell] = table["sensitivity"].iloc[0], table["specificity"].iloc[0]
    found = []
    for judgement in verdict.judgements:
        corpus, kind, winner = judgement.dataset.corpus, judgement.dataset.kind, judgement.winner
        outcome = _best_outcome(judgement)
        where = place(verdict, corpus, kind=kind)
        at_threshold = rates.get(winner.cell) if winner else None
        names = results.task.classes
        found.append(Answer(outcome, judgement, results, where, names, winner, at_threshold))
    return found


def place(verdict: Verdict, corpus: str, condition: str = "", kind: str = "") -> str:
    """Name a corpus, a condition and a kind of input, each only where the run has several."""
    datasets = [one.dataset for one in verdict.judgements]
    own = [dataset for dataset in datasets if dataset.corpus == corpus]
    parts = []
    if len(own) < len(datasets):
        parts.append(corpus)
    if condition and any(len(dataset.conditions) > 1 for dataset in own):
        parts.append(condition)
    if kind and len(own) > 1:
        parts.append(kind)
    return ", ".join(parts)


def skipped_controls(results: Results, corpus: str, kind: str = "speech") -> dict[str, str]:
    """Return why each control could not run. Where no model hears audio, none is missed."""
    if not any("audio" in reads for reads in results.materials(corpus, kind)):
        return {}
    return results.stored_plan.corpora[corpus].skipped_controls


def _best_outcome(judgement: Judgement) -> Outcome:
    """Of several equally good ones, that of the winner's condition."""
    condition = judgement.winner.cell.condition if judgement.winner else None

    def rank(outcome: Outcome) -> tuple[int, bool, bool]:
        is_unfinished = outcome.obstacle is Obstacle.UNFINISHED
        return (
            list(PLAIN_ANSWERS).index(outcome.kind),
            is_unfinished,
            outcome.condition != condition,
        )

    return min(judgement.outcomes, key=rank)


def _untried_yardsticks(results: Results, corpus: str) -> list[str]:
    """Those that could read the corpus as it is."""
    tried = set()
    for name in results.trials.loc[results.trials["corpus"] == corpus, "backbone"].unique():
        tried |= {encoder.family for encoder in results.stored_plan.backbones[name].encoders}
    examples = results.stored_plan.corpora[corpus].examples
    fitting = []
    if any(example.clips for example in examples):
        fitting += ["acoustic", "timing"]
    if any(example.words for example in examples):
        fitting.append("tfidf")
    return [name for name in fitting if name not in tried]
