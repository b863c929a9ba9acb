"""No published table gives a group of under five speakers, by subtraction either."""

import numpy as np
import pytest

from depool_ray.analysis.cohort import cohort_table, speaker_flow, subgroups
from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.scores.answers import trial_answers
from tests.fake_runs import fake_corpus, fake_run


def run_of(where, **options):
    corpora = {"clinic": fake_corpus("clinic", **options)}
    return fake_run(where, corpora, ["mfcc"], ["mean"], seeds=[0])


def small(count):
    return 0 < count < 5


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([*"aaaaabbbbbbcccc"], {"a, or other": 9, "b": 6}),
        ([*"aaaaabbbbbb", None], {"a, or other": 6, "b": 6}),
        ([*"aaaaabbcccd"], {"a": 5, "(other groups together)": 6}),
        ([*"ffffffffmmmm"], {}),
        ([*"abcdefghijklmnop"], {}),
        # The labels alternate, so all of `w` have one label, and all of `c` the other.
        ([*"wc" * 6], {}),
        ([*"wc" * 6, *"a" * 6], {"a": 6, "(other groups together)": 12}),
        ([*"wa" * 6, *"aabbbbbb"], {"a": 8, "b, or other": 12}),
        ([f"1990-01-{10 + n}" for n in range(12)], {"earlier": 6, "later": 6}),
        (["1990-01-02"] * 6 + ["1990-03-04"] * 6, {}),
        (["2 Jan 1990"] * 6 + ["4 Mar 1990"] * 6, {}),
        (["person003"] * 6 + ["/mnt/ward"] * 6, {}),
        ([21.5 + 4 * n for n in range(12)], {"40 or less": 5, "above 40": 7}),
        ([n // 6 + 1 for n in range(48)], dict.fromkeys("12345678", 6)),
    ],
)
def test_groups_cover_everyone_and_none_is_small_or_of_one_label(tmp_path, values, sizes):
    corpus = fake_corpus(
        "clinic", len(values), attributes=lambda n, _: {"x": values[n]} if values[n] else {}
    )
    for number, example in enumerate(corpus["speakers"]):
        example["label"] = number % 2
    results = fake_run(tmp_path, {"clinic": corpus}, status=lambda trial: "missing")
    groups = Gate(results, "clinic").groups("x")
    assert {group: len(members) for group, members in groups.items()} == sizes


@pytest.mark.parametrize(
    ("excluded", "rows"),
    [
        ({"too-short": 37, "no-label": 5}, {"no-label": 5, "too-short": 37}),
        (
            {"too-short": 37, "no-label": 2, "unreadable": 6},
            {"too-short": 37, "no-label unreadable": 8},
        ),
        ({"too-short": 37, "no-label": 2}, {"no-label too-short": 39}),
        ({"no-label": 2}, {"no-label": None}),
    ],
)
def test_the_flow_names_every_reason_and_counts_none_that_is_rare(tmp_path, excluded, rows):
    flow = speaker_flow(run_of(tmp_path, excluded=excluded))
    left_out = flow[flow["step"] == "left-out"].set_index("reasons")["speakers"]
    assert left_out.to_dict() == rows
    assert list(flow["speakers"].iloc[[0, -1]]) == [49 + sum(excluded.values()), 49]


def test_the_cohort_describes_each_speaker_once_by_label(tmp_path):
    results = run_of(tmp_path, visits=2, attributes=lambda n, label: {"age": n, "sex": "fm"[n % 2]})
    table = cohort_table(results).fillna({"group": ""}).set_index(["characteristic", "group"])
    assert list(table.loc["sex", "f"][["all", "negative", "positive"]]) == [25, 13, 12]
    age = table.loc["age", ""]
    assert (age["positive"], age["negative"]) == (11, 35.5)
    assert age["positive_sd"] == pytest.approx(np.std(range(23), ddof=1))


@pytest.mark.parametrize("seed", range(12))
def test_nothing_shown_or_left_over_is_small_in_a_random_cohort(tmp_path, seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(25, 90))
    sites = random.choice([*"abcde", ""], size, p=random.dirichlet(np.ones(6)))
    results = run_of(
        tmp_path,
        speakers=size,
        folds=int(random.choice([1, 4, 5])),
        attributes=lambda n, label: {"site": str(sites[n])} if sites[n] else {},
    )
    cohort = cohort_table(results)
    by_site = cohort[cohort["characteristic"] == "site"]
    for column in ("all", "negative", "positive"):
        assert not by_site[column].map(small).any()
        assert not small(cohort[column].iloc[0] - by_site[column].sum())

    scores = subgroups(results, trial_answers(results)).set_index("group")
    groups = Gate(results, "clinic").groups("site")
    tested = results.predictions.drop_duplicates("speaker")
    for metric, label in (("specificity", 0), ("sensitivity", 1)):
        having = tested.loc[tested["label"] == label, "speaker"]
        shown = [having.isin(groups[name]).sum() for name in scores[metric].dropna().index]
        assert min(shown, default=5) >= 5
        assert not (shown and small(len(having) - sum(shown)))
    untested = by_site.set_index("group")["all"] - scores["speakers"].astype(float)
    assert not untested.map(small).any()


def test_a_subgroups_score_is_the_mean_over_trials(tmp_path):
    results = run_of(tmp_path, attributes=lambda n, _: {"site": "east" if 1 < n < 33 else "west"})
    west = subgroups(results, trial_answers(results)).set_index("group").loc["west"]
    well = results.predictions.query("speaker >= 'person033'")
    per_trial = (well["probability"] <= 0.5).groupby(well["fold"]).mean()
    assert west["specificity"] == pytest.approx(per_trial.mean())
    assert west[["accuracy", "f1", "auc", "sensitivity"]].isna().all()


def test_the_first_visit_is_the_earliest_and_not_the_first_in_the_alphabet(tmp_path):
    corpus = fake_corpus("clinic", visits=2)
    for example in corpus["speakers"]:
        example["visit_order"] = int(example["visit"] == "week0")
    firsts = Gate(fake_run(tmp_path, {"clinic": corpus}), "clinic").speakers
    assert list(firsts["visit"]) == ["week1"] * 49
