"""What was skipped, repaired or doubted while reading a corpus, and why people were left out."""

from dataclasses import dataclass
from enum import StrEnum


class ProblemKind(StrEnum):
    """What a problem means for the study. Code decides on this, never on a problem's words."""

    SKIPPED = "skipped"
    """A row, turn, recording or speaker is not used."""
    REPAIRED = "repaired"
    """It is used, in a corrected or shortened form."""
    NOTE = "note"
    """No speaker or speech is lost or changed, but the user should know."""
    SETTING = "setting"
    """An option of the grid does nothing, or a model cannot read what it is given."""
    CONTROL = "control"
    """A control did not run, or those whom it leaves out differ from the rest."""
    SECOND_RATING = "second-rating"
    """A table's feature may be another rating of the illness, and no measure of speech."""
    SHARED_AUDIO = "shared-audio"
    """The same stretch of audio is under two speaker ids."""
    MADE_FROM_OTHERS = "made-from-others"
    """An example is a noisy copy of another, or its features lie between those of two others."""
    CONFLICTING_LABELS = "conflicting-labels"
    """The same audio or row of features is under two ids, whose labels differ."""
    SHARED_TEXT = "shared-text"
    """The same transcript is under two speaker ids."""
    LOOK_ALIKE_IDS = "look-alike-ids"
    """Two ids differ only as `0036` and `36` do, and are probably one person."""
    NUMBERED_IDS = "numbered-ids"
    """Ids such as `S01_1` and `S01_2` are probably one person's recordings."""
    SAME_VOICE = "same-voice"
    """Two ids sound like one person."""
    SECOND_VOICE = "second-voice"
    """Audio that is used as one person's probably holds two."""
    SHARED_SPEAKERS = "shared-speakers"
    """Two corpora hold the same people."""


LEAK_KINDS = frozenset(
    {
        ProblemKind.SHARED_AUDIO,
        ProblemKind.MADE_FROM_OTHERS,
        ProblemKind.CONFLICTING_LABELS,
        ProblemKind.SHARED_TEXT,
        ProblemKind.LOOK_ALIKE_IDS,
        ProblemKind.NUMBERED_IDS,
        ProblemKind.SAME_VOICE,
    }
)
"""The kinds that put one person on both sides of a corpus's own splits."""
BARRING_KINDS = frozenset({ProblemKind.SHARED_AUDIO, ProblemKind.MADE_FROM_OTHERS})
"""The leaks that rule out a win, even with the speakers whom they name set aside."""


@dataclass(frozen=True)
class Problem:
    """One row of problems.csv. It never quotes a transcript."""

    where: str
    what: str
    action: str
    kind: ProblemKind = ProblemKind.NOTE
    speakers: tuple[str, ...] = ()
    """For a leak, the speaker ids that it joins."""


OTHER_WORDS = "other-words"
"""The backbone of the trials in which the control `other-voice` reads words."""


class Control(StrEnum):
    """A sound that is given to a model in place of the speech, and should predict nothing."""

    SILENCE = "silence"
    OTHER_VOICE = "other-voice"


class Degradation(StrEnum):
    """A worse recording of the same speech, on which a trained model is scored again."""

    PHONE = "phone"
    NOISE = "noise"
    ROOM = "room"


class Exclusion(StrEnum):
    """Why a speaker in the label table was not analysed, in the participant flow's order."""

    FILTERED = "filtered"
    """The option `keep` left none of their rows."""
    NO_LABEL = "no-label"
    NOT_CHOSEN = "not-chosen"
    """The option `speakers` does not name them."""
    UNMATCHED = "unmatched"
    """The option `match` found nobody like them. That is a step of the design, not a loss."""
    NOT_IN_SPLITS = "not-in-splits"
    NO_RECORDING = "no-recording"
    UNREADABLE = "unreadable"
    UNSURE_VOICE = "unsure-voice"
    """`turns: auto` could not tell which voice is theirs."""
    """Each of their recordings is damaged or silent."""
    TOO_SHORT = "too-short"
    """None of their turns is as long as a clip."""
    NO_TEXT = "no-text"
    NO_FEATURES = "no-features"
    """They have no row in the grid's tables of features."""
