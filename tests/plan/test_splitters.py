import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from depool_ray.errors import BadInput
from depool_ray.plan.splitters import rotations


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
