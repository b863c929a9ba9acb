import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import StratifiedGroupKFold

from depool_ray.errors import BadInput
from depool_ray.training.metrics import is_collapsed, is_near_collapsed, score
from depool_ray.training.splits import rotations


@pytest.mark.parametrize("seed", range(40))
def test_scores_match_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    labels = np.array([0, 1, *generator.integers(2, size=seed)])
    probabilities = generator.integers(0, 5, len(labels)) / 4  # with ties, and 0.5 itself
    called = probabilities > 0.5
    sensitivity, specificity = (metrics.recall_score(labels, called, pos_label=c) for c in (1, 0))
    assert score(labels, probabilities) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, called),
            "f1": metrics.f1_score(labels, called, zero_division=0),
            "auc": metrics.roc_auc_score(labels, probabilities),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "utility": (2 * sensitivity + specificity) / 3,
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, called),
            "macro_f1": metrics.f1_score(labels, called, average="macro", zero_division=0),
            "mcc": metrics.matthews_corrcoef(labels, called),
            "positive_share": called.mean(),
        }
    )


@pytest.mark.parametrize(
    ("counts", "accuracy", "f1"), [((3, 3, 0, 17), 0.870, 0.667), ((5, 0, 1, 4), 0.900, 0.909)]
)
def test_the_papers_best_cells_are_reproduced(counts, accuracy, f1):
    scores = score(np.repeat([1, 1, 0, 0], counts), np.repeat([1.0, 0, 1, 0], counts))
    assert (scores["accuracy"], scores["f1"]) == pytest.approx((accuracy, f1), abs=5e-4)


def test_collapse_is_one_label_and_near_collapse_nine_in_ten():
    shares = [0, 1 / 10, 2 / 10, 9 / 10, 1]
    assert [is_collapsed(share) for share in shares] == [True, False, False, False, True]
    assert [is_near_collapsed(share) for share in shares] == [True, True, False, True, True]


@pytest.mark.parametrize("seed", range(10))
def test_rotations_are_scikit_learns_folds_over_the_sorted_speakers(seed):
    generator = np.random.default_rng(seed)
    names = [f"s{number}" for number in generator.permutation(10 + 5 * seed)]
    labels = dict(
        zip(names, [0, 1] * 5 + generator.integers(2, size=5 * seed).tolist(), strict=True)
    )
    speakers = np.array(sorted(labels))
    targets = [labels[speaker] for speaker in speakers]
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
    parts = [set(speakers[test]) for _, test in splitter.split(speakers, targets, speakers)]
    folds = rotations(labels, 10, seed)
    for fold, roles in enumerate(folds[:5]):
        assert {s for s in roles if roles[s] == "test"} == parts[fold]
        assert {s for s in roles if roles[s] == "validation"} == parts[(fold + 1) % 5]
    assert folds[5:] != folds[:5]
    assert sorted(s for roles in folds[5:] for s in roles if roles[s] == "test") == list(speakers)


def test_too_few_speakers_are_refused():
    with pytest.raises(BadInput, match="4 positive and 16 negative"):
        rotations({str(number): int(number < 4) for number in range(20)}, 1, 0)
