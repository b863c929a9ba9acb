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
import transformers
import yaml
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.reference import stock_features
from benchmarks.stand_ins import like_edaic, save_random, write_corpus
from benchmarks.timing import alternately, product_rates, run_command, seconds
from depool_ray.audio.windows import WINDOW
from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.precision import computing_in, layer_errors
from depool_ray.backbones.registry import Resolver
from depool_ray.cluster.precision import computes_in_bf16
from depool_ray.grid.schema import Precision
from depool_ray.store.location import Location

MODELS = ("wav2vec2-base", "wavlm-large")
DEFAULT_ENCODER = "facebook/wav2vec2-base-960h"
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
        self.products: Precision = "fp32" if precision == "fp32" else "tf32"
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
        with computing_in(self.products, torch.device(self.device)):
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
def _checkpoint(
    name: str, device: str, precision: Precision | None
) -> Iterator[tuple[Path, Stock]]:
    """A copy of a hub model, or an architecture with random weights. None stands for `auto`."""
    torch.set_num_threads(CORES)
    precision = precision or ("bf16" if computes_in_bf16(device) else "fp32")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "checkpoint")
        if name in MODELS:
            model = save_random(name, folder, device)
        else:
            transformers.logging.set_verbosity_error()
            transformers.logging.disable_progress_bar()
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
            model.save_pretrained(folder)
        yield folder, Stock(model, device, precision)


def _print_row(name: str, stock: Stock, stock_rate: float, rate: float) -> None:
    with computing_in(stock.products, torch.device(stock.device)):
        limit = max(product_rates(stock.device, stock.dtype).values())
    print(
        f"{name:14} stock {stock_rate:7.2f} clips/s (batch {stock.batch}), ours {rate:7.2f}: "
        f"{rate / stock_rate:.2f}x, {rate * stock.flops_per_clip / limit:.0%} of {limit / 1e9:.0f} "
        f"GFLOP/s in {stock.precision}",
        flush=True,
    )


def model_alone(device: str, precision: Precision | None, rounds: int) -> None:
    """Time the forward pass alone, and show its agreement. Needs neither Ray nor a download."""
    for name in MODELS:
        with _checkpoint(name, device, precision) as (folder, stock):
            encoder = Resolver(Location.parse("."), None, online=False).encoder(str(folder), {})
            embedder = SpeechEmbedder(encoder, stock.precision, device)
            ours = partial(embedder, stock.clips.numpy())
            ours()  # warms up
            stock_seconds, our_seconds = alternately(stock.embed, ours, rounds=rounds)
            clips = len(stock.clips)
            _print_row(name, stock, clips / stock_seconds, clips / our_seconds)
            if stock.precision == "fp32":  # random weights understate a reduced precision's error
                print(f"{'':14} differs from stock by {stock.error_of(embedder):.1e} at most")


def through_ray(device: str, precision: Precision | None, manifest: str | None = None) -> None:
    """Time the whole stage, from audio files to stored features.

    With a manifest, wav2vec2-base has its trained weights, and hears that corpus. Stock is timed
    before and after, and keeps its better rate.
    """
    corpora = {"wavlm-large": [[8]] * 8 * CORES if device == "cpu" else like_edaic()}
    if device == "cpu":
        corpora = {DEFAULT_ENCODER if manifest else "wav2vec2-base": [[8]] * 12 * CORES} | corpora
    for name, clips in corpora.items():
        with _checkpoint(name, device, precision) as (checkpoint, stock):
            folder = checkpoint.parent
            if manifest and name == DEFAULT_ENCODER:
                corpus = {"format": "manifest", "path": str(Path(manifest).resolve())}
            else:
                corpus = write_corpus(folder / "noise", clips)
            grid = {
                "corpora": {"corpus": corpus},
                "backbones": [str(checkpoint)],
                "heads": ["mean"],
                "precision": stock.precision,
                "controls": [],
            }
            (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
            before = stock.rate()
            torch.cuda.empty_cache()
            whole = run_command(folder, "extract")
            total, rate = _clips_and_steady_rate(folder / "store")
            _print_row(name, stock, max(before, stock.rate()), rate)
            print(f"{'':14} {total} clips; the whole command took {whole:.0f} s")


def _clips_and_steady_rate(store: Path) -> tuple[int, float]:
    """The clips stored, and the slope of their count over the files' times, less its two ends."""
    files = sorted(store.rglob("*.npy"), key=lambda path: path.stat().st_mtime)
    times = np.array([path.stat().st_mtime for path in files])
    clips = np.cumsum([np.load(path, mmap_mode="r").shape[1] for path in files])
    steady = slice(CORES, -CORES)
    return clips[-1], np.polyfit(times[steady] - times[0], clips[steady], 1)[0]
