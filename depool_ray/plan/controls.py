"""The grid's `controls`: the sound that each is given, and who has enough of it.

How much silence someone has, and whether a second voice speaks, shows only in their features. So
the grid is planned again once those are extracted. Until then everyone counts as having enough
silence, and one voice.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from depool_ray.audio.windows import Span
from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.backbones.extraction import read_or_missing
from depool_ray.backbones.spec import Extraction, FeatureSpec, merged
from depool_ray.backbones.yardsticks import silence
from depool_ray.backbones.yardsticks.acoustic import ACOUSTIC
from depool_ray.backbones.yardsticks.tfidf import TFIDF
from depool_ray.backbones.yardsticks.timing import LONGEST_UNHEARD_GAP
from depool_ray.backbones.yardsticks.yardstick import Yardstick
from depool_ray.grid.schema import Grid
from depool_ray.problems import OTHER_WORDS, Control, Problem, ProblemKind
from depool_ray.screen import count
from depool_ray.store.features import FeatureStore
from depool_ray.study.cohorts import Cohort, why_unusable
from depool_ray.study.members import TEXT, TURNS, Member, voice_model_of
from depool_ray.study.second_voices import second_voice_problems
from depool_ray.study.transfers import TransferCohort
from depool_ray.study.voices import stored_prints, voices_in

YARDSTICK_OF = {Control.SILENCE: silence.SILENCE, Control.OTHER_VOICE: ACOUSTIC}
LEAST_OTHER_VOICE_SECONDS = 1
ENOUGH = {
    Control.SILENCE: f"{silence.SECONDS} s of sound between the words",
    Control.OTHER_VOICE: f"{LEAST_OTHER_VOICE_SECONDS} s of another voice's turns",
}
# The other voice is taken this far from the participant's turns, whose times are never exact.
MARGIN_SECONDS = 0.1
SHORTEST_PIECE_SECONDS = 0.2
SCREENED = "no turns mark another voice, so the audio is screened for a second voice instead"
NOT_SCREENED = "no turns mark another voice, and the screen for a second voice could not be run"
NO_OTHER_VOICE = "`turns: auto` has found no other voice"
UNEVEN_LEVEL = 0.05
UNEVEN = "goes with the target, which may itself be a confound"


@dataclass
class Controls:
    """The controls of one cohort."""

    members: dict[Control, list[Member]] = field(default_factory=dict)
    """For each that runs, those who have enough of its sound, with that as their `spans`."""
    words: list[Member] = field(default_factory=list)
    """For `other-voice` as a rival to text models, those with another's words, as their text."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of the others does not run."""
    uneven: list[str] = field(default_factory=list)
    """Those that run, but leave out speakers whose targets differ from the rest's."""
    screened: int = 0
    """How many speakers' audio is screened for a second voice."""


def given_to(controls: Controls) -> Iterator[tuple[Control, Backbone, list[Member]]]:
    """Each control that runs, with what makes its features, and of whom."""
    for control, members in controls.members.items():
        yield control, Backbone(control.value, (_encoder(YARDSTICK_OF[control]),)), members
    if controls.words:
        yield Control.OTHER_VOICE, Backbone(OTHER_WORDS, (_encoder(TFIDF),)), controls.words


def plan_controls(
    cohorts: Sequence[Cohort], grid: Grid, store: FeatureStore, failed: Collection[str] = ()
) -> tuple[dict[str, Controls], list[Extraction]]:
    """Each cohort's controls, and the features that must be stored before that is final.

    `failed` names the yardsticks that cannot be extracted here. Whoever is left out of a control
    joins the cohort's problems. Where no model hears audio, only words are controlled for.
    """
    awaited: list[Extraction] = []
    planned: dict[str, Controls] = {}
    for cohort in cohorts:
        controls = planned[cohort.name] = Controls()
        heard = list(filter(cohort.is_heard, cohort.members))
        model = voice_model_of(heard)
        if model.location:  # the same-voice screen needs its prints
            prints = stored_prints([member.spans for member in heard], model, store)
            if isinstance(prints, Extraction):
                awaited.append(prints)
        if Control.OTHER_VOICE in grid.controls:
            controls.words = _with_other_words(cohort, grid, planned)
        for control in grid.controls if heard else ():
            if control is Control.OTHER_VOICE and model.name not in failed:
                controls.screened = _screen(cohort, heard, store, awaited)
            if control is Control.OTHER_VOICE and not any(one.other_spans for one in heard):
                controls.skipped[control.value] = _why_no_other_voice(controls, heard)
                continue
            members = _with_enough(control, heard, store, awaited)
            is_uneven = _lack_follows_target(cohort, heard, members)
            why = _why_skipped(control, cohort, heard, members, grid, planned)
            if YARDSTICK_OF[control].name in failed:
                why = "its features could not be extracted"
            if why:
                why += f", and who lacks that sound {UNEVEN}" if is_uneven else ""
                controls.skipped[control.value] = why
                cohort.problems.append(_problem(control, why, "did not run"))
                continue
            controls.members[control] = members
            cohort.problems.extend(_left_out(control, heard, members))
            if is_uneven:
                controls.uneven.append(control.value)
                what = f"who has under {ENOUGH[control]} {UNEVEN}"
                cohort.problems.append(_problem(control, what, "ran without some speakers"))
    return planned, merged(one for one in awaited if one.encoder.name not in failed)


