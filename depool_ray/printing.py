"""What the commands print."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.filesize import decimal
from rich.table import Table

from depool_ray.analysis.results import Results
from depool_ray.backbones.registry import ENSEMBLES, KNOWN
from depool_ray.backbones.yardsticks import YARDSTICKS
from depool_ray.cluster.cards import cards_in
from depool_ray.cluster.process import usable_cpus
from depool_ray.errors import some
from depool_ray.heads.registry import BUILTIN
from depool_ray.importers.registry import READERS
from depool_ray.plan.card_memory import CardNeed
from depool_ray.plan.work import WorkSummary
from depool_ray.problems import Exclusion
from depool_ray.report.file_kinds import FileKind, column_lines, file_lines
from depool_ray.report.terminal import show_findings, show_summary
from depool_ray.screen import count, out, say, warn
from depool_ray.store.features import FeatureStore
from depool_ray.store.records import Status

SHOWN_FAILURES = 10
# Each amount in `check`'s table of classes: its column title and its number format.
AMOUNTS = {
    "speakers": ("speakers", ","),
    "visits": ("visits", ","),
    "hours": ("hours", ".2f"),
    "clips": ("clips", ","),
    "share_kept": ("speech kept", ".0%"),
    "words": ("words", ","),
}


def line(text: str = "", style: str | None = None) -> None:
    """Print one line on standard output."""
    out.print(text, style=style, soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on standard output."""
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column in columns:
        drawn.add_column(column, overflow="fold")
    for row in rows:
        drawn.add_row(*map(str, row))
    out.print(drawn)
    line()


def show_check(overview: dict[str, Any]) -> None:
    """Print what `check` found: each corpus, and then the size of the job."""
    for name, corpus in overview["corpora"].items():
        _show_corpus(name, corpus)
    trials = count(overview["trials"], "trial")
    beside = {
        "permutation_trials": "on shuffled labels",
        "control_trials": "of controls",
        "degraded_trials": "on degraded audio",
        "learning_curve_trials": "for the learning curve",
    }
    for name, words in beside.items():
        if overview[name]:
            trials += f", and {overview[name]:,} {words}"
    line(trials, "bold")
    if overview["search_candidates"]:
        line(f"The search trains {overview['search_candidates']:,} candidates to pick these from.")
    stored, needed = overview["stored"], overview["bytes_needed"]
    line(
        f"Already stored: {count(stored['trials'], 'trial')}; {stored['feature_files']:,} of "
        f"{count(stored['feature_files_in_all'], 'feature file')}"
    )
    line(
        f"Disk still needed: {decimal(needed['store'])} in the store, about "
        f"{decimal(needed['run'])} in the run"
    )
    _show_gpu_memory([CardNeed(**need) for need in overview["gpu_memory"]])
    _show_estimate(overview["estimate"])
    if overview["unsized"]:
        line(
            "Not counted, as their size shows only once they are loaded: "
            f"{some(overview['unsized'])}"
        )
    if "excerpts" in overview:
        line("Listen to these. Each should hold one participant, and nobody else:", "bold")
        for file in overview["excerpts"]:
            line(f"  {file}")


def _show_gpu_memory(needs: list[CardNeed]) -> None:
    """Say which card the trials need, and warn if cluster.yaml in this folder has a smaller one."""
    if not needs or needs[0].card_bytes < 1e9:
        return
    largest = needs[0]
    line(
        f"GPU memory for training at full speed: {decimal(largest.card_bytes)}, for "
        f"{largest.backbone} on {largest.corpus}"
    )
    for instance_type, card_bytes in cards_in(Path("cluster.yaml")).items():
        for need in needs:
            if need.card_bytes > card_bytes:
                warn(need.too_large_for(f"cluster.yaml's {instance_type}", card_bytes))


