import numpy as np
import pandas as pd
import pytest

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.features.cells import read_feature_table
from depool_ray.importers.features.reader import with_feature_tables
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example

SCORES = np.random.default_rng(0).permutation(24).astype(float)
LABELS = (SCORES >= 10).astype(int)
SPEAKERS = [f"{number:03}" for number in range(24)]
EXAMPLES = [Example(*row[:2], score=row[2]) for row in zip(SPEAKERS, LABELS, SCORES, strict=True)]


def features(columns=3, seed=0):
    values = np.random.default_rng(seed).normal(0, 100, (24, columns)).round(4)
    return pd.DataFrame(values).add_prefix("f").assign(speaker=SPEAKERS)


@pytest.fixture
def load(tmp_path):
    def load(table, examples=EXAMPLES, options=None, **saving):
        path = tmp_path / "features.csv"
        if isinstance(table, str):
            path.write_text(table)
        else:
            table.to_csv(path, **{"index": False} | saving)
        spec = Manifest(format="manifest", path="", **options or {})
        problems = []
        tables = {"t": read_feature_table(Location.parse(path), spec, [], problems)}
        corpus = with_feature_tables(Corpus(examples), tables, spec, "c", problems)
        return corpus.features["t"].rows[None], corpus.problems

    return load


@pytest.mark.parametrize("seed", range(12))
def test_any_way_of_saving_gives_the_numbers_that_were_saved(load, seed):
    generator = np.random.default_rng(seed)
    table = features(5, seed)
    expected = table.drop(columns="speaker").to_numpy(np.float32)
    separator, decimal = [",.", ";,", "\t.", "\t,"][seed % 4]
    rows, _ = load(
        table.rename(columns={"speaker": "Subject No"}).sample(frac=1, random_state=seed),
        options={"columns": {"speaker": "subject_no"}},
        sep=separator,
        decimal=decimal,
        index=bool(generator.integers(2)),
        encoding=str(generator.choice(["utf-8-sig", "utf-16"])),
    )
    assert rows["000"].dtype == np.float32
    np.testing.assert_array_equal(np.concatenate([rows[name] for name in SPEAKERS]), expected)


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_a_spreadsheets_formats_of_negative_numbers_are_numbers(load, negative):
    table = features()
    expected, _ = load(table)
    rows, problems = load(
        table, float_format=lambda x: f"{x:.4f}" if x >= 0 else negative.format(f"{-x:.4f}")
    )
    assert problems == []
    for name in SPEAKERS:
        np.testing.assert_array_equal(rows[name], expected[name])


def test_a_table_as_wide_as_compare_is_read(load):
    rows, problems = load(features(6400))
    assert (rows["023"].shape, problems) == ((1, 6400), [])


def test_rows_are_clips_and_visits_are_examples(load):
    examples = [Example("a", 1, visit="0"), Example("a", 0, visit="8")]
    text = "speaker,week,f\na,0,1\na,8.0,2\na,0,3\n"
    rows, _ = load(text, examples, {"columns": {"visit": "week"}})
    assert {name: value.tolist() for name, value in rows.items()} == {
        "a@0": [[1], [3]],
        "a@8": [[2]],
    }
    with pytest.raises(BadInput, match="no column 'visit'"):
        load("speaker,f\na,1", examples)


def test_other_columns_are_listed_and_left_out(load):
    others = {"group": "x", "Unnamed: 0": range(24), "PHQ8_Sleep": SCORES % 4, "rare": np.nan}
    rows, problems = load(features().assign(**others))
    assert rows["000"].shape == (1, 3)
    assert [problem.what.rpartition("hold ")[2].split(": ", 1)[1] for problem in problems] == list(
        others
    )


@pytest.mark.parametrize(
    "column",
    [
        LABELS,
        1 - LABELS,
        0.5 - 3.2 * LABELS,
        np.where(np.arange(24) % 5, LABELS, np.nan),
        SCORES,
        (1 - SCORES / 24).round(2),
        np.log1p(SCORES),
        SCORES // 5,
    ],
    ids=["label", "inverted", "rescaled", "gaps", "score", "rounded", "logarithm", "bands"],
)
def test_a_column_that_repeats_the_target_is_refused(load, column):
    with pytest.raises(BadInput, match="the column 'jitter' repeats the"):
        load(features().assign(jitter=column))


def test_the_score_is_refused_even_where_the_corpus_has_only_its_label(load):
    examples = [Example(example.speaker, example.label) for example in EXAMPLES]
    with pytest.raises(BadInput, match="'total' repeats the score"):
        load(features().assign(total=SCORES), examples)


def test_a_strong_feature_is_used_and_one_without_error_is_pointed_out(load):
    noise = np.random.default_rng(1).normal(size=24)
    rows, problems = load(features().assign(good=LABELS + noise, perfect=LABELS + noise / 10))
    assert rows["000"].shape == (1, 5)
    assert [problem.what.split(": ")[-1] for problem in problems] == ["perfect"]


def test_missing_cells_are_filled_from_the_same_speaker_and_never_from_others(load):
    examples = [Example(name, 0) for name in "abcde"]
    text = "speaker,f,g\na,1,1\na,--undefined--,1\nb,3,1\nc,20,1\nd,999,1\ne,inf,\n"
    rows, problems = load(text + "z,500,1\n" * 3, examples, {"missing": [999]})
    assert np.isnan(rows.pop("d")[0, 0])
    assert {name: value[:, 0].tolist() for name, value in rows.items()} == {
        "a": [1, 1],
        "b": [3],
        "c": [20],
    }
    assert [problem.kind for problem in problems] == ["skipped", "skipped", "repaired"]


def test_ids_match_despite_lost_zeros_and_the_rest_are_listed(load):
    rows, problems = load(features().assign(speaker=[*range(23), "stranger"]))
    assert list(rows) == SPEAKERS[:23]
    assert [problem.kind for problem in problems] == ["repaired", "skipped"]
    assert "stranger" in problems[1].what
    rows, _ = load("speaker,f\n7,1\n", [Example("07", 0), Example("7", 1)])
    assert list(rows) == ["7"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (features().assign(speaker="x"), r"ids \(x\).*`person`"),
        (features().assign(f0=[*range(23), "1.2.3"]), "row 25: f0 '1.2.3'"),
        (features(0), "no column of numbers"),
        ("speaker,f\n", "has no rows"),
        ("speaker" + ",f" * 20_000, "over the limit"),
    ],
    ids=range(5),
)
def test_an_unusable_table_is_refused(load, table, message):
    with pytest.raises(BadInput, match=message):
        load(table)
