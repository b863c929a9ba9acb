"""The product's yardsticks beside ten lines of scikit-learn, on the same folds of any manifest.

The product says which turns, text, target and role each example has. The script's decoding,
features, learner and metrics are its own.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
import torchaudio
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import run_command
from depool_ray.grid.load import load_grid
from depool_ray.plan.expand import make_plan
from depool_ray.store.features import FeatureStore
from depool_ray.study.members import Member
from depool_ray.training.trial import Trial

FOLDS = 15
ALLOWANCE = 0.02


def compare(manifest: str, score: str | None, encoder: str | None) -> None:
    """Print each side's mean over the folds: AUC, or CCC for the manifest's column `score`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpus: dict[str, object] = {"format": "manifest", "path": str(Path(manifest).resolve())}
        if score:
            corpus |= {"columns": {"label": score}}
        grid = {
            "corpora": {"corpus": corpus},
            "backbones": ["acoustic", "tfidf", *([encoder] if encoder else [])],
            "heads": ["linear"],
            "task": "severity" if score else "binary",
            "folds": FOLDS,
            "controls": [],
        }
        (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
        run_command(folder, "grid", "--out", "run", "--no-report")
        ours = pd.read_csv(folder / "run/trials.csv", dtype={"corpus": str})
        plan = make_plan(load_grid(folder / "grid.yaml"), FeatureStore.at(folder / "store"), True)

    metric = "ccc" if score else "auc"
    for cohort in plan.cohorts:
        members = {member.example.id: member for member in cohort.members}
        for backbone, own in ours[ours["corpus"] == cohort.name].groupby("backbone", sort=False):
            trials = [
                one for axes, one in plan.trials.items() if axes[:2] == (cohort.name, backbone)
            ]
            used = [members[example] for example in trials[0].inputs.speakers]
            inputs = _inputs(str(backbone), used)
            theirs = np.mean([_ten_lines(inputs, one, ("train",)) for one in trials])
            more = np.mean([_ten_lines(inputs, one, ("train", "validation")) for one in trials])
            mean = own[metric].mean(skipna=False)
            print(
                f"{cohort.name}, {backbone}: {metric.upper()} {mean:.3f}. Ten lines: {theirs:.3f}, "
                f"or {more:.3f} if trained on the validation speakers too. "
                f"{'Holds' if mean >= theirs - ALLOWANCE else 'LOSES'}."
            )


def _inputs(backbone: str, members: list[Member]) -> np.ndarray:
    texts = [member.example.text for member in members]
    if backbone == "acoustic":
        return np.array([_mfcc_statistics(member) for member in members])
    return np.array(texts, object) if backbone == "tfidf" else _token_means(backbone, texts)


def _mfcc_statistics(member: Member) -> np.ndarray:
    mfcc, frames = torchaudio.transforms.MFCC(16_000, 20, melkwargs={"n_mels": 40}), []
    for turn in member.spans:
        samples, rate = soundfile.read(str(turn.audio), turn.frames, turn.first, always_2d=True)
        mono = samples.mean(1) if turn.channel is None else samples[:, turn.channel]
        mono = torchaudio.functional.resample(torch.tensor(mono).float(), rate, 16_000)
        if len(mono) > 400:
            frames.append(mfcc(mono).numpy())
    return np.concatenate([np.hstack(frames).mean(1), np.hstack(frames).std(1)])


@torch.inference_mode()
def _token_means(name: str, texts: list[str]) -> np.ndarray:
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    each = [tokenizer(text, truncation=True, max_length=512, return_tensors="pt") for text in texts]
    return np.array([model(**tokens).last_hidden_state[0].mean(0).numpy() for tokens in each])


def _ten_lines(inputs: np.ndarray, trial: Trial, roles: tuple[str, ...]) -> float:
    targets, role = np.array(trial.split.targets), np.array(trial.split.roles)
    train, test = np.isin(role, roles), role == "test"
    first = StandardScaler()
    if inputs.dtype == object:
        is_chinese = np.mean([c >= "\u3400" for c in "".join(inputs)]) > 0.3
        by_character = {"analyzer": "char", "ngram_range": (1, 2)} if is_chinese else {}
        first = TfidfVectorizer(sublinear_tf=True, **by_character)
    if trial.recipe.task == "binary":
        model = make_pipeline(first, LogisticRegression(class_weight="balanced", max_iter=1000))
        found = model.fit(inputs[train], targets[train]).predict_proba(inputs[test])[:, 1]
        return roc_auc_score(targets[test], found)
    found = make_pipeline(first, Ridge()).fit(inputs[train], targets[train]).predict(inputs[test])
    covariance = np.cov(found, targets[test], bias=True)
    return 2 * covariance[0, 1] / (covariance.trace() + (found.mean() - targets[test].mean()) ** 2)
