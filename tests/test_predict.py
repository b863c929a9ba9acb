import io
import random

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import depool_ray
from depool_ray.usercode import seeded
from tests.plan.test_own_models import HEAD, SOUND
from tests.tiny import invoke, voice


def predicted(study, *arguments):
    result = invoke("predict", study.out, *arguments)
    assert result.exit_code == 0, result.output
    assert "not a diagnosis" in result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def test_one_trials_model_reproduces_its_stored_probability(study, checkpoints):
    study.rows += [row | {"audio": study.rows[n - 1]["audio"]} for n, row in enumerate(study.rows)]
    study.save_manifest()
    study.set(
        backbones=[checkpoints("wavlm-stable")], heads=["bigru-attention"], seeds=[0, 1], folds=2
    )
    stored = study.set(training={"epochs": 3, "standardize": True}).run_serially().predictions
    row = stored.query("seed == 1 and fold == 1").iloc[0]
    turns = [study.folder / r["audio"] for r in study.rows if r["speaker"] == row.speaker]
    alone = predicted(study, *turns, "--speaker", row.speaker, "--seed", 1, "--fold", 1)
    assert alone.probability.tolist() == pytest.approx([row.probability], abs=1e-6)
    members = stored.query("speaker == @row.speaker").probability
    both = predicted(study, *turns, "--speaker", "x", "--fold", 1).iloc[0]
    assert (both.probability, both.spread, both.members) == pytest.approx(
        (members.mean(), members.std(ddof=0), 2), abs=1e-6
    )


def test_the_function_gives_the_stored_probability_each_time_it_is_called(study):
    results = study.set(heads=["linear"], folds=2).run_serially()
    row = results.predictions.query("fold == 1").iloc[0]
    for run in (results, study.out):
        scores = depool_ray.predict(run, study.folder / f"audio/{row.speaker}.wav", fold=1)
        assert scores.probability.tolist() == pytest.approx([row.probability], abs=1e-6)


RANDOM_MODELS = """
import random, numpy, torch

print("imported")

def draw(*shape):
    return torch.randn(shape) + torch.tensor(numpy.random.randn(*shape)).float() + random.random()

class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = draw(64, 8) / 10

    def forward(self, clips):
        return clips[:, None, :64] @ self.weight

class Pool(torch.nn.Module):
    def __init__(self):
        super().__init__()
        print("built")
        self.weight = draw(256, 8) / 10

    def forward(self, z, mask):
        return (z * mask[..., None]).sum(1) @ self.weight
"""


def test_random_values_outside_a_users_stored_state_are_drawn_as_in_training(study):
    (study.folder / "mine.py").write_text(RANDOM_MODELS)
    study.set(backbones=["./mine.py:Encoder"], heads=["./mine.py:Pool"], seeds=[3])
    row = study.run_serially().predictions.iloc[0]
    for seed in (1, 2):
        with seeded(seed):
            scores = predicted(study, study.folder / f"audio/{row.speaker}.wav")
        assert scores.probability.tolist() == pytest.approx([row.probability], abs=1e-6)


def test_seeding_leaves_the_callers_generators_as_they_were():
    def draw():
        return random.random(), np.random.rand(), torch.rand(1).item()

    with seeded(5):
        expected = draw()
    with seeded(5):
        with seeded(0):
            assert not set(draw()) & set(expected)
        assert draw() == expected


def test_shuffled_clips_do_not_depend_on_how_a_path_is_spelled(study):
    study.set(heads=["bigru-attention"], training={"epochs": 1, "shuffle_clips": True})
    study.run_serially()
    soundfile.write(study.folder / "long.wav", voice(0, 20) * np.linspace(0, 1, 320_000), 16_000)
    scores = predicted(study, study.folder / "long.wav", f"{study.folder}/audio/../long.wav")
    assert scores.probability[0] == pytest.approx(scores.probability[1], abs=1e-7)


@pytest.mark.parametrize("training", [{"finetune": False}, {"keep_encoders": True}], ids=str)
def test_a_text_run_takes_text(study, checkpoints, training):
    ensemble = {"name": "pair", "encoders": [checkpoints("bert"), checkpoints("roberta")]}
    row = (
        study.set(backbones=[ensemble], heads=["ba"], training={"epochs": 1, **training})
        .run_serially()
        .predictions.iloc[0]
    )
    text = study.rows[int(row.speaker)]["text"]
    (study.folder / "answer.txt").write_text(text)
    scores = predicted(study, study.folder / "answer.txt", "--text", text)
    assert scores.probability.tolist() == pytest.approx([row.probability] * 2, abs=1e-5)


