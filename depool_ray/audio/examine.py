"""What a recording holds, found from its two ends: its length, and whether that is all of it."""

import io
import re
from contextlib import suppress
from typing import Any

import soundfile

from depool_ray.audio.decode import SYSTEM_ERROR, cause_of
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest

MAX_HOURS = 12
MAX_FILE_BYTES = 16 * 10**9
TAIL_FRAMES = 4096
UNKNOWN_LENGTH = 2**63 - 1
# In libsndfile's log of a WAV header. A writer to a pipe puts about 2 or 4 GB there, for "unknown".
DATA_BYTES = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
PLACEHOLDER_BYTES = 2**31 - 2**20
PADDING_BYTES = 4096
MORE_MP3 = re.compile(rb"(TAG.{125})?(ID3|\xff[\xe0-\xff])", re.DOTALL)


def examine_recording(audio: Location) -> dict[str, Any]:
    """Its digest, rate and frames; or, under `unreadable`, why it has none.

    `partial` says why those frames are less than was recorded.
    """
    if (stamp := audio.stamp()) and stamp.size > MAX_FILE_BYTES:
        raise BadInput(
            f"{audio} is over the limit of {MAX_FILE_BYTES // 10**9} GB for a recording. Split it."
        )
    try:
        with soundfile.SoundFile(audio.for_decoder()) as file:
            if file.frames == 0:
                return {"unreadable": "it holds no samples"}
            if file.frames == UNKNOWN_LENGTH:
                return {"unreadable": "its header gives no length; encode it again, to a file"}
            rate, frames = file.samplerate, _true_frames(file)
            if frames / rate > MAX_HOURS * 3600:
                raise BadInput(
                    f"{audio} is over the limit of {MAX_HOURS} hours for a recording. Split it."
                )
            partial = _why_partial(audio, file, frames)
    except soundfile.LibsndfileError as error:
        return {"unreadable": cause_of(error), "passing": error.code == SYSTEM_ERROR}
    except TypeError:  # soundfile's answer to a .raw file
        return {"unreadable": "it has no header"}
    return {"digest": file_digest(audio), "rate": rate, "frames": frames, "partial": partial}


def _true_frames(file: soundfile.SoundFile) -> int:
    """Reading the end finds most truncated files now, before a model is loaded."""
    if not file.seekable():
        return file.frames
    tail = min(file.frames, TAIL_FRAMES)
    file.seek(file.frames - tail)
    if len(file.read(tail)) == tail:
        return file.frames
    file.seek(0)  # the header's length was a guess, as in some MP3s
    return sum(iter(lambda: len(file.read(1 << 20, dtype="float32")), 0))


def _why_partial(audio: Location, file: soundfile.SoundFile, frames: int) -> str | None:
    sizes = DATA_BYTES.search(file.extra_info)
    wav_is_cut = sizes and int(sizes[2]) + file.samplerate < int(sizes[1]) < PLACEHOLDER_BYTES
    if wav_is_cut or frames < file.frames - file.samplerate:
        return "it is shorter than its header says, and may have been cut off"
    if file.format == "MP3" and _mp3_goes_on(audio.read()):
        return "it goes on past the length that its header gives; convert it to WAV or FLAC"
    return None


def _mp3_goes_on(content: bytes) -> bool:
    """libsndfile stops at the stated length, which is too short where files were joined, or where
    a variable bit rate was written to a pipe."""
    stream = io.BytesIO(content)
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(stream) as file:
        _true_frames(file)
        unread = len(content) - stream.tell()
        return unread > PADDING_BYTES and bool(MORE_MP3.match(content, stream.tell()))
    return False