def describe_controls(controls: Controls, is_final: bool) -> list[str]:
    """A sentence on what each control will do. Until `is_final`, silence is yet to be measured."""
    sentences = []
    for control, members in controls.members.items():
        speakers = count(len({member.example.speaker for member in members}), "speaker")
        if control is Control.OTHER_VOICE:
            minutes = sum(member.seconds for member in members) / 60
            sound = f"the other voices' turns of {speakers}, {minutes:,.1f} minutes in all"
        else:
            sound = f"{ENOUGH[control]} from each of {speakers}"
            sound += "" if is_final else ", or of those who prove to have that much"
        sentences.append(f"The control {control} is given {sound}.")
    if controls.words:
        speakers = count(len({member.example.speaker for member in controls.words}), "speaker")
        sentences.append(f"The control other-voice reads what others said to {speakers}.")
    sentences += [
        f"The control {name} will not run: {why}." for name, why in controls.skipped.items()
    ]
    if controls.screened:
        speakers = count(controls.screened, "speaker")
        sentences.append(f"The audio of {speakers} is screened for a second voice.")
    return sentences


def assumes_one_voice(cohort: Cohort) -> bool:
    """Whether some recording is heard whole, with no times or channel to pick out its speaker."""
    for member in filter(cohort.is_heard, cohort.members):
        is_whole = any(not turn.start and turn.end is None for turn in member.example.turns)
        if (
            is_whole
            and not member.has_found_turns
            and any(span.channel is None for span in member.spans)
        ):
            return not cohort.is_synthetic
    return False


def _encoder(yardstick: Yardstick) -> Encoder:
    name, columns = yardstick.name, len(yardstick.columns)
    return Encoder(name, name, revision=yardstick.revision, layers=1, dim=columns)


def _screen(
    cohort: Cohort, heard: list[Member], store: FeatureStore, awaited: list[Extraction]
) -> int:
    """Look for a second voice wherever no turn names one. Gives the number of those speakers."""
    members = [one for one in heard if not one.other_spans and not one.has_found_turns]
    if not members:
        return 0
    audio, speakers = [one.spans for one in members], [one.example.speaker for one in members]
    voices = voices_in(audio, speakers, voice_model_of(heard), store, are_interviews=False)
    if isinstance(voices, Extraction):
        awaited.append(voices)
    else:
        cohort.problems.extend(second_voice_problems(members, voices.interviews))
    return len(set(speakers))


def _why_no_other_voice(controls: Controls, heard: list[Member]) -> str:
    if controls.screened:
        return SCREENED
    return NO_OTHER_VOICE if all(one.has_found_turns for one in heard) else NOT_SCREENED


def _with_other_words(cohort: Cohort, grid: Grid, planned: Mapping[str, Controls]) -> list[Member]:
    """The members with the other voices' words as their text, if text models need that rival."""
    if not any(TEXT in modality.parts for modality in cohort.modalities):
        return []
    readers = cohort.having(TEXT)
    members = []
    for member in readers:
        if member.example.other_text:
            example = replace(member.example, text=member.example.other_text)
            members.append(Member(example))
    if not members:
        return []
    if isinstance(cohort, TransferCohort):
        has_model = bool(planned[cohort.trained_on.name].words)
    else:
        has_model = not any(why_unusable(replace(cohort, members=members, modalities=[TEXT]), grid))
    if has_model and 2 * len(members) >= len(readers):
        return members
    why = "too few transcripts hold another voice's words"
    cohort.problems.append(_problem(Control.OTHER_VOICE, why, "read no words"))
    return []


