"""Which turn file belongs to which recording. They pair by their names, never by their order."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from depool_ray.errors import BadInput, some
from depool_ray.importers.files import fold_path, without_suffix
from depool_ray.importers.manifest.files import File
from depool_ray.store.location import Location


def stem_of(recording: Location) -> str:
    """A recording's name without its suffix, folded."""
    return fold_path(recording.name).rsplit(".", 1)[0]


class TurnFileChoice:
    """The turn files that a row has, ready to be looked up by recording."""

    def __init__(self, files: Sequence[File], wildcards_correspond: bool) -> None:
        """`wildcards_correspond` is true where both patterns have the same placeholders."""
        self.files = files
        self._wildcards_correspond = wildcards_correspond
        self._by_clue: dict[object, list[File]] = defaultdict(list)
        for file in files:
            for clue in self._clues(file, _stems(file.location.name)):
                self._by_clue[clue].append(file)

    def for_recording(self, recording: File, other_stems: Collection[str]) -> Location | None:
        """The recording's turn file, or None. `other_stems` are of the example's recordings."""
        stem = stem_of(recording.location)
        several: list[File] = []
        for clue in self._clues(recording, [stem]):
            fitting = [file for file in self._by_clue.get(clue, ()) if self._fits(file, recording)]
            if len(fitting) == 1:
                return fitting[0].location
            several = several or fitting
        if several:
            raise BadInput(
                f"{recording.location.name} could go with any of the turn files "
                f"{some((file.location.name for file in several), 3)}. Narrow the pattern `turns`."
            )
        if len(self.files) != 1 or not self._fits(self.files[0], recording):
            return None
        only = self.files[0].location
        named_after_another = any(stem in other_stems for stem in _stems(only.name))
        return None if named_after_another else only

    def _clues(self, file: File, stems: Sequence[str]) -> list[object]:
        """What a recording and its turn file may have in common, the surest first."""
        clues: list[object] = [("stem", stem) for stem in stems]
        if self._wildcards_correspond and file.wild:
            clues.insert(0, ("wild", file.wild))
            if _numbers(file.wild):
                clues.append(("numbers", _numbers(file.wild)))
        return clues

    def _fits(self, turn_file: File, recording: File) -> bool:
        """p1_2.rttm is not the turn file of p1_1.wav, even if it is p1's only one."""
        if not (
            self._wildcards_correspond and _numbers(turn_file.wild) and _numbers(recording.wild)
        ):
            return True
        # One wildcard may also cover a folder, or a `_v2`, that the other does not.
        shorter, longer = sorted([_numbers(turn_file.wild), _numbers(recording.wild)], key=len)
        return shorter in (longer[: len(shorter)], longer[-len(shorter) :])


def _stems(path: str) -> list[str]:
    """What a file may be named after: p1.wav.rttm and p1.en.srt both go with p1.wav."""
    stem = posixpath.splitext(fold_path(path))[0]
    return list(dict.fromkeys([stem, without_suffix(stem)]))


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", text))
