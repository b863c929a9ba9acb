import pytest
from sklearn.metrics import roc_auc_score

from depool_ray.analysis.robustness.comparison import ALL_MODELS, Basis, compare
from depool_ray.errors import BadInput
from depool_ray.report.terminal import show_comparison
from tests.fake_runs import fake_corpus, fake_run


@pytest.fixture
def run(tmp_path):
    def make(name, strength=2.0, corpus=None, heads=("mean",), **options):
        corpora = {name: corpus or fake_corpus(name)}
        options = {"seeds": [0], "effect": lambda trial: strength, **options}
        return fake_run(tmp_path / name, corpora, ["mfcc"], heads, **options)

    return make


def printed(first, second, capsys):
    show_comparison(first, second)
    return capsys.readouterr().out


def test_the_same_people_are_paired_across_names_and_folds(run, capsys):
    refolded = fake_corpus("b", folds=10)
    del refolded["roles"][:5]
    first, second = run("a", 0, heads=["mean", "linear"]), run("b", 4, refolded)
    (found,) = compare(first, second)
    gap = first.trials["auc"].mean() - second.trials["auc"].mean()
    assert found.planned[ALL_MODELS].difference == pytest.approx(gap)
    text = printed(first, second, capsys)
    for phrase in ("Paired on the 49", "folds differ", "Run B scores higher", "mfcc x mean"):
        assert phrase in text


def test_a_run_does_not_differ_from_itself(run, capsys):
    results = run("a", heads=["mean", "linear"])
    assert "no difference" in printed(results, results, capsys)


def test_only_the_speakers_that_both_tested_are_paired(run):
    one_fold = run("b", corpus=fake_corpus("b", folds=1))
    (found,) = compare(run("a"), one_fold)
    assert found.planned[ALL_MODELS].speakers == one_fold.trials["test_speakers"].item()


def renumbered():
    corpus = fake_corpus("b")
    for example in corpus["speakers"]:
        example["id"] = example["speaker"] = f"x{example['id']}"
    corpus["roles"] = [{f"x{s}": role for s, role in roles.items()} for roles in corpus["roles"]]
    return corpus


WITHOUT_PROOF = {"seed": 1, "attributes": lambda number, label: {}}


def relabelled(**options):
    corpus = fake_corpus("b", **options)
    for example in corpus["speakers"][::3]:
        example["label"] = 1 - example["label"]
    return corpus


@pytest.mark.parametrize(
    ("corpus", "basis"),
    [
        (renumbered(), Basis.NO_SHARED_IDS),
        (fake_corpus("b", seed=1), Basis.OTHER_PEOPLE),
        (relabelled(**WITHOUT_PROOF), Basis.UNCONFIRMED),
        (relabelled(), Basis.OTHER_TARGETS),
        (fake_corpus("b", visits=2), Basis.TESTED_APART),
    ],
)
def test_other_people_and_other_labels_are_not_paired(run, capsys, corpus, basis):
    first, second = run("a"), run("b", corpus=corpus)
    (found,) = compare(first, second)
    assert (found.basis, found.planned[ALL_MODELS].paired) == (basis, False)
    assert "Not paired" in printed(first, second, capsys)


def test_two_tasks_that_share_only_ids_and_labels_are_paired(run, capsys):
    first, second = run("a", 1), run("b", 1, fake_corpus("b", **WITHOUT_PROOF))
    (found,) = compare(first, second)
    assert found.basis is Basis.PAIRED
    assert "Only their ids and targets" in printed(first, second, capsys)
    # These runs' errors are unrelated, as strangers' would be, so the pairing must gain nothing.
    (apart,) = compare(first, run("b", 1, renumbered()))
    paired, unpaired = (one.planned[ALL_MODELS] for one in (found, apart))
    assert paired.high - paired.low == pytest.approx(unpaired.high - unpaired.low, rel=0.15)


def test_a_predicted_score_is_judged_by_the_other_runs_labels(run, capsys):
    labelled, scored = run("a"), run("b", task="severity")
    (found,) = compare(scored, labelled)
    labels = labelled.examples.set_index("speaker")["label"]
    folds = scored.predictions.groupby("fold")
    aucs = [roc_auc_score(labels[fold["speaker"]], fold["prediction"]) for _, fold in folds]
    assert found.planned[ALL_MODELS].first.value == pytest.approx(sum(aucs) / len(aucs))
    strangers = run("c", corpus=renumbered(), task="severity")
    assert "not compared" in printed(labelled, strangers, capsys)


def test_a_test_selected_run_is_never_said_to_score_higher(run, capsys):
    text = printed(run("a", 0), run("b", 4, protocol="paper"), capsys)
    assert "no difference is claimed" in text
    assert "scores higher" not in text


def test_a_run_with_nothing_finished_is_refused(run):
    with pytest.raises(BadInput, match="no finished trial"):
        show_comparison(run("a"), run("b", status=lambda trial: "missing"))
