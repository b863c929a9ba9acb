"""`predict` hears and reads a speaker as training did, so it gives the stored predictions."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import depool_ray
from depool_ray.errors import BadInput
from depool_ray.plan.describe import run_info
from depool_ray.plan.stored import read_plan, write_plan
from depool_ray.store.runs import RunFolder
from tests.audio.sounds import speech
from tests.spoken import interviews, needs_espeak
from tests.test_predict import RANDOM_MODELS, predicted
from tests.tiny import voice


def trained(study):
    """The run, with the run.json that `grid` writes."""
    study.run_serially()
    RunFolder.at(study.out).write_info(run_info(study.plan(), []))
    return depool_ray.open_run(study.out)


def assert_reproduced(results, manifest, **choice):
    stored = results.predictions.query("fold == 0")
    for axis, value in choice.items():
        stored = stored[stored[axis] == value]
    scores = depool_ray.predict(results, manifest, fold=0, score_unfamiliar=True, **choice)
    both = stored.merge(scores, on=[name for name in ("speaker", "visit") if name in scores])
    assert len(both) == len(stored) > 1
    assert both.probability_y.tolist() == pytest.approx(both.probability_x.tolist(), abs=1e-5)
    assert both.probability_x.std() > 1e-4


def as_calls(study, side_of=lambda number: 1):
    """Put each speaker on one side of a call, with an interviewer on the other."""
    for number, row in enumerate(study.rows):
        own, _ = soundfile.read(study.folder / row["audio"])
        sides = [speech(number, seconds=len(own) / 16_000)] * 2
        sides[side_of(number)] = own
        soundfile.write(study.folder / row["audio"], np.stack(sides, 1), 16_000)


@needs_espeak
def test_a_manifest_without_labels_gets_the_stored_predictions_of_every_backbone(
    study, checkpoints
):
    interviews(study, interviewer=lambda row: (50, "en-us"))
    for number, row in enumerate(study.rows):
        sound, _ = soundfile.read(study.folder / row["audio"])
        other_side = speech(number, seconds=len(sound) / 16_000)
        soundfile.write(study.folder / row["audio"], np.stack([other_side, sound], 1), 16_000)
        with (study.folder / row["audio"]).with_suffix(".csv").open("a") as turns:
            turns.write(f"0.1,{0.4 + number / 20},participant\n")  # shorter than a clip
    table = pd.DataFrame(study.rows).rename(columns={"speaker": "ID", "label": "group"})
    table.drop(columns="audio").to_csv(study.folder / "manifest.csv", index=False)
    table[["ID", "text"]].to_csv(study.folder / "new.csv", index=False)
    options = {"audio": "audio/{speaker}.wav", "turns": "audio/{speaker}.csv", "channel": "right"}
    study.set_corpus(columns={"speaker": "ID", "label": "group"}, voice="participant", **options)
    (study.folder / "mine.py").write_text(RANDOM_MODELS)
    backbones = ["mfcc", "egemaps", "acoustic", "timing", "tfidf", "./mine.py:Encoder"]
    backbones += [checkpoints(name) for name in ("wavlm", "whisper", "bert")]
    backbones += [{"name": "all", "join": ["mfcc", "acoustic", "timing", "tfidf"]}]
    results = trained(study.set(backbones=backbones, folds=1, clips={"seconds": 2}))
    assert results.trials.backbone.nunique() == len(backbones)
    for backbone in results.trials.backbone.unique():
        assert_reproduced(results, study.folder / "new.csv", backbone=backbone)

    whole = depool_ray.predict(
        results, study.folder / "audio/0000.wav", text="a", backbone="timing"
    )
    assert np.isnan(whole.probability[0])
    assert "interviewer's turns" in whole.note[0]


def test_visits_times_and_kept_rows_are_read_as_the_run_read_them(study, capsys):
    rows = []
    for row in study.rows:
        for week, start in ((0, 0), (4, 900)):
            rows.append(
                row | {"week": week, "role": "patient", "start": start, "end": start + 2000}
            )
            rows.append(row | {"week": week, "role": "interviewer", "start": 0, "end": 3000})
    study.rows = rows
    study.save_manifest()
    study.set_corpus(columns={"visit": "week"}, keep={"role": "patient"}, time_unit="ms")
    results = trained(
        study.set(clips={"seconds": 1}, training={"epochs": 1, "shuffle_clips": True})
    )
    assert_reproduced(results, study.folder / "manifest.csv")

    (study.folder / "plain.csv").write_text("speaker,audio\nann,audio/0001.wav")
    assert predicted(study, study.folder / "plain.csv").speaker.tolist() == ["ann"]
    depool_ray.predict(results, study.folder / "plain.csv")
    assert "`keep: role`" in capsys.readouterr().err
    with pytest.raises(BadInput, match="manifest alone"):
        depool_ray.predict(results, study.folder / "plain.csv", speaker="ann")


@pytest.mark.parametrize("named_by", ["the grid", "a column"])
def test_a_call_is_heard_on_the_side_that_the_run_heard(study, named_by):
    as_calls(study)
    if named_by == "the grid":
        study.set_corpus(channel="right")
    else:
        study.rows = [row | {"channel": "B"} for row in study.rows]
        study.save_manifest()
    row = trained(study.set(heads=["linear"])).predictions.iloc[0]
    call = study.folder / f"audio/{row.speaker}.wav"
    assert predicted(study, call).probability[0] == pytest.approx(row.probability, abs=1e-6)
    mixed = predicted(study, call, "--channel", "mix", "--score-unfamiliar")
    assert mixed.probability[0] != pytest.approx(row.probability, abs=1e-3)


def test_where_the_side_varied_a_call_is_scored_only_once_its_side_is_named(study):
    as_calls(study, side_of=lambda number: number // 2 % 2)
    study.rows = [row | {"channel": n // 2 % 2} for n, row in enumerate(study.rows)]
    study.save_manifest()
    results = trained(study.set(heads=["linear"]))
    assert_reproduced(results, study.folder / "manifest.csv")
    row = results.predictions.iloc[0]
    call = study.folder / f"audio/{row.speaker}.wav"
    unnamed = depool_ray.predict(results, call)
    assert np.isnan(unnamed.probability[0])
    assert "--channel" in unnamed.note[0]
    named = depool_ray.predict(results, call, channel=int(row.speaker) // 2 % 2)
    assert named.probability[0] == pytest.approx(row.probability, abs=1e-6)


def test_a_join_hears_the_turns_that_are_shorter_than_a_clip(study):
    for number, row in enumerate(list(study.rows)):
        soundfile.write(study.folder / f"audio/{number}b.wav", voice(50 + number, 1) / 3, 16_000)
        study.rows.append(row | {"audio": f"audio/{number}b.wav"})
    study.save_manifest()
    study.set(backbones=[{"name": "both", "join": ["mfcc", "acoustic"]}], heads=["linear"])
    row = trained(study).predictions.iloc[0]
    files = [study.folder / one["audio"] for one in study.rows if one["speaker"] == row.speaker]
    scores = predicted(study, *files, "--speaker", "x")
    assert scores.probability[0] == pytest.approx(row.probability, abs=1e-6)


@needs_espeak
def test_timing_is_not_scored_without_the_transcript_that_every_training_speaker_had(study):
    row = trained(interviews(study).set(backbones=["timing"], folds=1)).predictions.iloc[0]
    audio = study.folder / f"audio/{row.speaker}.wav"
    without = depool_ray.predict(study.out, audio)
    assert np.isnan(without.probability[0])
    assert "reads a transcript" in without.note[0]
    audio.with_suffix(".txt").write_text(study.rows[int(row.speaker)]["text"])
    assert predicted(study, audio).probability[0] == pytest.approx(row.probability, abs=1e-6)


@needs_espeak
def test_timing_is_given_no_transcript_where_no_training_speaker_had_one(study):
    study.rows = [row | {"text": ""} for row in study.rows]
    study.save_manifest()
    interviews(study).set(backbones=["timing"], heads=["mean"], folds=1, training={"epochs": 1})
    row = trained(study).predictions.iloc[0]
    scores = predicted(study, study.folder / f"audio/{row.speaker}.wav", "--text", "a few words")
    assert scores.probability[0] == pytest.approx(row.probability, abs=1e-6)


def test_a_model_of_a_yardsticks_earlier_revision_is_refused(study):
    study.set(backbones=["acoustic"], heads=["linear"]).run_serially()
    run = RunFolder.at(study.out)
    plan = read_plan(run)
    object.__setattr__(plan.backbones["acoustic"].encoders[0], "revision", "1")
    write_plan(run, plan)
    with pytest.raises(BadInput, match=r"'acoustic'.*Run the grid again"):
        depool_ray.predict(study.out, study.folder / "audio/0000.wav")
