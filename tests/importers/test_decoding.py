import pytest
from pydantic import ValidationError

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Eatd
from depool_ray.importers.files import read_text
from tests.importers.encodings import WORDS, misread
from tests.importers.reading import by_id, noted, read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_unicode_is_never_misread(tmp_path, encoding):
    assert misread(tmp_path, encoding, 60) == 0


@pytest.mark.parametrize("encoding", ["cp1251", "cp1252", "gbk", "big5", "cp949", "cp932"])
def test_legacy_encodings_are_told_apart_where_many_rows_have_their_letters(shelf, encoding):
    words = WORDS[encoding].split() * 3
    rows = [f"p{n:03},{n % 2},wav/p{n:03}.wav,{word}\r\n" for n, word in enumerate(words)]
    text = "speaker,label,audio,note\r\n" + "".join(rows)
    assert read_text(shelf.write("a.csv", text.encode(encoding))) == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a,b\n" * 100_000 + "女,1\n",
        "ID3,label\n1,0\n",
        "BMI,MZ\n1,0\n",
        "a\x15b\x15\n",
        "speaker,label\n" * 30 + "\x1b[31m\x07\x1a",
        "# coding: gbk\nJosé",
        '<?xml version="1.0" encoding="windows-1252"?><a>José</a>',
        "~{<:~} +AGE- \x1b$B",
    ],
    ids=range(9),
)
def test_utf_8_that_resembles_something_else_is_read_as_it_is(shelf, text):
    problems = []
    assert read_text(shelf.write("a.csv", text), problems=problems) == text
    assert problems == []


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "gbk"])
def test_legacy_encodings_are_told_apart_in_most_sparse_tables(tmp_path, encoding):
    assert misread(tmp_path, encoding, 60) <= 10


def test_the_option_overrules_detection(shelf):
    table = "speaker,label,text\n女,1,a\n".encode("gbk")  # which is valid UTF-8 too
    assert shelf.read(table, ["text"]).examples[0].speaker != "女"
    corpus = shelf.read(table, ["text"], encoding="GBK")
    assert corpus.examples[0].speaker == "女"
    assert [(problem.kind, "GBK" in problem.what) for problem in corpus.problems] == [
        ("note", True)
    ]
    russian = shelf.read("speaker,label\n Юлия,1\n".encode("cp1251"), [], encoding="windows-1251")
    assert russian.examples[0].speaker == "Юлия"


def test_a_wrong_encoding_is_refused(shelf):
    with pytest.raises(BadInput, match=r"is not utf-8 text.*`encoding`"):
        shelf.read("speaker,label\nJosé,1\n".encode("cp1252"), [], encoding="utf-8")
    for name in ("klingon", "hex"):
        with pytest.raises(ValidationError, match="not a text encoding"):
            Eatd(format="eatd", path=".", encoding=name)


@pytest.mark.parametrize("options", [{}, {"encoding": "gb18030"}])
def test_a_clinical_corpus_is_decoded_as_a_table_is(copied, options):
    folder = copied("eatd")
    for answer in folder.rglob("negative.txt"):
        answer.write_bytes("最近总是睡不着".encode("gbk"))
    for answer in [*folder.rglob("positive.txt"), *folder.rglob("neutral.txt")]:
        answer.write_text("fine")
    corpus = read("eatd", folder, **options)
    assert by_id(corpus)["t_1"].text == "fine fine 最近总是睡不着"
    assert {problem.where for problem in noted(corpus, "not UTF-8")} == {"negative.txt"}
