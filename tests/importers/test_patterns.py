import random
import re

import pytest

from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from tests.importers.manifests import Shelf, listed, spans


def table(*speakers):
    return "speaker,label\n" + "".join(f"{speaker},1\n" for speaker in speakers)


def test_files_come_in_natural_order_and_both_kinds_of_orphan_are_listed(shelf):
    shelf.touch(
        "wav/p1/10.wav", "wav/p1/2.WAV", "wav/p1/._2.wav", "wav/p1/notes.txt", "wav/p9/1.wav"
    )
    corpus = shelf.read(table("P1", "p2"), audio="WAV\\{speaker}\\*")
    assert shelf.files(corpus) == {"P1": ["wav/p1/2.WAV", "wav/p1/10.wav"], "p2": []}
    assert listed(corpus) == [("table.csv, row 3", "skipped"), ("wav/p9/1.wav", "skipped")]


@pytest.mark.parametrize("others", [[], ["p10", "anna"]])
def test_a_wildcard_never_continues_an_id(shelf, others):
    shelf.touch("p1.wav", "p1_2.wav", "p1b.wav", "p10.wav", "ann2.wav", "anna.wav")
    files = shelf.files(shelf.read(table("p1", "ann", *others), audio="{speaker}*.wav"))
    assert files["p1"] == ["p1.wav", "p1_2.wav", "p1b.wav"]
    assert files["ann"] == ["ann2.wav"]


@pytest.mark.parametrize(
    ("second_row", "options"),
    [("p1_b,1,x", {}), ("p1_b,,x", {}), ("p1_b,1,y", {"keep": {"site": "x"}})],
    ids=["labelled", "unlabelled", "filtered"],
)
def test_a_file_that_fits_two_speakers_is_refused(shelf, second_row, options):
    shelf.touch("p1_1.wav", "p1_b_1.wav")
    with pytest.raises(BadInput, match=r"p1_b_1\.wav .* p1 and .* p1_b"):
        shelf.read(f"speaker,label,site\np1,0,x\n{second_row}", audio="{speaker}_*.wav", **options)


def test_speakers_may_share_a_file_by_channel_or_by_times(shelf):
    shelf.touch("c1.wav")
    corpus = shelf.read("speaker,label,call,channel\na,0,c1,A\nb,1,c1,B", audio="{call}.wav")
    assert [example.turns[0].channel for example in corpus.examples] == [0, 1]
    corpus = shelf.read("speaker,label,start,end\na,0,0,4\nb,1,4,8", audio="c1.wav")
    assert spans(corpus) == {"a": [(0, 4)], "b": [(4, 8)]}


def test_a_value_is_text_and_never_a_wildcard(shelf):
    shelf.touch("a*.wav", "ab.wav", "[ab].wav", "a.wav", "{x}.wav")
    files = shelf.files(shelf.read(table("a*", "[ab]", "{x}", "?"), audio="{speaker}.wav"))
    assert files == {"a*": ["a*.wav"], "[ab]": ["[ab].wav"], "{x}": ["{x}.wav"], "?": []}


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("wav/{speaker}_{Week No}.wav", "wav/36_2.wav"),
        ("wav/{ID:04}_{week_no}*", "wav/0036_2.m4a"),
        ("**/{id}.wav", "a/b/36.wav"),
        ("**/{id}.wav", "36.wav"),
        ("wav/{file}", "wav/sub/José.wav"),
        ("wav/{file}", "wav/sub/Jose\u0301.wav"),
    ],
)
def test_placeholders_name_our_columns_or_the_tables(shelf, pattern, name):
    shelf.touch(name)
    text = "ID,label,Week No,file\n36,1,2.0,sub\\José.wav"
    assert shelf.files(shelf.read(text, columns={"speaker": "ID"}, audio=pattern)) == {"36": [name]}


def test_each_visit_needs_files_of_its_own(shelf):
    shelf.touch("p_0.wav", "p_8.wav")
    text, columns = "speaker,label,week\np,1,0\np,0,8", {"visit": "week"}
    corpus = shelf.read(text, columns=columns, audio="{speaker}_{visit}.wav")
    assert shelf.files(corpus) == {"p@0": ["p_0.wav"], "p@8": ["p_8.wav"]}
    with pytest.raises(BadInput, match=r"speaker p .*\{visit\}"):
        shelf.read(text, columns=columns, audio="{speaker}_*.wav")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("wav/{speaker}.wav", r"such as wav/36\.wav .* wav/0036\.wav.*\{speaker:04\}"),
        ("gone/{speaker}.wav", "gone has no files"),
        ("wav/{speakr}.wav", "'speakr'.*mean 'speaker'"),
        ("wav/{speaker.wav", "`audio`.*brace"),
        ("wav/{speaker:04}.*", r"both wav/0036\.mp3 and wav/0036\.wav"),
        ("*a" * 17, "limit of 16"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(shelf, pattern, message):
    shelf.touch("wav/0036.wav", "wav/0036.mp3")
    with pytest.raises(BadInput, match=message):
        shelf.read(table(36), audio=pattern)


def test_times_need_one_recording(shelf):
    shelf.touch("p_1.wav", "p_2.wav")
    with pytest.raises(BadInput, match=r"times.*`audio` finds 2"):
        shelf.read("speaker,label,start,end\np,1,1,5", audio="{speaker}_*.wav")


def test_the_folder_is_listed_once_however_many_rows_there_are(shelf, monkeypatch):
    speakers = [f"p{number}" for number in range(50)]
    shelf.touch(*(f"wav/{speaker}/a.wav" for speaker in speakers))
    listings = []
    files = Location.files
    monkeypatch.setattr(Location, "files", lambda *a, **k: listings.append(a) or files(*a, **k))
    corpus = shelf.read(table(*speakers), audio="wav/{speaker}/*.wav")
    assert all(example.turns for example in corpus.examples)
    assert len(listings) == 1


@pytest.mark.parametrize("seed", range(40))
def test_matches_agree_with_a_regular_expression_for_each_row(tmp_path, seed):
    generator = random.Random(seed)

    def word(longest):
        return "".join(generator.choices("ab12_", k=generator.randint(1, longest)))

    before = generator.choice(["", "*", "*_", "**/", "*/", "**/*"])
    after = generator.choice(["", "*", "_*", "/*", "/**/*"])
    boundary = r"(?:(?<![a-z])|(?![a-z]))(?:(?<!\d)|(?!\d))"

    def expression(wildcards):
        return wildcards.replace("**/", "\0").replace("*", "[^/]*").replace("\0", "(?:.*/)?")

    speaker = word(2)
    names = set()
    for _ in range(30):
        pieces = generator.choices([word(2), speaker, speaker, "/", "_"], k=generator.randint(1, 5))
        names.add(
            re.sub("/+", "/", "".join(pieces) + "_" * (pieces[-1] == "/")).lstrip("/") + ".wav"
        )
    names.add(f"{before}{speaker}{after}.wav".replace("**/", "").replace("*", "_"))
    shelf = Shelf(tmp_path)
    shelf.touch(*names)
    whole = f"{expression(before)}{boundary}{speaker}{boundary}{expression(after)}\\.wav"
    corpus = shelf.read(table(speaker), audio=f"{before}{{speaker}}{after}.wav")
    assert set(shelf.files(corpus)[speaker]) == {
        name for name in names if re.fullmatch(whole, name)
    }
