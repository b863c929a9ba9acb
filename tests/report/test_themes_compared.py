"""Themes are paired by speaker, and the best one's score allows for its choice."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.findings import FindingKind
from depool_ray.report.build import write_report
from tests.fake_runs import fake_corpus, fake_run
from tests.report.test_classes import study_of

THEMES = ["reading", "story", "vowel"]
pytestmark = pytest.mark.usefixtures("without_rendering")


def run_of(folder, effects, corpora=None, **options):
    """One model on 100 speakers, who did each theme. `effects` gives each theme's."""
    corpora = corpora or {theme: fake_corpus(f"clinic/{theme}", 100) for theme in effects}
    corpora = {f"clinic/{theme}": corpus for theme, corpus in corpora.items()}

    def effect(trial):
        return effects[trial["corpus"].removeprefix("clinic/")]

    return fake_run(folder, corpora, ["mfcc"], ["linear"], seeds=[0], effect=effect, **options)


def with_only(corpus, kept):
    return corpus | {"speakers": corpus["speakers"][kept]}


def differences(results):
    return [one for one in judge(results).findings if one.kind is FindingKind.DIFFERENCE]


def auc_of(predictions, theme):
    folds = predictions[predictions["corpus"] == f"clinic/{theme}"].groupby("fold")
    return np.array([roc_auc_score(fold["label"], fold["probability"]) for _, fold in folds])


@pytest.mark.parametrize("task", ["binary", "severity"])
def test_a_better_theme_is_claimed_and_named(tmp_path, task):
    results = run_of(tmp_path, {"reading": 0, "story": 3, "vowel": 0}, task=task)
    [(headline, detail), *_] = write_report(results)
    assert headline.startswith("clinic/story: It works")
    assert "It beats “reading” and “vowel”" in detail
    findings = pd.read_csv(tmp_path / "summary/findings.csv")
    [found] = findings[findings["finding"] == "difference"].itertuples()
    assert found.corpus == "clinic"
    assert "“story” beats" in found.text
    assert "2 of 3 such pairs" in found.text
    table, metric = pd.read_csv(tmp_path / "summary/by-theme.csv"), results.task.main_metric
    assert list(zip(table["corpus"], table["theme"], strict=True)) == [
        ("clinic", t) for t in THEMES
    ]
    assert list(table["best"]) == [False, True, False]
    assert table[metric].between(table[f"{metric}_low"], table[f"{metric}_high"]).all()
    assert (tmp_path / "summary/by-theme.png").exists()


def test_the_best_of_equal_themes_shows_only_its_corrected_score(tmp_path):
    themes = [*THEMES, "words", "pictures"]
    results = run_of(tmp_path, dict.fromkeys(themes, 1.5))
    opening = write_report(results)
    tested = np.array([auc_of(results.predictions, theme) for theme in themes])
    validated = np.array([auc_of(results.validation_predictions, theme) for theme in themes])
    best = validated.mean(axis=1).argmax()
    corrected = tested[validated.argmax(axis=0), range(5)].mean()
    assert corrected < tested[best].mean() - 0.01

    table = pd.read_csv(tmp_path / "summary/by-theme.csv")
    assert list(table["auc"]) == pytest.approx(tested.mean(axis=1))
    assert table["corrected_auc"].dropna().to_dict() == pytest.approx({best: corrected})
    assert pd.read_csv(tmp_path / "summary/winner.csv")["auc"][best] == pytest.approx(corrected)
    page = html.unescape((tmp_path / "report.html").read_text())
    assert re.findall(r"AUC <b>([\d.]+)</b>", page) == [f"{corrected:.2f}"]
    assert re.findall(r"AUC ([\d.]+) on", str(opening)) == [f"{corrected:.2f}"]
    assert f"Of 5 themes, the best is “{themes[best]}”" in page
    assert "It is not shown to beat any other" in page
    assert not differences(results)


