"""Visits, severity, transfer, search and `layers: each`, from the manifest to the tables."""

import json

import pandas as pd
import pytest
import soundfile

from depool_ray import BadInput
from depool_ray.analysis.results import AXES
from depool_ray.problems import ProblemKind
from tests.tiny import Study, invoke, voice

VISITS = {"columns": {"visit": "week"}}
SEARCH = {"epochs": 3, "standardize": True, "learning_rate": [1e-5, 1e-2], "layers": ["uniform"]}


def add_visits(study):
    """A second visit for two speakers in three, at which every fourth has changed label."""
    for number, row in enumerate(list(study.rows)):
        row["week"] = 0
        if number % 3:
            label, audio = (row["label"] + (number % 4 == 0)) % 2, f"audio/{number}-later.wav"
            soundfile.write(study.folder / audio, voice(100 + number, 3, label), 16_000)
            study.rows.append(row | {"week": 8, "label": label, "audio": audio})
    study.save_manifest()
    return study.set_corpus(**VISITS)


def add_second_site(study, rows_of_the_first=()):
    rows = list(rows_of_the_first)
    for number in range(12):
        audio = f"audio/b{number}.wav"
        soundfile.write(study.folder / audio, voice(200 + number, 3, number % 2), 16_000)
        rows.append({"speaker": f"b{number}", "label": number % 2, "audio": audio})
    pd.DataFrame(rows).to_csv(study.folder / "b.csv", index=False)
    corpora = study.keys["corpora"] | {"b": {"format": "manifest", "path": "b.csv"}}
    return study.set(corpora=corpora, transfer=[{"train": "clinic", "test": "b"}])


def answers(results, corpus="clinic"):
    table = results.predictions.query("corpus == @corpus").drop(columns="label")
    return table.reset_index(drop=True)


@pytest.mark.parametrize("design", ["visits", "search", "each layer", "severity"])
def test_changing_the_test_speakers_labels_changes_no_prediction(tmp_path, checkpoints, design):
    study = Study(tmp_path, speakers=20).set(heads=["mean", "linear"])
    if design == "visits":
        add_visits(study)
    elif design == "search":
        study.set(training=SEARCH)
    elif design == "each layer":
        study.set(backbones=[checkpoints("wav2vec2")], training={"epochs": 2, "layers": "each"})
    else:
        study.set(task="severity")
        for number, row in enumerate(study.rows):
            row["label"] = number
        study.save_manifest()
    before = study.run_serially()
    before.splits.to_csv(tmp_path / "given.csv", index=False)
    study.set_corpus(**study.keys["corpora"]["clinic"], splits="given.csv")
    for row in study.rows:
        if row["speaker"] in set(before.predictions.speaker):
            row["label"] = 24 - row["label"] if design == "severity" else 1 - row["label"]
    study.save_manifest()
    after = study.run_serially()
    assert set(after.trials.key).isdisjoint(before.trials.key)
    assert (after.predictions.label != before.predictions.label).any()
    pd.testing.assert_frame_equal(answers(after), answers(before), check_exact=True)
    assert after.trials.chosen.equals(before.trials.chosen)


def test_a_speakers_visits_share_one_role_and_keep_their_own_labels(tmp_path):
    study = add_visits(Study(tmp_path, speakers=21)).set(folds=5, heads=["linear"])
    results = study.run_serially()
    predictions = results.predictions
    given = {(row["speaker"], str(row["week"])): row["label"] for row in study.rows}
    assert predictions.set_index(["speaker", "visit"]).label.to_dict() == given
    assert len(predictions) == len(given)
    assert predictions.groupby("speaker").fold.nunique().max() == 1
    assert len(results.splits) == 5 * 21
    assert results.trials.test_speakers.sum() == 21


