"""Small stand-ins: random checkpoints, a corpus, and the pipeline run serially, without Ray."""

import signal
import subprocess
import sys
import uuid
from itertools import groupby

import numpy as np
import pandas as pd
import soundfile
import torch
import yaml
from typer.testing import CliRunner

from benchmarks import reference
from depool_ray.analysis.results import AXES, Results
from depool_ray.backbones.extraction import extract_into, load_extractor
from depool_ray.cli import app
from depool_ray.grid.load import load_grid
from depool_ray.plan.describe import stored_plan
from depool_ray.plan.expand import make_plan
from depool_ray.plan.named_columns import keep_named_columns
from depool_ray.plan.pooled_features import keep_pooled_features
from depool_ray.plan.stored import write_plan
from depool_ray.plan.work import find_work
from depool_ray.store.features import FeatureStore
from depool_ray.store.node_cache import NodeCache
from depool_ray.store.runs import RunFolder
from depool_ray.study.auto_turns import missing_prints
from depool_ray.study.measuring import measure_cohorts
from depool_ray.training.run import run_trials

SPEECH_HEADS = list(reference.HEADS)
SPEECH = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}
STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
TEXT = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
WORDS = ["good", "bad", "day", "night", "very", "sleep", "work", "."]
MODELS = {
    **{family: (family, SPEECH) for family in ("wav2vec2", "wavlm", "hubert")},
    **{f"{family}-stable": (family, SPEECH | STABLE) for family in ("wav2vec2", "wavlm", "hubert")},
    "data2vec": ("data2vec-audio", SPEECH | {"num_conv_pos_embeddings": 2}),
    "whisper": (
        "whisper",
        {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 24}
        | {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 8},
    ),
    "bert": ("bert", TEXT | {"vocab_size": 20}),
    "roberta": ("roberta", TEXT | {"vocab_size": 20, "pad_token_id": 1}),
    "distilbert": (
        "distilbert",
        {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 24, "vocab_size": 20},
    ),
}


def save_checkpoint(name, folder):
    import transformers

    family, settings = MODELS[name]
    torch.manual_seed(list(MODELS).index(name))
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(family, **settings)
    )
    with torch.no_grad():
        for weight in model.parameters():  # so that no norm or bias is left doing nothing
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    if "vocab_size" in settings:
        # Each has its own vocabulary, and RoBERTa its own padding id, as the real ones do.
        special = ["[CLS]", "[PAD]"] if name == "roberta" else ["[PAD]", "[CLS]"]
        tokens = [*special, "[SEP]", "[UNK]", "[MASK]", *(WORDS[::-1] if name == "bert" else WORDS)]
        transformers.BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(
            folder
        )


def voice(seed, seconds, label=0, rate=16_000):
    """A tone in noise, higher for the positive class."""
    generator = np.random.default_rng(seed)
    time = np.arange(int(seconds * rate)) / rate
    pitch = generator.normal(200 + 150 * label, 40)
    return 0.3 * np.sin(2 * np.pi * pitch * time) + generator.normal(0, 0.05, len(time))


class Study:
    """A folder with twelve speakers, and a quick grid in fp32: one fold, no controls."""

    def __init__(self, folder, speakers=12):
        self.folder = folder
        self.path, self.out, self.store = folder / "grid.yaml", folder / "run", folder / "store"
        (folder / "audio").mkdir(parents=True)
        self.rows = []
        for number in range(speakers):
            label, audio = number % 2, f"audio/{number:04}.wav"
            soundfile.write(folder / audio, voice(number, 3 + 1.5 * (number % 3), label), 16_000)
            words = [*np.random.default_rng(number).choice(WORDS[2:], 1 + number % 5), WORDS[label]]
            self.rows.append(
                {"speaker": f"{number:04}", "label": label, "audio": audio, "text": " ".join(words)}
            )
        self.save_manifest()
        self.keys = {
            "corpora": {"clinic": {"format": "manifest", "path": "manifest.csv"}},
            "backbones": ["mfcc"],
            "heads": ["mean"],
            "training": {"epochs": 3},
            "folds": 1,
            "controls": [],
            "precision": "fp32",
        }
        self.set()

    def save_manifest(self):
        pd.DataFrame(self.rows).to_csv(self.folder / "manifest.csv", index=False)

    def set(self, **keys):
        self.keys |= keys
        self.path.write_text(yaml.safe_dump(self.keys, sort_keys=False))
        return self

    def set_corpus(self, **options):
        return self.set(
            corpora={"clinic": {"format": "manifest", "path": "manifest.csv", **options}}
        )

    def plan(self):
        return make_plan(load_grid(self.path), FeatureStore.at(self.store), online=True)

    def work(self):
        plan = self.plan()
        done = RunFolder.at(self.out).done(trial.key for trial in plan.trials.values())
        return find_work(plan, FeatureStore.at(self.store), done)

    def run_serially(self):
        store, run, plan = FeatureStore.at(self.store), RunFolder.at(self.out), self.plan()
        while awaited := missing_prints(one.found_turns for one in plan.cohorts) or plan.awaited:
            for extraction in awaited:
                sources = list(extraction.sources.values())
                list(extract_into(store, load_extractor(extraction.spec), sources))
            plan = self.plan()
        write_plan(run, stored_plan(plan))
        for _ in ("trainings", "transfers"):
            work = find_work(plan, store, run.done(trial.key for trial in plan.trials.values()))
            for extraction in work.extractions:
                sources = list(extraction.sources.values())
                list(extract_into(store, load_extractor(extraction.spec), sources))
            for _, group in groupby(work.trials, lambda trial: trial.inputs.key):
                trials = list(group)
                features = self.features(trials[0])
                for trial, result, model in run_trials(trials, features, load_model=run.load_model):
                    run.save(trial.key, result, model)
            if not work.waiting_transfers:
                break
        measure_cohorts(plan.cohorts, store, run)
        keep_named_columns(plan, store, run)
        keep_pooled_features(plan, store, run)
        return Results.open(self.out)

    def features(self, trial):
        cache = NodeCache(FeatureStore.at(self.store), uuid.uuid4().hex)
        return [cache.open(refs) for refs in trial.inputs.features]

    def arguments(self, command="grid"):
        out = [] if command == "extract" else ["--out", str(self.out)]
        return [command, str(self.path), "--store", str(self.store), *out]

    def start(self, *options, command="grid", prefix=(), env=None):
        """The real command in a process group of its own, with its output in `self.log`."""
        self.log = self.folder / f"{uuid.uuid4().hex}.log"
        with self.log.open("w") as log:
            line = [*prefix, sys.executable, "-m", "depool_ray", *self.arguments(command), *options]
            return subprocess.Popen(
                line,
                stdout=log,
                stderr=log,
                env=env,
                start_new_session=True,
                preexec_fn=_heed_ctrl_c,
            )

    def finish(self, process, status=0):
        try:
            assert process.wait(400) == status, self.log.read_text()
        finally:
            process.kill()
        return self.log.read_text()


def _heed_ctrl_c():
    """A shell starts background jobs, and so these tests, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def invoke(*arguments):
    """A command that starts no Ray, in this process."""
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def probabilities(results):
    return results.predictions.set_index([*AXES, "speaker"]).probability.to_dict()
