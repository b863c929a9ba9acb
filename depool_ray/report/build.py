"""report.html and summary/, from stored results alone."""

import base64
import csv
from collections.abc import Callable
from importlib import resources
from itertools import chain

import jinja2
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import marked
from depool_ray.report.blocks import Block, Blocks, Figure, Table
from depool_ray.report.canvas import export
from depool_ray.report.findings import Finding, findings
from depool_ray.report.latex import latex_text
from depool_ray.report.sections import collapse, controls, methods, models, ranking, scores, text
from depool_ray.report.study import Study
from depool_ray.report.tables import csv_text, summary_tables
from depool_ray.report.wording import caveats, unfinished
from depool_ray.screen import count
from depool_ray.store.location import Location

INDEX = "index.csv"
MOST_OPEN_ROWS = 30
RESULT_SECTIONS: dict[str, Callable[[Study], Blocks]] = {
    "Scores": scores.scores,
    "Beside the DEPOOL paper": scores.beside_depool,
    "Text models": text.text_models,
    "Speech with text": text.fusion,
    "How often trials collapse": collapse.rates,
    "Why they collapse": collapse.causes,
    "Robustness": ranking.ranking,
    "Which differences hold": ranking.comparisons,
    "Sources of variance": ranking.variance,
    "Baselines": controls.baselines,
    "Shuffled labels": controls.shuffled_labels,
    "Subgroups": controls.groups,
    "The optimism gap": controls.optimism_gap,
    "Does averaging help?": collapse.averaging,
    "Layers and sizes": models.layers_and_sizes,
}
PLAN_SECTIONS = {"What is missing": methods.unfinished_work, "Methods": methods.methods}


def write_report(results: Results) -> list[Finding]:
    """Gives the sentences that the page opens with."""
    study = Study(results)
    anything = not study.done.empty
    makers = (RESULT_SECTIONS if anything else {}) | PLAN_SECTIONS
    sections = {title: found for title, make in makers.items() if (found := list(make(study)))}
    headline = ranking.headline(study) if anything else None
    blocks: list[Block | None] = [headline, *chain(*sections.values())]

    warnings = caveats(results.trials)
    if not results.trials["status"].eq("done").all():
        warnings.append(f"From {len(study.done):,} of {count(len(results.trials), 'trial')}.")
    files = {name: csv_text(table).encode() for name, table in summary_tables(results).items()}
    titles, images = {}, {}
    for block in blocks:
        if isinstance(block, Table):
            made = {
                "csv": csv_text(marked(block.frame, results)).encode(),
                "tex": latex_text(block, warnings).encode(),
            }
        elif isinstance(block, Figure):
            made = export(block.draw, warnings)
            images[block.name] = base64.b64encode(made["png"]).decode()
        else:
            continue
        for suffix, content in made.items():
            files[f"{block.name}.{suffix}"] = content
            titles[f"{block.name}.{suffix}"] = f"{block.title}. {block.note}"
    index = pd.DataFrame({"file": list(files), "caption": [titles.get(name) for name in files]})
    _replace_summary(results.folder.location / "summary", csv_text(marked(index, results)), files)

    opening = findings(study) if anything else []
    page = _template().render(
        name=results.plan["name"],
        about=_about(results),
        banners=list(filter(None, [*caveats(results.trials), unfinished(results.trials)])),
        findings=opening,
        headline=headline,
        sections=sections,
        images=images,
        most_open_rows=MOST_OPEN_ROWS,
    )
    (results.folder.location / "report.html").write(page.encode())
    return opening


def _about(results: Results) -> str:
    trials = results.trials
    axes = ("backbone", "head", "condition", "seed", "fold")
    corpora = trials["corpus"].nunique()
    sizes = [f"{corpora} {'corpus' if corpora == 1 else 'corpora'}"]
    sizes += [count(trials[axis].nunique(), axis) for axis in axes]
    return f"{count(len(trials), 'trial')}: {', '.join(sizes)}."


def _replace_summary(folder: Location, index: str, files: dict[str, bytes]) -> None:
    """The last index says which files are ours, so a user's own files in the folder stay."""
    if (folder / INDEX).stamp():
        lines = (folder / INDEX).read().decode(errors="replace").splitlines()
        stale = {row[0] for row in csv.reader(lines) if row} - files.keys()
        for location in folder.files():
            if location.name in stale:
                location.delete()
    (folder / INDEX).write(index.encode())
    for name, content in files.items():
        (folder / name).write(content)


def _template() -> jinja2.Template:
    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True)
