"""Baselines, confounds and added value, on stored runs with known answers."""

import numpy as np
import pytest

from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.association import reuse_inflation
from depool_ray.analysis.verdict.confounds import shuffled_examples
from depool_ray.analysis.verdict.findings import ConfoundFinding, FindingKind, Obstacle, Outcome
from tests.fake_runs import fake_corpus, fake_run

NOISE = np.random.default_rng(5).normal(size=(400, 2))


def verdict_with(where, attributes, speakers=80, **options):
    corpora = {"clinic": fake_corpus("clinic", speakers, attributes=attributes)}
    return judge(fake_run(where, corpora, seeds=[0], **options))


def confounds(verdict):
    return [one.rivals for one in verdict.findings if isinstance(one, ConfoundFinding)]


def outcome(verdict):
    [found] = [one for one in verdict.findings if isinstance(one, Outcome)]
    return found


def mostly(number, label):
    """The label, for six speakers in seven."""
    return label ^ (number % 7 == 0)


def test_baselines_find_a_confound_despite_gaps_and_stray_text(tmp_path):
    def attributes(number, label):
        age = {0: {"age": "unknown"}, 1: {}}.get(number, {"age": 30 + 30 * label + number % 7})
        return age | {"sex": "fm"[number % 2]}

    scores = verdict_with(tmp_path, attributes).evidence.scores.set_index("name")
    assert min(scores.loc[["age", "all together"], "auc"]) > 0.95
    assert scores.loc["sex", "auc"] < 0.65
    assert list(scores.loc["always positive", ["auc", "utility"]]) == pytest.approx([0.5, 2 / 3])


def test_baselines_never_learn_from_test_labels(tmp_path):
    corpus = fake_corpus("clinic", folds=1, attributes=lambda n, y: {"age": 30 + 9 * y + n % 17})
    [before] = judge(fake_run(tmp_path / "before", {"clinic": corpus})).judgements
    for example in corpus["speakers"]:
        example["label"] ^= corpus["roles"][0][example["id"]] == "test"
    [after] = judge(fake_run(tmp_path / "after", {"clinic": corpus})).judgements
    assert before.baselines.names[-2:] == ["age", "all together"]
    for name in before.baselines.names:
        np.testing.assert_equal(
            before.baselines.predictions(name), after.baselines.predictions(name)
        )


