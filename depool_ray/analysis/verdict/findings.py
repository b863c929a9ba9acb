"""What a report concludes, as typed records. report/findings.py turns them into sentences."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import ClassVar

import pandas as pd

from depool_ray.analysis.budget import Power
from depool_ray.analysis.scores.bootstrap import Difference, Estimate
from depool_ray.analysis.scores.winner import Winner
from depool_ray.backbones.encoder import Material
from depool_ray.problems import Exclusion, ProblemKind
from depool_ray.study.table import Assumptions


class FindingKind(StrEnum):
    """The values of the column `finding` in findings.csv, worst news first."""

    LEAK = "leak"
    SECOND_VOICE = "second-voice"
    CONFOUND = "confound"
    EXCLUDED = "excluded"
    ASSUMED = "assumed"
    WIN = "win"
    SIGNAL = "signal"
    NOTHING = "nothing"
    FRAGILE = "fragile"
    CHANGE = "change"
    THRESHOLD = "threshold"
    DIFFERENCE = "difference"
    COLLAPSE = "collapse"
    POWER = "power"


CLAIMS = frozenset({FindingKind.WIN, FindingKind.SIGNAL, FindingKind.DIFFERENCE})
"""The findings that the report's one error rate covers."""


class Obstacle(Enum):
    """Why an outcome is not better than it is."""

    UNFINISHED = auto()
    CHANCE = auto()
    TEST_SELECTED = auto()
    LEAK = auto()
    SECOND_VOICE = auto()
    SEPARATED = auto()
    """A baseline tells the classes apart perfectly, which leaves nothing to add."""
    EXPLAINED = auto()
    """The models hear a confound, and the signal does not hold with the rivals held fixed."""
    UNCLEAR = auto()
    """The signal does not hold with the rivals held fixed, though no confound is heard."""
    UNMEASURED = auto()
    """The run has no measurements of its recordings."""
    UNCONTROLLED = auto()
    """A control of the grid has not finished."""
    SPLIT = auto()
    """Most partitions of the speakers, each taken alone, find nothing."""
    LARGE_ERRORS = auto()
    """The estimates follow the score, but lie further from it than the training mean does."""


class Allowance(Enum):
    """How the test for a win allowed for rivals that measure their cause badly."""

    NONE = auto()
    """No rival goes with both the model's scores and the target."""
    MEASURED = auto()
    """From the features."""
    CAUTIOUS = auto()
    """The features could not tell, so what the rivals explain was taken off twice."""


class Withheld(Enum):
    """Why an answer has no adjusted score."""

    NOT_DEFINED = auto()
    """The task has no two classes, or there is no named model."""
    TOO_FEW_ALIKE = auto()
    """The rivals leave too few speakers who are alike and yet of different classes."""


@dataclass(frozen=True)
class LeakFinding:
    """Some speakers are probably under two ids, or in both corpora of a transfer."""

    kind: ClassVar = FindingKind.LEAK
    corpus: str
    leaks: tuple[ProblemKind, ...]
    speakers: int
    analysed: int
    bars_win: bool


@dataclass(frozen=True)
class SecondVoiceFinding:
    """Audio that is used as one person's probably holds two."""

    kind: ClassVar = FindingKind.SECOND_VOICE
    corpus: str
    speakers: int
    analysed: int


@dataclass(frozen=True)
class ConfoundFinding:
    """A rival predicts the label, or several do together."""

    kind: ClassVar = FindingKind.CONFOUND
    corpus: str
    rivals: tuple[str, ...]
    variables: tuple[str, ...]
    """Those of their variables that show it best, such as statistics of the recording."""
    score: float
    """The baseline's main metric on the test speakers."""
    overall_score: float
    """The same over all speakers, where it is faint on the run's folds. Otherwise NaN."""
    best_model: float
    """The highest mean score of any cell. NaN while no trial has finished."""
    separates: bool
    nearly_the_target: bool = False
    """Whether it is one column, so close to the target that it may measure the illness itself."""
    feature_groups: int = 0
    """If the rival is the groups that stand out in the features: how many there are."""
    class_pairs: tuple[tuple[int, ...], ...] = ()
    """With many classes, the pairs that it parts. The scores are of the first."""


@dataclass(frozen=True)
class ExcludedFinding:
    """Speakers of the label table were not analysed, or not by every model."""

    kind: ClassVar = FindingKind.EXCLUDED
    corpus: str
    left_out: int
    in_table: int
    reasons: tuple[Exclusion, ...]
    """The most common first."""
    lacking: dict[Material, int]
    """How many more speakers lack something that some of the models read."""


@dataclass(frozen=True)
class AssumedFinding:
    """The user ignored a column, declared a symptom or overruled a leak."""

    kind: ClassVar = FindingKind.ASSUMED
    corpus: str
    assumptions: Assumptions
    with_symptoms: FindingKind | None
    """The best outcome if the symptoms count as rivals. None where there are none."""
    without_controls: bool = False
    """Whether the models hear audio, and the grid asks for no control."""


