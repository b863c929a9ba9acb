"""From a grid to its plan: reading the corpora and models, and refusing what cannot run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Grid, Precision
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.plan.controls import plan_controls
from depool_ray.plan.models import resolve_models
from depool_ray.plan.trials import Plan, with_trials
from depool_ray.store.features import FeatureStore
from depool_ray.study.assembly import Assembly
from depool_ray.study.cohorts import Cohort, common_classes, why_unusable
from depool_ray.study.leaks import note_shared_speakers
from depool_ray.study.members import SPEECH, TEXT, Modality
from depool_ray.study.records import Corpus
from depool_ray.study.same_people import check_ids_of_partners
from depool_ray.study.transfers import check_names, transfer_cohorts
from depool_ray.tasks import task_named

MAX_TRIALS = 200_000


def make_plan(
    source: GridFile,
    store: FeatureStore,
    online: bool,
    given_up: Mapping[str, str] | None = None,
    expects_text: bool = False,
    most_shuffles: int = MAX_TRIALS,
    failed_controls: Collection[str] = (),
) -> Plan:
    """Read the grid's corpora and models, and list its trials, on at most so many shuffles.

    Raises BadInput with everything that is wrong, not only the first thing. `expects_text` takes
    a model whose configuration cannot be seen for a text encoder. `failed_controls` names the
    controls' yardsticks that cannot be extracted here.
    """
    grid, complaints = source.grid, Complaints()
    models = resolve_models(source, store, online, complaints, expects_text)
    # A quick refusal, before any corpus is read: each offers at least one modality.
    fewest = min(map(models.trainings_per_fold, models.modalities), default=0)
    _check_trial_limit(grid, len(grid.corpora) * grid.folds * fewest)
    for transfer in grid.transfer:
        with complaints.gather("transfer: "):
            check_names(transfer, grid)

    # With no usable model the corpora are read all the same, to report their faults too.
    modalities: list[Modality] = models.modalities or [SPEECH, TEXT]
    assembly = Assembly(source, store, modalities, given_up or {}, online)
    cohorts: list[Cohort] = []
    for name in grid.corpora:
        with complaints.gather(f"corpus '{name}': "):
            cohorts += assembly.cohorts(name, _imported(name, assembly))
    for cohort in cohorts:
        complaints.causes += why_unusable(cohort, grid)
    complaints.raise_any()
    for cohort in cohorts:
        with complaints.gather(f"corpus '{cohort.source}': "):
            check_ids_of_partners(cohort, cohorts, grid)
    complaints.raise_any()
    if not any(cohort.modalities for cohort in cohorts):
        if not online and not expects_text:
            return make_plan(source, store, online, given_up, True, most_shuffles)
        raise BadInput(
            f"no corpus fits any backbone: the grid needs {' or '.join(map(str, modalities))}, and "
            f"{some(grid.corpora)} has none. Change the backbones and heads, or the corpus."
        )
    note_shared_speakers(cohorts)
    if task_named(grid.task).has_many_classes:
        models = models.for_classes(len(common_classes(cohorts)))

    precision: Precision = "fp32" if grid.precision == "auto" else grid.precision
    shuffles = min(grid.permutations, most_shuffles)
    plan = Plan(grid, [*cohorts, *_transfers(grid, cohorts)], models, precision, shuffles)
    _check_cohorts(plan)
    controls, awaited = plan_controls(plan.cohorts, grid, store, failed_controls)
    return with_trials(replace(plan, controls=controls, awaited=awaited))


def _imported(name: str, assembly: Assembly) -> Corpus:
    """The corpus with this name, with all that the grid's backbones read of it."""
    grid = assembly.source.grid
    reading = Reading(
        assembly.source.folder,
        assembly.kinds_needed(grid.corpora[name]),
        assembly.store,
        name,
        task_named(grid.task),
        feature_tables=tuple(table.path for table in assembly.feature_tables),
        partners=tuple(grid.corpora[other] for other in grid.transfer_partners(name)),
    )
    return read_corpus(grid.corpora[name], reading)


def _transfers(grid: Grid, cohorts: Sequence[Cohort]) -> list[Cohort]:
    complaints = Complaints()
    made: list[Cohort] = []
    for transfer in grid.transfer:
        with complaints.gather(f"transfer {transfer.name}: "):
            made += transfer_cohorts(transfer, [*cohorts, *made])
    complaints.raise_any()
    return made


def _check_cohorts(plan: Plan) -> None:
    if len({cohort.name for cohort in plan.cohorts}) < len(plan.cohorts):
        raise BadInput("a corpus has the name of another's theme, or of a transfer. Rename it.")
    trainings = 0
    for cohort in plan.cohorts:
        per_fold = sum(map(plan.models.trainings_per_fold, cohort.modalities))
        trainings += len(cohort.folds.roles) * per_fold
    _check_trial_limit(plan.grid, trainings)


def _check_trial_limit(grid: Grid, trainings_per_seed: int) -> None:
    reruns = grid.permutations + len(grid.degrade) + len(grid.learning_curve)
    trials = trainings_per_seed * len(grid.seeds) * (1 + reruns)
    if trials > MAX_TRIALS:
        raise BadInput(
            f"the grid has at least {trials:,} trials, over the limit of {MAX_TRIALS:,}. Split it, "
            "or use fewer seeds or permutations."
        )
