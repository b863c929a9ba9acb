import math
import statistics

import numpy as np
import pytest
from sklearn import metrics

from depool_ray.tasks import BINARY, SEVERITY, TASKS


@pytest.mark.parametrize("seed", range(40))
def test_scores_match_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    labels = np.array([0, 1, *generator.integers(2, size=seed)])
    probabilities = generator.integers(0, 5, len(labels)) / 4  # with ties, and 0.5 itself
    called = probabilities > 0.5
    sensitivity, specificity = (metrics.recall_score(labels, called, pos_label=c) for c in (1, 0))
    assert BINARY.score(labels, probabilities) == pytest.approx(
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
    scores = BINARY.score(np.repeat([1, 1, 0, 0], counts), np.repeat([1.0, 0, 1, 0], counts))
    assert (scores["accuracy"], scores["f1"]) == pytest.approx((accuracy, f1), abs=5e-4)


def test_collapse_is_one_label_and_near_collapse_nine_in_ten():
    scores = [{"positive_share": share} for share in (0, 1 / 10, 2 / 10, 9 / 10, 1)]
    assert [BINARY.is_collapsed(each) for each in scores] == [True, False, False, False, True]
    assert [BINARY.is_near_collapsed(each) for each in scores] == [True, True, False, True, True]


@pytest.mark.parametrize("seed", range(20))
def test_severity_scores_match_scikit_learn_and_lins_formula(seed):
    generator = np.random.default_rng(seed)
    scores = np.array([0, 24, *generator.integers(25, size=seed + 1)])
    estimates = generator.normal(0.5 * scores + seed, 3)
    x, y = scores.tolist(), estimates.tolist()
    # Lin (1989): Pearson's r, times a factor for the shifts in scale and in location.
    scale_shift = statistics.pstdev(y) / statistics.pstdev(x)
    location_shift = (statistics.mean(x) - statistics.mean(y)) / math.sqrt(
        statistics.pstdev(x) * statistics.pstdev(y)
    )
    ccc = statistics.correlation(x, y) * 2 / (scale_shift + 1 / scale_shift + location_shift**2)
    assert SEVERITY.score(scores, estimates) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(scores, estimates),
            "mae": metrics.mean_absolute_error(scores, estimates),
            "ccc": ccc,
            "spread_ratio": scale_shift,
        }
    )


def test_severity_collapse_is_output_that_hardly_varies():
    scores = np.arange(20.0)
    results = [SEVERITY.score(scores, 7 + slope * scores) for slope in (0, 0.01, 0.1, 0.5)]
    assert [SEVERITY.is_collapsed(each) for each in results] == [True, True, False, False]
    assert [SEVERITY.is_near_collapsed(each) for each in results] == [True, True, True, False]
    assert results[0]["ccc"] == 0


@pytest.mark.parametrize("count", [5, 9, 10, 23, 200])
def test_severity_strata_follow_the_scores_and_can_fill_every_fold_despite_ties(count):
    scores = np.random.default_rng(count).poisson(0.5, count)
    strata = SEVERITY.strata(scores)
    assert np.bincount(strata).min() >= 5
    for stratum in range(strata.max()):
        assert scores[strata == stratum].max() <= scores[strata == stratum + 1].min()


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_computes_every_score_that_it_names(task):
    predictions = np.eye(3) if task.has_many_classes else np.array([0.2, 0.4, 0.9])
    scores = task.score(np.array([0, 1, 1]), predictions)
    assert set(scores) == {*task.metrics, task.collapse_score}
    selectable = {name.replace("-", "_") for name in task.selections} - {"loss"}
    assert selectable | {task.main_metric} <= set(task.history_scores) <= set(scores)


def test_a_search_prefers_auc_then_calibration_then_the_first_candidate():
    labels = [0, 0, 1, 1]
    confident_but_wrong, timid, bold = [0, 0.9, 0.8, 1], [0.4, 0.4, 0.6, 0.6], [0, 0, 1, 1]
    assert BINARY.best_candidate([(labels, confident_but_wrong), (labels, timid)]) == 1
    assert BINARY.best_candidate([(labels, timid), (labels, bold), (labels, bold)]) == 1
    assert BINARY.best_candidate([([1, 1], [0.2, 0.2]), ([1, 1], [0.9, 0.9])]) == 1
    assert SEVERITY.best_candidate([([3, 9], [0, 20]), ([3, 9], [4, 7]), ([3, 9], [6, 6])]) == 1
