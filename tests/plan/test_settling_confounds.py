"""`match`, `hold_out` and training on several corpora, from a grid to its trials and its report."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest

import depool_ray
from depool_ray.errors import BadInput
from depool_ray.problems import Exclusion, ProblemKind
from depool_ray.report.run_view import view_of
from depool_ray.study.cohorts import permuted_folds
from tests import tiny


def people(count, seed=0):
    """Patients are older. The site `west` has only controls, and relatives share a label."""
    generator = np.random.default_rng(seed)
    table = pd.DataFrame({"speaker": [f"p{number}" for number in range(count)]})
    table["label"] = [int(number % 6 in (0, 1, 2)) for number in range(count)]
    table["site"] = ["north", "south", "east", "north", "south", "west"] * (count // 6)
    table.loc[table.index % 12 == 4, "site"] = "east"
    table["family"] = [f"f{number // 3}" for number in range(count)]
    table["age"] = generator.normal(40 + 8 * table["label"], 10).round()
    table["sex"] = generator.choice(["F", "M"], count)
    return table


class TableStudy(tiny.Study):
    """Corpora without audio, whose features are in one table."""

    def __init__(self, folder, **corpora):
        self.folder = folder
        self.path, self.out, self.store = folder / "grid.yaml", folder / "run", folder / "store"
        self.keys = {"backbones": [{"name": "own", "table": "own.csv"}], "heads": ["linear"]}
        self.keys |= {"corpora": {}, "folds": 5}
        for name, table in corpora.items():
            table.to_csv(folder / f"{name}.csv", index=False)
            self.keys["corpora"][name] = {"format": "manifest", "path": f"{name}.csv"}
        everyone = pd.concat(corpora.values()).drop_duplicates("speaker")
        values = np.random.default_rng(1).normal(size=(len(everyone), 3))
        self.table = pd.DataFrame(values + everyone[["label"]].to_numpy(), columns=list("xyz"))
        self.table.insert(0, "speaker", everyone["speaker"].to_numpy())
        self.table.to_csv(folder / "own.csv", index=False)
        self.set()

    def design(self, corpus="clinic", **options):
        self.keys["corpora"][corpus] |= options
        return self.set()


def groups_in(cohort):
    groups = defaultdict(list)
    for member in cohort.members:
        groups[member.example.matched_set or member.example.group].append(member.example.speaker)
    return list(groups.values())


def assert_pairs_are_whole(cohort, folds):
    for first, second in groups_in(cohort):
        assert folds.targets[first] + folds.targets[second] == 1
        assert all(roles[first] == roles[second] for roles in folds.roles)


@pytest.mark.parametrize("also", [{}, {"hold_out": "site"}, {"splits": "folds.csv"}])
def test_pairs_of_usable_speakers_stay_together_in_folds_and_shuffles(tmp_path, also):
    table = people(120)
    study = TableStudy(tmp_path, clinic=table).design(match=["Age", "sex"], **also)
    study.table.iloc[10:].to_csv(tmp_path / "own.csv", index=False)
    roles = np.repeat(["train", "validation", "test"], 40)
    table[["speaker"]].assign(role=roles).to_csv(tmp_path / "folds.csv", index=False)
    plan = study.plan()
    (cohort,) = plan.cohorts
    assert_pairs_are_whole(cohort, cohort.folds)
    shuffled = permuted_folds(cohort, plan.grid, 1)
    assert_pairs_are_whole(cohort, shuffled)
    assert shuffled.targets != cohort.folds.targets

    unmatched = 110 - len(cohort.speakers)
    stored = cohort.stored()
    assert stored.excluded == {Exclusion.NO_FEATURES: 10, Exclusion.UNMATCHED: unmatched}
    assert stored.matching.on[:2] == ("age", "sex")
    if "hold_out" in also:
        assert {example.group for example in stored.examples} == {"north", "south", "east"}
    if "splits" in also:
        assert stored.roles[0].items() <= dict(zip(table["speaker"], roles, strict=True)).items()
    printed = tiny.invoke(*study.arguments("check")).output
    assert f"{len(cohort.speakers) // 2} matched pairs of 110 speakers" in printed
    assert "unmatched" not in printed


def test_a_site_of_controls_is_tested_too_and_a_missing_site_is_listed(tmp_path):
    table = people(72)
    table.loc[0, "site"] = None
    results = TableStudy(tmp_path, clinic=table).design(hold_out="Site").set(folds=1).run_serially()
    site_of = table.set_index("speaker")["site"]
    tested = results.predictions.groupby("fold")["speaker"].agg(lambda ids: set(site_of[ids]))
    assert list(tested) == [{"east"}, {"north"}, {"south"}, {"west"}]
    assert list(results.trials["status"]) == ["done"] * 4
    assert list(results.trials["auc"].isna()) == [False, False, False, True]
    assert list(results.problems.query("kind == 'skipped'")["where"]) == ["speaker p0"]
    assert view_of(results).verdict.winners[0].estimate.value > 0.7


def test_labels_are_shuffled_within_large_groups_and_between_small_ones(tmp_path):
    study = TableStudy(tmp_path, clinic=people(72))

    def positives(column):
        plan = study.design(hold_out=column).plan()
        (cohort,) = plan.cohorts
        both = cohort.folds, permuted_folds(cohort, plan.grid, 1)
        assert both[0].targets != both[1].targets
        return ([sum(map(one.targets.get, ids)) for ids in groups_in(cohort)] for one in both)

    before, after = positives("site")
    assert before == after
    before, after = positives("family")
    assert before != after
    assert Counter(before) == Counter(after) == {0: 12, 3: 12}


def test_a_speaker_who_moves_is_used_at_their_first_site_alone(tmp_path):
    first = people(36).assign(visit=1)
    second = first.assign(visit=2)
    second.loc[0, "site"] = "south"
    study = TableStudy(tmp_path, clinic=pd.concat([second, first]))
    study.design(hold_out="site", columns={"visit": "visit"})
    pd.concat([study.table.assign(visit=n) for n in (1, 2)]).to_csv(
        tmp_path / "own.csv", index=False
    )
    (cohort,) = study.plan().cohorts
    own = [one.example for one in cohort.members if one.example.speaker == "p0"]
    assert [(example.visit, example.group) for example in own] == [("1", "north")]
    assert "speaker p0, visit 2" in [problem.where for problem in cohort.problems]


@pytest.mark.parametrize(
    ("options", "keys", "named"),
    [
        ({"match": ["agee"]}, {}, "'age'"),
        ({"hold_out": "ward"}, {}, "ward a"),
        ({"hold_out": "site", "keep": {"site": "north"}, "ignore": "family"}, {}, "only north"),
        ({"hold_out": "site", "splits": "folds.csv"}, {}, "`splits`"),
        ({"match": ["sex"], "columns": {"label": "age"}}, {"task": "severity"}, "yes/no"),
    ],
)
def test_a_design_that_cannot_work_is_refused(tmp_path, options, keys, named):
    table = people(36)
    table["ward"] = np.where(table["label"] | (table.index < 9), "a", "b")
    table[["speaker"]].assign(role="test").to_csv(tmp_path / "folds.csv", index=False)
    with pytest.raises(BadInput, match=named):
        TableStudy(tmp_path, clinic=table).design(**options).set(**keys).plan()


def test_a_design_or_a_pool_added_to_a_finished_run_extracts_nothing(tmp_path):
    study = tiny.Study(tmp_path, speakers=36)
    table = pd.DataFrame(study.rows).assign(sex=list("FFMM") * 9, site=list("aabbcc") * 6)
    corpora = {}
    for number, name in enumerate("abc"):
        part = table.iloc[12 * number : 12 * number + 12]
        part.assign(speaker=range(12)).to_csv(tmp_path / f"{name}.csv", index=False)
        corpora[name] = {"format": "manifest", "path": f"{name}.csv"}
    before = study.set(corpora=corpora, heads=["linear"]).run_serially()
    corpora["a"] |= {"hold_out": "site"}
    corpora["c"] |= {"match": ["sex"]}
    work = study.set(transfer=[{"train": ["a", "b"], "test": "c"}]).work()
    assert work.trials
    assert not work.extractions

    after = study.run_serially()
    assert set(after.trials["status"]) == {"done"}
    assert set(before.trials.query("corpus == 'b'")["key"]) < set(after.trials["key"])
    corpora = after.stored_plan.corpora
    assert {one.speaker for one in corpora["a+b"].examples} == {
        f"{name}:{number}" for name in "ab" for number in range(12)
    }
    assert corpora["a+b->c"].examples == corpora["c"].examples
    assert corpora["a+b->c"].matching == corpora["c"].matching


def three_corpora(tmp_path):
    """Most of a are patients, and most of b are not."""
    table = people(180).drop(columns=["site", "family"])
    is_usual = table.index // 6 % 5 > 0
    corpus = np.where(table.index >= 120, "c", np.where(table["label"] == is_usual, "a", "b"))
    study = TableStudy(tmp_path, **{name: table[corpus == name] for name in "abc"})
    return study.set(transfer=[{"train": ["a", "b"], "test": "c"}])


def test_the_source_corpus_is_a_rival_and_each_corpus_keeps_its_folds(tmp_path):
    study = three_corpora(tmp_path)
    plan = study.plan()
    a, _, _, pool, _ = plan.cohorts
    shuffled = permuted_folds(pool, plan.grid, 1)
    for own, together in zip(a.folds.roles, pool.folds.roles, strict=True):
        assert own == {name[2:]: role for name, role in together.items() if name.startswith("a:")}
    assert shuffled.targets != pool.folds.targets
    assert sum(shuffled.targets[f"a:{name}"] for name in a.speakers) == 48

    findings = view_of(study.run_serially()).findings
    confounds = findings.query("corpus == 'a+b' and finding == 'confound'")
    assert confounds["text"].str.contains("source corpus").any()


def test_a_person_in_two_of_the_corpora_is_a_leak(tmp_path):
    study = three_corpora(tmp_path)
    first = pd.read_csv(tmp_path / "a.csv")
    for name, rows in (("b", first.iloc[:8]), ("c", first.iloc[8:9])):
        rows.to_csv(tmp_path / f"{name}.csv", mode="a", header=False, index=False)
    *_, pool, transfer = study.plan().cohorts
    (leak,) = [one for one in pool.problems if one.kind is ProblemKind.LOOK_ALIKE_IDS]
    assert set(leak.speakers) == {f"{name}:{one}" for name in "ab" for one in first["speaker"][:8]}
    assert [one.speakers for one in transfer.problems] == [(first["speaker"][8],)]


def test_check_and_compare_return_tables(tmp_path):
    study = TableStudy(tmp_path, clinic=people(60))
    checked = depool_ray.check(study.path, study.out, study.store)
    assert (checked.trials, len(checked.examples), checked.examples["label"].sum()) == (5, 60, 30)
    whole = study.run_serially()
    study.out = tmp_path / "matched"
    matched = study.design(match=["age"]).run_serially()
    (row,) = depool_ray.compare(whole, study.out).to_dict("records")
    assert (row["basis"], row["metric"], row["differs"]) == ("paired", "auc", False)
    assert row["difference"] == pytest.approx(row["first"] - row["second"])
    assert str(len(matched.speakers)) in row["note"]


def test_each_theme_is_matched_among_those_who_answered_it(tmp_path):
    table = people(60).assign(text="some words")
    rows = pd.concat([table.assign(theme="sleep"), table.iloc[18:].assign(theme="work")])
    study = TableStudy(tmp_path, clinic=rows).design(match=["sex"])
    sleep, work = study.set(backbones=["tfidf"]).plan().cohorts
    for cohort, answered in ((sleep, table), (work, table.iloc[18:])):
        assert_pairs_are_whole(cohort, cohort.folds)
        most = pd.crosstab(answered["sex"], answered["label"]).min(axis=1).sum()
        assert len(cohort.speakers) == 2 * most
