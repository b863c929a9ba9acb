"""The flow: plan the grid, compute what is missing, write what it shows.

Running, resuming and extending a grid are all this one operation.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

from depool_ray.analysis.results import Results
from depool_ray.backbones.encoder import DETECT
from depool_ray.backbones.extraction import extract_into, load_extractor
from depool_ray.backbones.spec import Arithmetic, Extraction, merged
from depool_ray.cluster.connect import connect, modules_for
from depool_ray.errors import BadInput, Outdated, Unavailable
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Grid
from depool_ray.plan.describe import run_info, stored_plan
from depool_ray.plan.expand import make_plan
from depool_ray.plan.named_columns import keep_named_columns
from depool_ray.plan.pooled_features import keep_pooled_features
from depool_ray.plan.precision import remembered, settled_arithmetic, undecided
from depool_ray.plan.stored import write_plan
from depool_ray.plan.trials import Plan, in_arithmetic, with_all_shuffles
from depool_ray.plan.work import MissingWork, WorkSummary, check_disk, find_work
from depool_ray.report.announce import (
    announce_corpora,
    announce_news,
    announce_warnings,
    announce_work,
    note_doubtful_settings,
)
from depool_ray.report.build import preload, write_report, write_without_report
from depool_ray.report.excerpts import write_excerpts
from depool_ray.screen import count, say, warn
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.ownership import RESERVED, check_ours
from depool_ray.store.runs import RunFolder, locked
from depool_ray.study.auto_turns import missing_prints
from depool_ray.study.found_turn_files import write_turn_files
from depool_ray.study.measuring import measure_cohorts
from depool_ray.study.transcripts import missing_transcripts

MOST_REPAIRS = 8


def run_folder(grid: Grid, out: str | PathLike[str] | None) -> RunFolder:
    """The folder that `--out` names, or else runs/<name>."""
    return RunFolder.at(out or "runs/" + re.sub(r"[/\\:]|^\.", "_", grid.name))


def run_grid(
    source: GridFile,
    store: FeatureStore,
    run: RunFolder,
    address: str | None = None,
    report: bool = True,
    callbacks: Sequence[Any] = (),
) -> tuple[Results, WorkSummary]:
    """Compute what the run lacks, then write its tables and, if asked, its report."""
    _check_can_write_run(source, run)
    with _Job(source, store, run, address, callbacks, report) as job:
        job.complete()
        results = Results.open(str(run.location))
        write_outputs(results, report)
    return results, job.summary


def extract(source: GridFile, store: FeatureStore, address: str | None = None) -> WorkSummary:
    """Compute the grid's missing features, and train nothing."""
    with _Job(source, store, None, address) as job:
        job.complete()
    return job.summary


def write_outputs(results: Results, report: bool = True) -> None:
    """Write a run's tables and, if asked, its report."""
    if report:
        write_report(results)
    else:
        write_without_report(results)


def plan_offline(source: GridFile, store: FeatureStore, run: RunFolder | None = None) -> Plan:
    """The grid's plan, as far as it is known without Ray, a download or the user's own code.

    Its first permutation stands for them all: each is the same work, on the same features.
    """
    plan = make_plan(source, store, online=False, most_shuffles=1)
    return in_arithmetic(plan, remembered(plan, store) | settled_arithmetic(plan, store, run))


def check(
    source: GridFile, store: FeatureStore, run: RunFolder, listen: Location | None = None
) -> dict[str, Any]:
    """Make the checks that `run_grid` starts with, and return the figures of what it would do.

    With `listen`, writes excerpts of what would be heard into that folder.
    """
    plan = plan_offline(source, store, run)
    if listen and _make_prints_here(plan, store):
        plan = plan_offline(source, store, run)
    note_doubtful_settings(plan, store, online=False)
    announce_warnings(plan)
    own_heads = [head for head in plan.models.heads if head.code]
    own_backbones = [backbone for backbone in plan.models.backbones if backbone.encoders[0].code]
    if own_heads or own_backbones:
        say(
            "Your own classes are not run here. `grid` tries each on a small batch before it "
            "starts."
        )
    done = run.done(trial.key for trial in plan.trials.values())
    if any(axes.permutation and trial.key in done for axes, trial in plan.trials.items()):
        plan = with_all_shuffles(plan)  # only their keys tell how many are stored
        done = run.done(trial.key for trial in plan.trials.values())
    work = find_work(plan, store, done)
    shuffled = [trial for trial in work.trials if work.axes[trial.key].permutation]
    work = replace(work, trials=work.trials + shuffled * (plan.grid.permutations - plan.shuffles))
    try:
        _check_can_write_run(source, run)
        check_disk(work, store, run.location)
    except BadInput as error:
        warn(str(error))  # `grid` may yet be given another --out or --store
    # Imported late: it loads scipy.stats, which a finished grid does not need.
    from depool_ray.report.check import overview

    figures = overview(source, plan, work, store, done)
    if listen:
        figures["excerpts"] = [str(file) for file in write_excerpts(source, plan, listen)]
    return figures


