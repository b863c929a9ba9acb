"""Transfers: cohorts whose examples are scored by the models that another cohort trained."""

from collections.abc import Sequence
from dataclasses import dataclass

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.schema import Grid, Transfer
from depool_ray.plan.cohorts import Cohort, Folds
from depool_ray.plan.leaks import sharing_content
from depool_ray.plan.same_people import People, distinct_across, probably_shared
from depool_ray.plan.splitters import AllTested, Sample
from depool_ray.plan.stored import StoredCorpus
from depool_ray.problems import Problem, ProblemKind


@dataclass(frozen=True, kw_only=True)
class TransferCohort(Cohort):
    """The members of `tested_on`, all scored by the models of `trained_on`."""

    trained_on: Cohort
    tested_on: Cohort
    trains_models = False

    @property
    def is_synthetic(self) -> bool:
        """Whether its examples, or those that its models trained on, were generated."""
        return self.trained_on.is_synthetic or self.tested_on.is_synthetic

    def audio_key(self) -> str | None:
        """Its voices are compared with those of the training corpus, so that counts too."""
        return self._audio_key(self.trained_on.audio_key())

    def stored(self) -> StoredCorpus:
        """The cohort as plan.json holds it, with the names of its two sides."""
        sides = {"trained_on": self.trained_on.name, "tested_on": self.tested_on.name}
        return super().stored().model_copy(update=sides)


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
    modalities = [modality for modality in test.modalities if modality in train.modalities]
    if not modalities:
        raise BadInput(
            f"'{train.name}' gives the grid {some(train.modalities) or 'nothing'}, and "
            f"'{test.name}' {some(test.modalities) or 'nothing'}, so no model fits both. A model "
            "of speech cannot score text: transfer between two corpora of one kind."
        )
    _check_same_columns(train, test)
    members = [member for member in test.members if any(one.is_in(member) for one in modalities)]
    examples = [member.example for member in members]
    sample = Sample(test.folds.task, examples, test.folds.targets)
    splitter = AllTested(len(train.folds.roles))
    folds = Folds(sample, splitter, splitter.split(sample))
    ignored = tuple(dict.fromkeys([*test.assumptions.ignored, *train.assumptions.ignored]))
    distinct = distinct_across(train, test)
    overruled = test.assumptions.distinct + len(distinct)
    assumptions = test.assumptions.model_copy(update={"ignored": ignored, "distinct": overruled})
    return TransferCohort(
        format=test.format,
        excluded=test.excluded,
        rows_filtered=test.rows_filtered,
        visit_order=test.visit_order,
        source=transfer.name,
        theme=test.theme or train.theme,
        members=members,
        modalities=modalities,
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
