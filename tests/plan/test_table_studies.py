"""A feature table's rows are chosen as the label table's are. The reference is a clean table."""

import numpy as np
import pandas as pd
import pytest

from depool_ray import BadInput
from depool_ray.plan.describe import stored_plan
from depool_ray.problems import ProblemKind

PEOPLE = pd.DataFrame({"speaker": [f"S{n:02}" for n in range(20)], "label": [0, 1] * 10})


def measured(seed, **columns):
    values = np.random.default_rng(seed).normal(size=(20, 3)).round(4)
    return pd.DataFrame(values).add_prefix("f").assign(speaker=PEOPLE.speaker, **columns)


def both(first, second):
    return pd.concat([first, second], ignore_index=True)


@pytest.fixture
def planned(study):
    study.set(backbones=[{"name": "t", "table": "features.csv"}], heads=["linear"])

    def planned(labels, features, **options):
        labels.to_csv(study.folder / "manifest.csv", index=False)
        features.to_csv(study.folder / "features.csv", index=False)
        return stored_plan(study.set_corpus(**options).plan())

    return planned


def keys(plan, corpus="clinic"):
    return [trial.key for trial in plan.trials if trial.corpus == corpus]


@pytest.mark.parametrize("in_label_table", [True, False])
def test_keep_chooses_a_feature_tables_rows(planned, in_label_table):
    labels = both(PEOPLE.assign(role="PAR"), PEOPLE.assign(role="INV"))
    features = both(measured(1, Role="INV"), measured(0, Role="par"))
    plan = planned(labels if in_label_table else PEOPLE, features, keep={"role": "PAR"})
    assert keys(plan) == keys(planned(PEOPLE, measured(0)))


@pytest.mark.parametrize("voices", [("PAR", "Ellie"), ("SPEAKER_00", "SPEAKER_01"), ("A", "B")])
def test_rows_of_several_voices_are_refused_until_keep_chooses(planned, voices):
    features = both(measured(0, voice=voices[0]), measured(1, voice=voices[1]))
    with pytest.raises(BadInput, match=f"keep: {{voice: {voices[0]}}}"):
        planned(PEOPLE, features)
    assert planned(PEOPLE, features, keep={"voice": voices}).corpora["clinic"].examples[0].rows == 2


def test_a_filter_that_cannot_be_applied_is_never_passed_over(planned):
    labels = both(PEOPLE.assign(task="read"), PEOPLE.assign(task="talk"))
    with pytest.raises(BadInput, match="no column 'task'"):
        planned(labels, both(measured(0), measured(1)), keep={"task": "read"})
    with pytest.raises(BadInput, match=r"has 'read' in features.csv, column task"):
        planned(labels, measured(0, task="talk"), keep={"task": "read"})
    (note,) = planned(labels, measured(0), keep={"task": "read"}).corpora["clinic"].problems
    assert (note.where, note.kind) == ("features.csv", ProblemKind.NOTE)


def test_a_filter_on_people_needs_no_like_coding_in_the_feature_table(planned):
    sexes = ["F"] * 14 + ["M"] * 6
    plan = planned(PEOPLE.assign(sex=sexes), measured(0, sex="other"), keep={"sex": "F"})
    assert keys(plan) == keys(planned(PEOPLE[:14], measured(0)))


def test_each_theme_gets_its_own_rows(planned):
    labels = both(PEOPLE.assign(Question=1), PEOPLE.assign(Question=2))
    features = both(measured(1, question=1), measured(2, question=2))
    plan = planned(labels, features, columns={"theme": "Question"})
    for theme in (1, 2):
        assert keys(plan, f"clinic/{theme}") == keys(planned(PEOPLE, measured(theme)))


def test_a_corpus_column_parts_corpora_that_share_ids(planned):
    clean = keys(planned(PEOPLE, measured(0)))
    assert (
        keys(planned(PEOPLE, both(measured(1, corpus="b"), measured(0, corpus="Clinic")))) == clean
    )
    unnamed = both(measured(1, corpus=1), measured(0, corpus=2))
    with pytest.raises(BadInput, match="several corpora"):
        planned(PEOPLE, unnamed)
    assert keys(planned(PEOPLE, unnamed, keep={"corpus": 2})) == clean


def numbered(table, take):
    return table.assign(speaker=table.speaker + f"_{take}")


def test_rows_under_long_ids_go_to_their_person(planned):
    labels = both(numbered(PEOPLE, 1).assign(take=1), numbered(PEOPLE, 2).assign(take=2))
    features = both(numbered(measured(1), 1), numbered(measured(2), 2))
    kinds = [problem.kind for problem in planned(labels, features).corpora["clinic"].problems]
    assert kinds == [ProblemKind.NUMBERED_IDS]
    clean = keys(planned(PEOPLE, both(measured(1), measured(2))))
    for table in (labels, PEOPLE):
        plan = planned(table, features, person="{person}_*")
        takes = {"take": {"1": 0.5, "2": 0.5}} if table is labels else {}
        assert (keys(plan), plan.corpora["clinic"].examples[0].attributes) == (clean, takes)
    second = planned(labels, features, person="{person}_*", keep={"take": 2})
    assert keys(second) == keys(planned(PEOPLE, measured(2)))
    visits = planned(labels, features, person="{person}_*", columns={"visit": "speaker"})
    examples = visits.corpora["clinic"].examples
    assert [(one.id, one.rows) for one in examples[:2]] == [("S00@S00_1", 1), ("S00@S00_2", 1)]


