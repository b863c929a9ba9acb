"""Transfers: cohorts whose examples are scored by the models that another cohort trained."""

from collections.abc import Sequence
from dataclasses import replace

from depool_ray.corpora.records import Roles
from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.schema import Grid, Transfer
from depool_ray.plan.cohorts import Cohort
from depool_ray.plan.distinct import distinct_across
from depool_ray.plan.same_people import People, probably_shared
from depool_ray.plan.shared_people import sharing_content
from depool_ray.problems import Problem, ProblemKind


def check_names(transfer: Transfer, grid: Grid) -> None:
    """Raise BadInput unless the transfer names two different corpora of the grid."""
    for name in (transfer.train, transfer.test):
        if name not in grid.corpora:
            raise BadInput(f"the grid has no corpus '{name}'. {suggest(name, grid.corpora)}")
    if transfer.train == transfer.test:
        raise BadInput(f"'{transfer.train}' is both `train` and `test`. Name two corpora.")


def transfer_cohorts(transfer: Transfer, cohorts: Sequence[Cohort]) -> list[Cohort]:
    """The transfer's cohorts: one, or one for each theme that both corpora can be paired on."""
    trained = [cohort for cohort in cohorts if cohort.source == transfer.train]
    tested = [cohort for cohort in cohorts if cohort.source == transfer.test]
    made = []
    for train in trained:
        for test in tested:
            if None in (train.theme, test.theme) or train.theme == test.theme:
                made.append(_cohort(transfer, train, test))
    if not made:
        raise BadInput(
            f"'{transfer.train}' and '{transfer.test}' have no theme in common. Give their themes "
            "the same names, or remove the transfer."
        )
    return made


def _cohort(transfer: Transfer, train: Cohort, test: Cohort) -> Cohort:
    materials = [material for material in test.materials if material in train.materials]
    if not materials:
        raise BadInput(
            f"'{train.name}' gives the grid {some(train.materials) or 'nothing'}, and "
            f"'{test.name}' {some(test.materials) or 'nothing'}, so no model fits both. A model "
            "of speech cannot score text: transfer between two corpora of one kind."
        )
    _check_same_columns(train, test)
    members = [member for member in test.members if any(map(member.has, materials))]
    everyone_is_tested: Roles = {member.example.speaker: "test" for member in members}
    folds = replace(
        test.folds, roles=[everyone_is_tested] * len(train.folds.roles), origin="transfer"
    )
    ignored = tuple(dict.fromkeys([*test.assumptions.ignored, *train.assumptions.ignored]))
    distinct = distinct_across(train, test)
    overruled = test.assumptions.distinct + len(distinct)
    assumptions = test.assumptions.model_copy(update={"ignored": ignored, "distinct": overruled})
    return replace(
        test,
        source=transfer.name,
        theme=test.theme or train.theme,
        members=members,
        materials=materials,
        folds=folds,
        problems=_leaks(transfer, train, test),
        assumptions=assumptions,
        distinct=distinct,
        trained_on=train,
        tested_on=test,
    )


def _check_same_columns(train: Cohort, test: Cohort) -> None:
    """A table's columns are the same for both, unless their `missing` options empty one."""
    for table, titles in train.feature_titles.items():
        differing = set(titles) ^ set(test.feature_titles[table])
        if differing:
            raise BadInput(
                f"the columns {some(sorted(differing))} of the table '{table.name}' are features "
                "for only one of the corpora. Give both the same `missing`, or remove the columns."
            )


def _leaks(transfer: Transfer, train: Cohort, test: Cohort) -> list[Problem]:
    """People whom the models were trained on, and would now be tested on."""
    problems = []
    same_content = sharing_content(train.members, test.members)
    if same_content:
        what = f"speakers {some(sorted(same_content))} have audio, text or features of {train.name}"
        action = "kept, but the models were trained on them; leave them out of one corpus"
        kind = ProblemKind.SHARED_AUDIO
        problems.append(Problem(transfer.name, what, action, kind, tuple(sorted(same_content))))
    same_ids = probably_shared(_people(train), _people(test)) - same_content
    if same_ids:
        what = f"the speaker ids {some(sorted(same_ids))} are in {train.name} too"
        action = (
            "kept, but the models may have been trained on them; leave them out of one corpus, "
            "or rename them if they are other people"
        )
        kind = ProblemKind.SHARED_SPEAKERS
        problems.append(Problem(transfer.name, what, action, kind, tuple(sorted(same_ids))))
    return problems


def _people(cohort: Cohort) -> People:
    return People(cohort.format, [member.example for member in cohort.members])