def _show_estimate(estimate: dict[str, Any]) -> None:
    extraction, training = estimate["extraction_core_hours"], estimate["training_core_hours"]
    if not extraction + training:
        return
    cores = usable_cpus()
    line(
        f"Estimated time: {_duration((extraction + training) / cores)} on this machine's "
        f"{count(cores, 'core')} ({extraction:.2f} core-hours of extraction and {training:.2f} of "
        f"training), or {estimate['gpu_hours']:.2f} GPU-hours. {estimate['basis']}"
    )


def _duration(hours: float) -> str:
    if hours >= 2:
        return f"about {hours:,.0f} hours"
    return f"about {count(math.ceil(hours * 60), 'minute')}"


def _show_corpus(name: str, corpus: dict[str, Any]) -> None:
    line(_corpus_title(name, corpus), "bold")
    classes = corpus["classes"]
    shown = [key for key in AMOUNTS if all(amounts[key] for amounts in classes.values())]
    rows = []
    for label, amounts in classes.items():
        rows.append([label, *(format(amounts[key], AMOUNTS[key][1]) for key in shown)])
    table(["class", *(AMOUNTS[key][0] for key in shown)], rows)

    if list(classes) != corpus["class_names"] and len(classes) == len(corpus["class_names"]):
        line("; ".join(map(": ".join, zip(classes, corpus["class_names"], strict=True))))

    rows = []
    for fold, counts_by_role in enumerate(corpus["folds"]):
        rows.append([fold, *(" + ".join(map(str, counts)) for counts in counts_by_role.values())])
    first_column = f"fold ({' + '.join(classes)})" if len(classes) > 1 else "fold"
    table([first_column, "train", "validation", "test"], rows)

    for text in file_lines(FileKind(**kind) for kind in corpus["files"]):
        line(text)
    uses_by_table: dict[str, dict[str, str]] = {}
    for column, use in corpus["columns"].items():
        table_name, _, title = column.partition(", ")
        uses_by_table.setdefault(table_name, {})[title] = use
    for table_name, uses in uses_by_table.items():
        line("\n".join(column_lines(table_name, uses)))
    if corpus["design"]:
        line(f"Design: {', '.join(corpus['design'])}")
    if corpus["balance"]:
        rows = [
            [one["attribute"], f"{one['before']:.2f}", f"{one['after']:.2f}"]
            for one in corpus["balance"]
        ]
        table(["standardized difference", "before", "after"], rows)
    lost = {why: n for why, n in corpus["excluded"].items() if why != Exclusion.UNMATCHED}
    if lost:
        reasons = [f"{n} {reason.replace('-', ' ')}" for reason, n in lost.items()]
        left_out = count(sum(lost.values()), "speaker")
        line(f"Left out, and not counted above: {left_out} ({', '.join(reasons)})")
    if corpus["rows_filtered"]:
        line(f"`keep` leaves out {count(corpus['rows_filtered'], 'row')}")
    for sentence in corpus["controls"]:
        line(sentence)
    if corpus["power"]:
        line(f"Power: {corpus['power']['text']}")
    line(count(len(corpus["problems"]), "problem"))
    for problem in corpus["problems"]:
        line(f"  {problem['where']}: {problem['what']}; {problem['action']}")
    line()


def _corpus_title(name: str, corpus: dict[str, Any]) -> str:
    examples = corpus["speakers"]
    if corpus["synthetic"]:
        name += " (synthetic data)"
    title = f"{name}: {count(len({example['id'] for example in examples}), 'speaker')}"
    if "scores" in corpus:
        scores = corpus["scores"]
        title += f", scores {scores['lowest']:g} to {scores['highest']:g}"
        title += f" (mean {scores['mean']:.1f}, SD {scores['sd']:.1f})"
    elif len(corpus["classes"]) > 2:
        title += f", {len(corpus['classes'])} classes"
    elif examples:
        title += f", {sum(example['label'] for example in examples) / len(examples):.1%} positive"
    paper = corpus["paper"]
    if paper:
        title += f" (the paper: {paper['speakers']}, {paper['share_positive']:.1%})"
    return title


def show_results(results: Results, report: bool) -> None:
    """Print a run's tables, the sentences that its report opens with, and where it lies."""
    show_summary(results)
    show_findings(results)
    location = results.folder.location
    say(f"Results: {location / 'report.html' if report else location}")


