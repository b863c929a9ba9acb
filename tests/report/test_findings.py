import re

import numpy as np
import pytest

from depool_ray.analysis.budget import power_of
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.findings import LeakFinding
from depool_ray.problems import LEAK_KINDS
from depool_ray.report.findings import power_text
from depool_ray.report.run_view import RunView
from depool_ray.report.sections.methods import methods
from depool_ray.report.sentences import MEASURE_AGAIN, REASONS, leak_words
from depool_ray.tasks import BINARY
from tests.fake_runs import fake_corpus, fake_run, leak, unrelated_statistics


def opening(where, corpus=None, **options):
    study = RunView(fake_run(where, corpus and {"clinic": corpus}, **options))
    return {sentence.finding.kind: sentence.text for sentence in study.opening}


def test_a_win_names_what_was_held_fixed_and_the_corrected_winner(tmp_path):
    text = opening(tmp_path)["win"]
    assert all(rival in text for rival in ("recording", "amount of speech", "gender", "age"))
    [winner] = judge(fake_run(tmp_path)).winners
    figures = [f"{value:.2f}" for value in winner.estimate]
    assert all(part in text for part in (*figures, winner.cell.backbone, "49", "4 models"))


def test_without_a_signal_the_report_says_so_and_gives_its_power(tmp_path):
    text = opening(tmp_path, effect=lambda trial: 0)["nothing"]
    assert re.search(r"under AUC 0\.\d\d could be missed", text)


def test_tfidf_is_advised_only_where_there_is_text(tmp_path):
    corpus = fake_corpus("clinic")
    assert "tfidf" in opening(tmp_path, corpus, effect=lambda trial: 0)["nothing"]
    for example in corpus["speakers"]:
        example["words"] = 0
    text = opening(tmp_path, corpus, effect=lambda trial: 0)["nothing"]
    assert "acoustic" in text
    assert "tfidf" not in text


def test_a_control_that_could_not_run_is_named_beside_a_win(tmp_path):
    corpus = fake_corpus("clinic", skipped_controls={"silence": "most speakers have none"})
    assert "could not run: the silence between words" in opening(tmp_path, corpus)["win"]


def test_a_baseline_that_beats_the_models_is_said_to(tmp_path):
    corpus = fake_corpus(
        "clinic", attributes=lambda n, label: {"age": 30 + 20 * label + n * 7 % 29}
    )
    texts = opening(tmp_path, corpus, effect=lambda trial: 0.7)
    assert re.search(r"from age alone .* as well as by any model", texts["confound"])


def test_a_column_that_restates_the_label_gets_both_readings(tmp_path):
    corpus = fake_corpus("clinic", attributes=lambda n, label: {"arm": ["control", "case"][label]})
    text = opening(tmp_path, corpus)["confound"]
    assert "AUC 1.00" in text
    assert "outcomes: [arm]" in text
    assert text.endswith("match: [arm]")
    assert "case" not in text


def test_a_run_without_measurements_says_what_is_missing_and_how_to_add_it(tmp_path):
    text = opening(tmp_path, recording=None)["signal"]
    assert MEASURE_AGAIN in text
    text = opening(tmp_path / "null", recording=None, effect=lambda trial: 0)["nothing"]
    assert MEASURE_AGAIN in text


def test_speakers_whom_only_some_models_use_are_counted(tmp_path):
    corpus = fake_corpus("clinic", excluded={"no-label": 2})
    for example in corpus["speakers"][::7]:
        example["clips"] = 0
    text = opening(tmp_path, corpus, backbones=["mfcc", "bert"], heads=["mean", "b"])["excluded"]
    assert "2 of 51" in text
    assert REASONS["no-label"] in text
    assert re.search("7 of 51 .* audio", text)


@pytest.mark.parametrize("kind", sorted(LEAK_KINDS))
def test_every_leak_is_worded_and_its_count_is_only_a_floor(kind):
    words = leak_words(LeakFinding("clinic", (kind,), 4, 160, bars_win=True))
    assert not re.search(r"\d", words.headline)
    assert "At least 4 speakers" in words.meaning
    assert "problems.csv" in words.advice


def test_power_is_worded_for_corpora_too_small_to_show_anything():
    assert "too small" in power_text(power_of(BINARY, np.arange(20) < 10, 20, tested_share=0.2))
    assert "all 200" in power_text(power_of(BINARY, np.arange(200) < 90, 200, 0.2))


def test_what_was_assumed_opens_the_report_beside_a_win_however_much_else_there_is(tmp_path):
    corpus = fake_corpus(
        "clinic",
        150,
        attributes=lambda n, label: {"site": "ab"[label ^ (n % 4 == 0)]},
        assumptions={"ignored": ["gender"], "distinct": 1},
        problems=[leak("same-voice")],
        excluded={"too-short": 9},
    )
    texts = opening(tmp_path, corpus, bias=lambda trial: 20 * (trial["fold"] == 0))
    assert list(texts) == ["win", "leak", "confound", "excluded", "assumed", "collapse"]
    assert "gender" in texts["assumed"]
    assert "leaves out gender" in texts["win"]


def test_a_grid_without_controls_says_so_only_where_a_model_hears_audio(tmp_path):
    assert "runs no controls" in opening(tmp_path / "a")["assumed"]
    assert "assumed" not in opening(tmp_path / "b", controls=["silence"])
    assert "assumed" not in opening(tmp_path / "c", backbones=["bert"], heads=["b"])


def test_a_recording_confound_names_its_measurement(tmp_path):
    def recording(corpus, example):
        statistics = unrelated_statistics(corpus, example)
        return statistics | {"cutoff": 4000 + 4000 * (example.label ^ example.id.endswith("3"))}

    text = opening(tmp_path, recording=recording)["confound"]
    assert "(bandwidth)" in text


def test_the_methods_give_each_corpus_its_own_rivals(tmp_path):
    corpora = {
        "north": fake_corpus("north", attributes=lambda n, label: {"site": "ab"[label]}),
        "south": fake_corpus("south", attributes=lambda n, label: {"shoes": n % 3}),
    }
    text = " ".join(methods(RunView(fake_run(tmp_path, corpora))))
    found = re.findall(r"For (\w+), the covariates were .*? and (\w+)\.", text)
    assert found == [("north", "site"), ("south", "shoes")]
    assert "Where no features were kept" in text
    assert "A study of pre-validation" in text
