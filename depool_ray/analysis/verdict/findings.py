"""What a report concludes, as typed records. report/findings.py turns them into sentences."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import ClassVar

from depool_ray.analysis.budget import Power
from depool_ray.analysis.scores.bootstrap import Difference
from depool_ray.backbones.encoder import Material
from depool_ray.plan.stored import Assumptions
from depool_ray.problems import Exclusion, ProblemKind


class FindingKind(StrEnum):
    """The values of the column `finding` in findings.csv, worst news first."""

    LEAK = "leak"
    CONFOUND = "confound"
    EXCLUDED = "excluded"
    ASSUMED = "assumed"
    WIN = "win"
    SIGNAL = "signal"
    NOTHING = "nothing"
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
    SEPARATED = auto()
    """A baseline tells the classes apart perfectly, which leaves nothing to add."""
    EXPLAINED = auto()
    """The models hear a confound, and the signal does not hold with the rivals held fixed."""
    UNCLEAR = auto()
    """The signal does not hold with the rivals held fixed, though no confound is heard."""
    UNMEASURED = auto()
    """The run has no measurements of its recordings."""
    LARGE_ERRORS = auto()
    """The estimates follow the score, but lie further from it than the training mean does."""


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


@dataclass(frozen=True)
class Outcome:
    """The one `win`, `signal` or `nothing` of a corpus and condition."""

    kind: FindingKind
    corpus: str
    condition: str
    input_kind: str
    """`speech` or `text`: whichever did better, where the corpus has both."""
    obstacle: Obstacle | None
    score: float
    """The mean main metric of all its models."""
    speakers: int
    """How many were tested."""
    rivals: tuple[str, ...] = ()
    """For a win, those that were held fixed. Otherwise, the confounds in its way."""
    unmeasured: bool = False
    """Whether the models hear audio whose channel the run has not measured."""
    needed_reliability: float | None = None
    """For a win over any rivals: it would vanish if they were measured less reliably than this."""


@dataclass(frozen=True)
class DifferenceFinding:
    """Some heads, backbones or conditions differ in the main metric."""

    kind: ClassVar = FindingKind.DIFFERENCE
    corpus: str
    condition: str
    """Empty when conditions are what differs."""
    axis: str
    better: str
    worse: str
    gap: Difference
    """The widest gap that holds."""
    separated: int
    pairs: int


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
    | DifferenceFinding
    | CollapseFinding
    | PowerFinding
)