def test_shuffling_moves_a_speakers_visits_together(tmp_path):
    study = add_visits(Study(tmp_path, speakers=21)).set(permutations=5)
    courses = []
    for trial in study.plan().trials.values():
        table = pd.DataFrame({"target": trial.split.targets, "role": trial.split.roles})
        by_speaker = table.groupby([name[:4] for name in trial.inputs.speakers])
        assert by_speaker.role.nunique().max() == 1
        courses.append(by_speaker.target.agg(tuple).tolist())
    assert len(set(map(tuple, courses))) == 6
    firsts = [sorted(targets[0] for targets in course) for course in courses]
    assert all(first == firsts[0] for first in firsts)


def test_severity_reports_scores_and_estimates(study):
    for number, row in enumerate(study.rows):
        row["label"] = 2.5 * number
    study.save_manifest()
    results = study.set(task="severity", folds=5, heads=["linear"]).run_serially()
    assert sorted(results.predictions.label) == [2.5 * number for number in range(12)]
    errors = (results.predictions.prediction - results.predictions.label).abs()
    assert results.trials.mae.tolist() == pytest.approx(
        errors.groupby(results.predictions.fold).mean().tolist()
    )
    overview = json.loads(invoke(*study.arguments("check"), "--json").stdout)
    assert overview["corpora"]["clinic"]["scores"]["highest"] == 27.5
    assert "scores 0 to 27.5" in invoke(*study.arguments("check")).stdout


def test_a_transfer_retrains_nothing_and_learns_nothing_from_its_test_corpus(study):
    study.set(folds=2, heads=["mean", "linear"], training=SEARCH).run_serially()
    models = {path: path.read_bytes() for path in study.out.glob("models/*")}
    before = add_second_site(study).run_serially()
    assert models == {path: path.read_bytes() for path in models}
    transferred = before.trials.query("corpus == 'clinic->b'")
    assert transferred.status.tolist() == ["done"] * 4
    assert transferred.test_speakers.tolist() == [12] * 4
    trained = before.trials.query("corpus == 'clinic'")
    assert transferred.chosen.fillna("").tolist() == trained.chosen.fillna("").tolist()
    assert before.leaks.query("kind != 'same-voice'").empty

    # Other labels, and one very different recording, must leave everyone else's score as it was.
    table = pd.read_csv(study.folder / "b.csv")
    table.assign(label=1 - table.label).to_csv(study.folder / "b.csv", index=False)
    soundfile.write(study.folder / "audio/b0.wav", voice(1, 9, label=20), 16_000)
    after = study.run_serially()
    others = [answers(run, "clinic->b").query("speaker != 'b0'") for run in (before, after)]
    pd.testing.assert_frame_equal(*others, atol=1e-6)


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"speaker": "renamed", "audio": "audio/0003.wav"}, ProblemKind.SHARED_AUDIO),
        ({"speaker": "3", "audio": "later.wav"}, ProblemKind.SHARED_SPEAKERS),
    ],
)
def test_someone_in_both_corpora_of_a_transfer_is_a_leak(study, row, kind):
    soundfile.write(study.folder / "later.wav", voice(77, 3), 16_000)
    transfer = add_second_site(study, [row | {"label": 1}]).plan().cohorts[-1]
    assert [(p.kind, p.speakers) for p in transfer.problems] == [(kind, (row["speaker"],))]


def test_two_sites_that_number_other_people_alike_are_a_leak_until_the_grid_says_so(study):
    add_second_site(study)
    for number, row in enumerate(study.rows):
        row["speaker"] = f"b{number}"
    study.save_manifest()
    [leak] = study.plan().cohorts[-1].problems
    assert "`distinct: [[clinic, b]]`" in leak.action
    study.keys["corpora"]["b"]["distinct"] = [["clinic", "b"]]
    transfer = study.set().plan().cohorts[-1]
    assert (transfer.problems, transfer.corpus.assumptions.distinct) == ([], 1)