def test_own_features_are_no_rivals_unless_they_may_be_confounds(planned):
    random = np.random.default_rng(0)
    others = {
        name: random.normal(size=20).round(3) for name in ("Age", "DeviceGain", "SNR", "kind")
    }
    table = measured(0, label=PEOPLE.label, ivw=np.arange(20) // 3, **others)
    corpus = planned(table, table.drop(columns="label"), categorical="kind").corpora["clinic"]
    assert corpus.assumptions.features == ("f0", "f1", "f2")
    assert corpus.examples[0].attributes.keys() == {"age", "devicegain", "snr", "kind", "ivw"}
    assert len(corpus.problems) == 1


@pytest.mark.parametrize("weeks", [(0, 8), ("baseline", 8)])
def test_a_transfer_between_tables_of_which_one_has_visits(study, planned, weeks):
    labels = both(PEOPLE.assign(week=weeks[0]), PEOPLE.assign(week=weeks[1]))
    others = PEOPLE.assign(speaker="B" + PEOPLE.speaker)
    others.to_csv(study.folder / "b.csv", index=False)
    features = both(measured(0, week=weeks[0]), measured(1, week=weeks[1]))
    features = both(features, measured(2).assign(speaker=others.speaker))
    planned(labels, features, columns={"visit": "week"})
    study.set(
        corpora=study.keys["corpora"] | {"b": {"format": "manifest", "path": "b.csv"}},
        transfer=[{"train": "clinic", "test": "b"}, {"train": "b", "test": "clinic"}],
    )
    results = study.run_serially()
    assert set(results.trials.status) == {"done"}
    tested = results.predictions.corpus.value_counts()
    assert (tested["clinic->b"], tested["b->clinic"]) == (20, 40)


def attributes(plan):
    return {one.speaker: one.attributes for one in plan.corpora["clinic"].examples}


def test_facts_that_only_the_feature_table_has_are_rivals(planned):
    ages, sites = np.arange(20) + 30, ["ward", "campus"] * 10
    features = measured(0, Age=ages, site=sites, phone_rate=np.arange(20) / 7)
    assert attributes(planned(PEOPLE, features))["S01"] == {"age": 31, "site": "campus"}
    older = planned(PEOPLE, features, keep={"age": ">= 34"}, ignore=["site"])
    assert attributes(older) == {f"S{n:02}": {"age": 30 + n} for n in range(4, 20)}
    assert older.corpora["clinic"].assumptions.ignored == ("site",)


@pytest.mark.parametrize("name", ["wav/{}.wav", "C:\\study\\wav\\{}.WAV", "'{}'"])
@pytest.mark.parametrize("has_audio", [True, False])
def test_a_feature_table_may_name_recordings(planned, name, has_audio):
    stems = [f"take{19 - n}" for n in range(20)] if has_audio else PEOPLE.speaker
    labels = PEOPLE.assign(audio=[f"wav/{stem}.wav" for stem in stems]) if has_audio else PEOPLE
    by_file = measured(0, file=[name.format(stem) for stem in stems]).drop(columns="speaker")
    assert keys(planned(labels, by_file[::-1])) == keys(planned(labels, measured(0)))


def test_rows_of_recordings_that_keep_left_out_are_not_used(planned):
    tasks = [PEOPLE.assign(task=task, audio=task + "/" + PEOPLE.speaker + ".wav") for task in "ab"]
    rows = [measured(n, file=one.audio).drop(columns="speaker") for n, one in enumerate(tasks)]
    expected = keys(planned(PEOPLE, measured(1)))
    assert keys(planned(both(*tasks), both(*rows), keep={"task": "b"})) == expected


def test_one_table_may_hold_ids_labels_and_features(study, planned):
    expected = keys(planned(PEOPLE, measured(0)))
    table = measured(0, label=PEOPLE.label, ill=PEOPLE.label)
    with pytest.raises(BadInput, match="'ill'"):
        planned(PEOPLE, table, path="features.csv")
    assert keys(planned(PEOPLE, table, path="features.csv", ignore=["ill"])) == expected


@pytest.mark.parametrize(("title", "noise"), [("motor_UPDRS", 20), ("clinician", 2)])
def test_a_second_rating_among_the_features_is_warned_of(planned, title, noise):
    scores = np.arange(20.0)
    labels = PEOPLE.drop(columns="label").assign(total_UPDRS=scores)
    rating = scores + np.random.default_rng(0).normal(0, noise, 20)
    options = {"columns": {"label": "total_UPDRS"}, "threshold": 10}
    plan = planned(labels, measured(0, **{title: rating}), **options)
    problems = plan.corpora["clinic"].problems
    (warning,) = [one for one in problems if one.kind is ProblemKind.SECOND_RATING]
    assert f" {title} " in warning.what
