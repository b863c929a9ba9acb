"""What the commands print."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.filesize import decimal
from rich.table import Table

from depool_ray.analysis.results import Results
from depool_ray.backbones.registry import ENSEMBLES, KNOWN
from depool_ray.corpora.registry import READERS
from depool_ray.errors import some
from depool_ray.heads.registry import BUILTIN
from depool_ray.plan.work import WorkSummary
from depool_ray.report.terminal import show_summary
from depool_ray.screen import count, out, say
from depool_ray.store.features import FeatureStore

SHOWN_FAILURES = 10


def line(text: str = "", style: str | None = None) -> None:
    out.print(text, style=style, soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column in columns:
        drawn.add_column(column, overflow="fold")
    for row in rows:
        drawn.add_row(*map(str, row))
    out.print(drawn)
    line()


def show_check(overview: dict[str, Any]) -> None:
    for name, corpus in overview["corpora"].items():
        _show_corpus(name, corpus)
    stored, needed = overview["stored"], overview["bytes_needed"]
    shuffled = overview["permutation_trials"]
    line(
        count(overview["trials"], "trial")
        + f", and {shuffled:,} on shuffled labels" * bool(shuffled),
        "bold",
    )
    line(
        f"Already stored: {count(stored['trials'], 'trial')}; {stored['feature_files']:,} of "
        f"{count(stored['feature_files_in_all'], 'feature file')}"
    )
    line(
        f"Disk still needed: {decimal(needed['store'])} in the store, about "
        f"{decimal(needed['run'])} in the run"
    )
    if overview["unsized"]:
        line(
            "Not counted, as their size shows only once they are loaded: "
            f"{some(overview['unsized'])}"
        )


def _show_corpus(name: str, corpus: dict[str, Any]) -> None:
    classes, speakers = corpus["classes"], len(corpus["speakers"])
    share = classes["positive"]["speakers"] / max(1, speakers)
    name += " (synthetic data)" * corpus["synthetic"]
    title = f"{name}: {count(speakers, 'speaker')}, {share:.1%} positive"
    if paper := corpus["paper"]:
        title += f" (the paper: {paper['speakers']}, {paper['share_positive']:.1%})"
    line(title, "bold")
    styles = {"speakers": ",", "hours": ".2f", "clips": ",", "share_kept": ".0%", "words": ","}
    shown = [key for key in styles if all(figures[key] for figures in classes.values())]
    table(
        ["class", *(key.replace("share_kept", "speech kept") for key in shown)],
        [[label, *(format(f[key], styles[key]) for key in shown)] for label, f in classes.items()],
    )
    table(
        ["fold (negative + positive)", "train", "validation", "test"],
        [
            [k, *(f"{n} + {p}" for n, p in roles.values())]
            for k, roles in enumerate(corpus["folds"])
        ],
    )
    line(count(len(corpus["problems"]), "problem"))
    for problem in corpus["problems"]:
        line(f"  {problem['where']}: {problem['what']}; {problem['action']}")
    line()


def show_results(results: Results, report: bool) -> None:
    """The tables; then, if the report is to be written, the sentences that it opens with."""
    show_summary(results)
    location = results.folder.location
    if report:
        from depool_ray.report.build import write_report  # matplotlib is slow to import

        location /= "report.html"
        line()
        for headline, detail in write_report(results):
            out.print(f"{headline} {detail}")
    say(f"Results: {location}")


def show_status(results: Results) -> None:
    statuses = ["done", "failed", "missing"]
    marks = sorted(
        {*results.trials.selection, *["synthetic data"] * bool(results.trials.synthetic.any())}
    )
    line(f"{results.plan['name']} ({', '.join(marks)})", "bold")
    table(
        ["corpus", "backbone", *statuses],
        [
            [*names, *((part.status == status).sum() for status in statuses)]
            for names, part in results.trials.groupby(["corpus", "backbone"], sort=False)
        ],
    )
    for title, trials in (("Trials", results.trials), ("On shuffled labels", results.permutations)):
        if len(trials):
            line(f"{title}: " + ", ".join(f"{(trials.status == s).sum():,} {s}" for s in statuses))
    show_failures(results)


def show_failures(results: Results) -> int:
    """Names failed trials, on standard error, and gives their number."""
    failed = [
        row
        for frame in (results.trials, results.permutations)
        for row in frame[frame.status == "failed"].to_dict("records")
    ]
    for row in failed[:SHOWN_FAILURES]:
        cell = " x ".join(row[axis] for axis in ("corpus", "backbone", "head", "condition"))
        say(f"Failed: {cell}, seed {row['seed']}, fold {row['fold']}: {row['cause']}", "red")
    if failed:
        say(
            f"{count(len(failed), 'trial')} failed; trials.csv has each cause. A rerun tries them "
            "again."
        )
    return len(failed)


def show_outcome(outcome: WorkSummary) -> int:
    """Says what was computed, and gives the number of recordings and models that were given up."""
    say(
        f"Computed {count(outcome.extracted, 'feature file')} and "
        f"{count(outcome.trained, 'trial')}."
    )
    return len(outcome.given_up) + len(outcome.failed_models)


def show_names() -> None:
    table(["format", ""], [(name, summary) for name, (_, summary) in READERS.items()])
    models = [
        (name, "text" if k.family == "text" else "speech", k.hub_id) for name, k in KNOWN.items()
    ]
    joined = {"average": "logits averaged", "classifier": "one final classifier"}
    ensembles = [
        (name, "text", f"{' + '.join(members)}, {joined[strategy]}")
        for name, (strategy, members) in ENSEMBLES.items()
    ]
    table(
        ["backbone", "reads", ""],
        [("mfcc", "speech", "classical baseline; no download"), *models, *ensembles],
    )
    table(
        ["head", "reads", ""], [(name, head.kind, head.summary) for name, head in BUILTIN.items()]
    )
    line("A backbone may also be a hub id or a folder. Your own model is written ./file.py:Class.")


def show_store(store: FeatureStore) -> None:
    table(
        ["key", "backbone", "speakers", "size", "days unused"],
        [
            (m.key[:8], m.name, m.speakers, decimal(m.size), int(m.idle_days))
            for m in store.contents()
        ],
    )
    size = sum(stamp.size for stamp in store.root.files(recursive=True).values())
    line(f"{decimal(size)} in all, in {store.location}")
