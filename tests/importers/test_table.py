import csv
import io
import random
import zipfile

import openpyxl
import pytest

from depool_ray.errors import BadInput
from depool_ray.importers.tables.cells import Limits, read_sheets
from depool_ray.importers.tables.table import read_cells, read_table, read_tables
from depool_ray.store.location import Location

COLUMNS = {"speaker": ["speaker id"], "score": ["score"]}


@pytest.fixture
def load(tmp_path):
    def load(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Location.parse(tmp_path / name), COLUMNS)

    return load


def values(table):
    return [(row["speaker"], row.number("score")) for row in table]


def workbook_bytes(*sheets, id_format="General"):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
        sheet["A2"].number_format = id_format
    workbook.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("seed", range(40))
def test_any_way_of_saving_gives_the_same_rows(load, seed):
    pick = random.Random(seed).choice
    names = ["0036", "NA", "José", "Müller", "a, b", "c; d", 'the "x"', "two\nlines", "1e3", "p|q"]
    expected = [(name, pick([None, 0, 7, -2.5, 12.25, 1234.5])) for name in names]
    mark, pad = pick(".,"), pick(["", " "])
    rows = [[pick(["Speaker_ID", "speaker id", "SPEAKERID"]), pick(["score", " Score "])]]
    for name, score in expected:
        rows += [[name + pad, pick(["", "NA"]) if score is None else str(score).replace(".", mark)]]
        rows += pick([[], [], [[]], [["", ""]]])
    order, extra = pick([1, -1]), pick([[], [""]])
    rows = pick([[], [["Study, 2024; final"], []]]) + [row[::order] + extra for row in rows]
    csv.writer(
        text := io.StringIO(),
        delimiter=pick(",;\t|"),
        lineterminator=pick(["\n", "\r\n"]),
        quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(rows)
    encoding = pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    assert values(load(text.getvalue().encode(encoding))) == expected


@pytest.mark.parametrize("seed", range(5))
def test_damaged_files_give_rows_or_a_message(load, seed):
    generator = random.Random(seed)
    clean = {
        "table.csv": b'speaker id,score\r\n"a, b",1.5\r\nc,2\r\n',
        "table.xlsx": workbook_bytes([["speaker id", "score"], ["a", 1]]),
    }
    refused = 0
    for name, content in [*clean.items()] * 15:
        damaged = bytearray(content)
        for _ in range(3):
            damaged[generator.randrange(len(damaged))] = generator.choice(b'\0\r\n",;\x81\xff')
        try:
            values(load(bytes(damaged), name))
        except BadInput:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("name", "encoding"),
    [(n, e) for n in ("José", "Müller", "François", "Zoë") for e in ("cp1252", "utf-16", "utf-8")]
    + [(n, e) for n in ("张三", "抑郁", "李四") for e in ("gbk", "utf-16", "utf-8")],
)
def test_short_files_are_decoded(load, name, encoding):
    assert values(load(f"speaker id,score\r\n{name},1\r\n".encode(encoding))) == [(name, 1)]


@pytest.mark.parametrize("seed", range(5))
def test_utf_8_is_never_taken_for_another_encoding(load, seed):
    words = ["déjà", "Åsa", "größe", "São", "\u2019", "€", "°C", "女", "Иван", "Łukasz", "😀"]
    generator = random.Random(seed)
    for _ in range(40):
        names = ["very good day"] * generator.choice([0, 2, 10, 300])
        names.insert(generator.randint(0, len(names)), " ".join(generator.sample(words, 2)))
        text = "speaker id,score\n" + "".join(f"{name},1\n" for name in names)
        assert values(load(text.encode())) == [(name, 1) for name in names]


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("sep=;\nspeaker id;score\na;1,234", 1.234),
        ("speaker id;score\na;1.234,5", 1234.5),
        ("speaker id;score\na;1 234,5", 1234.5),
        ('speaker id,score\na,"1,234.5"', 1234.5),
        ("speaker id,score\ra,1.234\r", 1.234),
        ("speaker id;score\na;1.234", 1.234),
        ('\ufeffspeaker id, score\n "a" , \u22123', -3),
        ("speaker id,score\nspeaker id,score\na,1e1", 10),
        ("speaker id,score\na", None),
        ('speaker id,score,start,takes\na,5.125,0.5,"1,2"', 5.125),
        ('speaker id,score,text\na,1,"so\nwell, maybe, not"', 1),
        ("\ufeffspeaker id,score\na\0,\uff15\uff0e\uff16", 5.6),
    ],
)
def test_numbers_as_people_write_them(load, text, score):
    assert values(load(text)) == [("a", score)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('speaker id,score\na,"1,234"', "row 2: score '1,234' could be"),
        ("speaker id;score\na;2,5\nb;1.234", "row 3: score '1.234' could be"),
        ("speaker id,score\n\na,1_0", "row 3: score '1_0'"),
        ("speaker id,score\na,inf", "not a number"),
        ("speaker id,score\na,1,5", "row 2: 3 cells under 2 columns"),
        ('speaker id,score\n"a,1\nb,2', "row 2: .*quote"),
        ('speaker id,score,text\na,1,"no\nb,0,x\nc,1,left"\nd,0,y', "row 2: .* to 4"),
        ('text\tspeaker id\tscore\r"\ta\t1\r"\tb\t0\rx\tc\t1', "row 2: .* to 3"),
        ("speaker id,scor\na,1", "'score'.*mean 'scor'"),
        ("speaker id,score,Score\na,1,2", "both mean score"),
        ("", "no header row"),
    ],
)
def test_faulty_or_ambiguous_tables_name_the_cause(load, text, message):
    with pytest.raises(BadInput, match=message):
        values(load(text))


