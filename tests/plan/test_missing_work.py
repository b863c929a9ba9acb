"""What a change to the inputs makes a grid compute again, and what it refuses."""

import json
import shutil

import pandas as pd
import pytest
import soundfile

from depool_ray import BadInput
from depool_ray.store.location import Location
from depool_ray.study import recordings
from tests.tiny import Study, invoke, voice


def counts(study):
    work = study.work()
    return sum(len(extraction.sources) for extraction in work.extractions), len(work.trials)


@pytest.fixture
def finished(study):
    study.set(heads=["mean", "netvlad"]).run_serially()
    assert counts(study) == (0, 0)
    return study


def test_a_new_seed_trains_only_that_seed(finished):
    assert [trial.seed for trial in finished.set(seeds=[0, 7]).work().trials] == [7, 7]


def test_a_changed_recording_or_turn_recomputes_one_speaker(finished):
    soundfile.write(finished.folder / "audio/0003.wav", voice(99, 3), 16_000)
    assert counts(finished) == (1, 2)
    finished.rows[2]["start"] = 0.5
    finished.save_manifest()
    assert counts(finished) == (2, 2)


def test_changed_labels_recompute_no_features(finished):
    finished.rows[0]["label"] = 1
    finished.save_manifest()
    assert counts(finished) == (0, 2)


def test_moving_the_corpus_or_deleting_the_store_recomputes_nothing(finished):
    (finished.folder / "elsewhere").mkdir()
    for name in ("audio", "manifest.csv"):
        shutil.move(finished.folder / name, finished.folder / "elsewhere")
    assert counts(finished.set_corpus(path="elsewhere/manifest.csv")) == (0, 0)
    shutil.rmtree(finished.store)
    assert counts(finished) == (0, 0)


def test_a_finished_grid_reads_no_audio(finished, monkeypatch):
    def examine(location):
        pytest.fail(f"{location} was read")

    monkeypatch.setattr(recordings, "examine", examine)
    assert counts(finished) == (0, 0)


def test_the_checkpoints_content_and_the_precision_are_in_the_key(study, checkpoints):
    folder = shutil.copytree(checkpoints("wavlm"), study.folder / "model")
    study.set(backbones=[checkpoints("wavlm")]).run_serially()
    assert counts(study.set(backbones=["./model"])) == (0, 0)
    assert counts(study.set(precision="bf16")) == (12, 1)
    with (folder / "model.safetensors").open("ab") as file:
        file.write(b" ")
    assert counts(study.set(precision="fp32")) == (12, 1)


def test_one_unreadable_speaker_moves_nobody_else(tmp_path):
    study = Study(tmp_path, speakers=20).set(folds=5)
    before = study.run_serially().splits
    (study.folder / "audio/0007.wav").write_text("damaged")
    after = study.run_serially().splits
    assert after.values.tolist() == before.query("speaker != '0007'").values.tolist()


def test_a_split_table_replaces_our_folds(study):
    ours = study.set(folds=2, split_seed=3).run_serially().splits
    ours.to_csv(study.folder / "splits.csv", index=False, sep=";")
    assert counts(study.set(split_seed=0)) == (0, 2)
    assert counts(study.set_corpus(splits="splits.csv")) == (0, 0)
    pd.concat([ours, ours[:1].assign(role="TEST"), ours[:1].assign(role="dev")]).to_csv(
        study.folder / "splits.csv"
    )
    with pytest.raises(BadInput, match="two roles"):
        study.plan()


def test_permutations_shuffle_labels_refold_and_stay_apart(study):
    results = study.set(permutations=3).run_serially()
    splits = [trial.split for trial in study.plan().trials.values()]
    assert len({split.targets for split in splits}) == 4
    for split in splits:
        assert sum(split.targets) == 6
        assert {split.targets[i] for i in split.having("test")} == {0, 1}
    assert (len(results.trials), len(results.permutations)) == (1, 3)
    assert len(results.predictions) == len(splits[0].having("test"))
    assert len(list(study.out.glob("models/*"))) == 1