@dataclass(frozen=True)
class Outcome:
    """The one `win`, `signal` or `nothing` of a corpus and condition, for speech or for text."""

    kind: FindingKind
    corpus: str
    condition: str
    input_kind: str
    """`speech` or `text`."""
    obstacle: Obstacle | None
    score: float
    """The mean main metric of all its models."""
    speakers: int
    """How many were tested."""
    rivals: tuple[str, ...] = ()
    """For a win, those that were held fixed. Otherwise, the confounds in its way."""
    unmeasured: bool = False
    """Whether the models hear audio whose channel the run has not measured."""
    is_close: bool = False
    """Whether a test so nearly went the other way that another split might turn it."""
    partitions: tuple[FindingKind, ...] = ()
    """Where there are several partitions of the speakers: what each gives alone."""


@dataclass(frozen=True)
class Answer:
    """What was found in one corpus, for speech or for text. It opens the report."""

    outcome: Outcome
    """That of the best condition."""
    winner: Winner | None
    """The named model. Without one, the scores are means over the models that were tested."""
    score: Estimate
    """The main metric. Its interval lies above chance if, and only if, a signal is claimed."""
    trials: pd.DataFrame = field(compare=False, repr=False)
    """The test answers behind that score."""
    class_scores: dict[str, float]
    """Each of the task's `class_metrics`, such as sensitivity, for the same predictions."""
    adjusted: Estimate | Withheld
    """The score among speakers who are alike in `adjusted_for`."""
    adjusted_for: tuple[str, ...]
    """The rivals that were held fixed. Without any, `adjusted` is the score itself."""
    tested_against: tuple[str, ...]
    """Every rival that was tried."""
    allowance: Allowance
    lacks_features: bool
    """Whether the run has not kept its features, as older ones did not. `grid` adds them."""
    missing_controls: dict[str, str | None]
    """The controls that are not among the rivals: why each cannot run, or None if unfinished."""


@dataclass(frozen=True)
class Loss:
    """A metric that is worse on degraded audio."""

    metric: str
    clean: float
    degraded: float


@dataclass(frozen=True)
class FragileFinding:
    """A model with a signal loses its ranking, or its threshold, under a degradation."""

    kind: ClassVar = FindingKind.FRAGILE
    corpus: str
    degradation: str
    losses: tuple[Loss, ...]


@dataclass(frozen=True)
class ChangeFinding:
    """Whether predictions follow a speaker whose target changes between visits."""

    kind: ClassVar = FindingKind.CHANGE
    corpus: str
    speakers: int
    """How many of the tested speakers change."""
    within_r: Estimate
    goes_with_change: bool
    """Whether that correlation is beyond luck."""
    follows: bool
    """Whether it also is with the visit and the confounds held fixed. Only this is a claim."""
    rmse: float
    """At the visits after a speaker's first."""
    carried_forward_rmse: float
    """The same, for repeating the first visit's target."""
    icc: float


@dataclass(frozen=True)
class ThresholdFinding:
    """The best model ranks well, but at its threshold misses most of one class."""

    kind: ClassVar = FindingKind.THRESHOLD
    corpus: str
    auc: float
    measure: str
    """`sensitivity` or `specificity`."""
    overall: float
    groups: dict[str, float]
    """The same for the subgroups where it misses most, the worst first."""


@dataclass(frozen=True)
class DifferenceFinding:
    """Some themes, heads, backbones or conditions differ in the main metric."""

    kind: ClassVar = FindingKind.DIFFERENCE
    corpus: str
    condition: str
    """Empty when themes or conditions are what differs."""
    axis: str
    better: str
    worse: str
    gap: Difference
    """The widest gap that holds."""
    separated: int
    pairs: int
    input_kind: str


@dataclass(frozen=True)
class Culprit:
    """A head, backbone or condition that collapses more often than the others, beyond luck."""

    axis: str
    name: str
    rate: float


@dataclass(frozen=True)
class CollapseFinding:
    """Some trials gave all their test speakers the same answer."""

    kind: ClassVar = FindingKind.COLLAPSE
    corpus: str
    collapsed: int
    trials: int
    culprits: tuple[Culprit, ...]


@dataclass(frozen=True)
class PowerFinding:
    """What a corpus of this size could have shown."""

    kind: ClassVar = FindingKind.POWER
    corpus: str
    power: Power


Finding = (
    LeakFinding
    | ConfoundFinding
    | ExcludedFinding
    | AssumedFinding
    | Outcome
    | SecondVoiceFinding
    | FragileFinding
    | ChangeFinding
    | ThresholdFinding
    | DifferenceFinding
    | CollapseFinding
    | PowerFinding
)
