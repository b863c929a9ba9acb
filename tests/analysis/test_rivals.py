"""Baselines, confounds and added value, on stored runs with known answers."""

import tracemalloc

import numpy as np
import pytest

from depool_ray.analysis.scores.winner import best_cell
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.findings import ConfoundFinding, FindingKind, Obstacle, Outcome
from depool_ray.analysis.verdict.regression import Fixed, reuse_inflation
from depool_ray.prediction.choice import choose_models
from depool_ray.study.cohorts import make_folds
from depool_ray.study.records import Example
from depool_ray.study.splitters import Rotation
from depool_ray.tasks import BINARY
from tests.fake_runs import fake_corpus, fake_run, unrelated_statistics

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
    ],
    ids=["site", "coded wards", "missing values", "both ends", "exclusive or"],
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


def test_a_confound_is_found_where_patients_have_more_visits(tmp_path):
    corpus = fake_corpus(
        "clinic", 60, visits=3, attributes=lambda n, y: {"mic": "ab"[mostly(n, y)]}
    )
    corpus["speakers"] = [e for e in corpus["speakers"] if e["label"] or e["visit"] == "week0"]
    assert ("mic",) in confounds(judge(fake_run(tmp_path, {"clinic": corpus}, seeds=[0])))


def test_reruns_on_shuffled_labels_break_their_link_with_the_number_of_visits():
    speaker_of = {f"p{n}@{v}": f"p{n}" for n in range(40) for v in range(3 if n < 20 else 1)}
    targets = {example: int(int(speaker[1:]) < 20) for example, speaker in speaker_of.items()}
    visits = [Example(speaker_of[e], targets[e], visit=e.partition("@")[2]) for e in targets]
    folds = make_folds(BINARY, visits, Rotation(5), [])
    kept = []
    for seed in range(10):
        dealt = folds.permuted(dict.fromkeys(targets, "speech"), [seed]).targets
        assert all(dealt[f"p{n}@0"] == dealt[f"p{n}@2"] for n in range(20))
        assert sum(dealt[f"p{n}@0"] for n in range(40)) == 20
        kept += [dealt[f"p{n}@0"] for n in range(20)]
    assert np.mean(kept) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("title", "code", "declared"),
    [("seen_by", 1, ()), ("interviewer", 101, ()), ("seen_by", 37, ("seen_by",))],
)
def test_numbers_that_name_groups_bar_a_win_as_text_does(tmp_path, title, code, declared):
    names = np.random.default_rng(1).permutation(32) * code + 1.0
    corpus = fake_corpus("clinic", 96, prevalence=0.5, assumptions={"categorical": declared})
    for number, example in enumerate(corpus["speakers"]):
        example["attributes"] = {title: names[(number + 48 * (number % 8 == 0)) % 96 // 3]}

    def hears(trial, example):
        return 4.0 * (example.attributes[title] in names[:16]) - 2

    verdict = judge(fake_run(tmp_path, {"clinic": corpus}, effect=lambda t: 0, hears=hears))
    assert confounds(verdict) == [(title,)]
    assert outcome(verdict).kind is FindingKind.SIGNAL


def test_hundreds_of_groups_are_held_fixed_as_a_column_for_each_would_hold_them():
    random = np.random.default_rng(0)
    groups = random.integers(1, 200, 900)
    values = random.normal(size=(900, 2)) + random.normal(size=(200, 1))[groups]
    column = random.normal(size=200)[groups] + values[:, 0]
    design = np.column_stack([column, groups[:, None] == np.unique(groups)])
    fixed = Fixed([column], groups)
    assert fixed.width == design.shape[1]
    expected = values - design @ np.linalg.lstsq(design, values)[0]
    np.testing.assert_allclose(fixed.residuals(values), expected, atol=1e-8)


def test_a_hundred_households_that_share_their_label_and_sound_bar_a_win(tmp_path):
    def hears(trial, example):
        return 2 * (NOISE[int(example.attributes["home"][1:]), 0] + example.label)

    def attributes(number, label):
        return {"home": f"h{number // 3}"}

    verdict = verdict_with(tmp_path, attributes, 300, effect=lambda trial: 0, hears=hears)
    assert (confounds(verdict), outcome(verdict).kind) == ([("home",)], "signal")


def test_the_verdicts_memory_grows_with_the_speakers_not_with_their_square(tmp_path):
    def peak(speakers):
        random = np.random.default_rng(0)

        def attributes(number, label):
            day = np.datetime64("2020-01-01") + random.integers(speakers // 3)
            places = {"postcode": speakers // 3, "phone": speakers // 10}
            return {"date": str(day)} | {k: f"x{random.integers(n)}" for k, n in places.items()}

        corpora = {"clinic": fake_corpus("clinic", speakers, attributes=attributes)}
        results = fake_run(tmp_path / str(speakers), corpora, ["mfcc"], ["mean"], seeds=[0])
        tracemalloc.start()
        assert outcome(judge(results)).kind is FindingKind.WIN
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2100) < 3.5 * peak(700)


def test_a_drift_over_the_dates_of_recording_is_a_confound(tmp_path):
    def attributes(number, label):
        return {
            "recorded": str(np.datetime64("2021-01-01") + 3 * number + 400 * mostly(number, label))
        }

    assert confounds(verdict_with(tmp_path, attributes)) == [("recorded",)]


def test_a_rare_class_that_is_told_apart_perfectly_wins(tmp_path):
    corpus = fake_corpus("clinic", 80, prevalence=0.1)
    verdict = judge(fake_run(tmp_path, {"clinic": corpus}, effect=lambda trial: 9))
    assert outcome(verdict).kind is FindingKind.WIN


def unbalanced_site(number, label):
    return {"site": "ab"[mostly(number, label)]}


def test_a_model_that_is_deaf_to_an_unbalanced_site_wins(tmp_path):
    verdict = verdict_with(tmp_path, unbalanced_site, 189, effect=lambda trial: 1.1)
    assert confounds(verdict) == [("site",)]
    assert outcome(verdict).kind is FindingKind.WIN


@pytest.mark.parametrize("seed", range(4))
def test_a_room_that_all_patients_share_bars_a_win_though_its_traces_are_noisy(tmp_path, seed):
    def recording(corpus, example):
        return {"noise": 2.2 * example.label + NOISE[int(example.id[6:]) + 90 * seed, 1]}

    verdict = verdict_with(tmp_path, None, 120, effect=lambda trial: 2.2, recording=recording)
    assert (outcome(verdict).obstacle, outcome(verdict).rivals) == (
        Obstacle.EXPLAINED,
        ("recording",),
    )


def test_who_rated_the_illness_is_a_rival_whatever_the_scale_in_its_title(tmp_path):
    verdict = verdict_with(tmp_path, lambda n, label: {"HAMD_rater": "ab"[mostly(n, label)]})
    assert confounds(verdict) == [("HAMD_rater",)]


def test_a_confound_that_the_model_does_not_hear_is_not_blamed(tmp_path):
    def attributes(number, label):
        return {"site": "ab"[label ^ (number % 9 == 0)]}

    verdict = verdict_with(tmp_path, attributes, effect=lambda trial: 0.75)
    assert confounds(verdict) == [("site",)]
    assert (outcome(verdict).kind, outcome(verdict).obstacle) == ("signal", Obstacle.UNCLEAR)


@pytest.mark.parametrize(("speakers", "slips"), [(24, 2), (300, 12)])
def test_a_few_slips_in_a_column_that_equals_the_label_make_no_win(tmp_path, speakers, slips):
    def attributes(number, label):
        return {"site": "ab"[label ^ (number % (speakers // slips) == 0)]}

    found = outcome(verdict_with(tmp_path, attributes, speakers, effect=lambda trial: 9))
    assert (found.kind, found.rivals) == ("signal", ("site",))


def test_the_named_model_is_the_one_that_adds_and_predict_takes_it(tmp_path):
    def hears(trial, example):
        return (trial["backbone"] == "mfcc") * (8.0 * (example.attributes["site"] == "b") - 4)

    corpora = {"clinic": fake_corpus("clinic", 275, attributes=unbalanced_site)}
    results = fake_run(
        tmp_path,
        corpora,
        ["mfcc", "egemaps"],
        ["linear"],
        seeds=[0],
        effect=lambda trial: 1.2 * (trial["backbone"] == "egemaps"),
        hears=hears,
    )
    assert best_cell(results.trials, BINARY).backbone == "mfcc"
    [winner] = judge(results).winners
    assert winner.cell.backbone == "egemaps"
    assert set(winner.answers["backbone"]) == {"egemaps"}
    assert choose_models(results, {}, "speech", False).backbone.name == "egemaps"


def test_a_column_that_nearly_equals_the_label_is_marked(tmp_path):
    def attributes(number, label):
        return {"vhi": NOISE[number, 0] + 2.5 * label, "age": NOISE[number, 1] + label}

    [judgement] = verdict_with(tmp_path, attributes, 120).judgements
    marks = {one.rivals: one.nearly_the_target for one in judgement.confounds}
    assert marks == {("vhi",): True, ("age",): False}


def quiet_patients(noise):
    def recording(corpus, example):
        level = unrelated_statistics(corpus, example)["level"] - 9 * example.label
        return {"level": level, "noise": noise(level, example) + NOISE[int(example.id[6:]), 0]}

    return recording


@pytest.mark.parametrize(
    ("noise", "kind"),
    [
        (lambda level, example: 0, "win"),
        (lambda level, example: level, "win"),
        (lambda level, example: 9 * example.label, "signal"),
    ],
    ids=["quiet voices", "quiet throughout", "quiet in noisy rooms"],
)
def test_loudness_as_a_symptom_excuses_the_level_but_not_the_room(tmp_path, noise, kind):
    corpus = fake_corpus("clinic", 80, assumptions={"symptoms": ["loudness"]})
    verdict = judge(fake_run(tmp_path, {"clinic": corpus}, recording=quiet_patients(noise)))
    [assumed] = [one for one in verdict.findings if one.kind is FindingKind.ASSUMED]
    assert (outcome(verdict).kind, assumed.with_symptoms) == (kind, "signal")


def test_a_declared_symptom_is_no_rival(tmp_path):
    corpus = fake_corpus(
        "clinic",
        attributes=lambda number, label: {"medication": label},
        assumptions={"symptoms": ["medication", "amount of speech"]},
    )
    for example in corpus["speakers"]:
        example["seconds"] /= 1 + 20 * example["label"]
    verdict = judge(fake_run(tmp_path, {"clinic": corpus}))
    assert (confounds(verdict), outcome(verdict).kind) == ([], "win")


def test_folds_that_each_test_one_site_do_not_hide_its_strength(tmp_path):
    corpus = fake_corpus("clinic", 125, splits="table")
    for number, example in enumerate(corpus["speakers"]):
        example["attributes"] = {"site": "abcde"[(number + 60 * (number % 6 == 0)) % 125 // 25]}
    for fold, roles in enumerate(corpus["roles"]):
        role_of = {"abcde"[fold]: "test", "bcdea"[fold]: "validation"}
        for example in corpus["speakers"]:
            roles[example["speaker"]] = role_of.get(example["attributes"]["site"], "train")
    [found] = judge(fake_run(tmp_path, {"clinic": corpus})).judgements[0].confounds
    assert found.score == 0.5
    assert found.overall_score > 0.75


def test_reuse_of_speakers_doubles_the_variance_at_most():
    left_out = np.where(np.eye(6, dtype=bool), "test", "train")
    assert reuse_inflation(left_out) == pytest.approx(2)
    assert reuse_inflation(left_out[:1]) == 1
    assert reuse_inflation(np.full((5, 6), "test")) == 1
