"""Who is who: `same`, `person` and `distinct`, numbered ids, and the order of visits."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from depool_ray import BadInput
from depool_ray.analysis.results import Results
from depool_ray.dates import visit_orders
from depool_ray.grid.typed_yaml import as_typed, parse_yaml
from depool_ray.plan.describe import stored_plan
from depool_ray.problems import LEAK_KINDS, ProblemKind
from depool_ray.study import measuring
from depool_ray.study.ids import find_numbered_ids
from depool_ray.study.stored import read_recordings, write_recordings
from depool_ray.voices.doubles import VoicePair
from tests.plan.test_designs import add_second_site
from tests.tiny import Study, invoke


def lines_in(action):
    """The lines of a grid that a problem's action offers, as options."""
    return [parse_yaml(line, "") for line in re.findall(r"`(\w+: [^`]+)`", action)]


def corpus_of(study, **options):
    study.save_manifest()
    return stored_plan(study.set_corpus(**options).plan()).corpora["clinic"]


def leaks_in(corpus):
    return [problem for problem in corpus.problems if problem.kind in LEAK_KINDS]


@pytest.fixture
def clinic(tmp_path):
    return Study(tmp_path, speakers=24).set(heads=["linear"], folds=5)


def test_a_chain_of_same_ids_gives_the_trials_of_a_table_with_one_id(clinic):
    joined = stored_plan(clinic.set_corpus(same=[["0004", "0002"], ["0006", "0002"]]).plan())
    assert joined.corpora["clinic"].assumptions.same == 1
    clinic.rows[2]["speaker"] = clinic.rows[6]["speaker"] = "0004"
    clinic.save_manifest()
    assert joined.trial_keys() == stored_plan(clinic.set_corpus().plan()).trial_keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"same": ["0000", "0001"]}, "different labels"),
        ({"same": [["0000", "0099"]]}, "id '0099'"),
        ({"distinct": [["0000", "0099"]]}, "id '0099'"),
        ({"same": [["0000"]]}, "two ids"),
        ({"same": ["0000", "0002"], "distinct": ["0002", "0000"]}, "one speaker"),
        ({"same": ["0000", "0002"], "speakers": ["0002", "0001"]}, "only some"),
        ({"same": ["0000", "0002"], "splits": "splits.csv"}, "two roles"),
        ({"person": "{person}_*"}, "none of the ids"),
        ({"person": "{speaker}_*"}, "once, in quotes"),
        ({"person": {"person": None}}, "once, in quotes"),
    ],
)
def test_what_is_ambiguous_is_refused(study, options, message):
    (study.folder / "splits.csv").write_text("speaker,role\n0000,train\n0002,test\n")
    with pytest.raises(BadInput, match=message):
        study.set_corpus(**options).plan()


def test_ids_that_differ_count_by_their_mean_and_may_be_visits(clinic):
    for number, row in enumerate(clinic.rows):
        row |= {"age": 20 + number, "week": 8 * (number == 0)}
    corpus = corpus_of(clinic, same=["0002", "0000"])
    assert {one.id: one.attributes["age"] for one in corpus.examples}["0002"] == 21
    first, second, *_ = corpus_of(clinic, same=["0000", "0001"], columns={"visit": "week"}).examples
    assert [(one.id, one.label) for one in (first, second)] == [("0000@0", 1), ("0000@8", 0)]


def test_splits_and_themes_follow_the_joined_speaker(clinic):
    roles = ["train", "validation", "test"]
    splits = [{"speaker": f"{n:04}", "role": roles[n % 3]} for n in range(1, 24)]
    pd.DataFrame(splits).to_csv(clinic.folder / "splits.csv", index=False)
    clinic.rows = [row | {"theme": theme} for row in clinic.rows for theme in "ab"]
    clinic.save_manifest()
    for cohort in clinic.set_corpus(same=["0000", "0002"], splits="splits.csv").plan().cohorts:
        assert (len(cohort.members), len(cohort.members[0].spans)) == (23, 2)
        assert (cohort.folds.roles[0]["0000"], cohort.corpus.assumptions.same) == ("test", 1)


