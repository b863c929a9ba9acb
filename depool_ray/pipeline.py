"""The flow: plan the grid, compute what is missing, write what it shows.

Running, resuming and extending a grid are all this one operation.
"""

import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from typing import Any

from depool_ray.analysis.results import Results
from depool_ray.cluster.connect import connect
from depool_ray.errors import BadInput, StorageUnavailable
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Grid
from depool_ray.plan.describe import plan_record, run_record
from depool_ray.plan.expand import Plan, make_plan
from depool_ray.plan.overview import announce_corpora, announce_warnings, announce_work, overview
from depool_ray.plan.plan_file import write_plan
from depool_ray.plan.work import WorkSummary, check_disk, find_work
from depool_ray.report.tables import write_tables
from depool_ray.screen import say, warn
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.ownership import OUTPUTS
from depool_ray.store.records import RunInfo
from depool_ray.store.runs import RunFolder

MAX_ROUNDS = 6


@dataclass
class Job:
    """One invocation. Without a `run`, it extracts features and trains nothing."""

    source: GridFile
    store: FeatureStore
    run: RunFolder | None = None
    address: str | None = None
    outcome: WorkSummary = field(default_factory=WorkSummary)

    def complete(self) -> None:
        """Work can reveal a damaged recording or feature file; then the grid is planned again."""
        self._protect_inputs()
        with ExitStack() as stack:
            start_ray = cache(lambda: stack.enter_context(connect(self.address)))
            for _ in range(MAX_ROUNDS):
                plan = make_plan(
                    self.source, self.store, online=True, given_up=self.outcome.given_up
                )
                announce_corpora(plan)
                work = find_work(plan, self.store, self._settled(plan), train=self.run is not None)
                announce_work(plan, work)
                check_disk(work, self.store, self.run.location if self.run else None)
                if work:
                    start_ray()
                self._begin(plan, bool(work))
                if not work:
                    return
                from depool_ray.cluster.schedule import execute  # imports Ray, so after `connect`

                self.outcome.plan_again = False
                execute(work, plan.grid.resources, self.store, self.run, self.outcome)
                if self.run:
                    self.run.write_info(RunInfo(**run_record(plan, self.outcome.nodes)))
                if not self.outcome.plan_again:
                    return
        raise StorageUnavailable(f"features in {self.store.location} keep turning up damaged")

    def _protect_inputs(self) -> None:
        outputs = {self.run.location / name for name in OUTPUTS} if self.run else set()
        for name, spec in self.source.grid.corpora.items():
            for path in filter(None, (getattr(spec, "path", None), spec.splits)):
                if Location.parse(path, self.source.folder) in outputs:
                    raise BadInput(
                        f"corpus '{name}': the run would overwrite {path}. Copy that table out of "
                        "the run's folder, or choose another --out."
                    )

    def _settled(self, plan: Plan) -> set[str]:
        """Finished trials, and those that this invocation has already seen fail."""
        done = self.run.done(t.key for t in plan.trials.values()) if self.run else set()
        return done | self.outcome.failed_trials

    def _begin(self, plan: Plan, has_work: bool) -> None:
        if has_work:
            self.store.location.check_writable()
            for extraction in plan.extractions.values():
                self.store.mark_used(extraction.key, extraction.encoder.name)
        if self.run:
            self.run.location.check_writable()
            now, info = RunInfo(**run_record(plan, [])), self.run.read_info()
            if write_plan(self.run, plan_record(plan)) or not info:
                self.run.write_info(now)
            elif info.grid != now.grid:
                self.run.write_info(info.model_copy(update={"grid": now.grid}))


def check(source: GridFile, store: FeatureStore, run: RunFolder) -> dict[str, Any]:
    """The checks that a Job starts with, and the figures of what it would do."""
    plan = make_plan(source, store, online=False)
    announce_warnings(plan)
    if any(head.code for head in plan.models.heads) or any(
        b.encoders[0].code for b in plan.models.backbones
    ):
        say(
            "Your own classes are not run here. `grid` tries each on a small batch before it "
            "starts."
        )
    done = run.done(trial.key for trial in plan.trials.values())
    work = find_work(plan, store, done)
    try:
        check_disk(work, store, run.location)
    except BadInput as error:
        warn(str(error))
    return overview(plan, work, store, done)


def run_folder(grid: Grid, out: str | PathLike[str] | None) -> RunFolder:
    return RunFolder.at(out or "runs/" + re.sub(r"[/\\:]|^\.", "_", grid.name))


def run_grid(
    source: GridFile, store: FeatureStore, run: RunFolder, address: str | None
) -> tuple[Results, WorkSummary]:
    """All but the report, which `report.build.write_report` makes from the results."""
    job = Job(source, store, run, address)
    job.complete()
    results = Results.open(str(run.location))
    write_tables(results)
    return results, job.outcome