def _make_prints_here(plan: Plan, store: FeatureStore) -> bool:
    """Store the voice prints that `turns: auto` lacks, without Ray. False if it lacks none."""
    missing = _missing_prints(plan)
    for extraction in missing:
        if extraction.encoder.dim is None:
            raise BadInput(f"--listen needs '{extraction.encoder.name}'. Run `fetch` first.")
        say(f"Finding the voices in {count(len(extraction.sources), 'recording')}.")
        store.location.check_writable()
        store.mark_used(extraction.key, extraction.encoder.name)
        sources = list(extraction.sources.values())
        for _ in extract_into(store, load_extractor(extraction.spec), sources):
            pass
    return bool(missing)


def _check_can_write_run(source: GridFile, run: RunFolder) -> None:
    """Raise BadInput if the run would overwrite one of its inputs, or anyone else's file."""
    inputs = [spec.table for spec in source.grid.backbone_specs]
    for spec in source.grid.corpora.values():
        inputs += [*getattr(spec, "paths", ()), *getattr(spec, "tables", ()), spec.splits]
    outputs = {run.location / name for name in RESERVED}
    for path in inputs:
        if path and Location.parse(path, source.folder) in outputs:
            raise BadInput(
                f"the run would overwrite {path}, which the grid reads. Copy that table out of "
                "the run's folder, or choose another --out."
            )
    check_ours(run)


