"""Whether a folder's recordings hold two voices, by listening to a few."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from depool_ray.audio.decode import Undecodable, read_pieces
from depool_ray.audio.examine import examine
from depool_ray.audio.recording import Recording
from depool_ray.audio.windows import Clipping, uncut
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import AUTO
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, spread
from depool_ray.store.location import Location
from depool_ray.voices.participants import find_participants
from depool_ray.voices.prints import Prints, print_rows

FILES_HEARD = 10
SECONDS_HEARD = 120
# Less has no room for a question and its answer.
SHORTEST_SECONDS = 5
# Above what false alarms give, and below the half in which one class alone is interviewed.
LEAST_SHARE = 0.3


def listen_for_interviewer(draft: Draft, folder: Folder, recordings: Sequence[str]) -> None:
    """Set `turns: auto` if a good share of some recordings hold two voices, and say either way."""
    prints = {}
    files = spread(recordings, FILES_HEARD)
    for file in files:
        with suppress(BadInput, Undecodable, OSError):  # `check` lists those
            if found := _prints_of(folder.location / file):
                prints[file] = found
    interviews, _ = find_participants(list(prints.values()), list(prints), are_interviews=False)
    with_two = sum(interview.voices > 1 for interview in interviews)
    if with_two and with_two >= LEAST_SHARE * len(files):
        draft.set("turns", AUTO)
        draft.assume(
            f"the recordings are interviews, since {with_two} of the {len(files)} that were heard "
            "hold two voices. `turns: auto` keeps only the participant's."
        )
    else:
        draft.assume(
            "each recording holds one voice, the participant's, since no turn files say who speaks "
            "when. If an interviewer is heard too, add `turns: auto`."
        )


def _prints_of(audio: Location) -> Prints | None:
    """The prints of a recording's start, unless it is unreadable or too short."""
    recording = examine(audio)
    if not isinstance(recording, Recording) or recording.seconds < SHORTEST_SECONDS:
        return None
    whole = recording.whole(audio, Clipping())
    start = replace(whole, frames=min(whole.frames, SECONDS_HEARD * whole.rate))
    return Prints.from_rows(print_rows(piece.samples for piece in read_pieces(uncut([start]))))
