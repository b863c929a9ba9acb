"""Outcomes, leaks, winners and differences, on stored runs with known answers."""

import numpy as np
import pytest

from depool_ray.analysis.scores.winner import best_cell
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.findings import FindingKind, Obstacle, Outcome
from depool_ray.analysis.verdict.permutations import shuffle_p_values
from depool_ray.tasks import BINARY
from tests.fake_runs import SPEECH_HEADS, fake_corpus, fake_run, leak


def outcomes(verdict):
    found = [one for one in verdict.findings if isinstance(one, Outcome)]
    return {(one.corpus, one.condition): (one.kind, one.obstacle) for one in found}


def only_outcome(results):
    [found] = outcomes(judge(results)).values()
    return found


def of_kind(verdict, kind):
    return [finding for finding in verdict.findings if finding.kind == kind]


def test_each_corpus_and_condition_has_an_outcome_for_speech_and_one_for_text(tmp_path):
    results = fake_run(
        tmp_path,
        {name: fake_corpus(name, 60) for name in ("a", "b")},
        ["mfcc", "bert"],
        ["mean", "b"],
        ["raw", "late"],
        effect=lambda trial: 2.5 * (trial["corpus"] == "a" and trial["head"] == "b"),
        status=lambda trial: "missing" if trial["condition"] == "late" else "done",
    )
    verdict = judge(results)
    found = [one for one in verdict.findings if isinstance(one, Outcome)]
    assert len(found) == 8
    assert {one.obstacle for one in found if one.condition == "late"} == {Obstacle.UNFINISHED}
    answers = [answer.outcome for answer in verdict.answers]
    assert {(one.corpus, one.input_kind): (one.condition, one.kind) for one in answers} == {
        ("a", "speech"): ("raw", "nothing"),
        ("a", "text"): ("raw", "win"),
        ("b", "speech"): ("raw", "nothing"),
        ("b", "text"): ("raw", "nothing"),
    }


def test_a_run_with_no_finished_trial_still_has_its_other_findings(tmp_path):
    corpus = fake_corpus("clinic", problems=[leak()], excluded={"too-short": 7})
    verdict = judge(fake_run(tmp_path, {"clinic": corpus}, status=lambda trial: "missing"))
    kinds = [one.kind for one in verdict.findings]
    assert kinds == ["leak", "excluded", "assumed", "nothing", "power"]


@pytest.mark.parametrize(
    ("kind", "pairs", "expected"),
    [
        ("shared-audio", 1, ("signal", Obstacle.LEAK)),
        ("same-voice", 1, ("win", None)),
        ("look-alike-ids", 1, ("win", None)),
        ("shared-text", 40, ("win", None)),
        ("same-voice", 12, ("signal", Obstacle.LEAK)),
        ("same-voice", 40, ("nothing", Obstacle.LEAK)),
    ],
)
def test_a_leak_bars_a_win_unless_it_can_be_set_aside(tmp_path, kind, pairs, expected):
    leaks = [leak(kind, (f"person{n:03}", f"person{79 - n:03}")) for n in range(pairs)]
    corpus = fake_corpus("clinic", 80, problems=leaks)
    assert only_outcome(fake_run(tmp_path, {"clinic": corpus})) == expected


def test_a_leak_counts_the_speakers_of_speech_and_of_text(tmp_path):
    everyone = [leak("shared-text", (f"person{n:03}", f"person{n + 20:03}")) for n in range(20)]
    corpus = fake_corpus("clinic", 40, problems=[leak("same-voice"), *everyone])
    verdict = judge(fake_run(tmp_path, {"clinic": corpus}, ["mfcc", "bert"], ["mean", "b"]))
    [found] = of_kind(verdict, "leak")
    assert (found.speakers, found.analysed, found.bars_win) == (40, 40, True)


def test_a_signal_that_rests_on_leaked_speakers_is_not_claimed(tmp_path):
    leaked = [f"person{number:03}" for number in (*range(24), *range(176, 200))]

    def recognises(trial, example):
        return 9 * (example.label - 0.5) * (example.speaker in leaked)

    found = []
    for problems in ([], [leak("same-voice", leaked)]):
        corpora = {"clinic": fake_corpus("clinic", 200, problems=problems)}
        where = tmp_path / str(len(problems))
        found.append(
            only_outcome(fake_run(where, corpora, effect=lambda t: 0, hears=recognises))[0]
        )
    assert found == ["win", "nothing"]


@pytest.mark.parametrize(("permutations", "kind"), [(0, "nothing"), (5, "nothing"), (19, "signal")])
def test_test_selected_scores_need_enough_permutations_and_never_win(tmp_path, permutations, kind):
    options = {"protocol": "paper", "permutations": permutations, "seeds": [0]}
    verdict = judge(fake_run(tmp_path, backbones=["mfcc"], **options))
    assert outcomes(verdict) == {("clinic", "default"): (kind, Obstacle.TEST_SELECTED)}
    assert verdict.winners == []


def test_the_tail_of_the_shuffles_is_used_only_beyond_all_of_them():
    shuffled = np.linspace(0.4, 0.6, 19)
    assert shuffle_p_values(0.595, shuffled) == (0.1, 0.1)
    assert shuffle_p_values(0.61, shuffled) == (0.05, 0.05)
    assert shuffle_p_values(0.9, shuffled)[1] < 0.001


def test_last_epoch_text_can_win_but_names_no_winner(tmp_path):
    verdict = judge(fake_run(tmp_path, backbones=["bert"], heads=["b", "ba"], protocol="paper"))
    assert of_kind(verdict, "win")
    assert verdict.winners == []


