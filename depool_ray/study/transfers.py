"""Transfers: cohorts whose examples are scored by the models that another cohort trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.schema import Grid, Transfer
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.cohorts import Cohort, Folds
from depool_ray.study.leaks import sharing_content
from depool_ray.study.members import Modality
from depool_ray.study.pooling import PooledCohort, pooled, qualified
from depool_ray.study.same_people import (
    Sets,
    are_called_distinct,
    distinct_across,
    how_to_part,
    shared_ids,
)
from depool_ray.study.splitters import AllTested, Sample
from depool_ray.study.stored import StoredCorpus
from depool_ray.study.table import ColumnRole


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
    """Raise BadInput unless the transfer names different corpora of the grid."""
    for name in (*transfer.trained_on, transfer.test):
        if name not in grid.corpora:
            raise BadInput(f"the grid has no corpus '{name}'. {suggest(name, grid.corpora)}")
        if transfer.trained_on.count(name) > 1:
            raise BadInput(f"`train` names '{name}' twice. Remove one.")
    if transfer.test in transfer.trained_on:
        raise BadInput(f"'{transfer.test}' is both `train` and `test`. Name two corpora.")


def transfer_cohorts(transfer: Transfer, cohorts: Sequence[Cohort]) -> list[Cohort]:
    """The transfer's cohorts: one, or one for each theme that its corpora can be paired on.

    A training set of several corpora comes before them, unless it is among `cohorts` already.
    """
    names = [*transfer.trained_on, transfer.test]
    by_source = [[cohort for cohort in cohorts if cohort.source == name] for name in names]
    themes: list[str | None] = [cohort.theme for own in by_source for cohort in own if cohort.theme]
    pools = {cohort.name: cohort for cohort in cohorts if isinstance(cohort, PooledCohort)}
    made: list[Cohort] = []
    for theme in dict.fromkeys(themes or [None]):
        sides = [cohort for own in by_source for cohort in own if cohort.theme in (None, theme)]
        if len(sides) < len(names):
            continue
        *parts, test = sides
        train = parts[0]
        if len(parts) > 1:
            pool = pooled("+".join(transfer.trained_on), parts, _common_modalities(parts))
            train = pools.setdefault(pool.name, pool)
            if train is pool:
                made.append(pool)
        made.append(_cohort(transfer, train, test))
    if not made:
        raise BadInput(
            f"{some(map(repr, names))} have no theme in common. Give their themes the same names, "
            "or remove the transfer."
        )
    return made


def _common_modalities(cohorts: Sequence[Cohort]) -> list[Modality]:
    """What one model can read of all these cohorts. Raises BadInput if that is nothing."""
    *others, last = cohorts
    common = [one for one in last.modalities if all(one in other.modalities for other in others)]
    if not common:
        offers = [
            f"'{one.name}' gives the grid {some(one.modalities) or 'nothing'}" for one in cohorts
        ]
        raise BadInput(
            f"{', and '.join(offers)}, so no model fits both. A model of speech cannot score "
            "text: transfer between corpora of one kind."
        )
    for other in others:
        _check_same_columns(other, last)
    return common


def _cohort(transfer: Transfer, train: Cohort, test: Cohort) -> Cohort:
    modalities = _common_modalities([train, test])
    members = [member for member in test.members if any(one.is_in(member) for one in modalities)]
    examples = [member.example for member in members]
    sample = Sample(test.folds.task, examples, test.folds.targets)
    splitter = AllTested(len(train.folds.roles))
    folds = Folds(sample, splitter, splitter.split(sample))
    distinct: Sets = []
    problems, whole_corpora = [], 0
    for part in train.parts if isinstance(train, PooledCohort) else [train]:
        problems += _leaks(transfer, part, test)
        whole_corpora += are_called_distinct(part, test)
        for tested, trained in distinct_across(part, test):
            distinct.append((tested, trained if part is train else qualified(part.source, trained)))
    own = test.corpus.assumptions
    ignored = tuple(dict.fromkeys([*own.ignored, *train.corpus.assumptions.ignored]))
    overruled = own.distinct + len(distinct) + whole_corpora
    corpus = test.corpus.assuming(ignored=ignored, distinct=overruled)
    names = {column.name for column in corpus.columns}
    for column in train.corpus.columns:
        if column.role is ColumnRole.IGNORED and column.name not in names:
            corpus = replace(corpus, columns=[*corpus.columns, column])
    return TransferCohort(
        format=test.format,
        corpus=corpus,
        excluded=test.excluded,
        source=transfer.name,
        theme=test.theme or train.theme,
        members=members,
        modalities=modalities,
        folds=folds,
        problems=problems,
        matching=test.matching,
        distinct=distinct,
        trained_on=train,
        tested_on=test,
    )


def _check_same_columns(train: Cohort, test: Cohort) -> None:
    """A table's columns are the same for both, unless their `missing` options empty one."""
    for path, table in train.corpus.features.items():
        differing = set(table.titles) ^ set(test.corpus.features[path].titles)
        if differing:
            raise BadInput(
                f"the columns {some(sorted(differing))} of the table {path} are features "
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
    same_ids = {tested for tested, _ in shared_ids(train, test)} - same_content
    if same_ids:
        what = f"the speaker ids {some(sorted(same_ids))} are in {train.name} too"
        action = f"kept, but the models may have been trained on them; {how_to_part(train, test)}"
        kind = ProblemKind.SHARED_SPEAKERS
        problems.append(Problem(transfer.name, what, action, kind, tuple(sorted(same_ids))))
    return problems
