"""RTTM, the output of diarisers: `SPEAKER recording channel start duration <NA> <NA> voice ...`."""

from depool_ray.corpora.turn_files.segments import Segment, SegmentsByRecording, checked_time
from depool_ray.errors import BadInput

NOT_GIVEN = "<NA>"
OTHER_LINE_TYPES = frozenset(
    {"SPKR-INFO", "SEGMENT", "LEXEME", "NON-LEX", "NON-SPEECH", "NOSCORE", "NO_RT_METADATA"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)


def read_rttm(text: str, name: str) -> SegmentsByRecording:
    """Return the segments of the RTTM file called `name`, for each recording in it."""
    recordings: SegmentsByRecording = {}
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in OTHER_LINE_TYPES:
            continue
        where = f"{name}, line {number}"
        recording, segment = _speaker_line(fields, where)
        recordings.setdefault(recording, []).append(segment)
    return recordings


def _speaker_line(fields: list[str], where: str) -> tuple[str, Segment]:
    # Names of recordings and voices may hold spaces, so the fields are found from the first <NA>.
    marks = [position for position, field in enumerate(fields) if field.upper() == NOT_GIVEN]
    after_times = next((position for position in marks if position >= 5), 5)
    if fields[0].upper() != "SPEAKER" or len(fields) < after_times + 3:
        raise BadInput(
            f"{where} is not RTTM, whose lines read "
            "`SPEAKER recording 1 start duration <NA> <NA> voice <NA> <NA>`. Correct it."
        )
    start = checked_time(fields[after_times - 2].replace(",", "."), where)
    duration = checked_time(fields[after_times - 1].replace(",", "."), where)
    # After the voice come a confidence and, in newer files, one more field.
    trailing = fields[after_times + 2 :]
    voice = " ".join(trailing[: max(1, len(trailing) - 2)])
    recording = " ".join(fields[1 : after_times - 3])
    known_voice = None if voice.upper() == NOT_GIVEN else voice
    return recording, Segment(start, round(start + duration, 6), known_voice, "", where)