@pytest.mark.parametrize(
    ("delimiter", "scores", "other", "expected"),
    [
        (",", ["1,578", "980"], "x", [1578, 980]),
        (",", ["1,578", "2,104"], "0.5", [1578, 2104]),
        (",", ["1,578", "2,104"], "0,5", [1.578, 2.104]),
        (",", ["1,578", "1,234,567"], "x", [1578, 1234567]),
        (",", ["1,578", "120.5"], "0,5", [1578, 120.5]),
        (",", ["1.578", "120"], "1,2", [1.578, 120]),
        ("\t", ["1,578", "0,312"], "0.5", [1.578, 0.312]),
        (";", ["1.578", "980"], "0,5", [1578, 980]),
        (";", ["1.578", "2.000.100"], "x", [1578, 2000100]),
        (",", ["1,578", "2,104"], "x", None),
        (",", ["1,578", "2.5"], "x", None),
        (";", ["1,578", "980"], "x", None),
        (";", ["1.578", "2.104"], "0,5", None),
    ],
)
def test_three_digits_after_a_mark_are_read_only_where_the_file_settles_them(
    load, delimiter, scores, other, expected
):
    rows = [["speaker id", "score", "other"], *(["a", score, other] for score in scores)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    if expected:
        assert [score for _, score in values(load(text.getvalue()))] == expected
    else:
        with pytest.raises(BadInput, match=r"row 2: .* could be 1\.5780 or 1578"):
            values(load(text.getvalue()))


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_table_with_unknown_titles_is_found_under_its_heading(tmp_path, delimiter):
    rows = [
        ["Study, 2024; final"],
        ["Who", "Drugs", "Dose"],
        ["a", "x; y", "1,5"],
        ["b", "", "2,5"],
    ]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    (table,) = read_tables(Location.parse(tmp_path / "t.csv"))
    assert list(table.titles.values()) == rows[1]
    assert [row.number("dose") for row in table] == [1.5, 2.5]


def test_workbooks_give_cells_as_shown_from_the_sheet_with_the_header(load):
    rows = [["speaker id", "score", None], [36, 2.5], ["NA", None], [None, None, "note"], [7.0, 1]]
    content = workbook_bytes([["About this study"]], rows, id_format="0000")
    assert values(load(content, "table.XLSX")) == [("0036", 2.5), ("NA", None), ("7", 1)]


def test_rows_in_a_second_sheet_are_not_left_out_silently(load):
    header = ["speaker id", "score"]
    for sheets in ([[header], [header, ["a", 1]]], [[header, ["a", 1]], [header]]):
        assert values(load(workbook_bytes(*sheets), "table.xlsx")) == [("a", 1)]
    with pytest.raises(BadInput, match="two sheets"):
        load(workbook_bytes([header, ["a", 1]], [header, ["b", 0]]), "table.xlsx")


def test_other_files_are_refused(load, tmp_path):
    with pytest.raises(BadInput, match="is not a workbook"):
        load("speaker id,score", "table.xlsx")
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "")
    with pytest.raises(BadInput, match="is not a workbook"):
        load(content.getvalue(), "table.xlsx")
    with pytest.raises(BadInput, match=r"as \.xlsx"):
        load("", "table.xls")
    with pytest.raises(BadInput, match="no such file"):
        read_table(Location.parse(tmp_path / "absent.csv"), COLUMNS)


@pytest.mark.parametrize("limit", ["bytes", "rows", "columns", "cells"])
@pytest.mark.parametrize("name", ["table.csv", "table.jsonl", "table.xlsx"])
def test_limits_are_stated(load, tmp_path, limit, name):
    contents = {
        "table.csv": "speaker id,score\na,1",
        "table.jsonl": '{"speaker id": "a", "score": 1}',
        "table.xlsx": workbook_bytes([["speaker id", "score"], ["a", 1]]),
    }
    assert values(load(contents[name], name)) == [("a", 1)]
    with pytest.raises(BadInput, match="over the limit"):  # noqa: PT012
        for _, rows in read_sheets(Location.parse(tmp_path / name), limits=Limits(**{limit: 1})):
            list(rows)


def test_a_workbook_that_unpacks_to_too_much_is_refused(load, monkeypatch):
    monkeypatch.setattr("depool_ray.importers.tables.binary.MAX_WORKBOOK_BYTES", 1)
    with pytest.raises(BadInput, match=r"unpacks .* 1 bytes"):
        load(workbook_bytes([["speaker id", "score"], ["a", 1]]), "table.xlsx")


def test_cells_keep_their_columns_without_a_header(tmp_path):
    (tmp_path / "folds.csv").write_text("Read;;Interview\n\n;;'b'\n")
    rows = read_cells(Location.parse(tmp_path / "folds.csv"))
    assert rows == [["Read", "", "Interview"], ["", "", "'b'"]]
