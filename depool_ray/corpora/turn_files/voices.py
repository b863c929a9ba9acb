"""Pick the participant's voice among those of a turn file, and list the voices when we cannot."""

from collections.abc import Sequence

from depool_ray.corpora.turn_files.names import INTERVIEWER, fold_name, is_short
from depool_ray.corpora.turn_files.segments import Segment
from depool_ray.errors import BadInput, some
from depool_ray.problems import Problem, ProblemKind

LISTED_VOICES = 20
WHY_IT_MATTERS = "An interviewer's speech can give the label away."


class SeveralVoices(BadInput):
    """A turn file holds a voice that may not be the participant's, and no `voice` was given."""


class VoiceList:
    """The voices of one or more files, as a message may show them."""

    def __init__(self, segments: Sequence[Segment] = ()) -> None:
        self.shown: dict[str, str] = {}
        """The names that are surely not speech, by folded name."""
        self._all: set[str] = set()
        self._aliases: dict[str, tuple[str, ...]] = {}
        self.add(segments)

    def add(self, segments: Sequence[Segment]) -> None:
        """Take in the voices of more segments."""
        for segment in segments:
            if segment.voice is None:
                continue
            name = fold_name(segment.voice)
            self._all.add(name)
            if not segment.voice_may_be_speech and is_short(segment.voice):
                self.shown.setdefault(name, segment.voice)
                self._aliases.setdefault(name, segment.aliases)

    def __len__(self) -> int:
        return len(self._all)

    def __str__(self) -> str:
        names = []
        for name in sorted(self.shown):
            aliases = [alias for alias in self._aliases[name] if is_short(alias)]
            if aliases:
                names.append(f"{self.shown[name]} (or {some(aliases, 3)})")
            else:
                names.append(self.shown[name])
        hidden = len(self._all) - len(self.shown)
        if not hidden:
            return some(names, LISTED_VOICES) or "none"
        not_shown = f"{hidden} not shown here, since the file's labels may be spoken words"
        if not names:
            return not_shown
        return f"{some(names, LISTED_VOICES)} and {not_shown}"


def split_by_voice(
    segments: Sequence[Segment], voices: Sequence[str], where: str
) -> tuple[list[Segment], list[Segment]]:
    """Return the participant's segments, and everybody else's.

    `voices` are the participant's names. With none, the file must hold one voice at most, and
    that not an interviewer's: otherwise this raises SeveralVoices.
    """
    wanted = {fold_name(voice) for voice in voices}
    if not wanted:
        only_voice = _only_voice(segments, where)
        if only_voice is None:
            return list(segments), []
        wanted = {only_voice}
    own, others = [], []
    for segment in segments:
        if _answers_to(segment, wanted):
            own.append(segment)
        else:
            others.append(segment)
    return own, others


def _only_voice(segments: Sequence[Segment], where: str) -> str | None:
    present = VoiceList(segments)
    fix = "Name the participant's in the grid, as `voice: NAME`."
    if len(present) > 1:
        raise SeveralVoices(f"{where} has {len(present)} voices: {present}. {fix} {WHY_IT_MATTERS}")
    if any(INTERVIEWER.fullmatch(name) for name in present.shown):
        raise SeveralVoices(f"{where} has only the voice {present}. {fix} {WHY_IT_MATTERS}")
    for segment in segments:
        if segment.voice is not None:
            return fold_name(segment.voice)
    return None


def _answers_to(segment: Segment, wanted: set[str]) -> bool:
    if segment.voice is not None and fold_name(segment.voice) in wanted:
        return True
    return any(fold_name(alias) in wanted for alias in segment.aliases)


class VoiceCensus:
    """Follows the voices through all of a corpus's turn files, for what no single file shows."""

    def __init__(self) -> None:
        self._present = VoiceList()
        self._sought: dict[str, str] = {}
        self._found_any = False
        self._files_without_voices = 0

    def add(self, segments: Sequence[Segment], voices: Sequence[str]) -> None:
        """Count one file, in which the participant goes by one of the names in `voices`."""
        self._present.add(segments)
        wanted = {fold_name(voice): voice for voice in voices}
        self._sought.update(wanted)
        if not self._found_any:
            self._found_any = any(_answers_to(segment, set(wanted)) for segment in segments)
        if segments and not voices and all(segment.voice is None for segment in segments):
            self._files_without_voices += 1

    def check(self, problems: list[Problem]) -> None:
        """Refuse a `voice` that is in no file, and note the files that do not say who speaks."""
        if self._sought and not self._found_any:
            fix = f"Their voices are: {self._present}. Set `voice` to the participant's."
            if not self._present:
                fix = "They do not say who speaks. Remove `voice` to use all of their segments."
            raise BadInput(f"no turn file has the voice {some(self._sought.values())}. {fix}")
        if self._files_without_voices:
            what = f"{self._files_without_voices} do not say who speaks. {WHY_IT_MATTERS}"
            action = "took all of their segments for the participant's"
            problems.append(Problem("turn files", what, action, ProblemKind.NOTE))
