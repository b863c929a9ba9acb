"""One quick pass over all of a recording's samples: its true length, silences and phase."""

import math

import numpy as np

from depool_ray.audio.recording import Stretch

SILENCE = 1e-12
"""Samples that vary by less than this are constant. The quietest real recording is far above it."""
CELL_SECONDS = 0.01
SHORTEST_SILENCE_CELLS = 25
# The phase is judged on this many samples of each cell.
PHASE_SAMPLES = 16
CELLS_PER_SECOND = 100
# The mix's power, as a share of what unrelated channels would give, below which it has cancelled:
# over the whole recording, and in any one second.
CANCELLED_OVERALL = 0.4
CANCELLED_IN_A_SECOND = 0.01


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
