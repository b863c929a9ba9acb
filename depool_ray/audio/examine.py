"""Examining a recording in one pass: which decoder reads all of it, its true length, its silences
and what is wrong with it."""

import math
import re
from contextlib import closing, suppress

import numpy as np

from depool_ray.audio.containers import ASF_START, Content, flaws_in_layout, open_content
from depool_ray.audio.decode import open_reader
from depool_ray.audio.readers import RATES, SndfileReader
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
# Decoders pad an MP3 by less than this.
MP3_PADDING_SECONDS = 0.25
# MP4, WebM, AAC, AMR and WMA. Under the suffix .mp3, libsndfile would search them for MP3 frames.
PHONE_FORMAT = re.compile(
    rb"....ftyp|\x1a\x45\xdf\xa3|\xff[\xf0\xf1\xf8\xf9]|#!AMR|" + re.escape(ASF_START), re.DOTALL
)


def cell_frames(rate: int) -> int:
    """The length of a cell, which is how exactly the ends of a silence are known."""
    return max(PHASE_SAMPLES, round(rate * CELL_SECONDS))


class Scan:
    """What one decoder makes of a recording's blocks, which may hold floats or whole numbers."""

    def __init__(self, decoder: Decoder, rate: int, channels: int) -> None:
        self.decoder = decoder
        self.rate = rate
        self.channels = channels
        self.frames = 0
        self.flaws: set[Flaw] = set()
        self.may_go_on = False
        self._cell = cell_frames(rate)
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
        cells = block[:whole].reshape(-1, self._cell, self.channels)
        with np.errstate(invalid="ignore", over="ignore"):  # samples may be NaN or infinite
            self._is_flat.append(_flat_cells(cells))
            if self.channels > 1:
                self._add_phase(cells[:, :PHASE_SAMPLES])

    def silences(self, channel: int | None) -> tuple[Stretch, ...]:
        """The stretches in which a channel is constant, or with None, all channels."""
        by_channel = np.concatenate(self._is_flat)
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
            samples = np.array(second.reshape(-1, self.channels).T, np.float64, order="C")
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
    """A recording is over one of the limits."""


def examine(audio: Location) -> Recording | Unreadable:
    """Read a recording once through. Raises BadInput if it is over a limit of size or length."""
    stamp = audio.stamp()
    if stamp is None:
        return Unreadable("it is not a file", passing=True)
    if not stamp.size:
        return Unreadable("it is empty")
    try:
        if stamp.size > MAX_FILE_BYTES:
            raise _TooLong
        with open_content(audio) as content:
            flaws = flaws_in_layout(content)
            scan = _scan_most(content, flaws)
        return _describe(audio, scan, flaws | scan.flaws)
    except _TooLong:
        limits = f"{MAX_HOURS} hours, {MAX_FILE_BYTES // 10**9} GB or {MAX_SAMPLES:,} samples"
        raise BadInput(f"{audio} is over the limit of {limits}. Split it.") from None
    except NotAudio as error:
        return Unreadable(str(error))
    except OSError as error:
        if audio.bucket:
            raise  # a bucket that denies one object will deny them all
        return Unreadable(error.strerror or str(error), passing=True)


def _scan_most(content: Content, flaws: set[Flaw]) -> Scan:
    """Decode with libsndfile where that gives all of the audio, and otherwise with FFmpeg."""
    if Flaw.JOINED in flaws or PHONE_FORMAT.match(content.at(0, 16)):
        return _scan(content, Decoder.FFMPEG)
    try:
        scan = _scan(content, Decoder.RAW if Flaw.UNDERSTATED in flaws else Decoder.LIBSNDFILE)
    except NotAudio:
        with suppress(NotAudio):
            return _scan(content, Decoder.FFMPEG)
        raise
    if Flaw.DAMAGED in scan.flaws:
        # libsndfile stops at the damage, and cannot seek reliably near it.
        scan = _scan(content, Decoder.FFMPEG)
        scan.flaws.add(Flaw.DAMAGED)
    elif scan.may_go_on:
        # libsndfile stops at the stated length. That is too short where MP3s were joined, or where
        # a variable bit rate was written to a pipe.
        with suppress(NotAudio):
            whole = _scan(content, Decoder.FFMPEG)
            if whole.frames / whole.rate > scan.frames / scan.rate + MP3_PADDING_SECONDS:
                whole.flaws.discard(Flaw.DAMAGED)  # FFmpeg trips on the tags between the parts
                whole.flaws.add(Flaw.UNDERSTATED)
                return whole
    return scan


def _scan(content: Content, decoder: Decoder) -> Scan:
    with closing(open_reader(content, decoder)) as reader:
        most_frames = min(MAX_HOURS * 3600 * reader.rate, MAX_SAMPLES // reader.channels)
        if reader.stated_frames > most_frames:
            raise _TooLong
        if reader.rate not in RATES or reader.channels > MAX_CHANNELS:
            raise NotAudio(
                f"its header gives {reader.rate} Hz and {reader.channels} channels; the limits are "
                f"{RATES[0]} to {RATES[-1]} Hz and {MAX_CHANNELS} channels"
            )
        scan = Scan(decoder, reader.rate, reader.channels)
        try:
            for block in reader.blocks(any_scale=True):
                scan.add(block)
                if scan.frames > most_frames:
                    raise _TooLong
        except NotAudio:
            if decoder is Decoder.FFMPEG:
                raise
            scan.flaws.add(Flaw.DAMAGED)
        scan.flaws |= reader.flaws
        if not scan.frames and (decoder is Decoder.FFMPEG or Flaw.DAMAGED not in scan.flaws):
            raise NotAudio("it holds no samples")
        scan.may_go_on = isinstance(reader, SndfileReader) and reader.may_go_on()
        return scan


def _describe(audio: Location, scan: Scan, flaws: set[Flaw]) -> Recording | Unreadable:
    mix_silences = scan.silences(None)
    if mix_silences == ((0, scan.frames),):
        return Unreadable("it is silent: its samples never change")
    default_channel = scan.channel_in_place_of_mix()
    if default_channel is not None:
        flaws.add(Flaw.OPPOSITE_PHASE)
    decoder = Decoder.FFMPEG_WITH_GAPS if Flaw.GAPS in flaws else scan.decoder
    if Flaw.CUT in flaws:
        flaws.discard(Flaw.DAMAGED)  # a cut always damages the last packet
    elif Flaw.DAMAGED in flaws:
        flaws.discard(Flaw.GAPS)  # damage leaves gaps
    return Recording(
        digest=file_digest(audio),
        rate=scan.rate,
        frames=scan.frames,
        decoder=decoder,
        flaws=tuple(sorted(flaws)),
        silences=tuple(scan.silences(channel) for channel in range(scan.channels)),
        mix_silences=mix_silences,
        default_channel=default_channel,
    )
