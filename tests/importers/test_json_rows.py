import csv
import io
import json
import random

import pytest

from depool_ray.errors import BadInput


@pytest.mark.parametrize("seed", range(20))
def test_json_gives_the_same_examples_as_csv(shelf, seed):
    pick = random.Random(seed).choice
    rows = [
        {
            "speaker": speaker,
            "label": pick([0, 1, True, False, 1.0, None]),
            "age": pick([None, 20, 1.234, 31.5]),
            "text": pick(["déjà vu", 'a, "b"', "two\nlines", "x\u2028y", "{}"]),
        }
        for speaker in ["0036", 7, "José", "NA"]
    ]
    writer = csv.DictWriter(table := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    expected = shelf.read(table.getvalue(), ["text"]).examples

    for row in rows[1:]:
        if row["age"] is None:
            del row["age"]
        row[pick(["text", "Text"])] = row.pop("text")
    lines = [json.dumps(row, ensure_ascii=pick([True, False])) for row in rows]
    text = pick(["\n".join(lines), "\r\n\r\n".join(lines) + "\r\n", json.dumps(rows, indent=1)])
    content = text.encode(pick(["utf-8", "utf-8-sig", "utf-16"]))
    assert shelf.read(content, ["text"], path=pick(["t.jsonl", "T.JSON"])).examples == expected


def test_nested_keys_are_columns_with_a_dot(shelf):
    text = '{"speaker": "a", "custom": {"phq": 12}, "text": "\\ud800 ok"}'
    corpus = shelf.read(
        text, ["text"], path="t.jsonl", columns={"label": "custom.phq"}, threshold=10
    )
    assert [(e.label, e.score, e.text) for e in corpus.examples] == [(1, 12, "? ok")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"speaker": "secret', "row 3: .*valid JSON"),
        ("17", "row 3: .*JSON object"),
        ('{"label": 1, "Label": 0}', "row 3: 'Label'.*twice"),
        ("[" * 100_000, "row 3: .*nested"),
    ],
    ids=range(4),
)
def test_a_faulty_line_is_named_and_not_quoted(shelf, line, message):
    with pytest.raises(BadInput, match=message) as raised:
        shelf.read('{"speaker": "a", "label": 1}\n\n' + line, [], path="t.jsonl")
    assert "secret" not in str(raised.value)