def test_themes_are_compared_on_the_speakers_that_both_have(tmp_path):
    whole = {theme: fake_corpus(f"clinic/{theme}", 100) for theme in THEMES}
    corpora = whole | {
        "reading": with_only(whole["reading"], slice(0, None, 2)),
        "vowel": with_only(whole["vowel"], slice(1, None, 2)),
    }
    results = run_of(tmp_path, {"reading": 0, "story": 3, "vowel": 0}, corpora)
    gaps = {pair["second"]: pair["difference"] for pair in judge(results).themes[0].pairs}
    expected = {}
    for theme in ("reading", "vowel"):  # these two share nobody, and are not compared
        speakers = [example["speaker"] for example in corpora[theme]["speakers"]]
        shared = results.predictions[results.predictions["speaker"].isin(speakers)]
        expected[theme] = auc_of(shared, "story").mean() - auc_of(shared, theme).mean()
    assert gaps == pytest.approx(expected)


def test_pairing_narrows_the_interval_even_where_each_theme_has_its_own_matched_pairs(tmp_path):
    def width(name, hears, shift=None):
        corpora = {
            theme: fake_corpus(f"clinic/{theme}", 100, prevalence=0.5) for theme in THEMES[:2]
        }
        for step, corpus in enumerate(corpora.values() if shift else []):
            for number, example in enumerate(corpus["speakers"]):
                example["group"] = f"pair {(number + step * shift * example['label']) % 50}"
        results = run_of(tmp_path / name, dict.fromkeys(THEMES, 5), corpora, hears=hears)
        [pair] = judge(results).themes[0].pairs
        return pair["high"] - pair["low"]

    def trait(*seed):
        return 5 * np.random.default_rng(seed).normal()

    def in_both(trial, example):
        return trait(int(example.id[-3:]))

    def in_each(trial, example):
        return trait(int(example.id[-3:]), len(trial["corpus"]))

    unrelated = width("unrelated", in_each)
    assert width("same", in_both) < unrelated / 2
    assert width("matched", in_both, shift=7) < 0.6 * unrelated


def test_a_theme_in_which_a_confound_is_heard_is_not_said_to_be_better(tmp_path):
    def site(number, label):
        return {"site": "north" if label != (number % 10 == 0) else "south"}

    def hears(trial, example):
        return 4.0 * (trial["corpus"] == "clinic/story" and example.attributes["site"] == "north")

    corpora = {theme: fake_corpus(f"clinic/{theme}", 200, attributes=site) for theme in THEMES[:2]}
    results = run_of(tmp_path, dict.fromkeys(THEMES, 0), corpora, hears=hears)
    [pair] = judge(results).themes[0].pairs
    assert pair["p"] < 1e-3
    assert not differences(results)


def test_test_selected_themes_are_neither_compared_nor_chosen(tmp_path):
    results = run_of(tmp_path, {"reading": 0, "story": 3}, protocol="paper")
    [themes] = judge(results).themes
    assert (themes.pairs, themes.best) == ([], None)
    assert [line.split(":")[0] for line, _ in write_report(results)[:2]] == [
        "clinic/reading",
        "clinic/story",
    ]


def test_themes_of_many_classes_are_compared_from_a_table_to_the_page(tmp_path):
    labels = np.array(["control", "MDD", "bipolar"] * 25)
    study = study_of(tmp_path, labels, {"f0": labels == "MDD", "f1": labels == "bipolar"})
    table, story = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("manifest", "features"))
    vowel = story.sample(frac=1, random_state=0).assign(speaker=story["speaker"].to_numpy())
    for name, parts in {"manifest": (table, table), "features": (story, vowel)}.items():
        both = [parts[0].assign(theme="story"), parts[1].assign(theme="vowel")]
        pd.concat(both).to_csv(tmp_path / f"{name}.csv", index=False)
    results = study.run_serially()
    write_report(results)
    [found] = differences(results)
    assert (found.better, found.worse) == ("story", "vowel")
    page = html.unescape((study.out / "report.html").read_text())
    assert "It beats “vowel”. Nothing was found with “vowel”." in page
