"""What a reader sees of the page before unfolding anything."""

import re
from html.parser import HTMLParser

import pytest

from depool_ray.report.page import make_report
from depool_ray.report.run_view import RunView
from tests.fake_runs import fake_corpus, fake_run, leak


class Unfolded(HTMLParser):
    """Collects the text of <main> that lies in no closed <details>, but for its summary."""

    def __init__(self, page):
        super().__init__()
        self.closed, self.is_summary, self.parts = [], False, []
        self.feed(page[page.index("<main>") :])
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.is_summary |= tag == "summary"
        if tag == "details":
            self.closed.append("open" not in dict(attributes))

    def handle_endtag(self, tag):
        self.is_summary &= tag != "summary"
        if tag == "details":
            self.closed.pop()

    def handle_data(self, data):
        if not any(self.closed[:-1] if self.is_summary else self.closed):
            self.parts.append(data)


@pytest.fixture
def first_screen(tmp_path, monkeypatch):
    monkeypatch.setattr("depool_ray.report.figures.canvas.export", lambda *_: {"png": b"picture"})

    def make(corpora, **options):
        view = RunView(fake_run(tmp_path, corpora, **{"seeds": [0]} | options))
        page, files = make_report(view)
        assert {name.rpartition(".")[2] for name in files} == {"csv", "png", "md", "bib"}
        return view, Unfolded(page).text

    return make


def site(number, label):
    return {"site": "ab"[label ^ (number % 4 == 0)]}


def test_one_corpus_opens_with_its_answer_and_one_score(first_screen):
    corpus = fake_corpus("clinic", 120, attributes=site, excluded={"too-short": 7, "filtered": 9})
    view, text = first_screen({"clinic": corpus}, controls=["silence"])
    [answer] = view.verdict.answers
    assert text.startswith("It works: a model tells “positive” from “negative”.")
    [confound] = [one for one in view.verdict.findings if one.kind == "confound"]
    figures = [f"{value:.2f}" for value in (*answer.score, confound.score)]
    assert re.findall(r"\d\.\d\d", text) == figures
    for measure, value in answer.class_scores.items():
        assert f"{measure.title()} {value:.0%}" in text
    assert re.search("tested against .*site.* nobody recorded.* from site alone.* 7 of 136", text)
    assert not re.search(r"clinic|match:|clips:|problems\.csv|keep", text)


def test_several_corpora_get_a_row_each_and_then_the_worst_doubt_of_each_kind(first_screen):
    corpora = {name: fake_corpus(name, 90, attributes=site, seed=ord(name)) for name in "abcd"}
    corpora["e"] = fake_corpus("e", 90, problems=[leak()])
    corpora["f"] = fake_corpus("f", 90, excluded={"too-short": 37})
    _, text = first_screen(
        corpora,
        backbones=["mfcc"],
        heads=["linear"],
        controls=["silence"],
        effect=lambda trial: 3 * (trial["corpus"] != "f"),
    )
    rows = re.findall(r"(\w) 90 speakers (It works|It may work|Nothing was found)", text)
    expected = dict.fromkeys("abcd", "It works") | {"e": "It may work", "f": "Nothing was found"}
    assert rows == list(expected.items())
    assert text.count("nobody recorded") == 4
    assert re.search("Reasons for doubt e: The same audio.* site alone.* f: 37 of 127", text)


def test_speech_and_text_each_get_an_answer(first_screen):
    _, text = first_screen(
        None,
        backbones=["mfcc", "bert"],
        heads=["mean", "b"],
        effect=lambda trial: 3 * (trial["backbone"] == "bert"),
    )
    assert re.search("speech 49 speakers Nothing was found.* text 49 speakers It works", text)
