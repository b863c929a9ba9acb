"""Linear trials on stored features through the real command, against a scikit-learn loop."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import run_command
from depool_ray.grid.load import load_grid
from depool_ray.heads.linear import PENALTIES
from depool_ray.plan.expand import make_plan
from depool_ray.store.features import FeatureStore
from depool_ray.training.trial import Trial

ALLOWANCE_SECONDS = 20
# Seeds would not do, since they share one linear fit. Each fold and layer is a fit of its own.
LAYERS = 10
BACKBONE = f"""
import torch

class Spectra(torch.nn.Module):
    def forward(self, clips):
        frames = clips[:, : {LAYERS} * 1534].unflatten(1, ({LAYERS}, 1534))
        return torch.fft.rfft(frames).abs().log1p()  # [clips, {LAYERS}, 768]
"""


def compare(trials: int) -> None:
    """Print both times, and how far the two sets of test probabilities lie apart."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "spectra.py").write_text(BACKBONE)
        grid = {
            "corpora": {"tiny": {"format": "synthetic", "speakers": 50, "seconds": 6}},
            "backbones": ["./spectra.py:Spectra"],
            "heads": ["linear"],
            "folds": max(1, trials // LAYERS),
            "training": {"layers": "each", "bound": False},  # scikit-learn does not bound
            "controls": [],
        }
        (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
        run_command(folder, "extract")
        ours = run_command(folder, "grid", "--out", "run", "--no-report")
        store = FeatureStore.at(folder / "store")
        plan = make_plan(load_grid(folder / "grid.yaml"), store, online=True)
        planned = list(plan.trials.values())
        started = time.perf_counter()
        arrays = [np.load(str(store.file(ref))) for ref in planned[0].inputs.features[0]]
        pooled = np.array([array.mean(1, dtype=float) for array in arrays])
        expected = np.concatenate([_scikit_learn(trial, pooled) for trial in planned])
        plain = time.perf_counter() - started
        found = pd.read_csv(folder / "run/predictions.csv").probability
    print(
        f"{len(planned)} linear trials of {len(PENALTIES)} fits: {ours:.1f} s, start-up included. "
        f"scikit-learn's loop: {plain:.1f} s. The target is {plain + ALLOWANCE_SECONDS:.1f} s.\n"
        f"Median difference in a probability: {np.median(np.abs(found - expected)):.1e}"
    )


def _scikit_learn(trial: Trial, pooled: np.ndarray) -> np.ndarray:
    """Fit every penalty, and return the test probabilities of the best on validation speakers."""
    labels = np.array(trial.split.targets)
    train = trial.split.having("train")
    validation = trial.split.having("validation")
    columns = pooled[:, trial.recipe.layers]
    columns = StandardScaler().fit(columns[train]).transform(columns)
    weights = 1 / np.bincount(labels[train])[labels[validation]]
    best_loss, best = np.inf, np.empty(0)
    for penalty in PENALTIES:
        model = LogisticRegression(C=1 / (penalty * columns.shape[1]), class_weight="balanced")
        probabilities = model.fit(columns[train], labels[train]).predict_proba(columns)[:, 1]
        loss = log_loss(labels[validation], probabilities[validation], sample_weight=weights)
        if loss < best_loss:
            best_loss, best = loss, probabilities
    return best[trial.split.having("test")]
