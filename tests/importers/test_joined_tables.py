"""A study in several tables. The reference is the same study in one."""

import random

import pandas as pd
import pytest

from depool_ray.errors import BadInput
from depool_ray.problems import ProblemKind


def facts(corpus):
    return {one.id: (one.label, one.attributes) for one in corpus.examples}


def join(shelf, main, *others, **options):
    names = [f"other{number}.csv" for number in range(len(others))]
    for name, text in zip(names, others, strict=True):
        shelf.write(name, text)
    return shelf.read(main, **{"kinds": (), "tables": names} | options)


@pytest.mark.parametrize("seed", range(20))
def test_columns_dealt_out_to_tables_read_as_one_table(shelf, seed):
    draw = random.Random(seed)
    people = pd.DataFrame({"speaker": [f"{n:03}" for n in range(12)]})
    people["age"] = [draw.randint(20, 70) + 0.125 for _ in range(12)]
    people["site"] = [draw.choice("AB") for _ in range(12)]
    whole = people.merge(pd.DataFrame({"week": [0, 8]}), how="cross")
    whole["phq"] = [draw.randint(0, 20) for _ in range(24)]
    options = {"columns": {"label": "phq", "visit": "week"}, "threshold": 10}
    expected = facts(shelf.read(whole.to_csv(index=False), kinds=(), **options))

    tables = [people[["speaker", "age"]], people[["speaker", "site"]]]
    tables.append(whole[["speaker", "week", "phq"]])
    main, *others = draw.sample(tables, 3)
    saved = []
    for table in others:
        respell = draw.choice([str, int, "sub-{}".format])
        table = table.assign(speaker=table.speaker.map(respell)).sample(frac=1, random_state=seed)
        table = table.rename(columns={"speaker": draw.choice(["speaker", "Participant ID"])})
        separator, decimal = draw.choice([",.", ";,"])
        saved.append(table.to_csv(index=False, sep=separator, decimal=decimal))
    assert facts(join(shelf, main.to_csv(index=False), *saved, **options)) == expected


def test_people_on_one_side_only_are_listed(shelf):
    corpus = join(shelf, "speaker,label\nann,1\nbob,0\n", "speaker,age\nann,30\ncat,40\n")
    assert facts(corpus) == {"ann": (1, {"age": 30}), "bob": (0, {})}
    assert [problem.what.split(": ")[1] for problem in corpus.problems] == ["bob", "cat"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("speaker,age\na,30\na,31\n", "row 2 and row 3"),
        ("speaker,label\na,0\n", "column 'label'"),
        ("speaker,age\nz,30\n", r"\(z\)"),
        ("who,age\na,30\n", "no column 'speaker'"),
    ],
)
def test_a_join_that_could_go_wrong_is_refused(shelf, other, message):
    with pytest.raises(BadInput, match=message):
        join(shelf, "speaker,label\na,1\n", other)


def test_a_recording_is_never_given_to_two_visits(shelf):
    scores = "speaker,week,label\na,0,1\na,8,0\n"
    with pytest.raises(BadInput, match="row 2 and row 3"):
        join(shelf, "speaker,audio\na,a.wav\n", scores, columns={"visit": "week"})


def test_a_wrong_label_is_named_in_its_own_table(shelf):
    with pytest.raises(BadInput, match=r"other0.csv, row 3"):
        join(shelf, "speaker\na\n", "speaker,label\nb,1\na,maybe\n")


def test_attributes_that_clash_are_both_kept(shelf):
    main = "speaker,label,age,sex\na,1,30,F\nb,0,40,\n"
    corpus = join(shelf, main, "speaker,age,sex\na,31,f\nb,40,F\n")
    assert facts(corpus) == {
        "a": (1, {"age": 30, "sex": "F", "age (other0.csv)": 31}),
        "b": (0, {"age": 40, "sex": "F", "age (other0.csv)": 40}),
    }
    assert [problem.where for problem in corpus.problems] == ["other0.csv, column age"]


def test_a_table_may_be_joined_on_the_file_or_the_person(shelf):
    main = "speaker,file\na_1,x.wav\nb_1,y.wav\n"
    others = "file,label\ny.wav,0\nx.wav,1\n", "speaker,age\nb,50\na,30\n"
    corpus = join(shelf, main, *others, columns={"audio": "file"}, person="{person}_*")
    assert facts(corpus) == {"a": (1, {"age": 30}), "b": (0, {"age": 50})}


EVENTS = "speaker,event,age,label\na,intake,30,\na,w1,,1\na,w8,,0\nb,intake,60,\nb,w1,,0\n"


@pytest.mark.parametrize("main", [None, "speaker\na\nb\n", "speaker,event\na,w1\nb,w1\n"])
def test_the_enrolment_row_gives_its_facts_though_keep_drops_it(shelf, main):
    def read(**keep):
        keep = {"event": "w1"} | keep
        if main is None:
            return shelf.read(EVENTS, kinds=(), keep=keep)
        return join(shelf, main, EVENTS, keep=keep)

    assert {one.id: (one.label, one.attributes["age"]) for one in read().examples} == {
        "a": (1, 30),
        "b": (0, 60),
    }
    assert [one.id for one in read(age=">= 50").examples] == ["b"]


def test_every_column_and_file_is_accounted_for(shelf):
    shelf.touch("a.wav")
    turns = shelf.write("a.txt", "start,end\n0,5\n")
    main = "ID,start,turns,notes,blank,secret\na,2024-03-01,12,some words,,x\n"
    options = {"audio": "{speaker}.wav", "turns": "{speaker}.txt", "ignore": ["secret"]}
    options |= {"columns": {"speaker": "ID"}, "kinds": ["speech"]}
    corpus = join(shelf, main, "ID,label\na,1\n", **options)
    used = {name for name, use in corpus.uses.items() if use.startswith("used")}
    assert used == {
        *("table.csv, ID", "table.csv, start", "table.csv, turns", "table.csv, notes"),
        *("other0.csv, ID", "other0.csv, label"),
    }
    assert corpus.uses.keys() - used == {f"table.csv, {t}" for t in ("blank", "secret")}
    assert corpus.files == {turns, turns.parent / "table.csv", turns.parent / "other0.csv"}
    assert [(turn.start, turn.end) for turn in corpus.examples[0].turns] == [(0, 5)]
    assert ProblemKind.SKIPPED not in [problem.kind for problem in corpus.problems]


def test_a_wide_export_is_read(shelf):
    titles = ",".join(f"item_{number}" for number in range(5000))
    corpus = shelf.read(f"{titles},speaker,label\n{',' * 5000}a,1\n", kinds=())
    assert facts(corpus) == {"a": (1, {})}
    assert len(corpus.uses) == 5002
