import pytest

from depool_ray.errors import BadInput
from depool_ray.problems import Exclusion
from tests.importers.manifests import listed

VISITS = "speaker,label,week,age,site\na,14,0,30,x\na,4,8.0,,x\nb,7,0,40,x\nb,,8,,x\nc,NA,0,50,x\n"


def scores(*values):
    return "speaker,label\n" + "".join(f"p{n},{value}\n" for n, value in enumerate(values))


def targets(corpus):
    return {example.id: (example.label, example.score) for example in corpus.examples}


def test_each_visit_is_an_example_with_its_own_target(shelf):
    corpus = shelf.read(VISITS, [], columns={"visit": "Week"}, threshold=10)
    assert targets(corpus) == {"a@0": (1, 14), "a@8": (0, 4), "b@0": (0, 7)}
    assert corpus.examples[1].attributes == {"age": 30, "site": "x", "visit": 1}
    assert corpus.excluded == {"c": Exclusion.NO_LABEL}


@pytest.mark.parametrize("options", [{"threshold": 10}, {"task": "severity"}])
def test_two_labels_without_a_visit_column_are_refused(shelf, options):
    with pytest.raises(BadInput, match=r"speaker a has conflicting labels.*\{visit: COLUMN\}"):
        shelf.read(VISITS, [], **options)


def test_under_severity_the_label_column_is_the_score(shelf):
    corpus = shelf.read(scores(0, '"2,5"', 24, "None"), [], "severity")
    assert targets(corpus) == {"p0": (None, 0), "p1": (None, 2.5), "p2": (None, 24)}


@pytest.mark.parametrize(
    ("labels", "options"), [("010", {}), (["HC", "MDD", "HC"], {}), ("123", {"positive": 1})]
)
def test_severity_without_scores_is_refused_with_the_fix(shelf, labels, options):
    rows = "".join(f"p{n},{label},{n}\n" for n, label in enumerate(labels))
    with pytest.raises(BadInput, match=r"needs scores.*`columns: \{label: \w+\}`"):
        shelf.read("speaker,label,HAM-D\n" + rows, [], "severity", **options)


def test_a_copy_of_the_score_is_a_rival_until_the_grid_calls_it_an_outcome(shelf):
    rows = [
        f"p{s},{s},{int(s >= 10)},{100 - 4 * s},{int(s >= 10)},{s % 5}" for s in range(0, 24, 3)
    ]
    text = "\n".join(["speaker,PHQ,label,wellbeing,site,item", *rows])
    options = {"columns": {"label": "PHQ"}, "threshold": 10, "ignore": "Item"}
    roles = [column.role for column in shelf.read(text, [], **options).columns]
    assert roles == ["rival", "rival", "rival", "ignored"]
    corpus = shelf.read(text, [], outcomes=["label", "Well-being"], **options)
    assert [column.role for column in corpus.columns] == ["outcome", "outcome", "rival", "ignored"]


@pytest.mark.parametrize("spelling", ["#NULL!", "UNK", "Unknown", "<NA>", "#DIV/0!", "\u2014"])
@pytest.mark.parametrize("options", [{}, {"threshold": 1}, {"positive": 1}])
def test_spellings_of_missing_are_skipped_and_listed(shelf, spelling, options):
    corpus = shelf.read(scores(0, 1, spelling), [], **options)
    assert [example.label for example in corpus.examples] == [0, 1]
    assert listed(corpus) == [("table.csv, row 4", "skipped")]


@pytest.mark.parametrize("code", [999, 99, 888, 9998, -99, -9, -1])
def test_a_score_that_looks_like_a_code_is_refused_until_the_grid_says(shelf, code):
    text = scores(0, 7, 21, f"{code}.0")
    with pytest.raises(BadInput, match=rf"row 5: .*`missing: \[{code}\]`.*`missing: \[\]`"):
        shelf.read(text, [], "severity")
    assert shelf.read(text, [], "severity", missing=code).excluded == {"p3": Exclusion.NO_LABEL}
    assert shelf.read(text, [], "severity", missing=[]).examples[3].score == code


def test_listing_one_code_does_not_let_another_through(shelf):
    with pytest.raises(BadInput, match=r"`missing: \[x, 999\]`"):
        shelf.read(scores(0, 12, "x", 999), [], threshold=10, missing=["x"])


@pytest.mark.parametrize(
    "values", [(30, 55, 80, 99, 88), (-9, -3, -1, 4), (100, 700, 999), (66, 77, 88)]
)
def test_real_scores_that_are_shaped_like_codes_are_kept(shelf, values):
    corpus = shelf.read(scores(*values), [], "severity")
    assert tuple(example.score for example in corpus.examples) == values


def test_a_negative_score_is_never_healthy_unless_the_grid_says_that_it_is_real(shelf):
    text = scores(3, 12, -3, -99)
    assert list(shelf.read(text, [], threshold=10).excluded) == ["p2", "p3"]
    assert shelf.read(text, [], threshold=10, missing=[]).examples[2].label == 0


@pytest.mark.parametrize(
    ("cell", "options", "attributes"),
    [
        ("999", {}, {}),
        ("-9", {}, {}),
        ("UNK", {}, {}),
        ("0", {"missing": [0]}, {}),
        ("999", {"missing": []}, {"age": 999}),
        ("88", {}, {"age": 88}),
    ],
)
def test_a_missing_attribute_is_left_blank_and_listed(shelf, cell, options, attributes):
    rows = "".join(f"p{age},1,{age}\n" for age in range(20, 26))
    corpus = shelf.read(f"speaker,label,age\n{rows}last,1,{cell}", [], **options)
    assert corpus.examples[0].attributes == {"age": 20}
    assert corpus.examples[-1].attributes == attributes
    assert len(corpus.problems) == (0 if attributes else 1)


TASKS = (
    "speaker,label,Task,take,text\na,1,Reading,1,one\na,1,talk,1,two\nb,0,count,1.0,x\nb,?,talk,2,y"
)


def test_keep_counts_the_rows_and_speakers_that_it_leaves_out(shelf):
    corpus = shelf.read(TASKS, ["text"], keep={"task": ["reading", "talk"], "take": 1})
    assert [example.text for example in corpus.examples] == ["one two"]
    assert (corpus.rows_filtered, corpus.excluded) == (2, {"b": Exclusion.FILTERED})


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ({"tsak": "talk"}, "'tsak'.*mean 'Task'"),
        ({"task": ["talk", "readng"]}, "'readng'.*mean 'Reading'"),
        ({"task": "count", "take": 2}, "no row passes"),
        ({"text": "tw"}, "Check its spelling.$"),
    ],
)
def test_a_filter_that_finds_nothing_is_refused(shelf, keep, message):
    with pytest.raises(BadInput, match=message):
        shelf.read(TASKS, ["text"], keep=keep)


def test_a_table_of_labels_alone_serves_only_tables_of_features(shelf):
    assert shelf.read(scores(0, 1), []).problems == []
    with pytest.raises(BadInput, match=r"'audio' or 'text'.*wav/\{speaker\}\.wav"):
        shelf.read(scores(0, 1))


def test_one_column_may_be_both_the_speaker_and_the_audio(shelf):
    shelf.touch("a.wav")
    corpus = shelf.read("file,label\na.wav,1", columns={"speaker": "file", "audio": "file"})
    assert shelf.files(corpus) == {"a.wav": ["a.wav"]}
