from depool_ray.analysis.diagnosis import training_curves
from depool_ray.report.findings import findings
from depool_ray.report.study import Study
from tests.fake_runs import SPEECH_HEADS, fake_corpus, fake_run


def opening(where, **options):
    results = fake_run(where, backbones=["mfcc"], heads=SPEECH_HEADS, seeds=range(3), **options)
    return " ".join(" ".join(finding) for finding in findings(Study(results)))


def test_a_signal_on_49_speakers_beats_the_baselines(tmp_path):
    text = opening(tmp_path, effect=lambda trial: 1.6)
    assert "The models beat the baselines on clinic" in text
    assert "cannot separate the heads" in text


def test_without_a_signal_nothing_beats_the_baselines(tmp_path):
    assert "Nothing beats the baselines" in opening(tmp_path, effect=lambda trial: 0)


def test_a_confound_as_good_as_the_models_is_named(tmp_path):
    corpus = fake_corpus("clinic")
    for speaker in corpus["speakers"]:
        speaker["attributes"]["age"] += 30 * speaker["label"]
    text = opening(tmp_path, corpora={"clinic": corpus})
    assert "find a signal" in text
    assert "Not clearly beaten: age." in text


def test_test_selected_scores_are_not_called_a_win(tmp_path):
    text = opening(tmp_path, protocol="paper")
    assert "Test-selected scores" in text
    assert "beat" not in text


def test_collapse_is_placed_by_condition_and_head(tmp_path):
    text = opening(
        tmp_path,
        conditions=["fixed", "raw"],
        bias=lambda trial: 20 * (trial["condition"] == "raw" and trial["head"] == "netvlad"),
    )
    assert "raw 17% and fixed 0%" in text
    assert "the head netvlad (100%)" in text


def test_the_widest_real_gap_is_named(tmp_path):
    text = opening(tmp_path, effect=lambda trial: -1 if trial["head"] == "transformer" else 3)
    assert "separate 5 of 15 pairs of heads" in text
    assert "over transformer" in text


def test_speech_and_text_keep_their_own_panels_where_themes_are_taken_together(tmp_path):
    corpora = {name: fake_corpus(name) for name in ("clinic/a", "clinic/b")}
    study = Study(fake_run(tmp_path, corpora, ["mfcc", "bert"], ["mean", "b"]))
    panels = study.panels(training_curves(study.results, study.done))
    assert sorted(panels) == ["clinic, speech", "clinic, text"]