@dataclass
class _Job:
    """One command's work. Without a `run` it extracts features and trains nothing.

    The run's lock is held from the first write until the job is left.
    """

    source: GridFile
    store: FeatureStore
    run: RunFolder | None
    address: str | None
    callbacks: Sequence[Any] = ()
    will_report: bool = False
    summary: WorkSummary = field(default_factory=WorkSummary)
    _arithmetic: dict[str, Arithmetic] = field(default_factory=dict)
    """What `precision: auto` or `bf16` was decided to mean for each network."""
    _failed_controls: set[str] = field(default_factory=set)
    """The controls' yardsticks that cannot be extracted here. The report says so."""
    _lock: ExitStack | None = None
    _ray: ExitStack | None = None

    def __enter__(self) -> "_Job":
        # A new folder is made only once the grid has proved sound.
        if self.run and (self.run.location / "plan.json").stamp():
            self._claim(self.run)
        return self

    def __exit__(self, *error: object) -> None:
        if self._lock:
            self._lock.close()

    def complete(self) -> None:
        """Compute all that is missing, and start over whenever that reveals damage."""
        try:
            for _ in range(1 + MOST_REPAIRS):
                with suppress(Outdated):
                    return self._take_each_step()
        finally:
            if self._ray:
                self._ray.close()
        raise Unavailable(
            f"the recordings keep changing, or features in {self.store.location} keep turning up "
            "damaged"
        )

    def _take_each_step(self) -> None:
        """Each step needs those before it. One that adds to the study gives a new plan."""
        plan = self._plan()
        plan = self._with_turns(plan)
        plan = self._with_transcripts(plan)  # their language, unless the grid names it
        plan = self._with_transcripts(plan)
        if _missing_prints(plan) or _missing_transcripts(plan):
            raise Outdated
        plan = self._with_precision(plan)
        work = self._missing_work(plan)
        announce_work(plan, work)
        if plan.awaited:
            plan = self._with_controls(plan, work)
            work = self._missing_work(plan)
        self._compute(plan, work)
        if work.waiting_transfers:
            self._compute(plan, self._missing_work(plan))
        if self.run:
            measure_cohorts(plan.cohorts, self.store, self.run)
            keep_named_columns(plan, self.store, self.run)
            keep_pooled_features(plan, self.store, self.run)

    def _plan(self) -> Plan:
        given_up, failed = self.summary.given_up, self._failed_controls
        return make_plan(self.source, self.store, True, given_up, failed_controls=failed)

    def _with_turns(self, plan: Plan) -> Plan:
        """Store the voice prints that `turns: auto` lacks."""
        work = MissingWork(_missing_prints(plan), [])
        if not work:
            return plan
        say(f"Finding the voices in {count(work.feature_files, 'recording')}.")
        failure = "the voices in the recordings could not be found. Check `voice_model`."
        return self._after_extracting(plan, work, "for turns", failure)

    def _with_transcripts(self, plan: Plan) -> Plan:
        """Store the transcripts that the plan lacks, or first their language."""
        work = MissingWork(_missing_transcripts(plan), [])
        if not work:
            return plan
        is_detecting = any(one.encoder.language == DETECT for one in work.extractions)
        doing = "Detecting the language of" if is_detecting else "Transcribing"
        say(f"{doing} {count(work.feature_files, 'example')}.")
        failure = "the recordings could not be transcribed. Check `transcribe`."
        return self._after_extracting(plan, work, "transcripts", failure)

    def _after_extracting(self, plan: Plan, work: MissingWork, title: str, failure: str) -> Plan:
        """Extract what the study itself depends on. `title` ends its names in the store."""
        self.store.location.check_writable()
        self._start_ray(work, self._missing_work(plan))
        from depool_ray.cluster.schedule import execute  # imports Ray, so only after `connect`

        for extraction in work.extractions:
            self.store.mark_used(extraction.key, f"{extraction.encoder.name} {title}")
        summary = WorkSummary(given_up=self.summary.given_up)
        execute(work, plan.grid.resources, self.store, None, summary)
        if summary.failed_models:
            raise BadInput(failure)
        return self._plan()

    def _with_precision(self, plan: Plan) -> Plan:
        """Announce the plan, and decide each network's arithmetic."""
        note_doubtful_settings(plan, self.store, online=True)
        announce_corpora(plan)
        self._arithmetic = settled_arithmetic(plan, self.store, self.run) | self._arithmetic
        if to_try := undecided(plan, self._arithmetic):
            self.store.location.check_writable()
            self._start_ray(self._missing_work(plan))
            from depool_ray.cluster.precision import choose_arithmetic  # imports Ray

            self._arithmetic |= choose_arithmetic(to_try, plan, self.store)
        return in_arithmetic(plan, self._arithmetic)

    def _with_controls(self, plan: Plan, work: MissingWork) -> Plan:
        """Store the features that decide who is in a control, and with them all the others.

        The backbones' trials do not depend on the controls, and start if there is room.
        """
        trials = [trial for trial in work.trials if not work.axes[trial.key].control]
        self._compute(plan, replace(work, trials=trials))
        for extraction in plan.awaited:
            if extraction.key in self.summary.failed_models:
                self._failed_controls.add(extraction.encoder.name)
        final = in_arithmetic(self._plan(), self._arithmetic)
        if final.awaited:
            raise Outdated
        note_doubtful_settings(final, self.store, online=True)
        announce_news(plan, final)
        return final

    def _missing_work(self, plan: Plan) -> MissingWork:
        if self.run:
            done = self.run.done(trial.key for trial in plan.trials.values())
            work = find_work(plan, self.store, done, self.summary.failed_trials)
        else:
            features = find_work(plan, self.store).extractions
            failed = self.summary.failed_models
            work = MissingWork([one for one in features if one.key not in failed], [])
        return replace(work, extractions=merged([*work.extractions, *plan.awaited]))

    def _compute(self, plan: Plan, work: MissingWork) -> None:
        """Check that the work can be stored, record the plan, and do the work."""
        check_disk(work, self.store, self.run.location if self.run else None)
        if work.extractions:
            self.store.location.check_writable()
        if self.run:
            self.run.location.check_writable()
        if work:
            self._start_ray(work)
        # A finished run keeps its plan while features that were pruned are made again.
        if self.run and (work.trials or not plan.awaited):
            self._claim(self.run)
            self._record(plan, self.run)
        if work:
            self._execute(plan, work)

    def _start_ray(self, *to_come: MissingWork) -> None:
        if self._ray is None:
            self._ray = ExitStack()
            modules = [module for work in to_come for module in modules_for(work)]
            self._ray.enter_context(connect(self.address, modules))
            if self.will_report:
                preload()  # while the workers' libraries load

    def _claim(self, run: RunFolder) -> None:
        if self._lock is None:
            self._lock = ExitStack()
            self._lock.enter_context(locked(run))

    def _record(self, plan: Plan, run: RunFolder) -> None:
        """Store the plan. Where it is unchanged, run.json keeps the versions that computed it."""
        info, stored_info = run_info(plan, self.summary.nodes), run.read_info()
        has_new_trials = write_plan(run, stored_plan(plan))
        if stored_info is not None and not has_new_trials:
            current = {"grid": info.grid, "format_version": info.format_version}
            info = stored_info.model_copy(update=current)
        if has_new_trials or info != stored_info:
            run.write_info(info)
        for corpus, found in {one.source: one.found_turns for one in plan.cohorts}.items():
            if found:
                write_turn_files(run, corpus, found)

    def _execute(self, plan: Plan, work: MissingWork) -> None:
        from depool_ray.cluster.schedule import execute  # imports Ray, so only after `connect`

        for extraction in [*plan.awaited, *plan.extractions.values()]:
            self.store.mark_used(extraction.key, extraction.encoder.name)
        resources, summary = plan.grid.resources, self.summary
        execute(work, resources, self.store, self.run, summary, self.callbacks, bool(plan.awaited))
        if self.run and work.trials:
            self.run.write_info(run_info(plan, summary.nodes))


def _missing_prints(plan: Plan) -> list[Extraction]:
    return missing_prints(cohort.found_turns for cohort in plan.cohorts)


def _missing_transcripts(plan: Plan) -> list[Extraction]:
    return missing_transcripts(member for cohort in plan.cohorts for member in cohort.members)
