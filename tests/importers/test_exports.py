"""Tables as survey tools, spreadsheets and statistics programs leave them."""

import csv
import gzip
import io
import uuid

import openpyxl
import pandas as pd
import pytest

from depool_ray.errors import BadInput
from depool_ray.importers.tables import cells

PEOPLE = pd.DataFrame({"speaker": ["007", "b", "c"], "label": [1, 0, 1], "age": [30, None, 41.5]})
FACTS = {"007": (1, {"age": 30}), "b": (0, {}), "c": (1, {"age": 41.5})}


def facts(shelf, content, path="table.csv", **options):
    corpus = shelf.read(content, kinds=(), path=path, **options)
    return {one.id: (one.label, one.attributes) for one in corpus.examples}


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "t.parquet": lambda: PEOPLE.set_index("speaker").to_parquet(),
    "t.dta": lambda: saved(lambda file: PEOPLE.to_stata(file, write_index=False)),
    "t.tsv.gz": lambda: gzip.compress(PEOPLE.to_csv(sep="\t", index=False).encode()),
    "t.jsonl.gz": lambda: gzip.compress(PEOPLE.to_json(orient="records", lines=True).encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_other_formats_read_as_the_same_table_or_are_refused_when_damaged(shelf, name):
    content = FILES[name]()
    assert facts(shelf, content, name) == FACTS
    with pytest.raises(BadInput, match=f"{name} is not a (Parquet|Stata|gzip)"):
        facts(shelf, content[: len(content) // 2], name)


@pytest.mark.parametrize("name", ["t.parquet", "t.dta"])
def test_a_float32_score_at_the_threshold_is_positive(shelf, name):
    table = PEOPLE.assign(label=pd.Series([0.7, 0.6, 0.9], dtype="float32"))
    save = table.to_parquet if name == "t.parquet" else table.to_stata
    corpus = shelf.read(saved(save), kinds=(), path=name, threshold=0.7)
    assert [(one.label, one.score) for one in corpus.examples] == [(1, 0.7), (0, 0.6), (1, 0.9)]


def test_two_values_of_a_stata_column_may_share_a_label(shelf):
    table = PEOPLE.assign(label=[1, 0, 2])
    labels = {"label": {0: "well", 1: "ill", 2: "ill"}}
    content = saved(lambda file: table.to_stata(file, write_index=False, value_labels=labels))
    corpus = shelf.read(content, kinds=(), path="t.dta", positive="ill")
    assert [one.label for one in corpus.examples] == [1, 0, 1]


def test_a_format_that_is_not_read_is_named(shelf):
    with pytest.raises(BadInput, match="SPSS"):
        facts(shelf, b"$FL2", "t.sav")


def test_a_small_file_cannot_unpack_past_the_limit(shelf):
    location = shelf.write("t.csv.gz", gzip.compress(b"a,b\n" * 10_000))
    with pytest.raises(BadInput, match="unpacks"):
        next(cells.read_sheets(location, limits=cells.Limits(bytes=1000)))


@pytest.mark.parametrize("limit", ["rows", "columns", "cells"])
def test_a_text_file_over_a_limit_is_refused_before_it_is_split(shelf, limit):
    location = shelf.write("t.csv", "a,b,c,d\n" * 4)
    with pytest.raises(BadInput, match="limit"):
        next(cells.read_sheets(location, limits=cells.Limits(**{limit: 3})))


def test_a_merged_cell_holds_for_its_rows_and_a_merged_title_is_one_cell(shelf):
    workbook = openpyxl.Workbook()
    rows = [["My study"], ["speaker", "label", "site"], ["a", 1, "ward"], ["b"], ["c", 0], ["d", 0]]
    for row in rows:
        workbook.active.append(row)
    for merged in ("A1:C1", "B3:B4", "C3:C5"):
        workbook.active.merge_cells(merged)
    ward = {"site": "ward"}
    expected = {"a": (1, ward), "b": (1, ward), "c": (0, ward), "d": (0, {})}
    assert facts(shelf, saved(workbook.save), "t.xlsx") == expected


QUESTIONS = ["Response ID", "Your number,\nas on your card", "Ill?"]
IMPORT_IDS = [f'{{"ImportId":"QID{number}"}}' for number in range(3)]


@pytest.mark.parametrize("extra", [[QUESTIONS, IMPORT_IDS], [QUESTIONS], [IMPORT_IDS]])
def test_the_extra_header_rows_of_qualtrics_are_no_data(shelf, extra):
    file = io.StringIO()
    csv.writer(file).writerows([["ResponseId", "speaker", "label"], *extra, ["R_1", "a", 1]])
    assert facts(shelf, file.getvalue()) == {"a": (1, {"responseid": "R_1"})}


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%MZ"]
)
def test_dates_stay_attributes_in_one_form(shelf, form):
    days = pd.date_range("2024-01-10", periods=6)
    table = pd.DataFrame({"speaker": list("abcdef"), "label": 1, "seen": days.strftime(form)})
    read = facts(shelf, table.to_csv(index=False))
    assert [own["seen"] for _, own in read.values()] == [f"2024-01-1{n}" for n in range(6)]


def test_a_date_that_could_be_two_is_not_guessed(shelf):
    rows = "".join(f"p{n},1,0{n}/02/2024\n" for n in range(1, 9))
    with pytest.raises(BadInput, match=r"'seen'.*dates as 2024-01-31"):
        shelf.read("speaker,label,seen\n" + rows, kinds=())


def test_ids_may_be_uuids(shelf):
    ids = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))) for number in range(4)]
    shelf.touch(*(f"sub-{name}/sub-{name}_story.wav" for name in ids))
    shelf.write("ages.csv", "id,age\n" + "".join(f"{name.upper()},30\n" for name in ids))
    table = "speaker,label\n" + "".join(f"{name},1\n" for name in ids)
    corpus = shelf.read(table, audio="**/*{speaker}*.wav", tables=["ages.csv"])
    assert shelf.files(corpus) == {name: [f"sub-{name}/sub-{name}_story.wav"] for name in ids}
    assert all(example.attributes == {"age": 30} for example in corpus.examples)


def test_a_closing_row_of_totals_is_no_speaker(shelf):
    assert facts(shelf, "speaker,label\na,1\nb,0\nTotal:,1\n").keys() == {"a", "b"}