def test_a_search_reports_only_the_candidate_that_validation_picks(tmp_path):
    study = Study(tmp_path, speakers=20).set(folds=5)
    alone = {}
    for rate in SEARCH["learning_rate"]:
        run = study.set(training=SEARCH | {"learning_rate": rate}).run_serially()
        alone[f"learning_rate={rate}"] = run.trials
    assert not study.set(training=SEARCH).work()
    searched = study.run_serially()
    assert len(searched.trials) == 5
    assert not searched.predictions.duplicated([*AXES, "speaker"]).any()
    for row in searched.trials.itertuples():
        assert row.key == alone[row.chosen].key[row.fold]
        assert row.validation_auc == max(t.validation_auc[row.fold] for t in alone.values())
    assert set(searched.trial_results) == set(searched.trials.key)

    loser = next(t.key[0] for t in alone.values() if t.key[0] != searched.trials.key[0])
    (study.out / f"trials/{loser}.json").unlink()
    assert "4 done, 0 failed, 1 missing" in invoke("status", study.out).stdout


def test_each_layer_is_a_condition_for_the_backbones_that_have_it(study, checkpoints):
    deep = {"name": "deep", "class": checkpoints("wav2vec2")}
    study.set(backbones=[deep, "mfcc"], heads=["linear"], training={"layers": "each"})
    layers = {(a.backbone, a.condition): t.recipe.layers for a, t in study.plan().trials.items()}
    assert layers == {("deep", f"layer-{n}"): n for n in range(3)} | {("mfcc", "layer-0"): 0}
    study.set(conditions={"raw": {}, "scaled": {"standardize": True}, "all": {"layers": "learned"}})
    assert {"raw/layer-2", "scaled/layer-0", "all"} <= {a.condition for a in study.plan().trials}


def test_short_turns_are_counted_as_left_out_and_check_says_how_to_keep_them(tmp_path):
    study = Study(tmp_path, speakers=30)
    for row in study.rows[:4]:
        row["end"] = 1
    study.rows[4]["label"] = None
    (study.folder / "audio/0005.wav").write_text("damaged")
    study.save_manifest()
    result = invoke(*study.arguments("check"))
    assert "`clips: {short: keep}` would keep 4" in result.stderr
    assert "6 speakers (1 no label, 4 too short, 1 unreadable)" in result.stdout
    flow = study.set(clips={"short": "keep"}, heads=["linear"]).run_serially().flow.iloc[0]
    assert flow[["in_table", "too-short", "analysed"]].tolist() == [30, 0, 28]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"training": SEARCH, "protocol": "paper"}, "`protocol: paper` has none"),
        ({"training": {"layers": ["each", 3]}}, "layers: `each`"),
        ({"training": {"learning_rate": [0.1, -1]}}, "learning_rate.1: Input should be greater"),
        ({"training": {"select": "rmse"}}, "`task: binary`"),
        ({"training": {"epochs": [*range(1, 99)], "batch_size": [*range(1, 99)]}}, "the limit"),
        ({"task": "severity"}, "score"),
        ({"clips": {"second": 2}}, "Did you mean 'seconds'"),
        ({"transfer": [{"train": "clinic", "test": "clinik"}]}, "Did you mean 'clinic'"),
        ({"transfer": [{"train": "clinic", "test": "clinic"}]}, "both `train` and `test`"),
    ],
)
def test_check_refuses_a_bad_combination_with_its_fix(study, keys, message):
    result = invoke(*study.set(**keys).arguments("check"))
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_transfer_from_speech_to_text_is_refused(study, checkpoints):
    pd.DataFrame(study.rows).drop(columns="audio").to_csv(study.folder / "b.csv", index=False)
    for row in study.rows:
        del row["text"]
    study.save_manifest()
    study.set(
        corpora=study.keys["corpora"] | {"b": {"format": "manifest", "path": "b.csv"}},
        backbones=["mfcc", checkpoints("bert")],
        heads=["mean", "b"],
        transfer=[{"train": "clinic", "test": "b"}],
    )
    with pytest.raises(BadInput, match="no model fits"):
        study.plan()
