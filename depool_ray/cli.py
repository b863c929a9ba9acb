"""The commands: parse, call, print. Each imports what it needs, so that `--help` is instant."""

import atexit
import gc
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from depool_ray import __version__
from depool_ray.errors import BadInput
from depool_ray.exits import FAILED, clean_exit
from depool_ray.screen import count, printable, say, warn

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
store_app = typer.Typer(no_args_is_help=True, help="Show the feature store's size, or prune it.")
app.add_typer(store_app, name="store")

GridPath = Annotated[str, Argument(metavar="GRID", help="A grid file.")]
RunPath = Annotated[str, Argument(metavar="RUN", help="The folder or URI of a run.")]
Out = Annotated[
    str | None, Option(metavar="RUN", help="Folder or URI for results. Default: runs/<name>.")
]
Store = Annotated[
    str | None,
    Option(
        "--store", metavar="STORE", help="Folder or URI for features. Default: your cache folder."
    ),
]
Address = Annotated[
    str | None,
    Option(
        "--address",
        metavar="ADDRESS",
        help="Join this Ray cluster. Default: a private Ray on this machine.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a grid key, such as training.epochs=10."),
]
Report = Annotated[bool, Option(help="Write report.html, beside the CSV tables.")]
AxisOption = Annotated[
    str | None, Option(help="Use this one. Default: the one that the report names.")
]
SeedOrFold = Annotated[int | None, Option(help="Use this one alone. Default: average over all.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"depool-ray {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Which results in depression detection survive a change of backbone, seed and speakers?

    A research benchmark, never a diagnostic tool. Start with `depool-ray demo`.
    """
    gc.set_threshold(100_000)  # imports leave no garbage, and looking takes a fifth of their time
    atexit.register(gc.freeze)  # or Python spends a second at its exit, looking for garbage


@app.command("grid")
def run_grid(
    grid: GridPath,
    out: Out = None,
    store: Store = None,
    address: Address = None,
    overrides: Overrides = None,
    report: Report = True,
) -> None:
    """Run whatever a grid still lacks, and report on it."""
    with clean_exit(resumable=True):
        from depool_ray import pipeline, printing
        from depool_ray.grid.load import load_grid
        from depool_ray.store.features import FeatureStore

        source = load_grid(grid, overrides or ())
        run = pipeline.run_folder(source.grid, out)
        results, summary = pipeline.run_grid(source, FeatureStore.at(store), run, address, report)
        printing.show_results(results, report)
        failures = printing.show_failures(results) + printing.show_work_done(summary)
    raise typer.Exit(FAILED if failures else 0)


@app.command()
def check(
    grid: GridPath,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    listen: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Write short excerpts of the audio that would be used."),
    ] = None,
    out: Out = None,
    store: Store = None,
    overrides: Overrides = None,
) -> None:
    """List the corpora's problems and size the job. No Ray or model is used."""
    with clean_exit():
        from depool_ray import pipeline, printing
        from depool_ray.grid.load import load_grid
        from depool_ray.store.features import FeatureStore
        from depool_ray.store.location import Location

        source = load_grid(grid, overrides or ())
        run = pipeline.run_folder(source.grid, out)
        excerpts = Location.parse(listen) if listen else None
        overview = pipeline.check(source, FeatureStore.at(store), run, excerpts)
        if as_json:
            print(json.dumps(overview, indent=2))
        else:
            printing.show_check(overview)


@app.command()
def extract(
    grid: GridPath, store: Store = None, address: Address = None, overrides: Overrides = None
) -> None:
    """Compute a grid's missing features, and train nothing."""
    with clean_exit(resumable=True):
        from depool_ray import pipeline, printing
        from depool_ray.grid.load import load_grid
        from depool_ray.store.features import FeatureStore

        source = load_grid(grid, overrides or ())
        summary = pipeline.extract(source, FeatureStore.at(store), address)
        failures = printing.show_work_done(summary)
    raise typer.Exit(FAILED if failures else 0)


@app.command()
def status(run: RunPath) -> None:
    """Count a run's done, failed and missing trials."""
    with clean_exit():
        from depool_ray import printing
        from depool_ray.analysis.results import Results

        printing.show_status(Results.open(run))


@app.command()
def report(run: RunPath) -> None:
    """Rebuild the report and tables of a run, finished or not."""
    with clean_exit():
        from depool_ray import pipeline, printing
        from depool_ray.analysis.results import Results
        from depool_ray.store.ownership import check_ours

        results = Results.open(run)
        check_ours(results.folder)
        pipeline.write_outputs(results)
        printing.show_results(results, report=True)


@app.command()
def compare(first: RunPath, second: RunPath) -> None:
    """Compare two runs, paired on the speakers that they share."""
    with clean_exit():
        from depool_ray.analysis.results import Results
        from depool_ray.report.terminal import show_comparison

        show_comparison(Results.open(first), Results.open(second))


@app.command()
def export(
    run: RunPath, folder: Annotated[str, Argument(metavar="FOLDER", help="Where to write.")]
) -> None:
    """Write what may be published of a run: no speaker id, no path, nothing per speaker."""
    with clean_exit():
        from depool_ray import api

        exported = api.export(run, folder)
        say(
            f"Wrote {count(len(exported.files), 'file')} to {exported.folder}. Its README.md lists "
            f"the {count(len(exported.withheld), 'value')} withheld from the grid."
        )


@app.command()
def predict(
    run: RunPath,
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="AUDIO...",
            help="Recordings of one voice each, folders of them, .txt files, or one manifest.",
        ),
    ] = None,
    text: Annotated[list[str] | None, Option(help="A text to score, for a text run.")] = None,
    speaker: Annotated[
        str | None,
        Option(metavar="NAME", help="Score all inputs together, as one speaker's turns in order."),
    ] = None,
    channel: Annotated[
        str | None,
        Option(metavar="SIDE", help="left, right, a number from 0, or mix. Default: the run's."),
    ] = None,
    corpus: AxisOption = None,
    backbone: AxisOption = None,
    head: AxisOption = None,
    condition: AxisOption = None,
    seed: SeedOrFold = None,
    fold: SeedOrFold = None,
    trust_code: Annotated[
        bool, Option("--trust-code", help="Run the copy of a user's model that the run holds.")
    ] = False,
    score_unfamiliar: Annotated[
        bool, Option("--score-unfamiliar", help="Score audio unlike the training corpus too.")
    ] = False,
) -> None:
    """Score new recordings or texts, as CSV. This is not a diagnosis."""
    with clean_exit():
        if not files and not text:
            raise BadInput("name a recording or a manifest, or give --text.")
        from depool_ray import prediction as scoring
        from depool_ray.analysis.results import Results
        from depool_ray.report.table_files import csv_text

        axes = {
            "corpus": corpus,
            "backbone": backbone,
            "head": head,
            "condition": condition,
            "seed": seed,
            "fold": fold,
        }
        choice = {axis: value for axis, value in axes.items() if value is not None}
        with redirect_stdout(sys.stderr):  # what a user's class prints is no part of the CSV
            scores = scoring.predict(
                Results.open(run),
                files or (),
                choice,
                text or (),
                speaker,
                trust_code,
                score_unfamiliar,
                channel,
            )
        table = csv_text(scores)
        sys.stdout.write(printable(table) if sys.stdout.isatty() else table)
        unscored = scores[scores["spread"].isna()]
        if len(unscored) == len(scores):
            raise BadInput(*(f"{row.audio}: {row.note}." for row in unscored.itertuples()))
        if len(unscored):
            warn(f"{len(unscored)} of {len(scores)} could not be scored. Each `note` says why.")
        say(scoring.DISCLAIMER, "bold")


@app.command()
def fetch(grid: GridPath, overrides: Overrides = None) -> None:
    """Download a grid's models, for a site with no internet. No corpus is needed.

    Run it where there is a network, with HF_HOME set to a folder. Carry that folder over, and run
    the grid there with HF_HOME set to it and HF_HUB_OFFLINE=1.
    """
    with clean_exit():
        from depool_ray.grid.load import load_grid
        from depool_ray.plan.models import fetch_models

        folders = fetch_models(load_grid(grid, overrides or ()))
        for name, folder in folders.items():
            print(printable(f"{name}: {folder}"))
        say(f"{count(len(folders), 'model')} on this machine.")


@app.command()
def demo(
    text: Annotated[
        bool, Option("--text", help="Run the text demo in place of the speech one.")
    ] = False,
    out: Out = None,
    store: Store = None,
    overrides: Overrides = None,
) -> None:
    """Run a small grid on synthetic data, in a few minutes."""
    from depool_ray.scaffold import shipped_grid

    run_grid(str(shipped_grid("text-demo" if text else "demo")), out, store, None, overrides)


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="FOLDER")],
    grid: Annotated[
        str | None,
        Option(
            "--grid",
            "--from",
            metavar="NAME",
            help="A shipped grid to copy, such as full or paper.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="ELSEWHERE", help="Write the grid in this folder, and nothing in FOLDER."),
    ] = None,
) -> None:
    """Write a grid for the corpus in FOLDER, or a starter grid where it has none."""
    with clean_exit():
        from depool_ray.scaffold import ask_in_terminal, init_folder, leave_open

        asker = ask_in_terminal if sys.stdin.isatty() and sys.stderr.isatty() else leave_open
        for line in init_folder(folder, grid, out, asker).lines():
            say(line)


