"""Examining a recording in one pass: which decoder reads all of it, its true length, its silences
and what is wrong with it."""

import math
import re
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from depool_ray.audio.containers import (
    ASF_START,
    Content,
    find_samples,
    open_content,
    parts_of,
    stops_early,
)
from depool_ray.audio.decode import open_reader
from depool_ray.audio.readers import RATES, UNKNOWN_LENGTH, Reader, SndfileReader
from depool_ray.audio.recording import SILENCE, Flaw, NotAudio, Recording, Stretch, Unreadable
from depool_ray.audio.windows import Decoder
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest

CELL_SECONDS = 0.01
SHORTEST_SILENCE_CELLS = 25
# The phase is judged on this many samples of each cell.
PHASE_SAMPLES = 16
CELLS_PER_SECOND = 100
# The mix's power, as a share of what unrelated channels would give, below which it has cancelled:
# over the whole recording, and in any one second.
CANCELLED_OVERALL = 0.4
CANCELLED_IN_A_SECOND = 0.01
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


def cell_frames(rate: int) -> int:
    """The length of a cell, which is how exactly the ends of a silence are known."""
    return max(PHASE_SAMPLES, round(rate * CELL_SECONDS))


class Scan:
    """Takes a recording's blocks of `[frames, channels]` in order, as floats or whole numbers."""

    def __init__(self, rate: int, channels: int) -> None:
        self.frames = 0
        self._cell = cell_frames(rate)
        self._channels = channels
        self._left_over = np.empty((0, channels), np.float32)
        self._is_flat = [np.empty((0, channels), bool)]
        self._channel_power = np.zeros(channels)
        self._mix_power = 0.0
        self._has_cancelled_second = False

    def add(self, block: np.ndarray) -> None:
        """Take the next block."""
        self.frames += len(block)
        if len(self._left_over):
            block = np.concatenate([self._left_over, block])
        whole = len(block) - len(block) % self._cell
        self._left_over = block[whole:]
        cells = block[:whole].reshape(-1, self._cell, self._channels)
        with np.errstate(invalid="ignore", over="ignore"):  # samples may be NaN or infinite
            self._is_flat.append(_flat_cells(cells))
            if self._channels > 1:
                self._add_phase(cells[:, :PHASE_SAMPLES])

    def silences(self, channel: int | None) -> tuple[Stretch, ...]:
        """The stretches in which a channel is constant, or with None, all channels."""
        if len(self._is_flat) > 1:
            self._is_flat = [np.concatenate(self._is_flat)]
        by_channel = self._is_flat[0]
        is_flat = by_channel.all(axis=1) if channel is None else by_channel[:, channel]
        edges = np.flatnonzero(np.diff(is_flat, prepend=False, append=False))
        stretches = []
        for start, end in edges.reshape(-1, 2).tolist():
            if end - start >= SHORTEST_SILENCE_CELLS:
                last = self.frames if end == len(by_channel) else end * self._cell
                stretches.append((start * self._cell, last))
        return tuple(stretches)

    def channel_in_place_of_mix(self) -> int | None:
        """The loudest channel if mixing the channels cancels their sound, or else None."""
        cancels = self._mix_power < CANCELLED_OVERALL * self._channel_power.sum()
        if cancels or self._has_cancelled_second:
            return int(self._channel_power.argmax())
        return None

    def _add_phase(self, cells: np.ndarray) -> None:
        seconds = math.ceil(len(cells) / CELLS_PER_SECOND)
        for second in np.array_split(cells, seconds) if seconds else ():
            # [channels, samples], without any DC offset.
            samples = np.array(second.reshape(-1, self._channels).T, np.float64, order="C")
            samples -= samples.mean(axis=1, keepdims=True)
            channel_power = np.square(samples).sum(axis=1)
            mix_power = np.square(samples.sum(axis=0)).sum()
            if not np.isfinite(channel_power).all():
                continue
            self._channel_power += channel_power
            self._mix_power += mix_power
            is_long_enough = len(second) >= CELLS_PER_SECOND // 2
            if is_long_enough and mix_power < CANCELLED_IN_A_SECOND * channel_power.sum():
                self._has_cancelled_second = True


def _flat_cells(cells: np.ndarray) -> np.ndarray:
    """For `[cells, frames, channels]`, whether each cell is constant in each channel."""
    # Two samples rule out nearly every cell, so that few are read in full.
    is_flat = np.abs(np.subtract(cells[:, 0], cells[:, 3], dtype=np.float32)) <= SILENCE
    cell, channel = np.nonzero(is_flat)
    is_flat[cell, channel] = np.ptp(cells[cell, :, channel].astype(np.float32), axis=1) <= SILENCE
    return is_flat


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
    decoder = Decoder.FFMPEG_WITH_GAPS if Flaw.GAPS in flaws else decoded.decoder
    if Flaw.DAMAGED in flaws and Flaw.CUT not in flaws:
        flaws.discard(Flaw.GAPS)  # damage leaves gaps
    if Flaw.CUT in flaws:
        flaws.discard(Flaw.DAMAGED)  # a cut always damages the last packet
    return Recording(
        digest=file_digest(audio),
        rate=decoded.reader.rate,
        frames=scan.frames,
        decoder=decoder,
        flaws=tuple(sorted(flaws)),
        silences=tuple(scan.silences(channel) for channel in range(decoded.reader.channels)),
        mix_silences=mix_silences,
        default_channel=default_channel,
    )