def _with_enough(
    control: Control, heard: list[Member], store: FeatureStore, awaited: list[Extraction]
) -> list[Member]:
    """The members who have enough of the control's sound, with that in place of their turns."""
    if control is Control.OTHER_VOICE:
        others = [replace(one, spans=_other_voice(one), other_spans=()) for one in heard]
        return [one for one in others if one.seconds >= LEAST_OTHER_VOICE_SECONDS]
    members = [replace(one, spans=_with_gaps(one.spans)) for one in heard]
    spec = FeatureSpec(_encoder(silence.SILENCE))
    stored = read_or_missing(spec, [member.source(spec) for member in members], store)
    if isinstance(stored, Extraction):
        awaited.append(stored)
        return members
    return [one for one, values in zip(members, stored, strict=True) if not np.isnan(values).all()]


def _with_gaps(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The turns, joined across short gaps. Where turns are cut tightly, the silence lies there."""
    by_track: dict[tuple[str, int | None], list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.first):
        joined = by_track[span.digest, span.channel]
        last = joined[-1] if joined else None
        if last and span.start - last.start - last.seconds <= LONGEST_UNHEARD_GAP:
            frames = max(last.frames, span.first + span.frames - last.first)
            joined[-1] = replace(last, frames=frames)
        else:
            joined.append(span)
    return tuple(span for joined in by_track.values() for span in joined)


def _other_voice(member: Member) -> tuple[Span, ...]:
    """The parts of the other voices' turns in which the participant does not speak."""
    own_turns = sorted(member.spans, key=lambda span: span.first)
    pieces = []
    for other in member.other_spans:
        margin = round(MARGIN_SECONDS * other.rate)
        first, end = other.first, other.first + other.frames
        for own in own_turns:
            if own.digest == other.digest and own.first - margin < end:
                if own.first - margin > first:
                    pieces.append(replace(other, first=first, frames=own.first - margin - first))
                first = max(first, own.first + own.frames + margin)
        pieces.append(replace(other, first=first, frames=end - first))
    return tuple(piece for piece in pieces if piece.seconds >= SHORTEST_PIECE_SECONDS)


def _why_skipped(
    control: Control,
    cohort: Cohort,
    heard: list[Member],
    members: list[Member],
    grid: Grid,
    planned: Mapping[str, Controls],
) -> str | None:
    """Why the control cannot run on these members, in words that name and count nobody."""
    if 2 * len(members) < len(heard):
        return f"most speakers have under {ENOUGH[control]}"
    if isinstance(cohort, TransferCohort):
        if control not in planned[cohort.trained_on.name].members:
            return f"it has no model, as it did not run for {cohort.trained_on.name}"
    elif any(why_unusable(replace(cohort, members=members, modalities=[TURNS]), grid)):
        return f"in some fold too few speakers have {ENOUGH[control]}"
    return None


def _lack_follows_target(cohort: Cohort, heard: list[Member], members: list[Member]) -> bool:
    """Whether the speakers who are left out have other targets than the rest, by their ranks."""
    kept = {member.example.id for member in members}
    if len(kept) in (0, len(heard)):
        return False
    from scipy.stats import mannwhitneyu  # slow to import

    task = cohort.folds.task
    targets_of = defaultdict(list)
    for example in (member.example for member in heard):
        target = cohort.folds.targets[example.id]
        # Many classes have no order, so each is set against the rest.
        row = np.arange(len(task.classes)) == target if task.has_many_classes else [target]
        targets_of[example.id in kept, example.speaker].append(row)
    having = [np.mean(targets, axis=0) for (has, _), targets in targets_of.items() if has]
    lacking = [np.mean(targets, axis=0) for (has, _), targets in targets_of.items() if not has]
    p_values = mannwhitneyu(having, lacking).pvalue
    return bool((p_values < UNEVEN_LEVEL / len(p_values)).any())


def _left_out(control: Control, heard: list[Member], members: list[Member]) -> list[Problem]:
    kept = {member.example.id for member in members}
    what, action = f"has under {ENOUGH[control]}", f"left out of the control {control} only"
    lacking = [member.example.id for member in heard if member.example.id not in kept]
    return [Problem(f"speaker {example}", what, action) for example in lacking]


def _problem(control: Control, what: str, action: str) -> Problem:
    return Problem(f"control {control}", what, action, ProblemKind.CONTROL)