@pytest.mark.parametrize(
    "shape",
    ["S{:02}_{}", "S{:02}-{}", "S{:02}_rec{}", "S{:02}rec{}", "{}_p{}.mp3", "HC_{}_{}", "{} ({})"],
)
def test_numbered_ids_are_a_leak_until_either_line_is_added(clinic, shape):
    for number, row in enumerate(clinic.rows):
        row["speaker"] = shape.format(number % 12, 1 + number // 12)
        shutil.move(clinic.folder / row.pop("audio"), clinic.folder / f"{row['speaker']}.wav")
    files = {"audio": "{speaker}.wav"}
    (leak,) = leaks_in(corpus_of(clinic, **files))
    assert (leak.kind, len(leak.speakers)) == (ProblemKind.NUMBERED_IDS, 24)
    assert "person: " in invoke(*clinic.arguments("check")).stderr
    joined, parted = (corpus_of(clinic, **files, **line) for line in lines_in(leak.action))
    assert (len(joined.examples), joined.assumptions.same, leaks_in(joined)) == (12, 12, [])
    assert (len(parted.examples), parted.assumptions.distinct, leaks_in(parted)) == (24, 12, [])


def test_a_first_recording_without_a_number_is_joined_by_name(clinic):
    for number, row in enumerate(clinic.rows):
        row["speaker"] = f"{['HC', 'MDD'][number % 2]}_{number % 12}{'_2' * (number >= 12)}"
    (leak,) = leaks_in(corpus_of(clinic))
    assert len(corpus_of(clinic, **lines_in(leak.action)[0]).examples) == 12
    with pytest.raises(BadInput, match="same ending"):
        corpus_of(clinic, person="{person}_*")


@pytest.mark.parametrize("seed", range(20))
def test_ids_of_different_people_are_no_leak(seed):
    random = np.random.default_rng(seed)
    labels = (random.random(120) < random.choice([0.1, 0.5])).tolist()
    for names in (
        [f"{'MDD' if label else 'HC'}_{n:02}" for n, label in enumerate(labels)],
        [f"site{n % 3}_{'MDD' if label else 'HC'}_{n:02}" for n, label in enumerate(labels)],
        [str(n) for n in range(120)],
        [f"P{n:03}" for n in range(120)],
        *[[f"site{n // size}_{n % size}" for n in range(120)] for size in (2, 4, 30)],
    ):
        assert find_numbered_ids(dict(zip(names, labels, strict=True))) is None, names[:3]


def test_look_alike_ids_are_answered_and_shared_audio_is_not(clinic):
    clinic.rows[5]["speaker"] = "3.0"
    (leak,) = leaks_in(corpus_of(clinic))
    same, distinct = lines_in(leak.action)
    assert leaks_in(corpus_of(clinic, **same)) == leaks_in(corpus_of(clinic, **distinct)) == []
    clinic.rows[5]["audio"] = clinic.rows[3]["audio"]
    assert [one.kind for one in leaks_in(corpus_of(clinic, **distinct))] == ["shared-audio"]


def hear_alike(monkeypatch, *pairs):
    """Tones have no voice, so the screen is told which of them sound alike."""

    def screen(_measurements, speaker_of):
        return [VoicePair(*pair, 0.9) for pair in pairs if set(pair) <= set(speaker_of.values())]

    monkeypatch.setattr(measuring, "same_voice_pairs", screen)


def test_a_voice_is_a_leak_only_across_roles_and_until_it_is_answered(study, monkeypatch):
    roles = study.set(heads=["linear"]).plan().cohorts[0].folds.roles[0]
    train = [speaker for speaker in roles if roles[speaker] == "train"]
    tested = next(speaker for speaker in roles if roles[speaker] == "test")
    hear_alike(monkeypatch, train[:2], (train[2], tested))
    results = study.run_serially()
    assert results.leaks.speakers.tolist() == [(train[2], tested)]
    assert results.problems.kind.tolist() == ["note", "same-voice"]

    study.set_corpus(**lines_in(results.problems.action[1])[1])
    monkeypatch.setattr(measuring, "same_voice_pairs", None)
    assert not study.work()
    assert study.run_serially().leaks.empty
    assert len(study.set_corpus().run_serially().leaks) == 1


def test_distinct_does_not_answer_the_same_samples(study, monkeypatch):
    copies = [VoicePair("0002", "0005", 1.0, identical=True)]
    monkeypatch.setattr(measuring, "same_voice_pairs", lambda *_: copies)
    study.set(heads=["linear"]).set_corpus(distinct=["0002", "0005"])
    assert study.run_serially().leaks.kind.tolist() == ["conflicting-labels"]


def test_a_transfers_pair_of_format_2_gets_its_other_speaker(study, monkeypatch):
    hear_alike(monkeypatch, ("test:b1", "train:0003"))
    run = add_second_site(study.set(heads=["linear"])).run_serially().folder
    measured = read_recordings(run)
    for corpus in measured.values():
        corpus.same_voices[:] = [replace(pair, speakers=("b1",)) for pair in corpus.same_voices]
    write_recordings(run, measured)
    assert Results.open(study.out).leaks.speakers.tolist() == [("b1",)]
    study.keys["corpora"]["b"]["distinct"] = ["b1", "clinic:0003"]
    assert study.set().run_serially().leaks.empty


def test_a_voice_in_both_corpora_of_a_transfer_is_answered_in_either(study, monkeypatch):
    hear_alike(monkeypatch, ("test:b1", "train:0003"))
    results = add_second_site(study.set(heads=["linear"])).run_serially()
    assert results.leaks.values.tolist() == [["clinic->b", "same-voice", ("b1",)]]
    (line,) = lines_in(results.problems.action.iloc[-1])
    corpora = study.keys["corpora"]
    for name, options in [("b", line), ("clinic", {"distinct": ["0003", "b1"]})]:
        answered = study.set(corpora=corpora | {name: corpora[name] | options}).run_serially()
        assert answered.leaks.empty
        assert answered.stored_plan.corpora["clinic->b"].assumptions.distinct == 1
    with pytest.raises(BadInput, match="'b:b77'"):
        study.set(corpora=corpora | {"b": corpora["b"] | {"distinct": ["b1", "b:b77"]}}).plan()


@pytest.mark.parametrize("name", ["0036", "1.10", "1e3", "null", "true", "a, b", "x\u200b", "[é]"])
def test_an_offered_id_reads_back_as_itself(name):
    assert str(parse_yaml(as_typed([name]), "")[0]) == name


@pytest.mark.parametrize(
    ("listed", "orders"),
    [
        (["pre", "post", "follow-up"], [0, 1, 2]),
        (["12", "-1", "8"], [2, 0, 1]),
        (["V10", "v2"], [1, 0]),
        (["ses-2", "ses-1"], [1, 0]),
        (["week 8", "month 6"], [0, 1]),
        (["2024-03-01 10:00:00", "2023-12-31"], [1, 0]),
        (["01.03.2024", "13.02.2024"], [1, 0]),
        (["1 Mar 2024", "2 Feb 2024"], [1, 0]),
        (["01/03/2024", "02/02/2024"], [0, 1]),
    ],
)
def test_visits_go_by_number_or_date_or_else_as_listed(listed, orders):
    order = visit_orders([("a", visit) for visit in listed])
    assert [order["a", visit] for visit in listed] == orders


def test_the_first_visit_is_stored_and_examples_stay_in_order_of_id(study):
    study.rows = [row | {"phase": phase} for row in study.rows for phase in ("pre", "post")]
    study.rows[2]["audio"] = ""
    examples = corpus_of(study, columns={"visit": "phase"}).examples
    expected = [("0000@post", 1), ("0000@pre", 0), ("0001@post", 0)]
    assert [(one.id, one.visit_order) for one in examples[:3]] == expected
