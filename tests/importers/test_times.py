import datetime
import io
import random

import openpyxl
import pandas as pd
import pytest

from depool_ray.errors import BadInput
from depool_ray.importers.tables.values import parse_clock_time
from tests.importers.manifests import listed, spans


def test_every_way_of_writing_a_time_gives_its_seconds():
    generator = random.Random(0)
    for _ in range(300):
        milliseconds = generator.randrange(10 ** generator.randint(1, 8))
        delta = datetime.timedelta(milliseconds=milliseconds)
        minutes, rest = divmod(milliseconds, 60_000)
        for text in (
            str(delta),
            str(pd.Timedelta(delta)),
            pd.Timedelta(delta).isoformat(),
            f"{minutes}:{rest / 1000:06.3f}",
            f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02},{rest % 1000:03}",
            f"{minutes} min {rest / 1000} s",
            f"{milliseconds}ms",
            f" {milliseconds / 1000} s ",
        ):
            assert parse_clock_time(text) == milliseconds / 1000, text


@pytest.mark.parametrize(
    "text", ["", "soon", "p", "pt", "1:75", "1:75:00", "00:01:02:15", "1.2.3", "inf", "9" * 41]
)
def test_other_text_is_no_time(text):
    assert parse_clock_time(text) is None


@pytest.mark.parametrize("style", ["[h]:mm:ss", "[h]:mm", "csv"])
def test_minutes_past_24_that_excel_took_for_hours_are_minutes(shelf, style):
    shelf.touch("a.wav")
    path, content = "t.csv", "speaker,label,audio,start,end\np,1,a.wav,23:50,24:10:00"
    if style != "csv":
        workbook = openpyxl.Workbook()
        workbook.active.append(["speaker", "label", "audio", "start", "end"])
        typed = [datetime.time(23, 50), datetime.timedelta(hours=24, minutes=10)]
        workbook.active.append(["p", 1, "a.wav", *typed])
        workbook.active["D2"].number_format, workbook.active["E2"].number_format = "h:mm", style
        workbook.save(file := io.BytesIO())
        path, content = "t.xlsx", file.getvalue()
    assert spans(shelf.read(content, path=path)) == {"p": [(1430, 1450)]}


def read_row(shelf, titles, cells, **options):
    shelf.touch("a.wav")
    return shelf.read(f"speaker;label;audio;{titles}\np;1;a.wav;{cells}\n", **options)


@pytest.mark.parametrize(
    ("titles", "cells", "options", "span"),
    [
        ("start;end", "1:02;00:01:05,5", {}, (62, 65.5)),
        ("start;end", "0 days 00:01:02;0 days 00:01:05.500000", {}, (62, 65.5)),
        ("start;Duration (s)", "62,1;3,2", {}, (62.1, 65.3)),
        ("offset;duration", "62;3.5", {}, (62, 65.5)),
        ("from;len", "62;3.5", {"columns": {"start": "from", "duration": "len"}}, (62, 65.5)),
        ("start;end", "62;-1", {}, (62, None)),
        ("start;end", "62000;-1", {"time_unit": "MS"}, (62, None)),
        ("start;end", "62000;1:05.5", {"time_unit": "ms"}, (62, 65.5)),
        ("start_ms;end_ms", "62000;65500", {}, (62, 65.5)),
        ("Begin Time - msec;End Time - msec;Duration - msec", "62000;65500;3500", {}, (62, 65.5)),
        (
            "Begin Time - msec;Begin Time - hh:mm:ss.ms;End Time - ss.msec;End Time - msec",
            "62000;00:01:02.000;65.5;65500",
            {},
            (62, 65.5),
        ),
    ],
)
def test_a_manifests_times_are_read_as_written(shelf, titles, cells, options, span):
    corpus = read_row(shelf, titles, cells, **options)
    assert spans(corpus) == {"p": [span]}
    assert corpus.problems == []


def test_samples_are_left_for_the_recordings_own_rate(shelf):
    (turn,) = read_row(shelf, "start;end", "0;48000", time_unit="samples").examples[0].turns
    assert (turn.start, turn.end, turn.in_samples) == (0, 48_000, True)
    (turn,) = read_row(shelf, "start;end", "0:01;0:04", time_unit="samples").examples[0].turns
    assert (turn.start, turn.end, turn.in_samples) == (1, 4, False)
    with pytest.raises(BadInput, match=r"row 2: .*samples"):
        read_row(shelf, "start;end", "0:01;48000", time_unit="samples")


@pytest.mark.parametrize(
    ("titles", "cells", "span"),
    [("duration", "36", (0, None)), ("start;end;duration", "1;5;36", (1, 5))],
)
def test_a_duration_that_ends_no_turn_stays_an_attribute(shelf, titles, cells, span):
    corpus = read_row(shelf, titles, cells)
    assert spans(corpus) == {"p": [span]}
    assert corpus.examples[0].attributes == {"duration": 36}
    assert all(kind == "note" for _, kind in listed(corpus))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1:75;2:00", "start '1:75'"),
        ("5;4", "no span"),
        ("-1;4", "no span"),
        ("1;-2", "no span"),
    ],
)
def test_impossible_times_are_refused(shelf, cells, message):
    with pytest.raises(BadInput, match=f"row 2: .*{message}"):
        read_row(shelf, "start;end", cells)


def test_times_in_a_workbook_are_read_as_excel_shows_them(shelf):
    shelf.touch("a.wav")
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["speaker", "label", "audio", "start", "end"])
    sheet.append(["p", 1, "a.wav", datetime.time(1, 2), datetime.timedelta(seconds=65.5)])
    sheet["D2"].number_format = "h:mm"  # what typing 1:02 gives
    workbook.save(shelf.folder / "made.xlsx")
    corpus = shelf.read((shelf.folder / "made.xlsx").read_bytes(), path="table.xlsx")
    assert spans(corpus) == {"p": [(62, 65.5)]}