@app.command("list")
def list_names() -> None:
    """Show the formats, backbones and heads."""
    from depool_ray import printing

    printing.show_names()


@app.command()
def schema() -> None:
    """Print the JSON Schema of grid files."""
    from depool_ray.scaffold import json_schema

    sys.stdout.write(json_schema())


@store_app.command("list")
def list_store(store: Store = None) -> None:
    """Show each backbone's stored features, and their size."""
    with clean_exit():
        from depool_ray import printing
        from depool_ray.store.features import FeatureStore

        printing.show_store(FeatureStore.at(store, create=False))


@store_app.command()
def prune(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[BACKBONE]...", help="Names or keys, as `store list` shows them."),
    ] = None,
    unused_days: Annotated[
        float | None, Option(min=0, help="Those that no grid has used for this long.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="The whole store.")] = False,
    store: Store = None,
) -> None:
    """Delete stored features. Finished runs do not need them."""
    with clean_exit():
        from rich.filesize import decimal

        from depool_ray.store.features import FeatureStore

        if not names and unused_days is None and not everything:
            raise BadInput("say what to prune: backbones by name, --unused-days N, or --all.")
        freed = FeatureStore.at(store, create=False).prune(names or [], unused_days, everything)
        say(f"Freed {decimal(freed)}.")
