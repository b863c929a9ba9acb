"""The one answer for each corpus, which everyone reads: it works, it may, or nothing was found."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.verdict import Verdict
from depool_ray.analysis.verdict.findings import Allowance, FindingKind, Obstacle, Outcome, Withheld
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.plan.controls import UNEVEN
from depool_ray.problems import ProblemKind
from depool_ray.report.sentences import MEASURE_AGAIN, Words, contrast_of, rival_names
from depool_ray.report.wording import decimal, listed, metric_name, percent
from depool_ray.screen import count
from depool_ray.study.splitters import Rotation
from depool_ray.study.table import ColumnRole

PLAIN_ANSWERS = {
    FindingKind.WIN: "It works",
    FindingKind.SIGNAL: "It may work",
    FindingKind.NOTHING: "Nothing was found",
}
OTHER_THEMES = {
    FindingKind.WIN: "A model also works with {}.",
    FindingKind.SIGNAL: "A model may work with {}.",
    FindingKind.NOTHING: "Nothing was found with {}.",
}
LACKS_FEATURES = (
    "This run has not kept its features, so it is judged with a cautious margin. Run the grid "
    "again to add them: nothing is retrained."
)
MOST_PAIRS_NAMED = 4
RUN_AGAIN = "Run the grid again."
# What stands in the way of a better answer, and what would help.
DOUBTS = {
    Obstacle.UNFINISHED: ("No model has finished.", RUN_AGAIN),
    Obstacle.LEAK: ("Training and test speakers may overlap, which inflates any score.", ""),
    Obstacle.TEST_SELECTED: (
        "The scores were picked on the test speakers, which flatters them.",
        "Use protocol: validation. Otherwise a signal needs 19 or more permutations, and no model "
        "can win.",
    ),
    Obstacle.UNMEASURED: ("The recording conditions were not measured, and could explain it.", ""),
    Obstacle.SECOND_VOICE: ("The second voice in the recordings could explain it.", ""),
    Obstacle.UNCONTROLLED: ("The controls have not finished.", RUN_AGAIN),
    Obstacle.SPLIT: ("Most ways of splitting the speakers, taken alone, find nothing.", ""),
    Obstacle.LARGE_ERRORS: ("Its errors are no smaller than those of guessing the mean.", ""),
    Obstacle.SEPARATED: ("That cannot be told from the effect of {rivals}.", ""),
    Obstacle.EXPLAINED: ("It could be explained by {rivals}.", ""),
    Obstacle.UNCLEAR: (
        "It does not clearly add to what is known without it.",
        "More speakers could settle it.",
    ),
}


class AnswerText:
    """An outcome in words. That of a corpus's best condition is its answer, and names the model."""

    def __init__(
        self, outcome: Outcome, verdict: Verdict, results: Results, pair: Judgement | None = None
    ) -> None:
        """`pair` is given if the outcome is of just two of many classes."""
        self.verdict = verdict
        self.outcome = outcome
        self.results = results
        self.judgement = pair or verdict.judgement_of(outcome.corpus, outcome.input_kind)
        # The verdict's own answer has sensitivity and specificity at the grid's operating point.
        answers = dict(zip(verdict.judgements, verdict.answers, strict=True))
        self.answer = pair.answer if pair else answers[self.judgement]
        self.is_best = outcome.condition == self.answer.outcome.condition
        condition = "" if self.is_best else outcome.condition
        self.where = place(verdict, outcome.corpus, condition, outcome.input_kind)
        self.class_names = Gate(results, outcome.corpus).class_names
        if pair:
            self.class_names = tuple(self.class_names[label] for label in pair.dataset.pair)
        self.themes = next((t for t in verdict.themes if self.judgement in t.judgements), None)
        self.best_theme = self.themes.best if self.themes else None

    @cached_property
    def pairs(self) -> list["AnswerText"]:
        """With many classes, the answer for each pair, the best first. Otherwise empty."""
        if not self.judgement.dataset.task.has_many_classes or not self.has_scores:
            return []
        texts = []
        for pair in self.judgement.questions:
            outcome = pair.answer.outcome
            if not self.is_best:
                [outcome] = [o for o in pair.outcomes if o.condition == self.outcome.condition]
            texts.append(AnswerText(outcome, self.verdict, self.results, pair))
        return sorted(texts, key=lambda text: list(FindingKind).index(text.outcome.kind))

    @property
    def plain(self) -> str:
        """The answer in three words."""
        kinds = {pair.outcome.kind for pair in self.pairs}
        if FindingKind.WIN in kinds and len(kinds) > 1:
            return "It works in part"
        return PLAIN_ANSWERS[self.outcome.kind] if self.has_scores else "No answer yet"

    @property
    def has_scores(self) -> bool:
        """Whether any model has finished."""
        return self.outcome.obstacle is not Obstacle.UNFINISHED

    @property
    def contrast(self) -> str:
        """The two classes that are to be told apart. Empty for any other task."""
        return contrast_of(self.class_names) if len(self.class_names) == 2 else ""

    @property
    def claim(self) -> str:
        """What the models were shown to do, in the classes' own names."""
        success = f"tells {self.contrast}" if self.contrast else self.results.task.words.success
        if any(pair.outcome.kind is not FindingKind.NOTHING for pair in self.pairs):
            return self._claim_of_pairs()
        if self.results.task.has_many_classes and not self.contrast:
            success = f"tells {listed(f'“{name}”' for name in self.class_names)} apart"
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
    def score(self) -> tuple[str, str]:
        """The main metric and its interval."""
        value, low, high = self.answer.score
        # An interval that just clears chance must not seem to touch it.
        chance, lowest = self.results.task.chance, decimal(low, 2)
        if chance < low < chance + 0.005:
            lowest = decimal(math.ceil(1000 * low) / 1000, 3)
        remark = "" if self.answer.winner else ", for the mean of all models"
        return decimal(value, 2), f"{lowest} to {decimal(high, 2)}{remark}"

    @property
    def class_scores(self) -> list[tuple[str, str, str]]:
        """Sensitivity and specificity, each with its value and the name of its class."""
        metrics = zip(self.results.task.class_metrics, self.class_names, strict=False)
        scores = self.answer.class_scores
        return [(metric, percent(scores[metric]), name) for metric, name in metrics][::-1]

    @property
    def recall(self) -> str:
        """UAR, which stands beside the main metric where there are many classes. Else empty."""
        return percent(self.answer.trials["balanced_accuracy"].mean()) if self.pairs else ""

    @property
    def pair_doubt(self) -> str:
        """What keeps a pair of classes from a win. The limits of a win are said once, for all."""
        return self.doubt if self.outcome.obstacle else ""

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
        if self.pairs:
            metric = f"{metric} {detectable:.2f} between the two smallest classes"
            return f"With these speakers, a model under {metric} could be missed."
        return f"With these speakers, a model under {metric} {detectable:.2f} could be missed."

    @property
    def about_themes(self) -> str:
        """For the best of a corpus's themes, how it stands to the others. Otherwise empty."""
        if self.themes is None or self.judgement is not self.best_theme or not self.is_best:
            return ""
        theme, judgements = self.judgement.dataset.theme, self.themes.judgements
        sentences = [
            f"Of {len(judgements)} themes, the best is “{theme}”. The score allows for that choice."
        ]
        gaps = [gap for gap in self.themes.pairs if gap["separated"] and gap["first"] == theme]
        beaten = listed(f"“{gap['second']}”" for gap in gaps)
        sentences.append(f"It beats {beaten}." if gaps else "It is not shown to beat any other.")
        others = [one for one in judgements if one.answer.outcome.speakers]
        others.remove(self.judgement)
        for kind, sentence in OTHER_THEMES.items():
            names = [f"“{one.dataset.theme}”" for one in others if one.answer.outcome.kind is kind]
            if names:
                sentences.append(sentence.format(listed(names)))
        return " ".join(sentences)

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
        if self.answer.lacks_features and self.answer.allowance is Allowance.CAUTIOUS:
            sentences.append(LACKS_FEATURES)
        if outcome.unmeasured:
            sentences.append(f"This run lacks measurements of its recordings. {MEASURE_AGAIN}")
        return " ".join(filter(None, sentences))

    @property
    def words(self) -> Words:
        """All of it as running text, for findings.csv and the terminal."""
        if not self.has_scores:
            return Words(f"{self.plain}.", self.doubt, self.particulars)
        metric = metric_name(self.results.task.main_metric)
        figures = f"mean {metric} of all models {decimal(self.outcome.score, 2)} on {self.speakers}"
        if self.is_best:
            value, interval = self.score
            figures = f"{metric} {value} on {self.speakers}, 95% interval {interval}"
            figures += "".join(f"; {name} {value}" for name, value, _ in self.class_scores)
            figures += f"; UAR {self.recall}" if self.recall else ""
        meaning = f"{self.about_themes} {self.doubt}".strip()
        return Words(f"{self.plain}: {self.claim} ({figures}).", meaning, self.particulars)

    def _claim_of_pairs(self) -> str:
        """Which pairs of classes are told apart, which may be, and which are not shown to be."""
        won, possible, others = (
            [pair for pair in self.pairs if pair.outcome.kind is kind] for kind in PLAIN_ANSWERS
        )
        clauses = []
        if won:
            by_one = set.intersection(*[pair.judgement.adding_cells for pair in won])
            subject = "a model tells" if by_one else "different models tell"
            if len(won) == len(self.pairs):
                names = listed(f"“{name}”" for name in self.class_names)
                return f"{subject} {names} apart, in every pair"
            clauses.append(f"{subject} {_contrasts(won)}")
        if possible and won:
            clauses.append(f"one may tell {_contrasts(possible)}")
        elif possible:
            clauses.append(f"a model tells {_contrasts(possible)} better than chance")
        if others:
            clauses.append(f"none is shown to tell {_contrasts(others, 'or')}")
        return "; ".join(clauses)

    def _limits_of_win(self) -> Iterator[str]:
        """What a win was tested against, what it was not, and what could still undo it."""
        corpus = self.results.stored_plan.corpora[self.outcome.corpus]
        if self.answer.tested_against:
            yield f"It was tested against {rival_names(self.answer.tested_against, 10)}."
        else:
            yield "The study records nothing to test it against."
        if left_out := [*corpus.assumptions.ignored, *corpus.assumptions.symptoms]:
            yield f"The grid leaves out {listed(left_out)}."
        outcomes = self.results.study(self.outcome.corpus).having(ColumnRole.OUTCOME)
        if outcomes:
            names = listed(column.name for column in outcomes)
            yield f"It was not tested against {names}, taken to stand for the illness itself."
        if skipped := tuple(corpus.skipped_controls):
            yield f"A control could not run: {rival_names(skipped)}."
        if any(problem.kind is ProblemKind.SECOND_RATING for problem in corpus.problems):
            yield "One of its features looks like a second rating of the illness."
        yield "A cause that nobody recorded could still explain it."

    def _about_the_controls(self) -> Iterator[str]:
        corpus = self.results.stored_plan.corpora[self.outcome.corpus]
        for control, why in corpus.skipped_controls.items():
            yield f"The control {control} did not run: {why}."
        for control in corpus.uneven_controls:
            yield f"Who has too little sound for the control {control} {UNEVEN}: see problems.csv."

    def _about_the_winner(self) -> Iterator[str]:
        answer = self.answer
        if not self.is_best or answer.winner is None:
            return
        cell, candidates = answer.winner.cell, answer.winner.candidates
        name = f"{cell.backbone} + {cell.head}"
        if self.results.trials["condition"].nunique() > 1:
            name += f" under {cell.condition}"
        if candidates == 1:
            yield f"The model is {name}."
        else:
            yield f"Of {candidates:,} models, the best is {name}. The score allows for that choice."
        rivals = rival_names(answer.adjusted_for, 3)
        if answer.adjusted is Withheld.TOO_FEW_ALIKE:
            yield f"Too few speakers are alike in {rivals} to give an adjusted score."
        elif isinstance(answer.adjusted, Estimate) and rivals:
            value, low, high = [decimal(end, 2) for end in answer.adjusted]
            yield f"Its score is {value} adjusted for {rivals} (interval {low} to {high})."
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
        kinds = Counter(outcome.partitions)
        partitions = f"{kinds.total()} partitions of the speakers"
        if list(kinds) == [outcome.kind]:
            return f"All {partitions} agree."
        if kinds:
            each = listed(f"{kind} in {times}" for kind, times in kinds.most_common())
            return f"Taken alone, the {partitions} give {each}."
        if (
            outcome.is_close
            and self.results.stored_plan.corpora[outcome.corpus].splits == Rotation.name
        ):
            return "This is close, and another split could change it: folds: 25 tries five."
        return "This is close." if outcome.is_close else ""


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


def _contrasts(pairs: list[AnswerText], last: str = "and") -> str:
    names = [pair.contrast for pair in pairs]
    if len(names) > MOST_PAIRS_NAMED:
        names[MOST_PAIRS_NAMED - 1 :] = [f"{len(names) - MOST_PAIRS_NAMED + 1} more pairs apart"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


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