def test_heads_pair_with_the_backbones_that_they_fit(study, checkpoints):
    text = {"name": "text", "class": checkpoints("bert")}
    plan = study.set(backbones=["mfcc", text], heads=["mean", "b"]).plan()
    assert [axes[1:3] for axes in plan.trials] == [("mfcc", "mean"), ("text", "b")]
    with pytest.raises(BadInput, match="no head fits"):
        study.set(backbones=[text], heads=["mean"]).plan()


def test_two_corpora_with_the_same_speakers_are_flagged(study):
    corpus = study.keys["corpora"]["clinic"]
    result = invoke(*study.set(corpora={"a": corpus, "b": corpus}).arguments("check"))
    assert "shares 12 speakers with the corpus 'a'" in result.stderr


def test_check_sizes_the_job_before_any_download(study):
    study.run_serially()
    study.set(backbones=["mfcc", "xls-r-1b"], folds=2)
    overview = json.loads(invoke(*study.arguments("check"), "--json").stdout)
    assert (
        overview["trials"],
        overview["stored"]["trials"],
        overview["stored"]["feature_files"],
    ) == (4, 1, 12)
    assert overview["bytes_needed"]["store"] == 24 * 49 * 1280 * 4
    positive = overview["corpora"]["clinic"]["classes"]["positive"]
    assert (positive["clips"], positive["hours"], positive["share_kept"]) == (12, 27 / 3600, 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": list(range(1000)), "folds": 500}, "over the limit of 200,000"),
        ({"training": {"layers": 3}}, "there is no layer 3 in 'mfcc'"),
        ({"backbones": ["./nowhere"]}, "is no checkpoint"),
        ({"heads": [{"name": "netvlad", "args": {"cluster": 3}}]}, "cluster"),
    ],
)
def test_an_impossible_grid_stops_before_ray_starts(study, keys, message):
    result = invoke(*study.set(**keys).arguments())
    assert (result.exit_code, study.out.exists()) == (2, False)
    assert message in result.stderr


def test_a_job_that_cannot_fit_the_disk_is_refused(study, monkeypatch):
    monkeypatch.setattr(Location, "free_bytes", lambda location: 1000)
    result = invoke(*study.arguments())
    assert result.exit_code == 2
    assert "that disk has 1.0 kB free" in result.stderr


def test_shuffled_folds_hold_both_classes_among_the_speakers_that_are_left(tmp_path):
    study = Study(tmp_path, speakers=30)
    for row in study.rows[:8]:
        row["end"] = 1
    study.save_manifest()
    for trial in study.set(folds=5, permutations=20).plan().trials.values():
        assert sum(trial.split.targets) == 11
        for role in ("validation", "test"):
            assert {trial.split.targets[i] for i in trial.split.having(role)} == {0, 1}


def test_a_recording_that_would_not_open_is_tried_again(study, monkeypatch):
    def denied(*_):
        raise soundfile.LibsndfileError(2)

    with monkeypatch.context() as patch:
        patch.setattr(soundfile, "SoundFile", denied)
        with pytest.raises(BadInput, match="System error"):
            study.plan()
    assert counts(study) == (12, 1)


def test_a_run_never_overwrites_its_own_input(study):
    study.out = study.folder
    result = invoke(*study.set_corpus(splits="splits.csv").arguments())
    assert result.exit_code == 2
    assert "would overwrite splits.csv" in result.stderr


def test_a_damaged_run_json_is_written_again(finished):
    (finished.out / "run.json").write_text('{"grid": {"na')
    assert invoke(*finished.arguments(), "--no-report").exit_code == 0
    assert json.loads((finished.out / "run.json").read_text())["format_version"] == 4


def test_run_json_follows_a_grid_that_changed_without_new_work(finished):
    shutil.copy(finished.folder / "manifest.csv", finished.folder / "copy.csv")
    for path in ("manifest.csv", "copy.csv"):
        assert invoke(*finished.set_corpus(path=path).arguments(), "--no-report").exit_code == 0
        about = json.loads((finished.out / "run.json").read_text())
        assert about["grid"]["corpora"]["clinic"]["path"] == path
