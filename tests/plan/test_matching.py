from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from depool_ray.errors import BadInput
from depool_ray.problems import ProblemKind
from depool_ray.study.matching import match as pair_up
from depool_ray.study.records import Example
from depool_ray.study.table import Column, ColumnKind, ColumnRole

COLUMNS = [
    *(Column(name, ColumnKind.NUMBER, ColumnRole.RIVAL) for name in ("age", "weight")),
    *(Column(name, ColumnKind.GROUP, ColumnRole.RIVAL) for name in ("sex", "town", "site")),
    Column("recorded", ColumnKind.DATE, ColumnRole.RIVAL),
    Column("phq8", ColumnKind.NUMBER, ColumnRole.OUTCOME),
]


def match(examples, on, **options):
    return pair_up(examples, {column.name: column for column in COLUMNS}, on, **options)


def clinic(speakers, seed=0, older_by=12):
    """Patients are older, and more often women."""
    generator = np.random.default_rng(seed)
    examples = []
    for number in range(speakers):
        label = number % 2
        attributes = {
            "age": float(round(generator.normal(45 + older_by * label, 12))),
            "sex": "F" if generator.random() < 0.4 + 0.25 * label else "M",
            "weight": generator.normal(70, 10),
            "phq8": float(generator.integers(10) + 10 * label),
        }
        examples.append(Example(f"s{number}", label, attributes=attributes))
    return examples


def pairs_of(matched):
    sets = defaultdict(list)
    for example in sorted(matched, key=lambda example: -example.label):
        sets[example.group].append(example)
    assert all([one.label for one in pair] == [1, 0] for pair in sets.values())
    return list(sets.values())


def values(examples, name, label):
    return np.array([one.attributes[name] for one in examples if one.label == label])


def deviation(examples, name):
    return np.sqrt(np.mean([values(examples, name, label).var(ddof=1) for label in (0, 1)]))


def difference(examples, name):
    return values(examples, name, 1).mean() - values(examples, name, 0).mean()


@pytest.mark.parametrize(("speakers", "seed"), [(80, 0), (80, 1), (80, 2), (300, 3), (2400, 4)])
def test_pairs_are_alike_and_leave_no_bias(speakers, seed):
    examples = clinic(speakers, seed)
    matched, matching = match(examples, ["age", "sex"])
    pairs = pairs_of(matched)
    ages = np.array([[one.attributes["age"] for one in pair] for pair in pairs])
    assert all(one.attributes["sex"] == other.attributes["sex"] for one, other in pairs)
    assert np.abs(np.diff(ages)).max() <= matching.caliper * deviation(examples, "age")
    assert abs(difference(matched, "age")) < 0.1 * deviation(matched, "age")
    assert ttest_rel(*ages.T).pvalue > 0.1
    # The two classes' distributions have 56% in common.
    assert len(pairs) > 0.4 * speakers / 2

    balance = {row.attribute: row for row in matching.balance}
    assert list(balance) == ["age", "sex: F", "weight"]
    for name in ("age", "weight"):
        unit = deviation(examples, name)
        assert balance[name].before == pytest.approx(difference(examples, name) / unit)
        assert balance[name].after == pytest.approx(difference(matched, name) / unit)
    assert balance["sex: F"].after == 0


@pytest.mark.parametrize("seed", range(5))
def test_no_other_pairing_of_the_matched_speakers_is_closer(seed):
    matched, _ = match(clinic(60, seed, older_by=0), ["age"], caliper=50)
    # On a line, the closest pairing is the one that keeps both classes in order.
    patients, controls = (np.sort(values(matched, "age", label)) for label in (1, 0))
    least = np.square(patients - controls).sum()
    gaps = [one.attributes["age"] - other.attributes["age"] for one, other in pairs_of(matched)]
    assert np.square(gaps).sum() == least


def test_the_order_of_rows_changes_nothing():
    examples = clinic(80)
    forwards, backwards = match(examples, ["age", "sex"]), match(examples[::-1], ["age", "sex"])
    assert forwards == (backwards[0][::-1], backwards[1])


def test_numbers_that_name_groups_are_matched_exactly():
    examples = [
        Example(f"s{n}", int(n % 7 < 3), attributes={"site": float(n % 20)}) for n in range(100)
    ]
    matched, _ = match(examples, ["site"])
    assert all(one.attributes == other.attributes for one, other in pairs_of(matched))


def test_dates_are_matched_by_the_days_between_them():
    days = np.datetime64("2024-01-01") + np.arange(40)
    examples = [
        Example(f"s{n}", int(n % 4 in (0, 3)), attributes={"recorded": str(day)})
        for n, day in enumerate(days)
    ]
    assert len(match(examples, ["recorded"])[0]) == 40


def test_a_missing_value_is_listed_and_a_small_group_is_not_named():
    examples = clinic(80)
    del examples[3].attributes["age"]
    for number, example in enumerate(examples):
        example.attributes["town"] = "tiny" if number < 4 else ["east", "west"][number // 2 % 2]
    problems = []
    matched, matching = match(examples, ["age"], problems=problems)
    assert "s3" not in {example.speaker for example in matched}
    assert [(one.where, one.kind) for one in problems] == [("speaker s3", ProblemKind.SKIPPED)]
    towns = [row.attribute for row in matching.balance if "town" in row.attribute]
    assert towns == ["town: east", "town: west"]


def test_too_few_pairs_are_refused_with_a_caliper_that_gives_more():
    examples = clinic(30, older_by=5)
    wider = len(match(examples, ["age", "weight"], caliper=0.6)[0]) // 2
    with pytest.raises(BadInput, match=f"`caliper: 0.6` gives {wider} pairs"):
        match(examples, ["age", "weight"], caliper=0.15)


def test_classes_that_do_not_overlap_are_refused():
    with pytest.raises(BadInput, match="0 pairs"):
        match(clinic(40, older_by=200), ["age"])


def test_visits_follow_their_speaker_unless_their_labels_differ():
    first = [replace(example, visit="1") for example in clinic(60)]
    second = [replace(example, visit="2", attributes={}) for example in first]
    matched, _ = match(first + second, ["age"])
    alone = {one.speaker: one.group for one in match(first, ["age"])[0]}
    assert [(one.speaker, one.group) for one in matched] == [*alone.items()] * 2
    with pytest.raises(BadInput, match="s0"):
        match([*first, replace(second[0], label=1)], ["age"])
