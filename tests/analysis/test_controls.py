import pandas as pd
import pytest

from depool_ray.analysis.answers import scored, trial_answers
from depool_ray.analysis.attributes import groups_of, subgroups
from depool_ray.analysis.baselines import baseline_answers
from depool_ray.analysis.evidence import weigh
from tests.fake_runs import fake_corpus, fake_run


def with_attributes(make):
    corpus = fake_corpus("clinic")
    for number, speaker in enumerate(corpus["speakers"]):
        speaker["attributes"] = make(number, speaker["label"])
    return {"protocol": "validation", "corpora": {"clinic": corpus}}


def test_baselines_find_a_confound_despite_gaps_and_stray_text():
    plan = with_attributes(
        lambda n, label: {"age": 30 + 30 * label + n % 7 if n else "unknown", "sex": "fm"[n % 2]}
    )
    del plan["corpora"]["clinic"]["speakers"][1]["attributes"]["age"]
    answers = scored(baseline_answers(plan, "clinic", "speech", range(5)))
    means = answers.groupby("baseline")[["auc", "utility"]].mean()
    assert means.loc["age", "auc"] > 0.95
    assert means.loc["gender", "auc"] < 0.65
    assert list(means.loc["always positive"]) == pytest.approx([0.5, 2 / 3])


def test_baselines_never_learn_from_test_labels():
    plan = with_attributes(lambda n, label: {"age": 30 + 9 * label + n % 17})
    before = baseline_answers(plan, "clinic", "speech", [0])
    corpus = plan["corpora"]["clinic"]
    for speaker in corpus["speakers"]:
        speaker["label"] ^= corpus["roles"][0][speaker["id"]] == "test"
    after = baseline_answers(plan, "clinic", "speech", [0])
    assert list(map(list, before["probabilities"])) == list(map(list, after["probabilities"]))


@pytest.mark.parametrize(
    ("name", "values", "sizes"),
    [
        ("site", [*"aaaaabbbbbbcccc"], {"a": 5, "b": 6}),
        ("site", [*"aaaaabbcccd"], {"a": 5, "(smaller groups together)": 6}),
        ("gender", [*"ffffffffmmmm"], {}),
        ("name", [*"abcdefghijklmnop"], {}),
        ("age", range(20, 31), {"25 or less": 6, "above 25": 5}),
        ("telephone", range(5550, 5561), {"the median or less": 6, "above the median": 5}),
    ],
)
def test_no_group_is_small_or_names_one_person(name, values, sizes):
    groups = groups_of(pd.Series(values, name=name))
    assert {group: len(members) for group, members in groups.items()} == sizes


def test_a_score_on_fewer_than_five_of_a_class_is_withheld(tmp_path):
    plan = with_attributes(lambda n, label: {"site": "east" if n < 20 else "west"})
    results = fake_run(tmp_path, plan["corpora"])
    west = subgroups(results.plan, trial_answers(results)).set_index("group").loc["west"]
    assert west[["accuracy", "f1", "auc", "sensitivity"]].isna().all()
    well = results.predictions.query("label == 0")
    per_trial = (well["probability"] <= 0.5).groupby([well[a] for a in well.columns[:6]]).mean()
    assert west["specificity"] == pytest.approx(per_trial.mean())


def test_a_planted_head_is_separated_and_equal_ones_are_not(tmp_path):
    results = fake_run(
        tmp_path, heads=["one", "best", "two"], effect=lambda t: 3 if t["head"] == "best" else 0
    )
    evidence = weigh(results.plan, trial_answers(results))
    found = evidence.pairs[evidence.pairs["separated"]]
    assert set(zip(found["first"], found["second"], strict=True)) == {
        ("best", "one"),
        ("best", "two"),
    }
    heads = evidence.pairs.query("by == 'head' and metric == 'auc'")
    assert heads["p_holm"].min() == pytest.approx(3 * heads["p"].min())
    assert evidence.scores.set_index("name").loc["best", "auc_first"] > 0.99


def test_comparisons_use_only_the_trials_that_both_sides_have(tmp_path):
    results = fake_run(
        tmp_path,
        effect=lambda t: -4 if t["backbone"] == "mfcc" else 4,
        status=lambda t: "missing" if (t["backbone"], t["head"]) == ("mfcc", "mean") else "done",
    )
    pairs = weigh(results.plan, trial_answers(results)).pairs
    assert pairs.query("by == 'head'")["difference"].max() < 0.1


def test_one_lucky_model_of_many_does_not_beat_chance_on_ten_speakers(tmp_path):
    results = fake_run(
        tmp_path,
        {"clinic": fake_corpus("clinic", folds=1)},
        backbones=[*"uvwxyz"],
        heads=[*"mnopqr"],
        seeds=[0],
        effect=lambda t: 20 * (t["backbone"] + t["head"] == "um"),
    )
    wins = weigh(results.plan, trial_answers(results)).wins
    assert not wins.query("baseline == 'always positive' and not average")["beats"].any()
