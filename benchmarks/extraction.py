"""Extraction against stock transformers: the model alone, and the whole stage through Ray."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import torch
import yaml
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.reference import stock_features
from benchmarks.stand_ins import like_edaic, save_random, write_corpus
from benchmarks.timing import alternately, measure_limits, run_command, seconds, times_written
from depool_ray.audio.windows import WINDOW
from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.precision import computing_in, layer_errors
from depool_ray.backbones.registry import Resolver
from depool_ray.grid.schema import Precision
from depool_ray.store.location import Location

MODELS = ("wav2vec2-base", "wavlm-large")
CORES = joblib.cpu_count()


class Stock:
    """transformers' own forward pass, on all cores, at the batch size that suits it best."""

    def __init__(self, model: torch.nn.Module, device: str, precision: Precision) -> None:
        self.model = model.to(device)
        # Wholly in bf16 it is faster than under autocast, which keeps its layer norms in fp32.
        self.dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self.timed = copy.deepcopy(self.model).to(self.dtype) if precision == "bf16" else self.model
        self.device = device
        self.precision = precision
        sizes = (1, 2, 4, 8) if device == "cpu" else (32, 64, 128, 256)
        self.clips = torch.randn(sizes[-1], WINDOW)
        self.batch = sizes[0]
        self.embed()  # warms up
        self.batch = min(sizes, key=lambda size: seconds(partial(self.embed, size)))
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            model.requires_grad_(False)(self.clips[:1].to(device))
        self.flops_per_clip = counter.get_total_flops()

    def embed(self, batch: int | None = None) -> None:
        """Pass all the clips through the model once."""
        products = "fp32" if self.precision == "fp32" else "tf32"
        with computing_in(products, torch.device(self.device)):
            for clips in self.clips.split(batch or self.batch):
                stock_features(self.timed, clips.to(self.device).to(self.dtype)).cpu()

    def error_of(self, embedder: SpeechEmbedder) -> float:
        """The embedder's relative error against this model in fp32, in its worst layer."""
        clips = self.clips[:2]
        with computing_in("fp32", torch.device(self.device)):
            exact = stock_features(self.model, clips.to(self.device)).cpu()
        return float(layer_errors(torch.from_numpy(embedder(clips)), exact).max())

    def rate(self) -> float:
        """Clips per second, in the better of two passes."""
        return len(self.clips) / min(seconds(self.embed) for _ in range(2))


@contextmanager
def _checkpoint(name: str, device: str, precision: Precision) -> Iterator[tuple[Path, Stock]]:
    torch.set_num_threads(CORES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "checkpoint")
        yield folder, Stock(save_random(name, folder, device), device, precision)


def _print_row(name: str, stock: Stock, stock_rate: float, rate: float) -> None:
    with computing_in(stock.precision, torch.device(stock.device)):
        limit = measure_limits(stock.device).flops
    print(
        f"{name:14} stock {stock_rate:7.2f} clips/s (batch {stock.batch}), ours {rate:7.2f}: "
        f"{rate / stock_rate:.2f}x, {rate * stock.flops_per_clip / limit:.0%} of {limit / 1e9:.0f} "
        "GFLOP/s",
        flush=True,
    )


def model_alone(device: str, precision: Precision, rounds: int) -> None:
    """Time the forward pass alone, and show its agreement. Needs neither Ray nor a download."""
    for name in MODELS:
        with _checkpoint(name, device, precision) as (folder, stock):
            encoder = Resolver(Location.parse("."), None, online=False).encoder(str(folder), {})
            embedder = SpeechEmbedder(encoder, precision, device)
            ours = partial(embedder, stock.clips.numpy())
            ours()  # warms up
            stock_seconds, our_seconds = alternately(stock.embed, ours, rounds=rounds)
            clips = len(stock.clips)
            _print_row(name, stock, clips / stock_seconds, clips / our_seconds)
            if precision == "fp32":  # random weights understate a reduced precision's error
                print(f"{'':14} differs from stock by {stock.error_of(embedder):.1e} at most")


def through_ray(device: str, precision: Precision) -> None:
    """Time the whole stage, from audio files to stored features.

    Stock is timed before and after, and keeps its better rate.
    """
    if device == "cpu":
        corpora = {"wav2vec2-base": [[8]] * 12 * CORES, "wavlm-large": [[8]] * 8 * CORES}
    else:
        corpora = {"wavlm-large": like_edaic()}
    for name, clips in corpora.items():
        with _checkpoint(name, device, precision) as (checkpoint, stock):
            folder = checkpoint.parent
            grid = {
                "corpora": {"noise": write_corpus(folder / "noise", clips)},
                "backbones": [str(checkpoint)],
                "heads": ["mean"],
                "precision": precision,
                "controls": [],
            }
            (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
            before = stock.rate()
            torch.cuda.empty_cache()
            whole = run_command(folder, "extract")
            written = times_written(folder / "store", "*.npy")
            total = sum(map(sum, clips))
            if device == "cpu":
                rate = total / len(clips) * _steady_speakers_per_second(written)
            else:  # one worker, which starts with the longest interview
                rate = (total - max(map(sum, clips))) / (written[-1] - written[0])
            _print_row(name, stock, max(before, stock.rate()), rate)
            print(f"{'':14} {total} clips; the whole command took {whole:.0f} s")


def _steady_speakers_per_second(written: list[float]) -> float:
    """Read off the feature files' times, with the start and end of a pool of CPUs left out."""
    # From the pool's second round of speakers to its last full one, averaged over a round.
    first = np.mean(written[CORES : 2 * CORES])
    last = np.mean(written[-2 * CORES : -CORES])
    return (len(written) - 3 * CORES) / (last - first)
