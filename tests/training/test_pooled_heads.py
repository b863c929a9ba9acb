"""tfidf, text encoders and joins under `linear`, and scikit-learn's estimators as heads."""

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from depool_ray.backbones.embedder import TextEmbedder
from depool_ray.backbones.yardsticks import tfidf
from depool_ray.errors import BadInput
from depool_ray.heads.registry import Head
from depool_ray.store.sealed import read_record, write_record
from depool_ray.training.pooled import Centring, EncoderFeatures, Vocabulary, fences
from tests.test_predict import predicted
from tests.tiny import Study, invoke
from tests.training.small_trials import features, run, trial_of
from tests.training.test_linear import TEST, TRAIN, pooled

BOTH = {"name": "both", "join": ["acoustic", "tfidf"]}


def with_scores(study):
    for number, row in enumerate(study.rows):
        row["label"] = 10 * row["label"] + number % 5
    study.save_manifest()
    return study.set(task="severity")


def counted(texts):
    return [(tfidf.compute([], text)[None].astype(np.float32), {}) for text in texts]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I DON\u2019T sleep, 'ever'.", ["i", "don't", "sleep", ",", "ever", "."]),
        ("我很累ok", ["我", "很", "累", "ok"]),
        ("मुझे नींद नहीं", ["मुझे", "नींद", "नहीं"]),
        ("cafe\u0301", ["caf\u00e9"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert tfidf.words_of(text) == words


def test_mandarin_gives_scikit_learns_tfidf_of_one_and_two_characters():
    from sklearn.feature_extraction.text import CountVectorizer

    generator = np.random.default_rng(0)
    texts = ["".join(generator.choice(list("我很累好不睡开心"), 15)) for _ in range(20)]
    texts = [f"{text}我很累好不睡开心" for text in texts]  # no character is one speaker's alone
    counts = CountVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2)
    expected = make_pipeline(counts, TfidfTransformer(sublinear_tf=True)).fit(texts[:12])
    expected = expected.transform(texts)
    stored = EncoderFeatures(counted(texts))
    found = Vocabulary.learn(stored.arrays[:12], list("abcdefghijkl"), None).columns(stored, 0)
    np.testing.assert_allclose(
        (found @ found.T).toarray(), (expected @ expected.T).toarray(), atol=1e-6
    )


def test_a_pair_of_words_of_one_speaker_is_no_column_however_many_visits_have_it():
    texts = [array for array, _ in counted(["a z", "a z", "a"])]
    assert len(Vocabulary.learn(texts, ["ann", "ann", "bob"], None).terms) == 2
    assert len(Vocabulary.learn(texts, ["ann", "eve", "bob"], None).terms) == 3


@pytest.mark.parametrize("head", ["linear", "svm"])
def test_test_speakers_words_never_reach_the_model(study, head):
    def model():
        results = study.run_serially()
        return results.folder.load_model(results.trials.key[0]), results

    study.set(backbones=["tfidf"], heads=[head], training={})
    before, results = model()
    roles = results.splits.set_index("speaker").role
    for role, changes_it in (("test", False), ("train", True)):
        for row in study.rows:
            row["text"] += " zanzibar very" * (roles[row["speaker"]] == role)
        study.save_manifest()
        after, _ = model()
        assert (after != before) == changes_it
    assert not any(b"zanzibar" in file.read_bytes() for file in study.out.glob("models/*"))


def test_a_yardsticks_wild_value_counts_as_one_at_tukeys_far_fence():
    train = np.array([[0, 1, 2, 3, 1e9], [0, 0, 0, 0, 1]]).T
    centring = Centring.learn(train, fences(train))
    assert centring.mean == pytest.approx([(0 + 1 + 2 + 3 + 9) / 5, 0.2])


@pytest.mark.parametrize("name", ["bert", "roberta"])
def test_a_long_text_is_the_mean_over_the_tokens_of_all_its_windows(study, checkpoints, name):
    from transformers import AutoModel, AutoTokenizer

    folder = checkpoints(name)
    plan = study.set(backbones=[folder], heads=["linear"], training={}).plan()
    (extraction,) = plan.extractions.values()
    embedder = TextEmbedder(extraction.encoder, extraction.spec.max_tokens)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    for windows in (["good day " * 100], ["good day " * 200, "bad night " * 200]):
        with torch.no_grad():
            states = [model(**tokenizer(one, return_tensors="pt"))[0][0] for one in windows]
        found = embedder.mean("".join(windows))[0, 0]
        np.testing.assert_allclose(found, torch.cat(states).mean(0), atol=1e-5)


@pytest.mark.parametrize(
    ("head", "task", "reference"),
    [
        (Head("svm", "svm"), "binary", SVC(class_weight="balanced")),
        (
            Head("forest", "forest", {"n_estimators": 9}),
            "binary",
            RandomForestClassifier(9, min_samples_leaf=3, class_weight="balanced", random_state=4),
        ),
        (
            Head("own", None, {"C": 0.1}, estimator="sklearn.linear_model:LogisticRegression"),
            "binary",
            LogisticRegression(C=0.1),
        ),
        (Head("own", estimator="sklearn.linear_model:BayesianRidge"), "severity", BayesianRidge()),
    ],
)
def test_an_estimator_answers_as_in_a_plain_pipeline(head, task, reference):
    trial = trial_of(head, seed=4, task=task)
    columns, targets = pooled(features(), "learned"), np.array(trial.split.targets)
    steps = make_pipeline(StandardScaler(), reference).fit(columns[TRAIN], targets[TRAIN])
    if task == "severity":
        expected = steps.predict(columns[TEST])
    elif head.name == "svm":
        expected = 1 / (1 + np.exp(-steps.decision_function(columns[TEST])))
    else:
        expected = steps.predict_proba(columns[TEST])[:, 1]
    result, model = run(trial)
    assert result.test.values == pytest.approx(expected, abs=1e-3)
    assert len(safetensors.numpy.load(model)["columns"]) == len(TRAIN)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("sklearn.svm:SVR", "classifier"),
        ("sklearn.svm:SVCC", "'SVC'"),
        ("sklearn.utils:shuffle", "no estimator"),
        ("sklearn.naive_bayes:MultinomialNB", "Negative"),
        ({"name": "svm", "args": {"C": -1}}, "'C'"),
        ({"name": "forest", "args": {"trees": 5}}, "trees"),
    ],
)
def test_an_estimator_that_cannot_work_is_refused_before_the_grid_starts(study, head, cause):
    with pytest.raises(BadInput, match=cause):
        study.set(heads=[head]).plan()