@pytest.mark.parametrize(
    ("attributes", "heard", "named"),
    [
        (lambda n, y: {"site": "ab"[mostly(n, y)]}, lambda a: a["site"] == "b", ("site",)),
        (lambda n, y: {"ward": n % 5 * 2 + mostly(n, y)}, lambda a: a["ward"] % 2, ("ward",)),
        (lambda n, y: {"bmi": NOISE[n, 0]} if mostly(n, y) else {}, len, ("bmi",)),
        (
            lambda n, y: {"age": 45 + (-1) ** n * (20 * mostly(n, y) + n % 9)},
            lambda a: abs(a["age"] - 45) > 15,
            ("age",),
        ),
        (
            lambda n, y: {"gender": "fm"[n % 2], "phone": "ab"[n % 2 ^ mostly(n, y)]},
            lambda a: (a["gender"] == "m") ^ (a["phone"] == "b"),
            ("gender", "phone"),
        ),
        (
            lambda n, y: {"a": n % 2, "b": n // 2 % 2, "c": (n + n // 2 + mostly(n, y)) % 2},
            lambda a: (a["a"] + a["b"] + a["c"]) % 2,
            ("a", "b", "c"),
        ),
    ],
    ids=["site", "coded wards", "missing values", "both ends", "exclusive or", "parity of three"],
)
def test_a_model_that_hears_only_a_confound_does_not_win(tmp_path, attributes, heard, named):
    def hears(trial, example):
        return 4.0 * heard(example.attributes) - 2

    verdict = verdict_with(tmp_path, attributes, effect=lambda trial: 0, hears=hears)
    assert confounds(verdict) == [named]
    assert (outcome(verdict).kind, outcome(verdict).rivals) == (FindingKind.SIGNAL, named)


def test_a_real_signal_wins_beside_a_confound(tmp_path):
    verdict = verdict_with(tmp_path, lambda n, label: {"age": 40 + 10 * (NOISE[n, 0] + label)})
    assert confounds(verdict) == [("age",)]
    assert outcome(verdict).kind is FindingKind.WIN


def test_perfect_separation_leaves_nothing_to_add(tmp_path):
    verdict = verdict_with(tmp_path, lambda n, label: {"site": "ab"[label]}, effect=lambda t: 9)
    assert outcome(verdict).obstacle is Obstacle.SEPARATED


def test_the_labels_own_source_is_no_rival(tmp_path):
    def attributes(number, label):
        return dict.fromkeys(["score", "phq8_sleep", "HAM-D"], 10 * label + number % 9)

    verdict = verdict_with(tmp_path, attributes)
    assert confounds(verdict) == []
    assert outcome(verdict).kind is FindingKind.WIN


def test_a_column_titled_like_a_built_in_baseline_keeps_its_own(tmp_path):
    verdict = verdict_with(tmp_path, lambda n, label: {"recording": "ab"[label]})
    assert confounds(verdict) == [("recording (column)",)]


def test_a_run_that_never_measured_its_recordings_cannot_win(tmp_path):
    speech = verdict_with(tmp_path / "speech", None, recording=None)
    text = verdict_with(tmp_path / "text", None, recording=None, backbones=["bert"], heads=["b"])
    assert (outcome(speech).kind, outcome(speech).obstacle) == ("signal", Obstacle.UNMEASURED)
    assert outcome(text).kind is FindingKind.WIN


def test_one_small_fold_does_not_hide_a_confound(tmp_path):
    corpus = fake_corpus("clinic", folds=1, attributes=lambda n, y: {"site": "ab"[mostly(n, y)]})
    assert confounds(judge(fake_run(tmp_path, {"clinic": corpus}))) == [("site",)]


def test_the_visit_is_a_rival_where_patients_recover(tmp_path):
    corpus = fake_corpus("clinic", 40, visits=2)
    for number, example in enumerate(corpus["speakers"]):
        example["label"] = int(mostly(number, example["visit"] == "week0"))
    options = {
        "effect": lambda trial: 0,
        "hears": lambda trial, one: 4 * (one.visit == "week0") - 2,
    }
    verdict = judge(fake_run(tmp_path, {"clinic": corpus}, **options))
    assert confounds(verdict) == [("visit",)]
    assert outcome(verdict).kind is FindingKind.SIGNAL


def test_a_transfer_is_held_to_the_test_corpuss_confounds(tmp_path):
    corpora = {
        "a": fake_corpus("a", 60),
        "b": fake_corpus("b", 60, attributes=lambda n, label: {"site": "ab"[label]}),
    }
    verdict = judge(fake_run(tmp_path, corpora, seeds=[0], transfer=[("a", "b")]))
    found = {(one.corpus, one.kind) for one in verdict.findings}
    assert {("a", "win"), ("a->b", "confound"), ("a->b", "signal")} <= found


def test_shuffles_keep_a_speakers_visits_together():
    people = np.array([0, 1, 0, 2, 3, 1, 4, 4])
    donors = people[shuffled_examples(people, 50)]
    assert (donors[0] == donors[2]).all()
    assert set(donors[0]) == {0, 1, 4}
    assert set(donors[3]) == {2, 3}


def test_reuse_of_speakers_doubles_the_variance_at_most():
    left_out = np.where(np.eye(6, dtype=bool), "test", "train")
    assert reuse_inflation(left_out) == pytest.approx(2)
    assert reuse_inflation(left_out[:1]) == 1
    assert reuse_inflation(np.full((5, 6), "test")) == 1
