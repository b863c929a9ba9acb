"""Which sections the report has, and the page and the files that they become."""

import base64
from collections.abc import Callable
from importlib import resources
from itertools import chain

import jinja2
import pandas as pd

from depool_ray.report.blocks import Figure, Part, Parts, ResultTable
from depool_ray.report.figures import canvas
from depool_ray.report.findings import MOST_DOUBTS
from depool_ray.report.run_view import RunView
from depool_ray.report.sections import (
    best,
    checklist,
    classes,
    depool,
    generalising,
    heard,
    methods,
    overview,
    ranking,
    rivals,
    scores,
    speakers,
    text_models,
    themes,
    training,
    use,
    what_if,
)
from depool_ray.report.table_files import latex_text
from depool_ray.report.wording import caveats, metric_name, unfinished
from depool_ray.screen import count
from depool_ray.store.ownership import INDEX

MOST_OPEN_ROWS = 30
MOST_ROWS = 300
MOST_PAIRS = 10
# From a figure's pixels to the page's, so that its text is about as large as the page's.
SCALE = 0.56
FIRST_FORMAT = (
    "This run was made by an earlier version, which did not count every speaker that it left out "
    "or look for every kind of leak. Run the same grid again to add that."
)
# A section with nothing to say yields no block, and is left out.
Sections = dict[str, Callable[[RunView], Parts]]
Chapters = dict[str, dict[str, list[Part]]]
"""The blocks of each section of each chapter, by their titles."""
RESULT_CHAPTERS: dict[str, Sections] = {
    "Results": {
        "Which classes are told apart": classes.told_apart,
        "Which speech task is best": themes.by_theme,
        "The best model": best.best_model,
        "Scores": scores.scores,
        "Each layer alone": training.layer_curves,
        "What was heard": heard.what_was_heard,
        "Transfer between corpora": generalising.transfer,
        "Text models": text_models.text_models,
        "Ensembles": text_models.ensembles,
        "Speech with text": text_models.fusion,
        "Beside the DEPOOL paper": depool.beside_depool,
    },
    "Whether it would be of use": {
        "At a threshold": use.at_its_threshold,
        "On worse recordings": what_if.degraded,
        "Would more speakers help?": what_if.learning_curves,
        "In groups that were held out": use.by_site,
        "Change within a person": use.change,
    },
    "What else could explain them": {
        "Baselines": rivals.baselines,
        "Shuffled labels": rivals.shuffled_labels,
        "Subgroups": speakers.scores_by_subgroup,
        "The optimism gap": training.optimism_gap,
    },
    "What holds up": {
        "Robustness": ranking.robustness_of_heads,
        "Which differences hold": ranking.comparisons,
        "Sources of variance": scores.variance,
        "Does the order of clips matter?": generalising.order_of_clips,
        "How often trials collapse": training.collapse_rates,
        "Inside the models": training.inside_the_models,
    },
}
FOR_A_PAPER = "For a paper"
PLAN_SECTIONS: Sections = {
    "Who was analysed": speakers.who_was_analysed,
    "Matching": speakers.balance,
    "Methods": methods.methods,
}


def make_report(study: RunView) -> tuple[str, dict[str, bytes]]:
    """Return report.html, and the content of each file of summary/ by name.

    An export also has each table as LaTeX, and each figure as PDF.
    """
    trials = study.results.trials
    top, chapters = list(overview.overview(study)), _chapters(study)
    blocks = list(top)
    for sections in chapters.values():
        blocks += chain.from_iterable(sections.values())
    tripod = checklist.checklist(study, {one.name for one in blocks if not isinstance(one, str)})
    chapters[FOR_A_PAPER]["TRIPOD+AI checklist"] = [tripod]
    warnings = caveats(trials)
    if len(study.done) < len(trials):
        warnings.append(f"From {len(study.done):,} of {count(len(trials), 'trial')}.")

    files, captions, pictures = {}, {}, {}
    for block in [*blocks, tripod]:
        if isinstance(block, ResultTable):
            by_suffix = {"csv": study.csv_file(block.frame)}
            if study.for_export:
                by_suffix["tex"] = latex_text(block, warnings).encode()
        elif isinstance(block, Figure):
            suffixes = ["png", "pdf"] if study.for_export else ["png"]
            by_suffix = canvas.export(block.draw, warnings, suffixes)
            pictures[block.name] = by_suffix["png"]
        else:
            continue
        for suffix, content in by_suffix.items():
            files[f"{block.name}.{suffix}"] = content
            captions[f"{block.name}.{suffix}"] = f"{block.title}. {block.note}"
    files |= study.summary_files() | methods.methods_files(study)
    index = pd.DataFrame({"file": list(files), "caption": [captions.get(name) for name in files]})
    files[INDEX] = study.csv_file(index)
    return _html(study, top, chapters, pictures), files


def _chapters(study: RunView) -> Chapters:
    planned = {} if study.done.empty else dict(RESULT_CHAPTERS)
    planned[FOR_A_PAPER] = PLAN_SECTIONS
    chapters = {}
    for chapter, sections in planned.items():
        made = {title: list(section(study)) for title, section in sections.items()}
        if any(made.values()):
            chapters[chapter] = {title: blocks for title, blocks in made.items() if blocks}
    return chapters


def _html(study: RunView, top: list[Part], chapters: Chapters, pictures: dict[str, bytes]) -> str:
    """The page, given each figure's PNG by the figure's name."""
    trials = study.results.trials
    banners = [*caveats(trials), unfinished(trials), overview.machine_text(study)]
    if study.plan.format == 1:
        banners.append(FIRST_FORMAT)
    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        name=study.plan.name,
        task=study.task,
        metric=metric_name(study.task.main_metric),
        about=overview.about(study),
        banners=filter(None, banners),
        answers=study.first_answers,
        doubts=study.doubts[:MOST_DOUBTS],
        more_doubts=len(study.doubts[MOST_DOUBTS:]),
        top=top,
        chapters=chapters,
        images={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        # The width is the first field of a PNG's header.
        widths={name: round(int.from_bytes(png[16:20]) * SCALE) for name, png in pictures.items()},
        most_open_rows=MOST_OPEN_ROWS,
        most_rows=MOST_ROWS,
        most_pairs=MOST_PAIRS,
    )