OWN = """
from sklearn.linear_model import Ridge

class Own(Ridge):
    pass
"""


def test_a_run_cannot_make_predict_run_a_class_that_the_user_lacks(study):
    (study.folder / "own.py").write_text(OWN)
    heads = ["./own.py:Own", {"name": "ridge", "class": "sklearn.linear_model:Ridge"}]
    results = with_scores(study).set(backbones=["tfidf"], heads=heads).run_serially()
    assert set(results.trials.status) == {"done"}
    (study.folder / "own.py").unlink()
    plan = read_record(results.folder.location / "plan.json")
    plan["heads"]["ridge"]["estimator"] = "collections:Counter"
    write_record(results.folder.location / "plan.json", plan)
    for head in ("Own", "ridge"):
        assert invoke("predict", study.out, "--text", "good", "--head", head).exit_code == 2
    assert len(predicted(study, "--text", "good", "--head", "Own", "--trust-code")) == 1


@pytest.mark.parametrize("task", ["binary", "severity"])
def test_every_pooled_cell_trains_transfers_predicts_and_is_reported(tmp_path, checkpoints, task):
    study, bert = Study(tmp_path), checkpoints("bert")
    if task == "severity":
        with_scores(study)
    study.rows[0]["text"] = ""
    study.save_manifest()
    other = pd.DataFrame(study.rows).assign(speaker=lambda rows: "x" + rows.speaker)
    other.to_csv(tmp_path / "other.csv", index=False)
    deep = {"name": "deep", "join": [checkpoints("wav2vec2"), "acoustic", "bert"]}
    study.set(
        corpora=study.keys["corpora"] | {"other": {"format": "manifest", "path": "other.csv"}},
        backbones=["tfidf", {"name": "bert", "class": bert}, BOTH, deep],
        heads=["linear", "svm", {"name": "forest", "args": {"n_estimators": 5}}],
        transfer=[{"train": "clinic", "test": "other"}],
        conditions={"default": {}},
        training={},
        seeds=[3],
    )
    results = study.run_serially()
    assert list(results.trials.status) == ["done"] * 3 * 4 * 3
    value = results.task.prediction_column
    transferred = results.predictions.query("corpus == 'clinic->other'")
    transferred = transferred.set_index(["backbone", "head", "speaker"])[value]
    own = results.predictions.query("corpus == 'clinic'").drop_duplicates(["backbone", "head"])
    for row in own.to_dict("records"):
        cell = row["backbone"], row["head"]
        assert transferred[*cell, f"x{row['speaker']}"] == pytest.approx(row[value], abs=1e-6)
        given = study.rows[int(row["speaker"])]
        audio = [tmp_path / given["audio"]] if cell[0] in ("both", "deep") else []
        options = ["--corpus", "clinic", "--backbone", cell[0], "--head", cell[1]]
        found = predicted(study, *audio, "--text", given["text"], *options)
        assert found[value].tolist() == pytest.approx([row[value]], abs=1e-6)
    assert invoke("report", study.out).exit_code == 0


def test_a_search_over_layers_moves_only_the_deep_member_of_a_join(study, checkpoints):
    deep = {"name": "deep", "join": ["tfidf", checkpoints("wav2vec2")]}
    study.set(backbones=[deep], heads=["svm"], training={"layers": [0, 2]})
    results = study.run_serially()
    assert results.trials.chosen[0] in ("layers=0", "layers=2")
    assert not results.failed_candidates

    row = results.predictions.iloc[0]
    given = study.rows[int(row.speaker)]
    audio = study.folder / given["audio"]
    assert invoke("predict", study.out, audio).exit_code == 2
    audio.with_suffix(".txt").write_text(given["text"])
    assert predicted(study, audio).probability[0] == pytest.approx(row.probability, abs=1e-6)
