import pytest

from depool_ray.errors import BadInput
from depool_ray.importers.registry import read_corpus
from depool_ray.problems import Exclusion, ProblemKind
from tests.importers.reading import FORMATS, reading_in

AGES = 'speaker,label,age\na,1,49.5\nb,0,50\nc,1,70\nd,0,"70,5"\ne,1,\nf,0,999\n'


def kept(shelf, table, keep, **options):
    return [one.id for one in shelf.read(table, kinds=(), keep=keep, **options).examples]


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (">= 50", "bcd"),
        (">50", "cd"),
        ("<50", "a"),
        ("<= 50", "ab"),
        ("50..70", "bc"),
        ("49.5 .. 50", "ab"),
        (["< 50", "> 70"], "ad"),
        (["< 50", 70], "ac"),
    ],
)
def test_a_range_keeps_its_numbers_and_no_missing_value(shelf, written, ids):
    assert kept(shelf, AGES, {"age": written}) == list(ids)


def test_rows_without_a_value_are_counted(shelf):
    corpus = shelf.read(AGES, kinds=(), keep={"age": ">= 0"})
    assert corpus.excluded == dict.fromkeys("ef", Exclusion.FILTERED)
    (lost,) = [problem for problem in corpus.problems if problem.kind is ProblemKind.SKIPPED]
    assert lost.what.startswith("2 ")


@pytest.mark.parametrize("written", ["70..50", [">= 50", "< 70"], "50-70", "> 100"])
def test_a_range_that_cannot_be_meant_is_refused(shelf, written):
    with pytest.raises(BadInput, match="`keep`"):
        kept(shelf, AGES, {"age": written})


def test_a_band_that_a_cell_names_is_no_range(shelf):
    bands = "speaker,label,age\na,1,<65\nb,0,>=65\n"
    assert kept(shelf, bands, {"age": ">=65"}) == ["b"]
    with pytest.raises(BadInput, match="needs numbers"):
        kept(shelf, bands, {"age": "> 60"})


def test_a_mark_on_one_row_does_not_spread_to_the_others(shelf):
    table = "speaker,label,text,use\na,1,good take,x\na,1,bad take,\n"
    assert shelf.read(table, kinds=["text"], keep={"use": "x"}).examples[0].text == "good take"


@pytest.mark.parametrize("name", ["visit", "Week"])
def test_the_visit_goes_by_our_name_or_its_title(shelf, name):
    table = "speaker,Week,label\na,0,1\na,8,0\n"
    assert kept(shelf, table, {name: "> 4"}, columns={"visit": "Week"}) == ["a@8"]


def test_a_clinical_corpus_is_filtered_by_its_attributes(built):
    folder, _ = built("modma")

    def read(**options):
        spec = FORMATS["modma"][1](format="modma", path=folder.name, **options)
        return read_corpus(spec, reading_in(folder.parent))

    ages = {one.id: one.attributes["age"] for one in read().examples}
    limit = min(ages.values())
    older = read(keep={"Age": f"> {limit}"})
    assert [one.id for one in older.examples] == [name for name in ages if ages[name] > limit]
    assert {older.excluded[name] for name in ages if ages[name] == limit} == {Exclusion.FILTERED}
    assert [file.name[-5:] for file in older.files] == [".xlsx"]
    assert any(name.lower().endswith(", age") for name in older.uses)