def test_severity_wins_only_with_smaller_errors_than_the_training_mean(tmp_path):
    good = fake_run(tmp_path / "good", task="severity", effect=lambda trial: 3)
    shifted = fake_run(tmp_path / "off", task="severity", effect=lambda t: 3, bias=lambda t: 9)
    assert only_outcome(good) == ("win", None)
    assert only_outcome(shifted) == ("signal", Obstacle.LARGE_ERRORS)
    scores = judge(good).evidence.scores.set_index("name")
    assert scores.loc["all models", "rmse_high"] < scores.loc["training mean", "rmse"]


def test_each_fold_picks_on_its_own_validation_speakers_and_never_raises_the_score(tmp_path):
    corrected_was_lower = set()
    for seed in range(6):
        results = fake_run(
            tmp_path / str(seed), heads=SPEECH_HEADS, seeds=[seed], effect=lambda trial: 0
        )
        [winner] = judge(results).winners
        trials = results.trials
        means = trials.groupby(["backbone", "head"])[["validation_auc", "auc"]].mean()
        named = means["validation_auc"].idxmax()
        assert (winner.cell.backbone, winner.cell.head, winner.candidates) == (*named, 12)
        picks = trials.loc[trials["validation_auc"].round(9).groupby(trials["fold"]).idxmax()]
        own, corrected = means.loc[named, "auc"], picks["auc"].mean()
        assert winner.estimate.value == pytest.approx(min(own, corrected))
        corrected_was_lower.add(corrected < own)
    assert corrected_was_lower == {True, False}


def test_a_cell_that_has_met_only_some_folds_is_not_named(tmp_path):
    results = fake_run(
        tmp_path,
        backbones=["mfcc"],
        effect=lambda trial: 9 if trial["head"] == "mean" else 1,
        status=lambda trial: "missing" if trial["head"] == "mean" and trial["fold"] else "done",
    )
    assert best_cell(results.trials, BINARY).head == "statistical"


def test_a_collapsed_head_is_never_first_however_well_it_ranks(tmp_path):
    results = fake_run(
        tmp_path,
        effect=lambda trial: 4 if trial["head"] == "mean" else 0,
        bias=lambda trial: 20 if trial["head"] == "mean" else 0,
    )
    verdict = judge(results)
    assert verdict.winners == []  # the one head that is not collapsed adds nothing
    scores = verdict.evidence.scores.set_index("name")
    assert list(scores.loc["mean", ["auc_first", "f1_first"]]) == [0, 0]
    assert "mean" not in set(verdict.evidence.pairs["first"])
    [culprit] = of_kind(verdict, "collapse")[0].culprits
    assert (culprit.axis, culprit.name, culprit.rate) == ("head", "mean", 1)


@pytest.mark.parametrize("shared_by", [("seed", "fold"), ("seed",), ("fold",)])
def test_collapse_that_is_spread_evenly_blames_nobody(tmp_path, shared_by):
    random, luck = np.random.default_rng(1), {}

    def bias(trial):
        key = tuple(trial[axis] for axis in ("backbone", "head", *shared_by))
        return luck.setdefault(key, 20 * (random.random() < 0.3))

    verdict = judge(fake_run(tmp_path, heads=SPEECH_HEADS, seeds=range(3), bias=bias))
    assert of_kind(verdict, "collapse")[0].culprits == ()


def test_a_planted_head_is_separated_and_equal_ones_are_not(tmp_path):
    heads = ["one", "best", "two"]
    verdict = judge(fake_run(tmp_path, heads=heads, effect=lambda t: 3 * (t["head"] == "best")))
    pairs = verdict.evidence.pairs
    found = pairs[pairs["separated"]]
    assert found[["first", "second"]].to_numpy().tolist() == [["best", "one"], ["best", "two"]]
    by_auc = pairs.query("by == 'head' and metric == 'auc'")
    assert by_auc["p_holm"].min() == pytest.approx(3 * by_auc["p"].min())
    [difference] = of_kind(verdict, FindingKind.DIFFERENCE)
    assert (difference.better, difference.separated, difference.pairs) == ("best", 2, 3)
    assert len(verdict.evidence.cells) == 6


def test_comparisons_use_only_the_trials_that_both_sides_have(tmp_path):
    results = fake_run(
        tmp_path,
        effect=lambda t: -4 if t["backbone"] == "mfcc" else 4,
        status=lambda t: "missing" if (t["backbone"], t["head"]) == ("mfcc", "mean") else "done",
    )
    assert judge(results).evidence.pairs.query("by == 'head'")["difference"].max() < 0.1


def test_many_layers_are_compared_with_the_best_but_corrected_for_all_pairs(tmp_path):
    results = fake_run(
        tmp_path,
        backbones=["mfcc"],
        heads=["linear"],
        conditions=[f"layer-{number}" for number in range(13)],
        seeds=[0],
        effect=lambda trial: 4 * (trial["condition"] == "layer-3"),
    )
    verdict = judge(results)
    pairs = verdict.evidence.pairs.query("metric == 'auc'")
    assert list(pairs["first"]) == ["layer-3"] * 12
    assert pairs["p_holm"].min() == pytest.approx(78 * pairs["p"].min())
    assert [one.condition for one in of_kind(verdict, "win")] == ["layer-3"]


def test_one_lucky_model_of_many_does_not_beat_chance_on_ten_speakers(tmp_path):
    results = fake_run(
        tmp_path,
        {"clinic": fake_corpus("clinic", folds=1)},
        backbones=[*"uvwxyz"],
        heads=[*"mnopqr"],
        seeds=[0],
        effect=lambda t: 20 * (t["backbone"] + t["head"] == "um"),
    )
    assert only_outcome(results) == ("nothing", Obstacle.CHANCE)
    assert judge(results).answers[0].score.low <= 0.5
