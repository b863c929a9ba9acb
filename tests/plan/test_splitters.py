from collections import Counter

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from depool_ray.errors import BadInput
from depool_ray.study.records import Example
from depool_ray.study.splitters import HeldOut, Sample, rotations
from depool_ray.tasks import BINARY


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


def sites(count, size):
    """Site 0 has only controls, unless there are just two."""
    examples = []
    for site in range(count):
        for number in range(size):
            label = int((site + number) % 3 == 0 and (site > 0 or count == 2))
            examples.append(Example(f"s{site}-{number}", label, group=f"site {site}"))
    return Sample(BINARY, examples, {example.id: example.label for example in examples})


@pytest.mark.parametrize(
    ("groups", "size", "asked", "made"),
    [(2, 12, 5, 2), (3, 12, 5, 3), (8, 12, 1, 8), (8, 12, 5, 5), (8, 12, 2, 2), (40, 2, 1, 5)],
)
def test_each_group_is_tested_once_by_models_that_never_met_it(groups, size, asked, made):
    sample = sites(groups, size)
    folds = HeldOut(asked).split(sample)
    assert len(folds) == made
    tested = Counter()
    for roles in folds:
        having = {role: [] for role in ("train", "validation", "test")}
        for example in sample.examples:
            having[roles[example.speaker]].append(example)
        train, validation, test = ({one.group for one in some} for some in having.values())
        assert test
        assert not test & (train | validation)
        assert {one.label for one in having["train"]} == {0, 1}
        assert {one.label for one in having["validation"]} == {0, 1}
        if groups == made:
            assert len(train) == groups - 1
        if size == 2:
            assert not train & validation
        tested.update(test)
    assert list(tested.values()) == [1] * groups


def test_each_further_five_folds_hold_out_other_sets_of_groups():
    folds = HeldOut(10).split(sites(40, 2))
    tests = [frozenset(name for name in roles if roles[name] == "test") for roles in folds]
    assert len(set(tests)) == 10
    assert set(Counter(name for test in tests for name in test).values()) == {2}