def show_status(results: Results) -> None:
    """Print how many trials are done, failed and missing."""
    trials = results.trials
    marks = set(trials["selection"])
    if trials["synthetic"].any():
        marks.add("synthetic data")
    line(f"{results.stored_plan.name} ({', '.join(sorted(marks))})", "bold")
    rows = []
    for names, part in trials.groupby(["corpus", "backbone"], sort=False):
        rows.append([*names, *((part["status"] == status).sum() for status in Status)])
    table(["corpus", "backbone", *Status], rows)
    beside = {"On shuffled labels": results.permutations, "Controls": results.controls}
    beside |= {"On degraded audio": results.degraded, "Learning curve": results.learning_curve}
    for title, part in {"Trials": trials, **beside}.items():
        if len(part):
            counts = [f"{(part['status'] == status).sum():,} {status}" for status in Status]
            line(f"{title}: {', '.join(counts)}")
    show_failures(results)


def show_failures(results: Results) -> int:
    """Name the failed trials on standard error, and return their number."""
    failed = [one for one in results.reported if one.result.status is Status.FAILED]
    for trial, _, result in failed[:SHOWN_FAILURES]:
        cell = " x ".join((trial.corpus, trial.backbone, trial.head, trial.condition))
        say(f"Failed: {cell}, seed {trial.seed}, fold {trial.fold}: {result.cause}", "red")
    if failed:
        say(
            f"{count(len(failed), 'trial')} failed; trials.csv has each cause. A rerun tries them "
            "again."
        )
    lost = results.failed_candidates
    if lost:
        say(
            f"{count(len(lost), 'candidate')} of the search failed, and the pick was made among "
            f"the others. The first was {lost[0].candidate.options}: {lost[0].result.cause}",
            "yellow",
        )
    return len(failed)


def show_work_done(summary: WorkSummary) -> int:
    """Say what was computed, and return how many recordings and backbones were given up."""
    say(
        f"Computed {count(summary.extracted, 'feature file')} and "
        f"{count(summary.trained, 'trial')}."
    )
    return len(summary.given_up) + len(summary.failed_models)


def show_names() -> None:
    """Print the built-in formats, backbones and heads."""
    table(["format", ""], [(name, summary) for name, (_, summary) in READERS.items()])
    backbones = [
        *(
            (name, "text" if one.reads == "text" else "speech", one.summary)
            for name, one in YARDSTICKS.items()
        ),
        ("mfcc", "speech", "classical baseline; no download"),
        ("egemaps", "speech", "88 classic voice features; needs the `egemaps` extra"),
    ]
    for name, known in KNOWN.items():
        backbones.append((name, "text" if known.family == "text" else "speech", known.hub_id))
    joined = {"average": "logits averaged", "classifier": "one final classifier"}
    for name, (strategy, members) in ENSEMBLES.items():
        backbones.append((name, "text", f"{' + '.join(members)}, {joined[strategy]}"))
    table(["backbone", "reads", ""], backbones)
    heads = [
        (name, head.kind if head.method.is_network else "either", head.summary)
        for name, head in BUILTIN.items()
    ]
    table(["head", "reads", ""], heads)
    line("A backbone may also be a hub id, a folder, or {name: NAME, table: features.csv}.")
    line("{name: NAME, join: [acoustic, tfidf]} puts backbones side by side.")
    line("A head may also be any of scikit-learn's estimators, written sklearn.module:Class.")
    line("Your own model is written ./file.py:Class.")


def show_store(store: FeatureStore) -> None:
    """Print each backbone's stored features, and the store's size."""
    rows = []
    for model in store.contents():
        size, idle_days = decimal(model.size), int(model.idle_days)
        rows.append((model.key[:8], model.name, model.speakers, size, idle_days))
    table(["key", "backbone", "speakers", "size", "days unused"], rows)
    line(f"{decimal(store.size())} in all, in {store.location}")
