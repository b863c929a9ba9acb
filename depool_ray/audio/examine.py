"""Examining a recording: which decoder reads all of it, how long it is, and what is wrong."""

import re
from contextlib import closing, suppress
from dataclasses import dataclass

from depool_ray.audio.content import Content, open_content
from depool_ray.audio.decode import open_reader
from depool_ray.audio.headers import find_samples
from depool_ray.audio.readers import RATES, UNKNOWN_LENGTH, Reader, SndfileReader
from depool_ray.audio.recording import Flaw, NotAudio, Recording, Unreadable
from depool_ray.audio.scan import Scan, cell_frames
from depool_ray.audio.streams import ASF_START, parts_of, stops_early
from depool_ray.audio.windows import Decoder
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest

MAX_HOURS = 12
MAX_FILE_BYTES = 16 * 10**9
# As many as the largest 16-bit WAV holds. A small compressed file can unpack to far more.
MAX_SAMPLES = MAX_FILE_BYTES // 2
MAX_CHANNELS = 64
# An MP3 may end in tags and padding, and its stated length may be a guess.
MP3_PADDING_BYTES = 4096
MP3_SLACK_SECONDS = 1.0
# MP4, WebM, AAC, AMR and WMA. Under the suffix .mp3, libsndfile would search them for MP3 frames.
PHONE_FORMAT = re.compile(
    rb"....ftyp|\x1a\x45\xdf\xa3|\xff[\xf0\xf1\xf8\xf9]|#!AMR|" + re.escape(ASF_START), re.DOTALL
)


class _TooLong(Exception):
    """A recording is over the limit that the message names."""


@dataclass(frozen=True)
class _Decoded:
    """What one decoder made of a file."""

    decoder: Decoder
    reader: Reader
    scan: Scan
    flaws: set[Flaw]
    may_go_on: bool
    """Whether it is an MP3 of which the decoder left much unread."""

    @property
    def seconds(self) -> float:
        return self.scan.frames / self.reader.rate


def examine(audio: Location) -> Recording | Unreadable:
    """Read a recording once through. Raises BadInput if it is over a limit of size or length."""
    stamp = audio.stamp()
    if stamp is None:
        return Unreadable("it is not a file", passing=True)
    try:
        if stamp.size > MAX_FILE_BYTES:
            raise _TooLong(f"{MAX_FILE_BYTES // 10**9} GB")
        with open_content(audio) as content:
            flaws = _flaws_in_layout(content)
            decoded = _decode_most(content, flaws)
        return _describe(audio, decoded, flaws | decoded.flaws)
    except _TooLong as limit:
        raise BadInput(f"{audio} is over the limit of {limit} for a recording. Split it.") from None
    except NotAudio as error:
        return Unreadable(str(error))
    except OSError as error:
        if audio.bucket:
            raise  # a bucket that denies one object will deny them all
        return Unreadable(error.strerror or str(error), passing=True)


def _flaws_in_layout(content: Content) -> set[Flaw]:
    if not content.size:
        raise NotAudio("it is empty")
    parts = parts_of(content)
    flaws = {Flaw.JOINED} if len(parts) > 1 else set()
    for part in parts:
        samples = find_samples(part)
        if stops_early(part) or (samples is not None and samples.is_cut):
            flaws.add(Flaw.CUT)
        if samples is not None and samples.is_understated:
            flaws.add(Flaw.UNDERSTATED)
    return flaws


def _decode_most(content: Content, flaws: set[Flaw]) -> _Decoded:
    """Decode with libsndfile where that gives all of the audio, and otherwise with FFmpeg."""
    if Flaw.JOINED in flaws or PHONE_FORMAT.match(content.at(0, 16)):
        return _decode(content, Decoder.FFMPEG)
    try:
        decoded = _decode(content, Decoder.RAW if Flaw.UNDERSTATED in flaws else Decoder.LIBSNDFILE)
    except NotAudio as first_error:
        try:
            return _decode(content, Decoder.FFMPEG)
        except NotAudio:
            raise first_error from None
    if Flaw.DAMAGED in decoded.flaws:
        # libsndfile stops at the damage, and cannot seek reliably near it.
        rescued = _decode(content, Decoder.FFMPEG)
        rescued.flaws.add(Flaw.DAMAGED)
        return rescued
    if decoded.may_go_on:
        # libsndfile stops at the stated length. That is too short where MP3s were joined, or where
        # a variable bit rate was written to a pipe.
        with suppress(NotAudio):
            whole = _decode(content, Decoder.FFMPEG)
            if whole.seconds > decoded.seconds + MP3_SLACK_SECONDS / 4:
                whole.flaws.discard(Flaw.DAMAGED)  # FFmpeg trips on the tags between the parts
                whole.flaws.add(Flaw.UNDERSTATED)
                return whole
    return decoded


def _decode(content: Content, decoder: Decoder) -> _Decoded:
    with closing(open_reader(content, decoder)) as reader:
        _check_length(reader, reader.stated_frames or 0)
        if reader.rate not in RATES or reader.channels > MAX_CHANNELS:
            raise NotAudio(
                f"its header gives {reader.rate} Hz and {reader.channels} channels; the limits are "
                f"{RATES[0]} to {RATES[-1]} Hz and {MAX_CHANNELS} channels"
            )
        if isinstance(reader, SndfileReader) and reader.file.frames == UNKNOWN_LENGTH:
            raise NotAudio("its header gives no length")
        scan = Scan(reader.rate, reader.channels)
        flaws = set()
        try:
            for block in reader.blocks_to_scan(cell_frames(reader.rate)):
                scan.add(block)
                _check_length(reader, scan.frames)
        except NotAudio:
            if decoder is Decoder.FFMPEG:
                raise
            flaws.add(Flaw.DAMAGED)
        if scan.frames < (reader.stated_frames or 0):
            flaws.add(Flaw.DAMAGED)
        if not scan.frames and not flaws:
            raise NotAudio("it holds no samples")
        may_go_on = False
        if isinstance(reader, SndfileReader) and reader.file.format == "MP3":
            may_go_on = reader.unread_bytes() > MP3_PADDING_BYTES
            if scan.frames < reader.file.frames - MP3_SLACK_SECONDS * reader.rate:
                flaws.add(Flaw.CUT)
        return _Decoded(decoder, reader, scan, flaws | reader.flaws, may_go_on)


def _check_length(reader: Reader, frames: int) -> None:
    if frames > MAX_HOURS * 3600 * reader.rate:
        raise _TooLong(f"{MAX_HOURS} hours")
    if frames * reader.channels > MAX_SAMPLES:
        raise _TooLong(f"{MAX_SAMPLES // 10**9} billion samples")


def _describe(audio: Location, decoded: _Decoded, flaws: set[Flaw]) -> Recording | Unreadable:
    scan = decoded.scan
    mix_silences = scan.silences(None)
    if mix_silences == ((0, scan.frames),):
        return Unreadable("it is silent: its samples never change")
    default_channel = scan.channel_in_place_of_mix()
    if default_channel is not None:
        flaws.add(Flaw.OPPOSITE_PHASE)
    if Flaw.CUT in flaws:
        flaws.discard(Flaw.DAMAGED)  # a cut always damages the last packet
    return Recording(
        digest=file_digest(audio),
        rate=decoded.reader.rate,
        frames=scan.frames,
        decoder=decoded.decoder,
        flaws=tuple(sorted(flaws)),
        silences=tuple(scan.silences(channel) for channel in range(decoded.reader.channels)),
        mix_silences=mix_silences,
        default_channel=default_channel,
    )