def test_the_default_cell_is_the_best_on_validation_whatever_test_says(study):
    results = study.set(heads=["mean", "netvlad"]).run_serially()
    for key, (validation, test) in zip(results.trials.key, ((0.2, 1), (0.9, 0)), strict=True):
        result = results.trial_results[key]
        result.validation.scores["auc"] = validation
        result.test.scores.update(auc=test, f1=test, positive_share=0)
        results.folder.save(key, result)
    result = invoke("predict", study.out, study.folder / "audio/0000.wav")
    assert "clinic x mfcc x netvlad" in result.stderr
    assert "1 of these 1 models collapsed" in result.stderr


def test_what_cannot_be_scored_is_refused(study):
    (study.folder / "mine.py").write_text(HEAD.format(SOUND))
    study.set(heads=["mean", "./mine.py:Pool"], protocol="paper").run_serially()
    (study.folder / "mine.py").unlink()
    audio = study.folder / "audio/0000.wav"
    for arguments, message in (
        ([audio], "Name a cell with --head"),
        ([audio, "--head", "maen"], "Did you mean 'mean'"),
        ([audio, "--head", "./mine.py:Pool"], "--trust-code"),
        (["--text", "hello"], "no finished text trial"),
    ):
        result = invoke("predict", study.out, *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
    assert predicted(study, audio, "--head", "Pool", "--trust-code").selection[0] == "test-selected"


def test_a_folder_is_scored_and_each_unusable_file_gets_a_note_and_no_score(study):
    study.set(heads=["linear"], seeds=[0, 1]).run_serially()
    folder = study.folder / "new"
    (folder / "later").mkdir(parents=True)
    sounds = {
        "2.wav": voice(40, 4),
        "10.flac": voice(41, 4, label=1),
        "later/hiss.wav": np.random.default_rng(0).normal(0, 0.1, 64_000),
        "later/short.wav": voice(0, 2.5),
        "later/silent.wav": np.zeros(64_000),
    }
    for name, samples in sounds.items():
        soundfile.write(folder / name, samples, 16_000)
    (folder / "later/torn.wav").write_text("not audio")
    (folder / "notes.docx").write_text("not audio either")
    scores = predicted(study, folder, folder / "gone.wav")
    names = [name.removeprefix(f"{folder}/") for name in scores.audio]
    assert names == [*sounds, "later/torn.wav", "gone.wav"]
    assert scores.probability.notna().tolist() == [True] * 2 + [False] * 5
    assert scores.note.notna().tolist() == [False] * 2 + [True] * 5
    assert scores.probability[0] < scores.probability[1]
    assert "shorter than one clip" in scores.note[3]
    assert scores.members[0] == 1

    result = invoke("predict", study.out, folder / "later")
    assert result.exit_code == 2
    assert "passed over" not in result.stderr
    assert "silent" in result.stderr
    forced = predicted(study, folder / "later/hiss.wav", "--score-unfamiliar").iloc[0]
    assert 0 <= forced.probability <= 1
    assert "not to be trusted" in forced.note
    together = predicted(study, folder / "2.wav", folder / "later/short.wav", "--speaker", "x")
    assert together.probability[0] == pytest.approx(scores.probability[0])
    assert "short.wav: not scored" in together.note[0]


def test_audio_recorded_unlike_the_corpus_is_scored_with_a_note_of_both_values(study):
    for number, row in enumerate(study.rows):
        soundfile.write(study.folder / row["audio"], voice(number, 4, row["label"], 8000), 8000)
    study.set(heads=["linear"]).run_serially()
    for rate in (8000, 16_000):
        soundfile.write(study.folder / f"{rate}.wav", voice(40, 4, rate=rate), rate)
    scores = predicted(study, study.folder / "8000.wav", study.folder / "16000.wav")
    assert scores.probability.notna().all()
    assert scores.note.notna().tolist() == [False, True]
    assert "16 kHz (training: 8 kHz)" in scores.note[1]


def test_a_searched_severity_run_with_short_clips_reproduces_its_estimate(study):
    for number, row in enumerate(study.rows):
        row["label"] = 2 * number
    study.save_manifest()
    study.set(task="severity", clips={"seconds": 4, "stride": 1, "short": "keep"})
    study.set(training={"epochs": 2, "standardize": [False, True]})
    stored = study.run_serially().predictions
    scores = predicted(study, *(study.folder / f"audio/{name}.wav" for name in stored.speaker))
    assert scores.prediction.tolist() == pytest.approx(stored.prediction.tolist(), abs=1e-3)


def test_a_table_of_features_cannot_score_a_recording(study):
    table = pd.DataFrame(study.rows)[["speaker"]].assign(f0=np.arange(12.0) ** 2 % 7)
    table.to_csv(study.folder / "praat.csv", index=False)
    study.set(backbones=[{"name": "praat", "table": "praat.csv"}, "mfcc"], heads=["linear"])
    study.run_serially()
    audio = study.folder / "audio/0000.wav"
    assert predicted(study, audio).backbone[0] == "mfcc"
    assert (
        "cannot score a recording" in invoke("predict", study.out, audio, "--backbone=praat").stderr
    )
